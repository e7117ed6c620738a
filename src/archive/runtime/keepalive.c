#include "archive/runtime/keepalive.h"

#include <time.h>

#include "archive/server.h"
#include "base/thread.h"

/* Often enough not to fall behind the responses of a busy driver. */
#define POLL_NS LGN_MS

static void *run(void *argument)
{
    struct lgn_keepalive *keepalive = argument;
    struct lgn_archive_server *server = keepalive->server;
    struct timespec due;
    do {
        const int64_t now_ns = lgn_monotonic_ns();
        (void)lgn_client_poll(server->client); /* A failure lasts, so the opener meets it too. */
        due = (struct timespec){(now_ns + POLL_NS) / LGN_SECOND, (now_ns + POLL_NS) % LGN_SECOND};
    } while (sem_clockwait(&keepalive->stop, CLOCK_MONOTONIC, &due) != 0);
    return NULL;
}

int lgn_keepalive_start(struct lgn_keepalive *keepalive, struct lgn_archive_server *server)
{
    *keepalive = (struct lgn_keepalive){.server = server};
    sem_init(&keepalive->stop, 0, 0);
    const int rc = lgn_thread_start(&keepalive->thread, "archive-opening", run, keepalive);
    if (rc < 0)
        sem_destroy(&keepalive->stop);
    return rc;
}

void lgn_keepalive_stop(struct lgn_keepalive *keepalive)
{
    sem_post(&keepalive->stop);
    pthread_join(keepalive->thread, NULL);
    sem_destroy(&keepalive->stop);
}
