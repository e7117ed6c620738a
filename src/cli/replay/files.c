#include "cli/replay/files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/mark_file.h"
#include "cli/io/signals.h"
#include "store/disk/file.h"
#include "store/scan.h"
#include "store/view.h"
#include "wire/assembler.h"

enum { FRAMES_PER_CHECK = 4096, ARRIVALS = 256 };
/* Less than a server needs to truncate a recording, extend it and write to it. */
#define LOOK_INTERVAL_NS LGN_MS

/* Every due time counts from the first message's, so lateness never adds up. */
struct pacer {
    double speed;
    int64_t limit; /* Frames that begin below it are due. */
    int64_t origin_ns;
    struct lgn_arrival_clock clock;
    struct lgn_arrival arrivals[ARRIVALS];
    int count, next;
    int64_t next_position; /* Where the last of them ends. */
};

struct reading {
    struct lgn_store *store;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int64_t position, end, frames;
    uint64_t run; /* That wrote the byte before `end`. */
    bool is_active;
    const struct lgn_frame *last_frame;
    int64_t look_due_ns;
    struct lgn_cli_sink *sink;
    struct lgn_assembler assembler;
    struct pacer pacer;
};

static void adopt(struct reading *reading, const struct lgn_catalog_entry *entry)
{
    memcpy(&reading->entry, entry, LGN_ENTRY_FIXED);
}

/* Fails unless the recording still holds, from `position` to the end, what it did when that end was
 * found. A server changes the catalog before the segments, so this vouches for what has been read.
 */
static int check_unchanged(struct reading *reading, int64_t position)
{
    const struct lgn_catalog_entry *was = &reading->entry;
    reading->look_due_ns = lgn_monotonic_ns() + LOOK_INTERVAL_NS;
    int rc = lgn_store_look_up(reading->store, was->id);
    if (rc < 0)
        return rc;
    const struct lgn_catalog_entry *now = lgn_store_find(reading->store, was->id);
    if (!now || now->start_position > position)
        return lgn_fail(-ERANGE,
                        "position %" PRId64 " of recording %" PRId64 " was purged before it could "
                        "be read; `longeron list` shows what is left",
                        position, was->id);
    uint64_t run = reading->run;
    const bool is_extended = now->correlation_id != was->correlation_id ||
                             now->control_session_id != was->control_session_id;
    if (is_extended && reading->end > now->start_position &&
        (rc = lgn_store_run_at(reading->store, now, reading->end, &run)) < 0)
        return rc;
    if (run != reading->run || (!lgn_entry_is_active(now) && now->stop_position < reading->end))
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " was truncated while position %" PRId64
                        " was being read; `longeron list` shows what is left",
                        was->id, position);
    adopt(reading, now);
    return 0;
}

/* What a server has deleted is no damage. */
static int explain(struct reading *reading, int failure)
{
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, failure);
    const bool may_be_deleted = failure == -EBADMSG || failure == -ENOENT ||
                                (failure == 0 && reading->position < reading->end);
    const int rc = may_be_deleted ? check_unchanged(reading, reading->position) : 0;
    return rc < 0 ? rc : lgn_outcome_raise(&outcome);
}

static int wait_for_arrival(struct reading *reading, const struct lgn_arrival *arrival)
{
    struct pacer *pacer = &reading->pacer;
    if (pacer->origin_ns == 0)
        pacer->origin_ns = lgn_monotonic_ns();
    const double due_ns = lgn_arrival_clock_move(&pacer->clock, arrival) * LGN_MS / pacer->speed;
    for (;;) {
        const double left_ns = due_ns - (double)(lgn_monotonic_ns() - pacer->origin_ns);
        if (left_ns <= 0)
            return 0;
        const int rc = lgn_cli_sink_flush(reading->sink);
        if (rc < 0)
            return rc;
        lgn_cli_pause(left_ns < LGN_CLI_NAP_NS ? (int64_t)left_ns : LGN_CLI_NAP_NS);
    }
}

static int wait_until_due(struct reading *reading, int64_t position)
{
    struct pacer *pacer = &reading->pacer;
    while (position >= pacer->limit) {
        if (pacer->next == pacer->count) {
            pacer->next_position = position;
            pacer->next = 0;
            pacer->count = lgn_store_arrivals(reading->store, &reading->entry, reading->end,
                                              &pacer->next_position, pacer->arrivals, ARRIVALS);
            /* What has no time of its own yet goes with what came before. */
            if (pacer->count <= 0 || pacer->next_position <= position) {
                pacer->limit = reading->end;
                pacer->next = pacer->count;
                return pacer->count < 0 ? pacer->count : 0;
            }
        }
        const int rc = wait_for_arrival(reading, &pacer->arrivals[pacer->next++]);
        if (rc < 0)
            return rc;
        pacer->limit = pacer->next < pacer->count ? pacer->arrivals[pacer->next].position
                                                  : pacer->next_position;
    }
    return 0;
}

static int on_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct reading *reading = context;
    /* A scan has one buffer, so a frame that lies no higher than the last has just been read. */
    const bool is_fresh = !reading->last_frame || frame <= reading->last_frame;
    reading->last_frame = frame;
    int rc = is_fresh && lgn_monotonic_ns() >= reading->look_due_ns
                 ? check_unchanged(reading, position)
                 : 0;
    if (rc == 0 && position >= reading->pacer.limit)
        rc = wait_until_due(reading, position);
    if (rc < 0)
        return rc;
    struct lgn_assembler *assembler = &reading->assembler;
    struct lgn_message message = {.data = frame + 1,
                                  .length = (size_t)frame->length - LGN_FRAME_HEADER,
                                  .position = position + lgn_frame_extent(frame->length),
                                  .reserved_value = frame->reserved_value};
    if ((frame->flags & LGN_FRAME_WHOLE) == LGN_FRAME_WHOLE) {
        lgn_cli_sink_deliver(reading->sink, &message);
    } else if (lgn_assembler_add(assembler, frame, frame->length)) {
        message.data = assembler->bytes;
        message.length = assembler->length;
        message.reserved_value = assembler->reserved_value;
        lgn_cli_sink_deliver(reading->sink, &message);
    }
    return ++reading->frames % FRAMES_PER_CHECK == 0 ? lgn_cli_sink_check(reading->sink) : 0;
}

static int narrow(struct reading *reading, const struct lgn_replay_options *options)
{
    const struct lgn_store *store = reading->store;
    const struct lgn_catalog_entry *entry = &reading->entry;
    int64_t since = 0, last = 0, end = reading->end;
    const struct lgn_time_range range = {
        options->since_epoch_ms, options->until_epoch_ms ? options->until_epoch_ms : INT64_MAX};
    /* Pacing needs times too, and a seek says whether there are any. */
    if (options->since_epoch_ms || options->until_epoch_ms || options->speed > 0) {
        int64_t until = 0;
        const int rc = lgn_store_seek_range(store, entry, end, range, &since, &until);
        if (rc < 0)
            return rc;
        end = options->until_epoch_ms ? until : end;
    }
    if (options->last && (last = lgn_store_seek_last(store, entry, end, options->last)) < 0)
        return (int)last;
    reading->position = reading->sink->from = lgn_max(reading->position, lgn_max(since, last));
    reading->end = end;
    reading->sink->end = lgn_min(reading->sink->end, end);
    return 0;
}

/* Files ring no bell, so a follower looks at the catalog again after each nap. */
static int look_again(struct reading *reading, struct lgn_cli_catalog *catalog)
{
    int rc = lgn_cli_sink_flush(reading->sink);
    if (rc == 0)
        rc = lgn_cli_pause(LGN_CLI_NAP_NS);
    if (rc < 0)
        return rc;
    struct lgn_cli_recording *recording = NULL;
    catalog->has_server = lgn_mark_file_is_alive(catalog->directory, lgn_epoch_ns() / LGN_MS);
    if ((rc = lgn_cli_catalog_find(catalog, reading->entry.id, &recording)) == 0 &&
        (rc = check_unchanged(reading, reading->position)) == 0) {
        reading->end = lgn_max(reading->end, recording->end);
        reading->is_active = recording->info.stop_position < 0;
        reading->last_frame = NULL;
        rc = lgn_store_run_at(reading->store, &reading->entry, reading->end, &reading->run);
    }
    free(recording);
    return rc;
}

int lgn_cli_replay_files(struct lgn_cli_catalog *catalog, const struct lgn_cli_recording *recording,
                         const struct lgn_replay_options *options, struct lgn_cli_sink *sink)
{
    struct reading reading = {
        .store = catalog->store,
        .position = options->position,
        .end = recording->end,
        .is_active = recording->info.stop_position < 0,
        .sink = sink,
        .pacer = {.speed = options->speed, .limit = options->speed > 0 ? 0 : INT64_MAX},
    };
    adopt(&reading, lgn_store_find(catalog->store, recording->info.recording_id));
    int rc = narrow(&reading, options);
    if (rc == 0)
        rc = lgn_store_run_at(reading.store, &reading.entry, reading.end, &reading.run);
    if (rc == 0)
        rc = lgn_assembler_init(&reading.assembler,
                                (size_t)lgn_max_message(recording->info.term_length));
    while (rc == 0) {
        if (reading.position < reading.end)
            rc = lgn_store_scan(reading.store, &reading.entry, &reading.position, reading.end,
                                on_frame, &reading);
        if (rc < 0 || !(options->flags & LGN_REPLAY_FOLLOW) || !reading.is_active)
            break;
        rc = look_again(&reading, catalog);
    }
    lgn_assembler_free(&reading.assembler);
    return explain(&reading, rc);
}
