/* The public reader. It reads one stream after another. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"
#include "reader/source.h"
#include "reader/stream_replay.h"

enum { BATCH = 1024, STREAMS_MAX = 256 };

struct lgn_reader {
    struct lgn_reader_options options;
    struct lgn_stream_replay *streams[STREAMS_MAX];
    int32_t ids[STREAMS_MAX];
    size_t stream_count, current;
    struct lgn_recorded_message batch[BATCH];
    int count;
    struct lgn_gap gap;
    bool is_at_gap, is_out_of_memory;
};

static void note_stream(void *context, const struct lgn_recording_info *info, int64_t end)
{
    (void)end;
    struct lgn_reader *reader = context;
    for (size_t i = 0; i < reader->stream_count; i++)
        if (reader->ids[i] == info->stream_id)
            return;
    if (reader->stream_count < STREAMS_MAX)
        reader->ids[reader->stream_count++] = info->stream_id;
}

static void note_gap(void *context, const struct lgn_gap *gap)
{
    struct lgn_reader *reader = context;
    if (gap->is_known && !(reader->options.flags & LGN_READER_SKIP_GAPS) &&
        gap->cause != LGN_GAP_LATE_JOIN) {
        reader->gap = *gap;
        reader->gap.channel = "";
        reader->is_at_gap = true;
    } else if (reader->options.on_missing) {
        reader->options.on_missing(reader->options.context, gap);
    }
}

int lgn_reader_open(struct lgn_reader **result, struct lgn_source *source,
                    const struct lgn_reader_options *given)
{
    struct lgn_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return lgn_fail_no_memory();
    const struct lgn_reader_options *options = &reader->options;
    int rc = lgn_options_copy(&reader->options, sizeof *options, given);
    for (size_t i = 0; rc == 0 && i < options->stream_count; i++)
        note_stream(reader, &(struct lgn_recording_info){.stream_id = options->stream_ids[i]}, 0);
    if (rc == 0 && options->stream_count == 0)
        rc = (int)lgn_min(lgn_source_list(source, 0, note_stream, reader), 0);
    const uint64_t flags = LGN_REPLAY_TIMES |
                           (options->flags & LGN_READER_FOLLOW ? LGN_REPLAY_FOLLOW : 0) |
                           (options->flags & LGN_READER_SKIP_GAPS ? LGN_REPLAY_SKIP_GAPS : 0);
    for (size_t i = 0; rc == 0 && i < reader->stream_count; i++)
        rc = lgn_stream_replay_open(
            &reader->streams[i], &source->catalog, reader->ids[i],
            LGN_REPLAY_OPTIONS(.flags = flags, .since_epoch_ms = options->since_epoch_ns / LGN_MS,
                               .until_epoch_ms = options->until_epoch_ns / LGN_MS,
                               .speed = options->speed, .on_missing = note_gap, .context = reader),
            options->flags & LGN_READER_LAST ? options->last : -1);
    if (rc < 0)
        lgn_reader_close(reader);
    *result = rc < 0 ? NULL : reader;
    return rc;
}

static void free_batch(struct lgn_reader *reader)
{
    while (reader->count > 0)
        free((void *)reader->batch[--reader->count].data);
}

void lgn_reader_close(struct lgn_reader *reader)
{
    if (!reader)
        return;
    free_batch(reader);
    for (size_t i = 0; i < reader->stream_count; i++)
        lgn_stream_replay_close(reader->streams[i]);
    free(reader);
}

static void take(void *context, const struct lgn_message *message)
{
    struct lgn_reader *reader = context;
    int64_t id;
    const struct lgn_replay *replay =
        lgn_stream_replay_current(reader->streams[reader->current], &id);
    void *copy = malloc(message->length + 1);
    reader->is_out_of_memory |= !copy;
    if (copy)
        reader->batch[reader->count++] =
            (struct lgn_recorded_message){memcpy(copy, message->data, message->length),
                                          message->length,
                                          lgn_replay_time(replay),
                                          id,
                                          message->position,
                                          message->reserved_value,
                                          message->session_id,
                                          message->stream_id};
}

int lgn_reader_next(struct lgn_reader *reader, const struct lgn_recorded_message **messages,
                    int64_t timeout_ns)
{
    const int64_t due_ns = lgn_add_saturating(lgn_monotonic_ns(), timeout_ns);
    free_batch(reader);
    *messages = reader->batch;
    while (reader->current < reader->stream_count) {
        struct lgn_stream_replay *stream = reader->streams[reader->current];
        const int rc = lgn_stream_replay_poll(stream, take, reader, BATCH);
        if (reader->is_out_of_memory)
            return lgn_fail_no_memory();
        if (reader->count > 0)
            return reader->count;
        if (rc < 0 && rc != -ENODATA)
            return rc;
        if (rc == 0 && lgn_monotonic_ns() >= due_ns)
            return 0;
        if (rc == 0)
            lgn_stream_replay_wait(stream, lgn_min(due_ns - lgn_monotonic_ns(), 20 * LGN_MS));
        if (rc == 0 && reader->options.flags & LGN_READER_FOLLOW)
            reader->current = (reader->current + 1) % reader->stream_count;
        reader->current += rc == -ENODATA;
    }
    return lgn_fail(-ENODATA, "the read is complete");
}

const struct lgn_gap *lgn_reader_gap(const struct lgn_reader *reader)
{
    return reader->is_at_gap ? &reader->gap : NULL;
}

int64_t lgn_reader_remaining(const struct lgn_reader *reader)
{
    int64_t remaining = 0;
    for (size_t i = 0; i < reader->stream_count; i++)
        remaining += lgn_stream_replay_remaining(reader->streams[i]);
    return remaining;
}
