/* HTTP clients for threads to borrow, so that connections outlast requests. There are as many as
 * were ever in use at once, and libcurl is not loaded before the first.
 *
 * Thread: any.
 */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "store/http/client.h"

struct lgn_http_pool {
    pthread_mutex_t mutex;
    pthread_cond_t interruption;
    struct lgn_list all, idle;
    size_t body_max;
    pid_t process;
    bool is_interrupted;
};

void lgn_http_pool_init(struct lgn_http_pool *pool, size_t body_max);

/* Fails with -EINTR once the pool is interrupted. */
int lgn_http_pool_take(struct lgn_http_pool *pool, struct lgn_http_client **client);
void lgn_http_pool_give(struct lgn_http_pool *pool, struct lgn_http_client *client);

/* Waits between attempts, unless the pool is interrupted. */
void lgn_http_pool_pause(struct lgn_http_pool *pool, int64_t duration_ns);

/* For good. */
void lgn_http_pool_interrupt(struct lgn_http_pool *pool);
bool lgn_http_pool_is_interrupted(struct lgn_http_pool *pool);

/* Every client must have been given back. */
void lgn_http_pool_close(struct lgn_http_pool *pool);
