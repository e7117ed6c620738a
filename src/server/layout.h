/* Decides which agents share a thread, from the settings and the cores available. */
#pragma once

#include "server/config.h"

enum { LGN_LAYOUT_THREADS = 3 };

struct lgn_thread_plan {
    const char *name;
    unsigned agents; /* A bit for each lgn_driver_role, or for each lgn_archive_agent. */
    struct lgn_thread_config config;
};

struct lgn_layout {
    const char *mode; /* Aeron's nearest name for it. */
    int64_t slice_ns; /* To ask the kernel for, or 0. */
    int count;
    struct lgn_thread_plan threads[LGN_LAYOUT_THREADS];
};

struct lgn_layout lgn_driver_layout(const struct lgn_server_config *config, int cores);
struct lgn_layout lgn_archive_layout(const struct lgn_server_config *config, int cores);

/* Warns if the agent was given a CPU, and no thread runs there. */
void lgn_layout_check_pin(const struct lgn_layout *layout, const char *agent, int64_t cpu);
