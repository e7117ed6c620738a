#include "reader/merge/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"

#define MAGIC INT64_C(0x315041534E474C) /* "LGNSAP1" */

static bool follows(const struct lgn_reader_options *options)
{
    return options->flags & LGN_READER_FOLLOW;
}

void lgn_merge_snapshot_free(struct lgn_merge_snapshot *snapshot)
{
    free(snapshot->image);
    lgn_map_free(&snapshot->by_id);
    lgn_map_free(&snapshot->unlisted);
    *snapshot = (struct lgn_merge_snapshot){0};
}

struct lgn_merge_place *lgn_merge_snapshot_begin(struct lgn_merge_snapshot *snapshot, size_t count,
                                                 int64_t outage_ms, int64_t shift_ns)
{
    lgn_merge_snapshot_free(snapshot);
    snapshot->length = sizeof *snapshot->image + count * sizeof(struct lgn_merge_place);
    if (!(snapshot->image = malloc(snapshot->length)))
        return NULL;
    *snapshot->image = (struct lgn_merge_snapshot_image){MAGIC, outage_ms, shift_ns, INT64_MAX};
    return snapshot->image->places;
}

static int refuse(void)
{
    return lgn_fail(-EINVAL, "the snapshot is not this release's; give the bytes from "
                             "lgn_reader_snapshot() as they are");
}

int lgn_merge_snapshot_load(struct lgn_merge_snapshot *snapshot, struct lgn_bytes bytes)
{
    *snapshot = (struct lgn_merge_snapshot){.length = bytes.length};
    if (bytes.length == 0)
        return 0;
    const size_t places_length = bytes.length - sizeof *snapshot->image;
    if (!bytes.data || bytes.length < sizeof *snapshot->image ||
        places_length % sizeof(struct lgn_merge_place) != 0)
        return refuse();
    if (!(snapshot->image = malloc(bytes.length)))
        return lgn_fail_no_memory();
    memcpy(snapshot->image, bytes.data, bytes.length);
    if (snapshot->image->magic != MAGIC)
        return refuse();
    for (size_t i = 0; i < places_length / sizeof(struct lgn_merge_place); i++) {
        struct lgn_merge_place *place = &snapshot->image->places[i];
        if (place->given < 0 || place->from < place->given || place->to < 0 || place->end < 0)
            return refuse();
        if (lgn_map_put(&snapshot->by_id, place->id, place) < 0 ||
            lgn_map_put(&snapshot->unlisted, place->id, place) < 0)
            return lgn_fail_no_memory();
    }
    return 0;
}

void lgn_merge_snapshot_forget(struct lgn_merge_snapshot *snapshot, int64_t id)
{
    lgn_map_remove(&snapshot->by_id, id);
    lgn_map_remove(&snapshot->unlisted, id);
    snapshot->image->next_id = lgn_min(snapshot->image->next_id, id);
}

/* What lay from the place up to `start`, or for -1 all of it, has been purged. */
static int meet_purge(const struct lgn_merge_place *place, const struct lgn_reader_options *options,
                      int64_t start)
{
    const bool may_have_grown = follows(options) && (place->is_active || start >= 0);
    /* The last messages are those of what is left, which loses its oldest first. */
    if ((place->from >= place->to && !may_have_grown) || options->flags & LGN_READER_LAST)
        return 0;
    if (!(options->flags & LGN_READER_SKIP_GAPS))
        return lgn_fail(-ERANGE,
                        "position %" PRId64 " of recording %" PRId64 " has been purged since the "
                        "read was chosen; choose it again, to read what is left",
                        place->from, place->id);
    const int64_t end = may_have_grown ? -1 : place->to;
    if (options->on_missing)
        options->on_missing(
            options->context,
            &(struct lgn_gap){.cause = LGN_GAP_PURGED,
                              .is_known = start >= 0 || place->from < place->to,
                              .stream_id = place->stream_id,
                              .session_id = place->session_id,
                              .recording_id = place->id,
                              .next_recording_id = -1,
                              .from_position = place->from,
                              .to_position = start < 0 || (end >= 0 && end < start) ? end : start,
                              .since_epoch_ms = -1,
                              .until_epoch_ms = -1,
                              .channel = ""});
    return 0;
}

int lgn_merge_snapshot_admit(struct lgn_merge_snapshot *snapshot,
                             const struct lgn_reader_options *options,
                             const struct lgn_recording_info *info, int64_t end)
{
    const struct lgn_merge_place *place = lgn_map_get(&snapshot->by_id, info->recording_id);
    if (!place)
        return !snapshot->image || follows(options);
    if (!lgn_map_get(&snapshot->unlisted, info->recording_id))
        return 1;
    lgn_map_remove(&snapshot->unlisted, info->recording_id);
    const int64_t needed = follows(options)          ? place->given
                           : place->from < place->to ? place->to
                                                     : 0;
    if (info->start_epoch_ms != place->start_epoch_ms || end < needed)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " has been truncated or replaced since the read was "
                        "chosen; choose it again, to read what is there",
                        info->recording_id);
    if (info->start_position > place->from && meet_purge(place, options, info->start_position) < 0)
        return -ERANGE;
    return 1;
}

void lgn_merge_snapshot_note_purged(struct lgn_merge_snapshot *snapshot,
                                    const struct lgn_recording_info *info)
{
    const struct lgn_merge_place *place = lgn_map_get(&snapshot->unlisted, info->recording_id);
    if (place && place->start_epoch_ms == info->start_epoch_ms &&
        place->from == info->stop_position)
        lgn_map_remove(&snapshot->unlisted, info->recording_id);
}

int lgn_merge_snapshot_check_unlisted(const struct lgn_merge_snapshot *snapshot,
                                      const struct lgn_reader_options *options)
{
    int rc = 0;
    const struct lgn_merge_place *place = NULL;
    LGN_MAP_EACH (place, &snapshot->unlisted)
        if (rc == 0)
            rc = meet_purge(place, options, -1);
    return rc;
}

bool lgn_merge_snapshot_precedes(const struct lgn_merge_snapshot *snapshot,
                                 const struct lgn_reader_options *options,
                                 const struct lgn_gap *outage)
{
    return snapshot->image && !follows(options) &&
           outage->since_epoch_ms > snapshot->image->outage_ms;
}
