/* A thread that calls one function at intervals, for heartbeats that may have to wait for a disk.
 *
 * Thread: any may wake it; one starts and stops it.
 */
#pragma once

#include <pthread.h>

#include "base/clock.h"

struct lgn_ticker;

/* The first call comes at once. */
int lgn_ticker_start(struct lgn_ticker **ticker, const char *name, int64_t interval_ns,
                     void (*tick)(void *context), void *context);

/* Has the next call come without delay. It does not wait for one that is under way. */
void lgn_ticker_wake(struct lgn_ticker *ticker);

/* Waits for a call that is under way. NULL is fine. */
void lgn_ticker_stop(struct lgn_ticker *ticker);
