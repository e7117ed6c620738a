#include "base/ticker.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/thread.h"

struct lgn_ticker {
    pthread_t thread;
    int64_t interval_ns;
    void (*tick)(void *context);
    void *context;

    pthread_mutex_t mutex; /* Guards the rest. Never held during a call. */
    pthread_cond_t changed;
    bool is_due, is_stopping;
};

static void *run(void *argument)
{
    struct lgn_ticker *ticker = argument;
    pthread_mutex_lock(&ticker->mutex);
    while (!ticker->is_stopping) {
        ticker->is_due = false;
        pthread_mutex_unlock(&ticker->mutex);
        ticker->tick(ticker->context);
        const struct timespec due = lgn_timespec(lgn_monotonic_ns() + ticker->interval_ns);
        pthread_mutex_lock(&ticker->mutex);
        while (!ticker->is_due &&
               pthread_cond_timedwait(&ticker->changed, &ticker->mutex, &due) == 0)
            continue;
    }
    pthread_mutex_unlock(&ticker->mutex);
    return NULL;
}

static void destroy(struct lgn_ticker *ticker)
{
    pthread_cond_destroy(&ticker->changed);
    pthread_mutex_destroy(&ticker->mutex);
    free(ticker);
}

int lgn_ticker_start(struct lgn_ticker **started, const char *name, int64_t interval_ns,
                     void (*tick)(void *context), void *context)
{
    struct lgn_ticker *ticker = malloc(sizeof *ticker);
    if (!ticker)
        return lgn_fail_no_memory();
    *ticker = (struct lgn_ticker){.interval_ns = interval_ns, .tick = tick, .context = context};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ticker->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&ticker->mutex, NULL);
    const int rc = lgn_thread_start(&ticker->thread, name, run, ticker);
    if (rc < 0)
        destroy(ticker);
    else
        *started = ticker;
    return rc;
}

static void signal_change(struct lgn_ticker *ticker, bool stops)
{
    pthread_mutex_lock(&ticker->mutex);
    ticker->is_due = true;
    ticker->is_stopping |= stops;
    pthread_cond_signal(&ticker->changed);
    pthread_mutex_unlock(&ticker->mutex);
}

void lgn_ticker_wake(struct lgn_ticker *ticker)
{
    signal_change(ticker, false);
}

void lgn_ticker_stop(struct lgn_ticker *ticker)
{
    if (!ticker)
        return;
    signal_change(ticker, true);
    pthread_join(ticker->thread, NULL);
    destroy(ticker);
}
