#include "base/lookups.h"

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/thread.h"

#define CLOSE_PATIENCE_NS (200 * LGN_MS)

/* Whichever of its owner and the threads lets go last frees it. */
struct lgn_lookups {
    pthread_mutex_t mutex; /* Guards the next two, and each lookup's flags. */
    bool is_open;
    int running;
    _Atomic int finished;
    void (*wake)(void *context);
    void *context;
    bool has_threads, knows_processors;
    cpu_set_t processors; /* A new thread would otherwise share a pinned agent's. */
};

struct lgn_lookup {
    struct lgn_lookups *lookups;
    int (*run)(void *question);
    bool is_answered, is_ended;
    int result;
    int64_t took_ns;
    char error[LGN_ERROR_TEXT_MAX];
    size_t size;
    alignas(max_align_t) uint8_t question[];
};

int lgn_lookups_open(struct lgn_lookups **opened, bool has_threads, void (*wake)(void *context),
                     void *context)
{
    struct lgn_lookups *lookups = calloc(1, sizeof *lookups);
    if (!lookups)
        return lgn_fail_no_memory();
    pthread_mutex_init(&lookups->mutex, NULL);
    lookups->is_open = true;
    lookups->has_threads = has_threads;
    lookups->wake = wake;
    lookups->context = context;
    lookups->knows_processors =
        sched_getaffinity(0, sizeof lookups->processors, &lookups->processors) == 0;
    *opened = lookups;
    return 0;
}

static void unlock_or_free(struct lgn_lookups *lookups)
{
    const bool is_last = !lookups->is_open && lookups->running == 0;
    pthread_mutex_unlock(&lookups->mutex);
    if (!is_last)
        return;
    pthread_mutex_destroy(&lookups->mutex);
    free(lookups);
}

int lgn_lookups_count(struct lgn_lookups *lookups)
{
    pthread_mutex_lock(&lookups->mutex);
    const int running = lookups->running;
    pthread_mutex_unlock(&lookups->mutex);
    return running;
}

void lgn_lookups_close(struct lgn_lookups *lookups)
{
    if (!lookups)
        return;
    const int64_t give_up_ns = lgn_monotonic_ns() + CLOSE_PATIENCE_NS;
    while (lgn_lookups_count(lookups) > 0 && lgn_monotonic_ns() < give_up_ns)
        lgn_sleep_ns(LGN_MS);
    pthread_mutex_lock(&lookups->mutex);
    lookups->is_open = false;
    unlock_or_free(lookups);
}

int lgn_lookups_collect(struct lgn_lookups *lookups)
{
    _Atomic int *finished = &lookups->finished;
    return atomic_load_explicit(finished, memory_order_relaxed) ? atomic_exchange(finished, 0) : 0;
}

static void ask(struct lgn_lookup *lookup)
{
    const int64_t began_ns = lgn_monotonic_ns();
    lookup->result = lookup->run(lookup->question);
    lookup->took_ns = lgn_monotonic_ns() - began_ns;
    if (lookup->result < 0)
        lgn_format(lookup->error, sizeof lookup->error, "%s", lgn_errmsg());
}

static void *ask_apart(void *argument)
{
    struct lgn_lookup *lookup = argument;
    struct lgn_lookups *lookups = lookup->lookups;
    if (lookups->knows_processors)
        (void)sched_setaffinity(0, sizeof lookups->processors, &lookups->processors);
    ask(lookup);

    pthread_mutex_lock(&lookups->mutex);
    lookup->is_answered = true;
    if (lookup->is_ended)
        free(lookup);
    lookups->running--;
    lookups->finished++;
    if (lookups->is_open)
        lookups->wake(lookups->context);
    unlock_or_free(lookups);
    return NULL;
}

static int start_thread(struct lgn_lookup *lookup)
{
    struct lgn_lookups *lookups = lookup->lookups;
    pthread_t thread;
    pthread_mutex_lock(&lookups->mutex);
    const int rc = lookups->running < LGN_LOOKUPS_MAX
                       ? lgn_thread_start(&thread, "lgn-lookup", ask_apart, lookup)
                       : lgn_fail(-EAGAIN,
                                  "the name server has left %d lookups unanswered; check it, or "
                                  "use numeric addresses",
                                  LGN_LOOKUPS_MAX);
    if (rc == 0) {
        lookups->running++;
        pthread_detach(thread);
    }
    pthread_mutex_unlock(&lookups->mutex);
    return rc;
}

int lgn_lookup_start(struct lgn_lookup **started, struct lgn_lookups *lookups,
                     int (*run)(void *question), const void *question, size_t size)
{
    struct lgn_lookup *lookup = malloc(sizeof *lookup + size);
    if (!lookup)
        return lgn_fail_no_memory();
    *lookup = (struct lgn_lookup){
        .lookups = lookups, .run = run, .is_answered = !lookups->has_threads, .size = size};
    memcpy(lookup->question, question, size);
    int rc = 0;
    if (lookup->is_answered)
        ask(lookup);
    else
        rc = start_thread(lookup);
    if (rc < 0)
        free(lookup);
    else
        *started = lookup;
    return rc;
}

int lgn_lookup_finish(struct lgn_lookup **finished, void *question, int64_t *took_ns)
{
    struct lgn_lookup *lookup = *finished;
    pthread_mutex_lock(&lookup->lookups->mutex);
    const bool is_answered = lookup->is_answered;
    pthread_mutex_unlock(&lookup->lookups->mutex);
    if (!is_answered)
        return LGN_LOOKUP_PENDING;
    *took_ns = lookup->took_ns;
    memcpy(question, lookup->question, lookup->size);
    const int rc = lookup->result < 0 ? lgn_fail(lookup->result, "%s", lookup->error) : 0;
    lgn_lookup_end(finished);
    return rc;
}

void lgn_lookup_end(struct lgn_lookup **ended)
{
    struct lgn_lookup *lookup = *ended;
    if (!lookup)
        return;
    struct lgn_lookups *lookups = lookup->lookups;
    pthread_mutex_lock(&lookups->mutex);
    lookup->is_ended = true;
    if (lookup->is_answered)
        free(lookup);
    pthread_mutex_unlock(&lookups->mutex);
    *ended = NULL;
}
