/* Keeps the archive alive in the driver's eyes while its own thread is busy with a slow start.
 *
 * Invariant: from start to stop, the driver gets its heartbeats.
 * Thread: its own. Meanwhile the opening thread leaves the client alone.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "archive/archive.h"

struct lgn_keepalive {
    struct lgn_archive_server *server;
    pthread_t thread;
    sem_t stop;
};

int lgn_keepalive_start(struct lgn_keepalive *keepalive, struct lgn_archive_server *server);
void lgn_keepalive_stop(struct lgn_keepalive *keepalive);
