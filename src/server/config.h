/* Everything that a setting can change: each layer's own config, and the server's choices. */
#pragma once

#include "archive/config.h"
#include "driver/config.h"
#include "driver/net/lossy.h"

/* One kind of thread. */
struct lgn_thread_config {
    const char *idle;      /* An idle strategy's name. NULL: sleep on the doorbell. */
    const char *idle_args; /* Its tuning, as the stock C driver spells it. */
    int64_t cpu;           /* -1: any. */
};

struct lgn_server_config {
    const char *only; /* "driver", "archive", or NULL for both. */
    const char *log_level, *log_format;
    const char *http; /* HOST:PORT, or NULL for none. */
    bool print_config;
    bool io_uring; /* Accepted, and not used. */

    struct lgn_driver_config driver;
    struct lgn_archive_config archive;

    const char *driver_threading, *archive_threading; /* NULL: by the cores available. */
    struct lgn_thread_config conductor, sender, receiver, network, shared;
    struct lgn_thread_config archive_conductor, recorder, replayer;
    bool cpus_are_indexes; /* As given. Resolving the settings turns them into numbers. */

    bool udp_offload;
    struct lgn_random_loss incoming_loss;
    struct lgn_loss_interceptors interceptors;
    /* Java's debug loss, which counts only on the side whose debug endpoint is chosen. */
    struct lgn_random_loss debug_loss[LGN_LOSS_PATH_COUNT];
    bool debug_receive, debug_send;
};

void lgn_server_config_init(struct lgn_server_config *config);

/* Checks the halves that will run. */
int lgn_server_config_check(const struct lgn_server_config *config);

/* Fails for a declared recording that no driver would ever take. */
int lgn_server_check_recording(const char *text);

bool lgn_server_has_driver(const struct lgn_server_config *config);
bool lgn_server_has_archive(const struct lgn_server_config *config);

/* Joins the three spellings of loss injection. */
int lgn_server_config_loss(const struct lgn_server_config *config, struct lgn_loss_config *loss);

/* Sets up the process's log as the settings ask. Call it before any thread logs. */
void lgn_logging_apply(const struct lgn_server_config *config);
bool lgn_logging_is_json(void);
