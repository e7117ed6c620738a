#include "archive_client/catch_up/handoff.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

/* A longer message goes on the heap, but takes this much of the ring to limit how many do. */
enum { INLINE_MAX = 64 * 1024 };

enum { PASSED = -1 };

struct record {
    struct lgn_message message;
    struct lgn_cursor after; /* If its id is PASSED, the data is a struct lgn_passed_recording. */
};

/* A record that begins in the ring may run on past its end, so none is ever split. */
enum { RECORD_MAX = sizeof(struct record) + INLINE_MAX };

static struct record *record_at(const struct lgn_handoff *handoff, size_t offset)
{
    return (struct record *)(void *)(handoff->bytes + offset % LGN_HANDOFF_CAPACITY);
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

static void release_from(struct lgn_handoff *handoff, size_t from)
{
    for (size_t offset = from; offset < handoff->staged;)
        offset += release(record_at(handoff, offset));
    handoff->staged = from;
}

int lgn_handoff_init(struct lgn_handoff *handoff)
{
    handoff->bytes = malloc(LGN_HANDOFF_CAPACITY + RECORD_MAX);
    if (!handoff->bytes)
        return lgn_fail_no_memory();
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&handoff->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&handoff->mutex, NULL);
    return 0;
}

void lgn_handoff_free(struct lgn_handoff *handoff)
{
    if (!handoff->bytes)
        return;
    release_from(handoff, atomic_load(&handoff->consumed));
    pthread_cond_destroy(&handoff->changed);
    pthread_mutex_destroy(&handoff->mutex);
    free(handoff->bytes);
}

/* The flags and offsets are sequentially consistent: either the sleeper sees the new offset, or
 * the other side sees the flag. */
static void wake(struct lgn_handoff *handoff, const _Atomic bool *sleeps)
{
    if (!atomic_load(sleeps))
        return;
    pthread_mutex_lock(&handoff->mutex);
    pthread_mutex_unlock(&handoff->mutex);
    pthread_cond_broadcast(&handoff->changed);
}

static bool sleep_until(struct lgn_handoff *handoff, bool (*is_ready)(struct lgn_handoff *),
                        _Atomic bool *sleeps, int64_t timeout_ns)
{
    const int64_t due_ns = lgn_add_saturating(lgn_monotonic_ns(), lgn_max(timeout_ns, 0));
    const struct timespec due = {due_ns / LGN_SECOND, due_ns % LGN_SECOND};
    pthread_mutex_lock(&handoff->mutex);
    atomic_store(sleeps, true);
    int rc = 0;
    while (rc == 0 && !is_ready(handoff))
        rc = pthread_cond_timedwait(&handoff->changed, &handoff->mutex, &due);
    atomic_store(sleeps, false);
    pthread_mutex_unlock(&handoff->mutex);
    return rc == 0;
}

bool lgn_handoff_has_room(struct lgn_handoff *handoff)
{
    if (handoff->staged - handoff->consumed_seen <= LGN_HANDOFF_CAPACITY - RECORD_MAX)
        return true;
    handoff->consumed_seen = atomic_load(&handoff->consumed);
    return handoff->staged - handoff->consumed_seen <= LGN_HANDOFF_CAPACITY - RECORD_MAX;
}

int lgn_handoff_stage(struct lgn_handoff *handoff, struct lgn_cursor after,
                      const struct lgn_message *message)
{
    struct record *record = record_at(handoff, handoff->staged);
    void *copy = message->length > INLINE_MAX ? malloc(message->length) : record + 1;
    if (!copy)
        return lgn_fail_no_memory();
    memcpy(copy, message->data, message->length);
    *record = (struct record){*message, after};
    record->message.data = copy;
    handoff->staged += extent_of(record);
    return 0;
}

void lgn_handoff_publish(struct lgn_handoff *handoff)
{
    atomic_store(&handoff->published, handoff->staged);
    wake(handoff, &handoff->reader_sleeps);
}

void lgn_handoff_pass(struct lgn_handoff *handoff, const struct lgn_passed_recording *passed)
{
    lgn_handoff_stage(handoff, (struct lgn_cursor){.recording_id = PASSED},
                      &(struct lgn_message){.data = passed, .length = sizeof *passed});
    lgn_handoff_publish(handoff);
}

void lgn_handoff_discard(struct lgn_handoff *handoff)
{
    release_from(handoff, atomic_load(&handoff->published));
}

void lgn_handoff_await_room(struct lgn_handoff *handoff, int64_t timeout_ns)
{
    sleep_until(handoff, lgn_handoff_has_room, &handoff->writer_sleeps, timeout_ns);
}

void lgn_handoff_end(struct lgn_handoff *handoff, int outcome)
{
    lgn_format(handoff->outcome_text, sizeof handoff->outcome_text, "%s", lgn_errmsg());
    atomic_store(&handoff->outcome, outcome);
    wake(handoff, &handoff->reader_sleeps);
}

int lgn_handoff_poll(struct lgn_handoff *handoff, lgn_handler *handler, void *context, int limit)
{
    const int outcome = atomic_load(&handoff->outcome); /* First, or it could overtake messages. */
    const size_t published = atomic_load(&handoff->published);
    size_t offset = atomic_load_explicit(&handoff->consumed, memory_order_relaxed);
    if (offset == published)
        return outcome < 0 ? lgn_fail(outcome, "%s", handoff->outcome_text) : 0;

    int count = 0;
    while (count < limit && offset < published) {
        struct record *record = record_at(handoff, offset);
        if (LGN_UNLIKELY(record->after.recording_id == PASSED)) {
            handoff->on_pass(handoff->pass_context, record->message.data);
        } else {
            handoff->cursor = record->after;
            handler(context, &record->message);
            count++;
        }
        offset += release(record);
    }
    atomic_store(&handoff->consumed, offset);
    /* Waking the writer for each small gap would cost a system call a poll. */
    if (published - offset <= LGN_HANDOFF_CAPACITY / 2)
        wake(handoff, &handoff->writer_sleeps);
    return count;
}

static bool has_news(struct lgn_handoff *handoff)
{
    return atomic_load(&handoff->published) != atomic_load(&handoff->consumed) ||
           atomic_load(&handoff->outcome) < 0;
}

int lgn_handoff_wait(struct lgn_handoff *handoff, int64_t timeout_ns)
{
    if (has_news(handoff) || sleep_until(handoff, has_news, &handoff->reader_sleeps, timeout_ns))
        return 0;
    return lgn_fail(-ETIMEDOUT, "nothing more has come yet; wait again");
}
