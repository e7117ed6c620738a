/* Keeps the archive alive in others' eyes while its own thread is busy with a slow start.
 *
 * Invariant: from start to stop, the driver and the mark file get their heartbeats.
 * Thread: its own. Meanwhile the opening thread leaves the client and the scribe alone.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "archive/archive.h"

struct lgn_keepalive {
    struct lgn_archive_server *server;
    pthread_t thread;
    sem_t stop;
    atomic_bool has_scribe; /* The opening thread sets it once the scribe has started. */
};

int lgn_keepalive_start(struct lgn_keepalive *keepalive, struct lgn_archive_server *server);
void lgn_keepalive_stop(struct lgn_keepalive *keepalive);
