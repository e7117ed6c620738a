/* An archive with a client connected to it, and streams whose every byte can be checked. */
#pragma once

#include <longeron/archive.h>

#include "support/archive_fixture.h"

/* Under ThreadSanitizer a thousand streams take minutes, and a hundred run the same code. */
#ifdef __SANITIZE_THREAD__
enum { RIG_MANY = 100 };
#else
enum { RIG_MANY = 1000 };
#endif

enum { RIG_NEWS_MAX = 4096 };
enum { RIG_TERM_LENGTH = 64 * 1024, RIG_SEGMENT_LENGTH = 128 * 1024 };

#define RIG_IPC "aeron:ipc?term-length=64k"

struct rig_error {
    int64_t request_id;
    int code;
    char text[LGN_ERROR_TEXT_MAX];
};

struct rig {
    struct archive_fixture server;
    struct lgn_client *client;
    struct lgn_archive *archive;
    const char *credentials; /* For its next connection, or NULL. */

    struct lgn_signal signals[RIG_NEWS_MAX]; /* All that have come, in order. */
    bool taken[RIG_NEWS_MAX];
    size_t signal_count;
    struct rig_error error; /* The first that has not been taken, if `code` is not 0. */
};

/* A rig whose settings may be changed before rig_start(). As cmocka's set-up and tear-down. */
int rig_prepare(void **state);
int rig_finish(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_prepare, rig_finish)

struct rig *rig_start(void **state);

/* In place of starting: connects, or connects afresh, to a server in another process. */
void rig_attach(struct rig *rig, const char *aeron_dir);

/* Stops the archive cleanly and starts it again, beside the same driver. */
void rig_restart(struct rig *rig);

/* Each waits for the oldest of its kind that has not been taken yet. */
struct lgn_signal rig_signal(struct rig *rig, enum lgn_signal_type type);
struct rig_error rig_error(struct rig *rig);

/* Waits for the wall clock to enter a new millisecond, and returns it. */
int64_t rig_next_millisecond(void);

int32_t rig_new_stream(void);
struct lgn_publication *rig_publication(struct rig *rig, const char *channel, int32_t stream_id);

/* A publication that continues a stopped recording, on a channel that has a parameter already. */
struct lgn_publication *rig_continuation(struct rig *rig, int64_t recording_id,
                                         const char *channel);

/* Message `index` of a stream has its own length, up to a few fragments, and its own bytes. */
enum { RIG_MESSAGE_MAX = 3000 };
size_t rig_message(int32_t stream_id, int64_t index, uint8_t bytes[RIG_MESSAGE_MAX]);

/* Offers messages `first` to `first + count - 1`, and returns the position after the last. */
int64_t rig_publish(struct lgn_publication *publication, int64_t first, int64_t count);

/* A handler that fails the test unless it gets a stream's messages in order. */
struct rig_reader {
    int32_t stream_id; /* The recording's. */
    int64_t next, position;
};
void rig_read(void *reader, const struct lgn_message *message);

struct rig_recording {
    int64_t id;
    int32_t stream_id;
    struct lgn_publication *publication;
    struct lgn_recording *handle;
    int64_t count, position; /* Of what has been recorded. */
};

/* Starts to record a new stream on a channel. */
struct rig_recording rig_record(struct rig *rig, const char *channel);

/* The same for many IPC streams, with dozens of requests in flight together. */
void rig_record_many(struct rig *rig, struct rig_recording *recordings, int count);

/* Starts a replay of each recording in the same way. */
void rig_replay_many(struct rig *rig, const struct rig_recording *recordings, int count,
                     uint64_t flags, struct lgn_replay **replays);

/* Publishes the next messages, and waits until they are recorded. Returns the position. */
int64_t rig_append(struct rig_recording *recording, int64_t count);

/* Ends the stream, and waits for its STOP. */
void rig_end(struct rig *rig, struct rig_recording *recording);

/* A stopped recording of that many messages. */
struct rig_recording rig_recorded(struct rig *rig, int64_t count);

/* Reads until the reader has had message `until - 1`. */
void rig_read_until(struct lgn_replay *replay, struct rig_reader *reader, int64_t until);

/* Reads until the replay is over, closes it and returns why it was over. */
int rig_read_to_end(struct lgn_replay *replay, struct rig_reader *reader);

/* The replay must give messages `first` to `until - 1`, and then end normally. */
void rig_expect_replay(struct rig *rig, int64_t recording_id, int32_t stream_id,
                       const struct lgn_replay_options *options, int64_t first, int64_t until);

/* The replay, of a recording that was cut short, must give its messages up to there and end. */
void rig_expect_up_to(struct lgn_replay *replay, int32_t stream_id, int64_t stop_position);

/* Its strings are NULL. */
struct lgn_recording_info rig_describe(struct rig *rig, int64_t recording_id);
int64_t rig_position(struct rig *rig, int64_t recording_id, enum lgn_position_kind kind);

/* Finds the first counter of a type. False if there is none. */
bool rig_counter(struct rig *rig, int32_t type_id, struct lgn_counter_snapshot *counter);
int64_t rig_counter_value(struct rig *rig, int32_t type_id);

bool rig_has_segment(const struct rig *rig, int64_t recording_id, int64_t base);
void rig_segment_path(const struct rig *rig, int64_t recording_id, int64_t base,
                      char path[PATH_MAX]);
