/* A segment has up to three forms: a plain file, a compressed file and an object. These calls
 * change which it has.
 *
 * Invariant: the first of them that there is counts. A plain file is written to only once the
 * others are durably gone, so two forms never differ. Thread: any, blocking. The caller has a claim
 * on the segments, unless a comment says otherwise.
 */
#pragma once

#include "store/segments/compressed.h"

/* One recording's bases in [from, to). */
struct lgn_segment_range {
    int64_t id, from, to;
};

/* All but the first also take the objects that are set aside there. */
enum lgn_deletion {
    LGN_DELETION_OF_LEFTOVERS,
    LGN_DELETION_OF_END, /* Its positions may be recorded again. */
    LGN_DELETION_FOR_GOOD,
};

/* Opens the compressed file, or else the object. It needs no claim. Fails with -ENOENT. */
int lgn_segment_open_compressed(struct lgn_compressed **compressed, struct lgn_disk *disk,
                                int64_t id, int64_t base);

/* Returns 1 if it has a form other than the plain one, and else 0. It needs no claim. */
int lgn_segment_has_other_form(struct lgn_disk *disk, int64_t id, int64_t base);

struct lgn_thawing {
    int64_t needed_end; /* A position. A damaged chunk beyond it becomes zeros. */
    bool extends;       /* From there. Any object then stays, set aside, for what it has. */
};
#define LGN_THAW_WHOLE ((struct lgn_thawing){.needed_end = INT64_MAX})

/* Leaves the plain form alone, made from another if need be. Returns 1 if it has made it. */
int lgn_segment_make_plain(struct lgn_disk *disk, int64_t id, int64_t base,
                           struct lgn_thawing thawing);

/* The same, under a claim of its own. */
int lgn_segment_thaw(struct lgn_disk *disk, int64_t id, int64_t base, struct lgn_thawing thawing);

/* Durably deletes the other forms, whether or not there is a plain one. */
int lgn_segment_drop_other_forms(struct lgn_disk *disk, int64_t id, int64_t base);

/* Takes the object out of the table. */
int lgn_segment_forget_object(struct lgn_disk *disk, int64_t id, int64_t base);

/* The same for all in the range. */
int lgn_segments_forget_objects(struct lgn_disk *disk, struct lgn_segment_range range,
                                enum lgn_deletion why);

/* The same for those from before an extension that have more than up to `position`. It needs no
 * claim. */
int lgn_segments_forget_extended(struct lgn_disk *disk, int64_t id, int64_t position);

/* Gives their objects to another recording. */
int lgn_segments_move_objects(struct lgn_disk *disk, int64_t id, int64_t from, int64_t to,
                              int64_t new_id);

/* Leaves a compressed file in the place of the object, and commits the claim. */
int lgn_segment_download(struct lgn_disk *disk, struct lgn_segment_claim *claim);

/* Deletes the compressed file, whose object the caller has checked, if the claim can be committed.
 * Returns 1 if it has. */
int lgn_segment_evict(struct lgn_disk *disk, struct lgn_segment_claim *claim);

/* The compressed file alone. It needs no claim. */
int lgn_segment_open_compressed_file(struct lgn_compressed **compressed, struct lgn_disk *disk,
                                     int64_t id, int64_t base);
