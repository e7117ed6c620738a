#include "archive_client/catch_up/message_queue.h"

#include <stdlib.h>
#include <time.h>

#include "archive_client/catch_up/passed.h"
#include "base/assert.h"
#include "base/clock.h"
#include "base/text.h"
#include "wire/uri.h"

/* A longer message goes on the heap, but takes this much of the ring to limit how many do. */
enum { INLINE_MAX = 64 * 1024 };

enum { CAPACITY = 1024 * 1024, PASSED = -1, MISSING = -2 };

struct record {
    struct lgn_message message;
    int64_t recording_id; /* If it is PASSED, the data is a struct lgn_passed_recording. */
    int64_t mark, time_ns;
};

/* The data of a record whose id is MISSING. */
struct missing {
    struct lgn_gap gap;
    struct lgn_cursor after;
    char channel[LGN_URI_MAX + 1];
};

/* A record that begins in the ring may run on past its end, so none is ever split. */
enum { RECORD_MAX = sizeof(struct record) + INLINE_MAX };

static struct record *record_at(const struct lgn_message_queue *queue, size_t offset)
{
    return (struct record *)(void *)(queue->bytes + offset % CAPACITY);
}

static size_t extent_of(const struct record *record)
{
    return sizeof *record +
           (size_t)lgn_align_up(lgn_min((int64_t)record->message.length, INLINE_MAX), 8);
}

/* Returns the extent. */
static size_t release(struct record *record)
{
    if (record->message.length > INLINE_MAX)
        free((void *)record->message.data);
    return extent_of(record);
}

static void release_from(struct lgn_message_queue *queue, size_t from)
{
    for (size_t offset = from; offset < queue->staged;)
        offset += release(record_at(queue, offset));
    queue->staged = from;
}

int lgn_message_queue_init(struct lgn_message_queue *queue)
{
    queue->bytes = malloc(CAPACITY + RECORD_MAX);
    if (!queue->bytes)
        return lgn_fail_no_memory();
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&queue->mutex, NULL);
    return 0;
}

void lgn_message_queue_free(struct lgn_message_queue *queue)
{
    if (!queue->bytes)
        return;
    release_from(queue, atomic_load(&queue->consumed));
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->mutex);
    free(queue->bytes);
}

/* The flags and offsets are sequentially consistent: either the sleeper sees the new offset, or
 * the other side sees the flag. */
static void wake(struct lgn_message_queue *queue, const _Atomic bool *sleeps)
{
    if (!atomic_load(sleeps))
        return;
    pthread_mutex_lock(&queue->mutex);
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_broadcast(&queue->changed);
}

static bool sleep_until(struct lgn_message_queue *queue,
                        bool (*is_ready)(struct lgn_message_queue *), _Atomic bool *sleeps,
                        int64_t timeout_ns)
{
    const int64_t due_ns = lgn_add_saturating(lgn_monotonic_ns(), lgn_max(timeout_ns, 0));
    const struct timespec due = lgn_timespec(due_ns);
    pthread_mutex_lock(&queue->mutex);
    atomic_store(sleeps, true);
    int rc = 0;
    while (rc == 0 && !is_ready(queue))
        rc = pthread_cond_timedwait(&queue->changed, &queue->mutex, &due);
    atomic_store(sleeps, false);
    pthread_mutex_unlock(&queue->mutex);
    return rc == 0;
}

bool lgn_message_queue_has_room(struct lgn_message_queue *queue)
{
    if (queue->staged - queue->consumed_seen <= CAPACITY - RECORD_MAX)
        return true;
    queue->consumed_seen = atomic_load(&queue->consumed);
    return queue->staged - queue->consumed_seen <= CAPACITY - RECORD_MAX;
}

int lgn_message_queue_stage(struct lgn_message_queue *queue, const struct lgn_message *message,
                            int64_t recording_id, int64_t mark, int64_t time_ns)
{
    LGN_ASSERT(queue->staged - queue->consumed_seen <= CAPACITY - RECORD_MAX &&
               queue->outcome == 0);
    struct record *record = record_at(queue, queue->staged);
    void *copy = message->length > INLINE_MAX ? malloc(message->length) : record + 1;
    if (!copy)
        return lgn_fail_no_memory();
    memcpy(copy, message->data, message->length);
    *record = (struct record){*message, recording_id, mark, time_ns};
    record->message.data = copy;
    queue->staged += extent_of(record);
    return 0;
}

void lgn_message_queue_publish(struct lgn_message_queue *queue)
{
    atomic_store(&queue->published, queue->staged);
    wake(queue, &queue->reader_sleeps);
}

void lgn_message_queue_pass(struct lgn_message_queue *queue,
                            const struct lgn_passed_recording *passed)
{
    lgn_message_queue_stage(queue, &(struct lgn_message){.data = passed, .length = sizeof *passed},
                            PASSED, 0, 0);
    lgn_message_queue_publish(queue);
}

void lgn_message_queue_stage_gap(struct lgn_message_queue *queue, struct lgn_cursor after,
                                 const struct lgn_gap *gap)
{
    struct missing missing = {.gap = *gap, .after = after};
    lgn_format(missing.channel, sizeof missing.channel, "%s", gap->channel);
    lgn_message_queue_stage(
        queue, &(struct lgn_message){.data = &missing, .length = sizeof missing}, MISSING, 0, 0);
}

void lgn_message_queue_discard(struct lgn_message_queue *queue)
{
    release_from(queue, atomic_load(&queue->published));
}

void lgn_message_queue_await_room(struct lgn_message_queue *queue, int64_t timeout_ns)
{
    sleep_until(queue, lgn_message_queue_has_room, &queue->writer_sleeps, timeout_ns);
}

void lgn_message_queue_end(struct lgn_message_queue *queue, int outcome)
{
    lgn_format(queue->outcome_text, sizeof queue->outcome_text, "%s", lgn_errmsg());
    atomic_store(&queue->outcome, outcome);
    wake(queue, &queue->reader_sleeps);
}

/* The cursor holds one recording's place, so the reader is given that before it is dropped. */
static inline void move_cursor(struct lgn_message_queue *queue, struct lgn_cursor to)
{
    if (LGN_UNLIKELY(to.recording_id != queue->cursor.recording_id) && queue->on_pass &&
        queue->cursor.position > 0 && !queue->is_cursor_told)
        queue->on_pass(queue->context,
                       &(struct lgn_passed_recording){queue->cursor, -1, LGN_LEFT_OPEN});
    queue->cursor = to;
    queue->is_cursor_told = false;
}

static void tell(struct lgn_message_queue *queue, const struct record *record)
{
    if (record->recording_id == PASSED) {
        const struct lgn_passed_recording *passed = record->message.data;
        queue->is_cursor_told |= passed->cursor.recording_id == queue->cursor.recording_id;
        queue->on_pass(queue->context, passed);
        return;
    }
    const struct missing *missing = record->message.data;
    struct lgn_gap gap = missing->gap;
    gap.channel = missing->channel;
    if (missing->after.position > 0 && missing->after.start_epoch_ms)
        move_cursor(queue, missing->after);
    if (queue->on_missing)
        queue->on_missing(queue->context, &gap);
}

int lgn_message_queue_poll(struct lgn_message_queue *queue, lgn_handler *handler, void *context,
                           int limit)
{
    const int outcome = atomic_load(&queue->outcome); /* First, or it could overtake messages. */
    const size_t published = atomic_load(&queue->published);
    size_t offset = atomic_load_explicit(&queue->consumed, memory_order_relaxed);
    LGN_ASSERT(offset <= published);
    if (offset == published)
        return outcome < 0 ? lgn_fail(outcome, "%s", queue->outcome_text) : 0;

    int count = 0;
    while (count < limit && offset < published) {
        struct record *record = record_at(queue, offset);
        if (LGN_UNLIKELY(record->recording_id < 0)) {
            tell(queue, record);
        } else {
            if (LGN_LIKELY(record->mark))
                move_cursor(queue, (struct lgn_cursor){record->recording_id,
                                                       record->message.position, record->mark});
            queue->recording_id = record->recording_id;
            queue->time_ns = record->time_ns;
            handler(context, &record->message);
            count++;
        }
        offset += release(record);
    }
    atomic_store(&queue->consumed, offset);
    /* Waking the writer for each small gap would cost a system call a poll. */
    if (published - offset <= CAPACITY / 2)
        wake(queue, &queue->writer_sleeps);
    return count;
}

static bool has_news(struct lgn_message_queue *queue)
{
    return atomic_load(&queue->published) != atomic_load(&queue->consumed) ||
           atomic_load(&queue->outcome) < 0;
}

int lgn_message_queue_wait(struct lgn_message_queue *queue, int64_t timeout_ns)
{
    if (has_news(queue) || sleep_until(queue, has_news, &queue->reader_sleeps, timeout_ns))
        return 0;
    return lgn_fail(-ETIMEDOUT, "nothing more has come yet; wait again");
}
