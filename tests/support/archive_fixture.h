/* An archive and its driver, on threads of the test's own process. */
#pragma once

#include <pthread.h>

#include "archive/archive.h"
#include "shm/sleeper.h"
#include "support/driver_fixture.h"
#include "support/test.h"

struct archive_thread {
    struct lgn_agent agent;
    struct lgn_sleeper sleeper;
    atomic_bool stopping;
    pthread_t thread;
};

struct archive_fixture {
    /* Either may be changed before a start. */
    struct lgn_driver_config driver_config;
    struct lgn_archive_config config;
    char control_channel[64]; /* The UDP one. */

    struct test_driver *driver;
    struct lgn_archive_server *archive; /* NULL while it is stopped. */
    struct archive_thread threads[LGN_ARCHIVE_AGENTS];
    bool running;
};

/* Chooses new directories, a free port and small files. */
void archive_fixture_init(struct archive_fixture *fixture);

/* Each starts or stops both the driver and the archive. Stopping what is stopped is fine. */
void archive_fixture_start(struct archive_fixture *fixture);
void archive_fixture_stop(struct archive_fixture *fixture);

/* The archive alone. Starting returns what lgn_archive_server_open() did. */
int archive_fixture_start_archive(struct archive_fixture *fixture);
void archive_fixture_stop_archive(struct archive_fixture *fixture);

/* Holds the archive's agents still, so that it later meets what happened meanwhile all at once. */
void archive_fixture_pause(struct archive_fixture *fixture);
void archive_fixture_resume(struct archive_fixture *fixture);

/* A new client of the driver, for the test to disconnect. */
struct lgn_client *archive_fixture_connect(const struct archive_fixture *fixture);
