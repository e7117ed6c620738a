#include "store/objects/watchdog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/thread.h"

enum { ABANDONED_MAX = 32, PAGE_MAX = 4096 };

struct watchdog {
    struct lgn_objects objects, *inner;
    int64_t timeout_ns;

    pthread_mutex_t mutex; /* For what follows, and for each job's state. */
    pthread_cond_t change;
    int abandoned; /* Threads that still hang. If it is closed, the last of them frees it. */
    bool is_interrupted, is_closed;
};

struct entry {
    char key[LGN_OBJECT_KEY_MAX];
    int64_t length;
};

enum state { RUNNING, WANTS_BYTES, DONE, ABANDONED };

struct job {
    struct watchdog *watchdog;
    int64_t (*run)(struct job *job);
    char key[LGN_OBJECT_KEY_MAX + 1], after[LGN_OBJECT_KEY_MAX + 1]; /* Too long stays too long. */
    int64_t length, offset, retain_until_ms;
    int count; /* Of entries listed. */

    enum state state;
    int64_t progress_ns, result;
    struct {
        void *bytes;
        int64_t length, offset;
        int result;
    } wanted;
    char message[LGN_ERROR_TEXT_MAX];
    struct entry entries[]; /* Or the bytes that it reads. */
};

static _Thread_local struct job *current_job;

static struct watchdog *watchdog_of(struct lgn_objects *objects)
{
    return LGN_CONTAINER_OF(objects, struct watchdog, objects);
}

/* Unlocks it, and frees it if nobody needs it any more. */
static void let_go(struct watchdog *watchdog)
{
    const bool is_unused = watchdog->is_closed && watchdog->abandoned == 0;
    pthread_mutex_unlock(&watchdog->mutex);
    if (!is_unused)
        return;
    watchdog->inner->close(watchdog->inner);
    pthread_cond_destroy(&watchdog->change);
    pthread_mutex_destroy(&watchdog->mutex);
    free(watchdog);
}

int lgn_watchdog_progress(void)
{
    struct job *job = current_job;
    pthread_mutex_lock(&job->watchdog->mutex);
    job->progress_ns = lgn_monotonic_ns();
    const int rc = job->state == ABANDONED ? -ECANCELED : 0;
    pthread_mutex_unlock(&job->watchdog->mutex);
    return rc;
}

static void *work(void *argument)
{
    struct job *job = current_job = argument;
    struct watchdog *watchdog = job->watchdog;
    job->result = job->run(job);
    lgn_format(job->message, sizeof job->message, "%s", lgn_errmsg());
    current_job = NULL;

    pthread_mutex_lock(&watchdog->mutex);
    if (job->state == ABANDONED) {
        watchdog->abandoned--;
        free(job);
    } else {
        job->state = DONE;
        pthread_cond_broadcast(&watchdog->change);
    }
    let_go(watchdog);
    return NULL;
}

static int ask_for_bytes(void *context, void *bytes, int64_t length, int64_t offset)
{
    struct job *job = context;
    struct watchdog *watchdog = job->watchdog;
    pthread_mutex_lock(&watchdog->mutex);
    if (job->state != ABANDONED) {
        job->wanted.bytes = bytes;
        job->wanted.length = length;
        job->wanted.offset = offset;
        job->state = WANTS_BYTES;
        pthread_cond_broadcast(&watchdog->change);
    }
    while (job->state == WANTS_BYTES)
        pthread_cond_wait(&watchdog->change, &watchdog->mutex);
    const int rc = job->state == ABANDONED ? -ECANCELED : job->wanted.result;
    pthread_mutex_unlock(&watchdog->mutex);
    return rc < 0 ? lgn_fail(rc, "%s", job->message) : 0;
}

static void give_bytes(struct job *job, const struct lgn_object_upload *upload)
{
    pthread_mutex_unlock(&job->watchdog->mutex);
    job->wanted.result =
        upload->read(upload->context, job->wanted.bytes, job->wanted.length, job->wanted.offset);
    lgn_format(job->message, sizeof job->message, "%s", lgn_errmsg());
    pthread_mutex_lock(&job->watchdog->mutex);
    job->state = RUNNING;
    job->progress_ns = lgn_monotonic_ns();
    pthread_cond_broadcast(&job->watchdog->change);
}

static int give_up(const struct watchdog *watchdog)
{
    if (watchdog->is_interrupted)
        return lgn_fail(-ECANCELED, "the call to %s was interrupted", watchdog->objects.url);
    return lgn_fail(-ETIMEDOUT, "%s made no progress for %g s; check that volume",
                    watchdog->objects.url, (double)watchdog->timeout_ns / 1e9);
}

static int watch(struct job *job, const struct lgn_object_upload *upload)
{
    struct watchdog *watchdog = job->watchdog;
    while (job->state != DONE) {
        const int64_t due_ns = lgn_add_saturating(job->progress_ns, watchdog->timeout_ns);
        const struct timespec due = lgn_timespec(due_ns);
        if (upload && job->state == WANTS_BYTES && !watchdog->is_interrupted)
            give_bytes(job, upload);
        else if (watchdog->is_interrupted || lgn_monotonic_ns() >= due_ns)
            return give_up(watchdog);
        else
            pthread_cond_timedwait(&watchdog->change, &watchdog->mutex, &due);
    }
    return 0;
}

/* Runs a job with `room` bytes at its end. If it succeeds, `*done` is the caller's to free. */
static int64_t run_job(struct job **done, const struct job *wanted, size_t room,
                       const struct lgn_object_upload *upload)
{
    struct watchdog *watchdog = wanted->watchdog;
    struct job *job = malloc(sizeof *job + room);
    if (!job)
        return lgn_fail(-EIO, "out of memory for a call to %s; free some", watchdog->objects.url);
    *job = *wanted;
    job->progress_ns = lgn_monotonic_ns();

    pthread_t thread;
    pthread_mutex_lock(&watchdog->mutex);
    int rc =
        watchdog->is_interrupted || watchdog->abandoned >= ABANDONED_MAX ? give_up(watchdog) : 0;
    if (rc == 0 && lgn_thread_start(&thread, "lgn-objects", work, job) < 0)
        rc = -EIO;
    const bool has_started = rc == 0;
    if (has_started && (rc = watch(job, upload)) < 0) {
        job->state = ABANDONED;
        watchdog->abandoned++;
        pthread_cond_broadcast(&watchdog->change);
        pthread_mutex_unlock(&watchdog->mutex);
        pthread_detach(thread);
        return rc;
    }
    pthread_mutex_unlock(&watchdog->mutex);

    int64_t result = rc;
    if (has_started) {
        pthread_join(thread, NULL);
        result = job->result < 0 ? lgn_fail(job->result, "%s", job->message) : job->result;
    }
    if (result >= 0 && done)
        *done = job;
    else
        free(job);
    return result;
}

static struct job job_for(struct lgn_objects *objects, int64_t (*run)(struct job *job),
                          const char *key)
{
    struct job job = {.watchdog = watchdog_of(objects), .run = run};
    lgn_span_copy(lgn_span_of(key), job.key, sizeof job.key);
    return job;
}

static int64_t run_get(struct job *job)
{
    struct lgn_objects *inner = job->watchdog->inner;
    return inner->get(inner, job->key, job->entries, job->length, job->offset);
}

static int64_t get(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    struct job wanted = job_for(objects, run_get, key), *done = NULL;
    wanted.length = length;
    wanted.offset = offset;
    const int64_t count = run_job(&done, &wanted, (size_t)length, NULL);
    if (done && count > 0)
        memcpy(bytes, done->entries, (size_t)count);
    free(done);
    return count;
}

static int64_t run_put(struct job *job)
{
    const struct lgn_object_upload upload = {job->key, job->length, ask_for_bytes, job,
                                             job->retain_until_ms};
    return job->watchdog->inner->put(job->watchdog->inner, &upload);
}

static int put(struct lgn_objects *objects, const struct lgn_object_upload *upload)
{
    struct job wanted = job_for(objects, run_put, upload->key);
    wanted.length = upload->length;
    wanted.retain_until_ms = upload->retain_until_ms;
    return (int)run_job(NULL, &wanted, 0, upload);
}

static int64_t run_remove(struct job *job)
{
    return job->watchdog->inner->remove(job->watchdog->inner, job->key);
}

static int remove_object(struct lgn_objects *objects, const char *key)
{
    const struct job wanted = job_for(objects, run_remove, key);
    return (int)run_job(NULL, &wanted, 0, NULL);
}

static int note_entry(void *context, const char *key, int64_t length)
{
    struct job *job = context;
    struct entry *entry = &job->entries[job->count++];
    lgn_span_copy(lgn_span_of(key), entry->key, sizeof entry->key);
    entry->length = length;
    return 0;
}

static int64_t run_list(struct job *job)
{
    struct lgn_objects *inner = job->watchdog->inner;
    return inner->list(inner, job->key, job->after, (int)job->length, note_entry, job);
}

static int list(struct lgn_objects *objects, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context)
{
    struct job wanted = job_for(objects, run_list, prefix);
    lgn_span_copy(lgn_span_of(after), wanted.after, sizeof wanted.after);
    int total = 0;
    for (bool has_more = true; has_more && total < limit;) {
        struct job *done = NULL;
        wanted.length = lgn_min(limit - total, PAGE_MAX);
        int rc = (int)run_job(&done, &wanted, (size_t)wanted.length * sizeof(struct entry), NULL);
        has_more = rc == wanted.length;
        for (int i = 0; rc >= 0 && done && i < done->count; i++, total++) {
            lgn_span_copy(lgn_span_of(done->entries[i].key), wanted.after, sizeof wanted.after);
            rc = visit(context, done->entries[i].key, done->entries[i].length);
        }
        free(done);
        if (rc < 0)
            return rc;
    }
    return total;
}

static int64_t run_prepare(struct job *job)
{
    return job->watchdog->inner->prepare(job->watchdog->inner);
}

static int prepare(struct lgn_objects *objects)
{
    const struct job wanted = job_for(objects, run_prepare, "");
    return (int)run_job(NULL, &wanted, 0, NULL);
}

static void interrupt(struct lgn_objects *objects)
{
    struct watchdog *watchdog = watchdog_of(objects);
    pthread_mutex_lock(&watchdog->mutex);
    watchdog->is_interrupted = true;
    pthread_cond_broadcast(&watchdog->change);
    pthread_mutex_unlock(&watchdog->mutex);
}

static void close_watchdog(struct lgn_objects *objects)
{
    struct watchdog *watchdog = watchdog_of(objects);
    pthread_mutex_lock(&watchdog->mutex);
    watchdog->is_closed = true;
    let_go(watchdog);
}

int lgn_watchdog_open(struct lgn_objects **objects, struct lgn_objects *inner, int64_t timeout_ns)
{
    struct watchdog *watchdog = calloc(1, sizeof *watchdog);
    if (!watchdog) {
        inner->close(inner);
        return lgn_fail_no_memory();
    }
    watchdog->inner = inner;
    watchdog->timeout_ns = timeout_ns;
    pthread_mutex_init(&watchdog->mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&watchdog->change, &attributes);
    pthread_condattr_destroy(&attributes);
    watchdog->objects = (struct lgn_objects){.get = get,
                                             .put = put,
                                             .remove = remove_object,
                                             .list = list,
                                             .prepare = prepare,
                                             .interrupt = interrupt,
                                             .close = close_watchdog,
                                             .url = inner->url};
    *objects = &watchdog->objects;
    return 0;
}
