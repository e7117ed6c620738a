#include "base/ticker.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"

struct lgn_ticker {
    pthread_t thread;
    int64_t interval_ns;
    void (*tick)(void *context);
    void *context;

    sem_t woken;
    atomic_bool is_stopping;
};

static void *run(void *argument)
{
    struct lgn_ticker *ticker = argument;
    while (!atomic_load(&ticker->is_stopping)) {
        ticker->tick(ticker->context);
        const struct timespec due = lgn_timespec(lgn_monotonic_ns() + ticker->interval_ns);
        (void)TEMP_FAILURE_RETRY(sem_clockwait(&ticker->woken, CLOCK_MONOTONIC, &due));
        while (sem_trywait(&ticker->woken) == 0) /* One call answers every wake so far. */
            continue;
    }
    return NULL;
}

static void destroy(struct lgn_ticker *ticker)
{
    sem_destroy(&ticker->woken);
    free(ticker);
}

int lgn_ticker_start(struct lgn_ticker **started, const char *name, int64_t interval_ns,
                     void (*tick)(void *context), void *context)
{
    struct lgn_ticker *ticker = malloc(sizeof *ticker);
    if (!ticker)
        return lgn_fail_no_memory();
    *ticker = (struct lgn_ticker){.interval_ns = interval_ns, .tick = tick, .context = context};
    sem_init(&ticker->woken, 0, 0);
    const int rc = lgn_thread_start(&ticker->thread, name, run, ticker);
    if (rc < 0)
        destroy(ticker);
    else
        *started = ticker;
    return rc;
}

void lgn_ticker_wake(struct lgn_ticker *ticker)
{
    sem_post(&ticker->woken);
}

void lgn_ticker_stop(struct lgn_ticker *ticker)
{
    if (!ticker)
        return;
    atomic_store(&ticker->is_stopping, true);
    lgn_ticker_wake(ticker);
    pthread_join(ticker->thread, NULL);
    destroy(ticker);
}
