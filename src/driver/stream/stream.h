/* What publications and network images have in common: a log file, and the subscriptions reading
 * it.
 *
 * Invariant: a log's file outlives an announcement by a timer interval, unless its client is known
 * to have mapped it or lost interest. A client maps it only when it reads the announcement. Thread:
 * the conductor's.
 */
#pragma once

#include "driver/channel/endpoint.h"
#include "driver/channel/params.h"
#include "driver/core/gauges.h"
#include "shm/log_buffer.h"

struct lgn_stream;
struct lgn_sub;

struct lgn_stream_ops {
    /* Whether the subscription matches, and the stream can take a new reader now. */
    bool (*admits)(const struct lgn_stream *stream, const struct lgn_sub *sub);
    bool (*is_live)(const struct lgn_stream *stream); /* More may be written to it. */
    int64_t (*join_position)(const struct lgn_stream *stream);
    /* Before a reader is told of the image, which on_readers_changed follows. May be NULL. */
    void (*on_reader_joining)(struct lgn_stream *stream);
    void (*on_readers_changed)(struct lgn_stream *stream);
    void (*destroy)(struct lgn_stream *stream);
};

struct lgn_stream {
    const struct lgn_stream_ops *ops;
    struct lgn_driver *driver;
    struct lgn_log_spec spec;
    struct lgn_log_buffer log;
    struct lgn_reservation reservation; /* Its owner sets `sparse` and `margin`. */
    struct lgn_gauge fault_gauge;
    char *path, *channel;
    char source[LGN_ADDRESS_TEXT_MAX];
    struct lgn_tether_timeouts tether;
    struct lgn_list readers;
    int64_t furthest; /* The highest position that a reader is known to have reached. */
    int64_t keep_until_ns;
    int64_t cleaned;          /* Everything below it has been zeroed. */
    int64_t dropped_position; /* No dropped reader that is yet to be parked is below it. */
    int64_t clean_after_ns;   /* Until then, a reader that was told to go may not have heard. */
    struct lgn_scheduled scheduled;
    struct lgn_chore chore;
};

/* Starts making the log of `spec`. See the chore for the outcome; `done` may be NULL. */
int lgn_stream_create_log(struct lgn_stream *stream, const char *channel,
                          void (*done)(struct lgn_chore *chore));

/* Fills in the metadata that every kind of log has. */
void lgn_stream_describe(const struct lgn_stream *stream, const struct lgn_endpoint *endpoint);

/* A change in its state, at the debug level. */
void lgn_stream_log(const struct lgn_stream *stream, const char *format, ...) LGN_PRINTF(2, 3);

/* Shows monitors a set of enum lgn_stream_fault. */
void lgn_stream_show_faults(struct lgn_stream *stream, int faults);

/* A reader at `position` holds the stream back no more, though its client may not know. */
static inline void lgn_stream_note_dropped(struct lgn_stream *stream, int64_t position)
{
    stream->dropped_position = lgn_min(stream->dropped_position, position);
}

/* Zeroes some of the log below `position`, which no reader needs. Returns the work done. */
int lgn_stream_clean(struct lgn_stream *stream, int64_t position);

/* Puts back the metadata that every kind of log has, should a client have changed it. */
void lgn_stream_restore(const struct lgn_stream *stream);

/* How long what no sound client causes must last, before the driver acts on it. */
int64_t lgn_stream_fault_timeout_ns(const struct lgn_stream *stream);

void lgn_stream_keep_file(struct lgn_stream *stream, int64_t announced_ns);
bool lgn_stream_may_be_deleted(const struct lgn_stream *stream);

/* Deletes any log, and then calls `destroy`. It must have no readers. */
void lgn_stream_delete(struct lgn_stream *stream);

/* Wakes the subscribers and the sender. */
void lgn_stream_ring(const struct lgn_stream *stream);
