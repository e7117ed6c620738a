/* One look at a driver's directory, Longeron's or stock Aeron's.
 *
 * Invariant: taking it writes nothing and sends no command, and it is a copy, so it holds still.
 * Counters are read one after another, so two of them may be a moment apart.
 */
#pragma once

#include <limits.h>

#include <longeron/longeron.h>

#include "base/list.h"
#include "shm/counter_types.h"

/* A copy of one of the distinct errors that a driver or an archive has logged. */
struct lgn_seen_error {
    const char *origin; /* "driver" or "archive". */
    int64_t count, first_epoch_ms, last_epoch_ms;
    char text[];
};

/* Appends entries that are the caller's to free(). */
int lgn_errors_of_archive(struct lgn_list *errors, const char *archive_dir);

/* A position that does not apply, or whose counter was not there. */
#define LGN_SEEN_NONE INT64_C(-1)

struct lgn_seen_counter {
    int32_t id;
    struct lgn_counter_snapshot is;
};

struct lgn_seen_client {
    int64_t id, heartbeat_epoch_ms;
    int64_t pid; /* 0 for a stock client, which does not tell. */
    char name[128];
};

struct lgn_seen_subscriber {
    int64_t subscription_id, position;
    const struct lgn_seen_client *client; /* May be NULL. */
};

/* A subscription with no image. Stock's driver shows only the channels that it listens on. */
struct lgn_seen_subscription {
    bool has_stream_id;
    int32_t stream_id;
    char channel[384];
    const struct lgn_seen_client *client; /* May be NULL. */
};

/* A publication, or an image that arrives over the network. */
struct lgn_seen_stream {
    bool is_image;
    int64_t registration_id;
    int32_t session_id, stream_id;
    char channel[384];
    int64_t position;      /* Published, or received without a gap. */
    int64_t tail_position; /* A publication's, from its log; `position` is only sampled. */
    int64_t limit, sent, send_limit, high_water_mark;
    int64_t naks;
    int64_t faults;              /* Of enum lgn_stream_fault. Stock's driver shows none. */
    struct lgn_list subscribers; /* Of lgn_seen_subscriber. */
    const struct lgn_seen_client *publisher; /* The client that added it. May be NULL. */

    /* From its log buffer. All are zero if that could not be read. */
    int64_t window;        /* How far it may run ahead of its slowest reader. */
    int64_t socket_buffer; /* In its own direction. */
    bool is_connected, has_ended;
};

struct lgn_seen_recording {
    int64_t id, archive_id;
    int32_t session_id, stream_id;
    char channel[384];
    int64_t recorded, durable;
};

struct lgn_seen_loss {
    int64_t gaps, bytes, first_epoch_ms, last_epoch_ms;
    int32_t session_id, stream_id;
    char channel[384], source[64];
};

struct lgn_snapshot {
    char dir[PATH_MAX];
    bool is_longeron, is_running;
    int64_t pid, start_epoch_ms, heartbeat_epoch_ms, taken_epoch_ms;
    int64_t command_head, command_tail, counter_capacity;
    int64_t free_bytes; /* On the directory's file system. */
    /* Each holds the lgn_seen_ struct of its name. */
    struct lgn_list counters, clients, streams, recordings, losses, errors;
    struct lgn_list idle_subscriptions;
};

/* A driver that has stopped or died still gives a snapshot, and lgn_errmsg() then says which.
 * `dir` may be NULL for the default. Free the snapshot whatever the result. */
int lgn_snapshot_take(struct lgn_snapshot *snapshot, const char *dir, int64_t driver_timeout_ns);
void lgn_snapshot_free(struct lgn_snapshot *snapshot);

bool lgn_seen_log_path(const struct lgn_snapshot *snapshot, const struct lgn_seen_stream *stream,
                       char path[PATH_MAX]);

/* The label's part before its first colon. */
const char *lgn_seen_counter_name(const struct lgn_seen_counter *counter, char *name,
                                  size_t capacity);
