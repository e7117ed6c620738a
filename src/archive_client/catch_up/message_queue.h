/* Carries copies of messages from the catch-up thread to the reader, so that a reader who stalls
 * in a handler has no hold on any log.
 *
 * Invariant: the reader sees only what has been published, in order, and then the outcome.
 * Thread: one writes and one reads.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include <longeron/archive.h>

struct lgn_message_queue {
    uint8_t *bytes;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    _Atomic int outcome; /* Negative once nothing more will come. Its text is written first. */
    char outcome_text[LGN_ERROR_TEXT_MAX];
    _Atomic bool reader_sleeps, writer_sleeps;
    void (*on_pass)(void *context, const struct lgn_passed_recording *passed);
    lgn_gap_handler *on_missing;
    void *context; /* Of both. */

    char before_writer[LGN_CACHE_LINE];
    size_t staged, consumed_seen; /* Like the two below, these count bytes and never wrap. */
    char before_published[LGN_CACHE_LINE];
    _Atomic size_t published;
    char before_consumed[LGN_CACHE_LINE];
    _Atomic size_t consumed;
    struct lgn_cursor cursor;
    bool is_cursor_told;           /* on_pass has had a place for it. */
    int64_t recording_id, time_ns; /* Of the last message. */
    char after_reader[LGN_CACHE_LINE];
};

/* The queue is zeroed. After a failure it needs no freeing. */
int lgn_message_queue_init(struct lgn_message_queue *queue);
void lgn_message_queue_free(struct lgn_message_queue *queue);

/* ---- The writer ---- */

/* Whether any message would fit. */
bool lgn_message_queue_has_room(struct lgn_message_queue *queue);

/* Copies a message, for which there is room. Fails only for want of memory. `mark` is the third
 * number of the cursor after it, or 0 to leave the cursor where it is. */
int lgn_message_queue_stage(struct lgn_message_queue *queue, const struct lgn_message *message,
                            int64_t recording_id, int64_t mark, int64_t time_ns);

/* Publishes a call of `on_pass`, for which there is room. */
void lgn_message_queue_pass(struct lgn_message_queue *queue,
                            const struct lgn_passed_recording *passed);

/* Stages a call of `on_missing`, for which there is room. The cursor moves to `after`, unless that
 * has no position or mark. */
void lgn_message_queue_stage_gap(struct lgn_message_queue *queue, struct lgn_cursor after,
                                 const struct lgn_gap *gap);

/* Each settles all that is staged. */
void lgn_message_queue_publish(struct lgn_message_queue *queue);
void lgn_message_queue_discard(struct lgn_message_queue *queue);

void lgn_message_queue_await_room(struct lgn_message_queue *queue, int64_t timeout_ns);

/* Ends the stream with a failure and the thread's current error text. */
void lgn_message_queue_end(struct lgn_message_queue *queue, int outcome);

/* ---- The reader, as lgn_catch_up_poll() and lgn_catch_up_wait() ---- */

int lgn_message_queue_poll(struct lgn_message_queue *queue, lgn_handler *handler, void *context,
                           int limit);
int lgn_message_queue_wait(struct lgn_message_queue *queue, int64_t timeout_ns);
