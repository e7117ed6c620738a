#include "cli/replay/files.h"

#include <stdlib.h>

#include "cli/io/signals.h"
#include "store/scan.h"
#include "wire/assembler.h"

enum { FRAMES_PER_CHECK = 4096, ARRIVALS = 256 };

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
    const struct lgn_store *store;
    const struct lgn_catalog_entry *entry;
    int64_t position, end, frames;
    bool is_active;
    struct lgn_cli_sink *sink;
    struct lgn_assembler assembler;
    struct pacer pacer;
};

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
            pacer->count = lgn_store_arrivals(reading->store, reading->entry, reading->end,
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
    const int rc = position < reading->pacer.limit ? 0 : wait_until_due(reading, position);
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
    const struct lgn_catalog_entry *entry = reading->entry;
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
static int look_again(struct reading *reading, struct lgn_cli_catalog *catalog,
                      struct lgn_cli_link *link)
{
    const int64_t id = reading->entry->id;
    int rc = lgn_cli_sink_flush(reading->sink);
    if (rc == 0)
        rc = lgn_cli_pause(LGN_CLI_NAP_NS);
    if (rc < 0)
        return rc;
    lgn_cli_catalog_close(catalog);
    struct lgn_cli_recording *recording = NULL;
    rc = lgn_cli_catalog_open(catalog, link);
    if (rc == 0)
        rc = lgn_cli_catalog_find(catalog, id, &recording);
    if (!recording)
        return rc;
    reading->store = catalog->store;
    reading->entry = lgn_store_find(catalog->store, id);
    reading->end = recording->end;
    reading->is_active = recording->info.stop_position < 0;
    free(recording);
    return 0;
}

int lgn_cli_replay_files(struct lgn_cli_catalog *catalog, struct lgn_cli_link *link,
                         const struct lgn_cli_recording *recording,
                         const struct lgn_replay_options *options, struct lgn_cli_sink *sink)
{
    struct reading reading = {
        .store = catalog->store,
        .entry = lgn_store_find(catalog->store, recording->info.recording_id),
        .position = options->position,
        .end = recording->end,
        .is_active = recording->info.stop_position < 0,
        .sink = sink,
        .pacer = {.speed = options->speed, .limit = options->speed > 0 ? 0 : INT64_MAX},
    };
    int rc = narrow(&reading, options);
    if (rc == 0)
        rc = lgn_assembler_init(&reading.assembler,
                                (size_t)lgn_max_message(recording->info.term_length));
    while (rc == 0) {
        if (reading.position < reading.end)
            rc = lgn_store_scan(reading.store, reading.entry, &reading.position, reading.end,
                                on_frame, &reading);
        if (rc < 0 || !(options->flags & LGN_REPLAY_FOLLOW) || !reading.is_active)
            break;
        rc = look_again(&reading, catalog, link);
    }
    lgn_assembler_free(&reading.assembler);
    return rc;
}
