/* One run of the whole system: its sites, its streams, and whether a fault can excuse a failure. */
#pragma once

#include <inttypes.h>

#include "sim/system/machine/machine.h"

/* The servers' timeouts are cut to two seconds at most. This lets one follow on another. */
#define SIM_RECOVERY_NS (5 * LGN_SECOND)
#define SIM_TIMEOUT_NS (3 * LGN_SECOND)

enum { SIM_TERM_LENGTH = 64 * 1024, SIM_CONTROL_PORT = 8010, SIM_EVENTS_STREAM = 30 };

enum { SIM_FEED_STREAM = 100 };

enum sim_login { SIM_NO_LOGIN, SIM_SAMPLE_LOGIN, SIM_CREDENTIALS_FILE };

/* A host and its server. */
struct sim_site {
    struct sim_host *host;
    const char *sync;
    enum sim_login login;
    bool has_checksums, has_events;
    int64_t retain_bytes, retain_age_ns; /* 0 for no rule. */
    bool keeps_room, drops_when_full;
    bool compresses;
    char tier_url[32]; /* Or empty. */
    int64_t hold_ns;
    struct lgn_list settings;
    char standby_of[48]; /* The one setting that changes, or empty. */

    bool is_split;                        /* The driver and the archive are two processes. */
    struct sim_process *driver, *archive; /* The latest. */
    const struct sim_process *ready_driver, *ready_archive;
    bool is_asked_to_stop, needs_repair;
    bool is_off; /* Nothing starts here. */
    /* Of a stop that came when all was calm: since when it had been, and the count that it made. */
    int64_t calm_since_ns;
    int faults_at_stop;

    int power_cuts;
    int memory_losses;      /* Those, and the ones that spared its disk. */
    int64_t recorded_bytes; /* At most. */
    bool was_full, has_lost_segment;
    bool is_harmed; /* Its disk has failed or changed what it held, at places that are not known. */
};

enum sim_path { SIM_IPC, SIM_SPY, SIM_REMOTE };

/* What one writer publishes, in one publication after another. */
struct sim_stream {
    int32_t id;
    enum sim_path path;
    struct sim_site *publisher, *archive;
    char channel[128];
    bool is_by_channel; /* Recorded by one subscription, and not session by session. */
    bool is_migrated;   /* So only replays read it. */
    bool is_shared;     /* Other writers publish with the same channel and id. */
    bool is_read;       /* A replay may be in a change's way. */
    int mtu;
};

struct sim_world {
    struct sim_site sites[SIM_HOSTS_MAX];
    int site_count;
    bool is_pair; /* The first two sites are, and a third has only a driver. */
    struct lgn_list streams;

    int faults_begun, faults_under_way; /* Of those that excuse a failure. */
    int other_faults_under_way;
    int64_t troubled_until_ns;
    int64_t abandoned_ns; /* When a client last went without a word. */
    bool has_clock_steps, has_eviction, has_damage_in_pair;
    int writers_at_work;
    bool is_winding_down; /* The writers have finished, and the faults have passed. */
    char activity;        /* An event: a client is about to do something. */
};

extern struct sim_world sim_world;

/* Whether nothing has gone wrong since then, nor shortly before. Every request must then succeed.
 */
static inline bool sim_is_calm_since(int64_t then_ns)
{
    return sim_world.faults_under_way == 0 && then_ns >= sim_world.troubled_until_ns;
}

static inline struct sim_site *sim_site_here(void)
{
    return &sim_world.sites[sim_here()->number - 1];
}

static inline struct sim_site *sim_any_site(void)
{
    return &sim_world.sites[sim_below(sim_world.site_count)];
}

static inline bool sim_has_retention(const struct sim_site *site)
{
    return site->retain_bytes || site->retain_age_ns || site->keeps_room;
}

/* Runs a program on a site, once that has power, and waits for its end. */
static inline void sim_run_on(struct sim_site *site, const char *name, void (*run)(void *),
                              void *argument)
{
    while (site->is_off)
        sim_wait(site, INT64_MAX);
    sim_await_end(sim_spawn(site->host, name, run, argument));
}
