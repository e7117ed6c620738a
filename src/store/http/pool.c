#include "store/http/pool.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

void lgn_http_pool_init(struct lgn_http_pool *pool, size_t body_max)
{
    *pool = (struct lgn_http_pool){.body_max = body_max, .process = getpid()};
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->interruption, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* A forked child would read its parent's answers, and even to close a connection writes to it. */
static void abandon_inherited(struct lgn_http_pool *pool)
{
    const pid_t process = getpid();
    if (pool->process != process)
        pool->all.count = pool->idle.count = 0;
    pool->process = process;
}

static int add_client(struct lgn_http_pool *pool, struct lgn_http_client **client)
{
    int rc = lgn_list_reserve(&pool->all, pool->all.count + 1);
    if (rc >= 0)
        rc = lgn_list_reserve(&pool->idle, pool->all.count + 1);
    if (rc >= 0)
        rc = lgn_http_client_open(client, &(struct lgn_tls_files){0}, pool->body_max);
    return rc < 0 ? rc : lgn_list_push(&pool->all, *client);
}

int lgn_http_pool_take(struct lgn_http_pool *pool, struct lgn_http_client **client)
{
    int rc = 0;
    pthread_mutex_lock(&pool->mutex);
    abandon_inherited(pool);
    if (pool->is_interrupted)
        rc = lgn_fail(-EINTR, "the request was interrupted");
    else if (pool->idle.count > 0)
        *client = pool->idle.items[--pool->idle.count];
    else
        rc = add_client(pool, client);
    pthread_mutex_unlock(&pool->mutex);
    return rc;
}

void lgn_http_pool_give(struct lgn_http_pool *pool, struct lgn_http_client *client)
{
    pthread_mutex_lock(&pool->mutex);
    lgn_list_push(&pool->idle, client);
    pthread_mutex_unlock(&pool->mutex);
}

void lgn_http_pool_pause(struct lgn_http_pool *pool, int64_t duration_ns)
{
    const struct timespec due = lgn_timespec(lgn_monotonic_ns() + duration_ns);
    pthread_mutex_lock(&pool->mutex);
    for (int rc = 0; rc == 0 && !pool->is_interrupted;)
        rc = pthread_cond_timedwait(&pool->interruption, &pool->mutex, &due);
    pthread_mutex_unlock(&pool->mutex);
}

void lgn_http_pool_interrupt(struct lgn_http_pool *pool)
{
    struct lgn_http_client *client = NULL;
    pthread_mutex_lock(&pool->mutex);
    abandon_inherited(pool);
    pool->is_interrupted = true;
    LGN_LIST_EACH (client, &pool->all)
        lgn_http_client_interrupt(client);
    pthread_cond_broadcast(&pool->interruption);
    pthread_mutex_unlock(&pool->mutex);
}

bool lgn_http_pool_is_interrupted(struct lgn_http_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    const bool is_interrupted = pool->is_interrupted;
    pthread_mutex_unlock(&pool->mutex);
    return is_interrupted;
}

void lgn_http_pool_close(struct lgn_http_pool *pool)
{
    struct lgn_http_client *client = NULL;
    abandon_inherited(pool);
    LGN_LIST_EACH (client, &pool->all)
        lgn_http_client_close(client);
    lgn_list_free(&pool->all);
    lgn_list_free(&pool->idle);
    pthread_cond_destroy(&pool->interruption);
    pthread_mutex_destroy(&pool->mutex);
}
