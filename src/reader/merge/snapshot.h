/* Where a reader's recordings stood, so that another can read the same, or follow on from there.
 *
 * Invariant: what a snapshot had yet to give is given, or its loss is reported. Pure: no I/O.
 */
#pragma once

#include "base/map.h"
#include <longeron/reader.h>

/* A recording, as in struct lgn_part. */
struct lgn_merge_place {
    int64_t id, start_epoch_ms;
    int64_t from, to, end, given;
    uint64_t run; /* That wrote the byte before `run_end`, which is no less than `given`; or 0. */
    int64_t run_end;
    int32_t is_active, began_stream;
    int32_t stream_id, session_id;
};

struct lgn_merge_snapshot_image {
    int64_t magic;
    int64_t outage_ms; /* When the latest outage that the reader knew of began. */
    int64_t shift_ns;  /* As in struct lgn_parts. */
    int64_t next_id;   /* Likewise, if it followed; else INT64_MAX. */
    struct lgn_merge_place places[];
};

/* Zero is none. */
struct lgn_merge_snapshot {
    struct lgn_merge_snapshot_image *image; /* As a program holds it. */
    size_t length;
    struct lgn_map by_id, unlisted; /* Its recordings, and those not yet found in the catalog. */
};

/* Makes room for places, which the caller fills, or gives NULL. */
struct lgn_merge_place *lgn_merge_snapshot_begin(struct lgn_merge_snapshot *snapshot, size_t count,
                                                 int64_t outage_ms, int64_t shift_ns);

/* Copies a program's bytes, which may be none. Free it whatever the result. */
int lgn_merge_snapshot_load(struct lgn_merge_snapshot *snapshot, struct lgn_bytes bytes);
void lgn_merge_snapshot_free(struct lgn_merge_snapshot *snapshot);

static inline const struct lgn_merge_place *
lgn_merge_snapshot_find(const struct lgn_merge_snapshot *snapshot, int64_t id)
{
    return lgn_map_get(&snapshot->by_id, id);
}

/* Has the recording with that id be taken for a new one. */
void lgn_merge_snapshot_forget(struct lgn_merge_snapshot *snapshot, int64_t id);

/* For a recording that has just been listed. Returns 1 if it is to be read, 0 if it is too new, or
 * -ERANGE if it has lost what is to be read. */
int lgn_merge_snapshot_admit(struct lgn_merge_snapshot *snapshot,
                             const struct lgn_reader_options *options,
                             const struct lgn_recording_info *info, int64_t end);

/* For one that is listed as purged, which is no loss if it had been read to its stop. */
void lgn_merge_snapshot_note_purged(struct lgn_merge_snapshot *snapshot,
                                    const struct lgn_recording_info *info);

/* After the first listing. Fails with -ERANGE if a recording that is to be read is gone. */
int lgn_merge_snapshot_check_unlisted(const struct lgn_merge_snapshot *snapshot,
                                      const struct lgn_reader_options *options);

/* Whether an outage began too late for the read. */
bool lgn_merge_snapshot_precedes(const struct lgn_merge_snapshot *snapshot,
                                 const struct lgn_reader_options *options,
                                 const struct lgn_gap *outage);
