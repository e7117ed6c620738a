/* Which segments there are. Blocking; any thread. */
#pragma once

#include "store/disk/file.h"

enum lgn_segment_form { LGN_FORM_PLAIN, LGN_FORM_COMPRESSED, LGN_FORM_REMOTE };

/* A local segment, in the form that counts; or a run of those that only the object store has. */
struct lgn_listed_segment {
    int64_t id, base;
    int64_t last, step; /* The run's last base, and how far apart they are. */
    enum lgn_segment_form form;
    bool is_leftover; /* An old stock release renamed it, meaning to delete it. */
    bool is_uploaded;
};

/* Its first base at or after `position`, which may be beyond its last. */
static inline int64_t lgn_listed_base_from(const struct lgn_listed_segment *listed,
                                           int64_t position)
{
    const int64_t within = lgn_min(lgn_max(position, listed->base), listed->last + 1);
    return listed->base + lgn_align_up(within - listed->base, listed->step);
}

/* How many of its bases are in [from, to). */
static inline int64_t lgn_listed_count(const struct lgn_listed_segment *listed, int64_t from,
                                       int64_t to)
{
    return lgn_max(lgn_listed_base_from(listed, to) - lgn_listed_base_from(listed, from), 0) /
           listed->step;
}

/* Sets `base`, which the caller declares, to each of them in turn. */
#define LGN_LISTED_BASES_EACH(base, listed, from, to)                                              \
    for ((base) = lgn_listed_base_from(listed, from); (base) < (to) && (base) <= (listed)->last;   \
         (base) += (listed)->step)

/* Gives each form of each, in no order, and keeps none. A failure of `visit` ends the listing. */
typedef int lgn_segment_visitor(void *context, const struct lgn_listed_segment *segment);
int lgn_segments_visit(struct lgn_disk *disk, lgn_segment_visitor *visit, void *context);

/* Every segment, by id and then base. Zero is a listing that has not been made. */
struct lgn_segment_list {
    struct lgn_listed_segment *items;
    size_t count, capacity;
    bool is_made;
    bool has_other_forms; /* Than the plain one, even beside it. */
    bool has_partial_files;
};

/* Does nothing if the listing is already made. */
int lgn_segment_list_make(struct lgn_segment_list *list, struct lgn_disk *disk);
void lgn_segment_list_free(struct lgn_segment_list *list);

/* A recording's first segment, its last, and the one `step` places on. Each may be NULL. */
const struct lgn_listed_segment *lgn_segment_list_first(const struct lgn_segment_list *list,
                                                        int64_t id);
const struct lgn_listed_segment *lgn_segment_list_last(const struct lgn_segment_list *list,
                                                       int64_t id);
const struct lgn_listed_segment *lgn_segment_list_step(const struct lgn_segment_list *list,
                                                       const struct lgn_listed_segment *from,
                                                       int step);

#define LGN_SEGMENTS_EACH(each, list, id)                                                          \
    for (const struct lgn_listed_segment *each = lgn_segment_list_first(list, id); each;           \
         (each) = lgn_segment_list_step(list, each, 1))

/* Whether the recording has a segment with a lower base. */
bool lgn_segment_list_has_below(const struct lgn_segment_list *list, int64_t id, int64_t base);

/* Deletes what a crash has left of a change of form. For the directory's owner, as it starts. */
int lgn_segments_delete_partial(struct lgn_disk *disk);
