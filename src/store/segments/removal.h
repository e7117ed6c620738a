/* Deletes segments, or gives them to another recording, in whatever forms they have. The caller
 * syncs the directory.
 *
 * Invariant: doing either again, or after a part of it, is as doing it once.
 * Thread: any, blocking. Nothing here waits for the object store.
 */
#pragma once

#include "store/segments/forms.h"
#include "store/segments/list.h"

/* Returns 1 if there was such a segment, and 0 if not. */
int lgn_segment_delete(struct lgn_disk *disk, int64_t id, int64_t base);

/* Those that the list has, leftovers too. It goes on after a failure, which it puts in `outcome`.
 * Returns how many went. */
int64_t lgn_segments_delete(struct lgn_disk *disk, const struct lgn_segment_list *list,
                            struct lgn_segment_range range, enum lgn_deletion why,
                            struct lgn_outcome *outcome);

/* Only the first may take the place of one that `new_id` has. */
int lgn_segments_move(struct lgn_disk *disk, const struct lgn_segment_list *list,
                      struct lgn_segment_range range, int64_t new_id);
