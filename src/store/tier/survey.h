/* The directory's segments and their recordings, as background work finds them at one moment. What
 * it then does to a segment, it checks again under a claim.
 *
 * Thread: any, blocking.
 */
#pragma once

#include "store/catalog/slots.h"
#include "store/clock/history.h"
#include "store/segments/list.h"

/* Zero it, and set the disk. */
struct lgn_survey {
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
    struct lgn_catalog catalog; /* Its live slots and its next id. */
    bool has_catalog;
};

/* Reads the catalog the first time. Returns 1 and the slot, or 0 if the recording is not live. */
int lgn_survey_find(struct lgn_survey *survey, int64_t id, const struct lgn_catalog_slot **slot);

void lgn_survey_free(struct lgn_survey *survey);

/* Returns 1 if the segment's last message came that long ago, and 0 if not. */
int lgn_segment_is_older(struct lgn_disk *disk, const struct lgn_clock_history *history,
                         const struct lgn_catalog_entry *entry, int64_t base, int64_t age_ms);
