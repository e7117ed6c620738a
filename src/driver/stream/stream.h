/* What publications and network images have in common: a log file, and the subscriptions reading
 * it.
 *
 * Invariant: a log's file outlives an announcement by a timer interval, unless its client is known
 * to have mapped it or lost interest. A client maps it only when it reads the announcement.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/channel/endpoint.h"
#include "driver/core/client_proxy.h"
#include "shm/log_mark.h"

struct lgn_stream;
struct lgn_sub;

/* The conductor's publications and images, the subscriptions that read them, and their endpoints.
 */
struct lgn_streams {
    struct lgn_conductor_proxy proxy;
    struct lgn_conductor_context *conductor;
    struct lgn_space *space;
    struct lgn_loss_report *losses;
    struct lgn_endpoints send_endpoints, receive_endpoints;
    struct lgn_list pubs, images; /* Of struct lgn_stream. */
    struct lgn_list subs;
    int32_t next_session_id;
    int32_t os_default_sndbuf, os_max_sndbuf, os_default_rcvbuf, os_max_rcvbuf;
    bool subs_lack_images;
    int64_t lacked_bytes; /* The least that a log has lacked since the last tick, or 0. */
    int giving_way;       /* Logs that are on their way out, to make room for another. */
    int copies;           /* Of all the streams. */
};

static inline int64_t lgn_streams_count(const struct lgn_streams *streams)
{
    return (int64_t)(streams->pubs.count + streams->images.count);
}

struct lgn_stream_ops {
    /* Whether the subscription matches, and the stream can take a new reader now. */
    bool (*admits)(const struct lgn_stream *stream, const struct lgn_sub *sub);
    bool (*is_live)(const struct lgn_stream *stream); /* More may be written to it. */
    int64_t (*join_position)(const struct lgn_stream *stream);
    /* Before a reader is told of the image, which on_readers_changed follows. May be NULL. */
    void (*on_reader_joining)(struct lgn_stream *stream);
    void (*on_readers_changed)(struct lgn_stream *stream);
};

/* How far a stream has been copied for an archive whose recorder has left. 0 is unused. */
struct lgn_kept_end {
    struct lgn_file_identity archive;
    int64_t position;
};

/* The first member of a publication or an image, and so the start of its block. */
struct lgn_stream {
    const struct lgn_stream_ops *ops;
    struct lgn_conductor_context *conductor;
    struct lgn_streams *streams;
    struct lgn_log_spec spec;
    struct lgn_log_buffer log;
    struct lgn_reservation reservation; /* Its owner initialises it. */
    struct lgn_driver_counter fault_counter;
    char *path, *channel;
    char source[LGN_ADDRESS_TEXT_MAX];
    struct lgn_tether_timeouts tether;
    struct lgn_list readers;
    int64_t furthest; /* The highest position that a reader is known to have reached. */
    int64_t keep_until_ns;
    int64_t cleaned;          /* Everything below it has been zeroed. */
    int64_t dropped_position; /* No dropped reader that is yet to be parked is below it. */
    int64_t clean_after_ns;   /* Until then, a reader that was told to go may not have heard. */
    bool gives_way;
    int copies;   /* Those under way, of what a recorder has left unread. */
    bool is_held; /* Its archive is stopping, so its publishers get no room. */
    struct lgn_kept_end kept_ends[LGN_LOG_MARKS];
    struct lgn_scheduled scheduled;
    struct lgn_file_task task;
};

static inline int64_t lgn_stream_now(const struct lgn_stream *stream)
{
    return stream->conductor->agent.now.ns;
}

static inline struct lgn_counter_owner lgn_stream_counter_owner(const struct lgn_stream *stream,
                                                                int64_t client_id)
{
    const struct lgn_log_spec *spec = &stream->spec;
    return (struct lgn_counter_owner){
        stream->conductor, spec->correlation_id, client_id, spec->session_id,
        spec->stream_id,   stream->channel,      0};
}

/* Starts making the log of `spec`. See the task for the outcome; `done` may be NULL. */
int lgn_stream_create_log(struct lgn_stream *stream, const char *channel,
                          void (*done)(struct lgn_file_task *task));

/* Fills in the metadata that every kind of log has. */
void lgn_stream_describe(const struct lgn_stream *stream, const struct lgn_endpoint *endpoint);

/* A change in its state, at the debug level. */
void lgn_stream_log(const struct lgn_stream *stream, const char *format, ...) LGN_PRINTF(2, 3);

/* It could not be made, or grow, for want of room. The next tick may free some. */
void lgn_stream_note_shortage(const struct lgn_stream *stream);

/* Shows monitors a set of enum lgn_stream_fault. */
void lgn_stream_show_faults(struct lgn_stream *stream, int faults);

/* Puts back the metadata that every kind of log has, should a client have changed it. */
void lgn_stream_restore(const struct lgn_stream *stream);

/* How long what no sound client causes must last, before the driver acts on it. */
int64_t lgn_stream_fault_timeout_ns(const struct lgn_stream *stream);

void lgn_stream_keep_file(struct lgn_stream *stream, int64_t announced_ns);
bool lgn_stream_may_be_deleted(const struct lgn_stream *stream);

/* Deletes any log, and then frees the block. It must have no readers. */
void lgn_stream_delete(struct lgn_stream *stream);

/* Wakes the subscribers and the sender. */
void lgn_stream_ring(const struct lgn_stream *stream);
