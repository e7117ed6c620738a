/* Which segments there are. Blocking; any thread. */
#pragma once

#include "store/disk/file.h"

struct lgn_listed_segment {
    int64_t id, base;
    bool is_leftover; /* An old stock release renamed it, meaning to delete it. */
};

/* Gives each, in no order, and keeps none. A failure of `visit` ends the listing. */
typedef int lgn_segment_visitor(void *context, const struct lgn_listed_segment *segment);
int lgn_segments_visit(struct lgn_disk *disk, lgn_segment_visitor *visit, void *context);

/* Every segment, by id and then base. Zero is a listing that has not been made. */
struct lgn_segment_list {
    struct lgn_listed_segment *items;
    size_t count, capacity;
    bool is_made;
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

/* As lgn_segment_delete(), but it may be a leftover. */
int lgn_listed_segment_delete(struct lgn_disk *disk, const struct lgn_listed_segment *segment);
