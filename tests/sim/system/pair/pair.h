/* A run with a primary and its standby, on the first two hosts. A third may publish to them, and
 * keeps a backup. */
#pragma once

#include "sim/system/clients/session.h"
#include "sim/system/faults.h"

struct sim_pair {
    /* As the operator was last told. */
    struct sim_site *primary;
    int64_t epoch;

    /* By site. */
    int64_t deposed_ns[SIM_HOSTS_MAX];  /* When the other took over, until it is asked to; or 0. */
    int64_t replaced_ns[SIM_HOSTS_MAX]; /* When it last got another disk. */

    struct lgn_list recordings; /* struct sim_recording */
    bool backup_prunes, has_purge;
    bool is_operator_done;
};

extern struct sim_pair sim_pair;

static inline int sim_index_of(const struct sim_site *site)
{
    return site->host->number - 1;
}

static inline struct sim_site *sim_other(const struct sim_site *member)
{
    return &sim_world.sites[1 - sim_index_of(member)];
}

/* NULL if the run has none. */
static inline struct sim_site *sim_third_site(void)
{
    return sim_world.site_count > 2 ? &sim_world.sites[2] : NULL;
}

static inline bool sim_is_either_harmed(void)
{
    return sim_world.sites[0].is_harmed || sim_world.sites[1].is_harmed;
}

/* ---- writer.c ---- */

enum sim_patience { SIM_NEVER_WAITS, SIM_SOMETIMES_WAITS, SIM_ALWAYS_WAITS };

struct sim_pair_stream {
    struct sim_stream stream;
    enum sim_patience patience; /* For the replicated level. */
    bool is_standing;
};

/* Runs one writer to its end. It records at that server, which may not be the primary. */
void sim_pair_write(struct sim_pair_stream *stream, struct sim_site *server);

/* ---- readers.c. Each is a process. ---- */

void sim_pair_replay(void *server);
void sim_pair_back_up(void *server);

/* ---- operator.c ---- */

/* A process: it starts the standby, and then fails over, hands over and replaces disks. */
void sim_pair_operate(void *unused);

/* Until the standby has caught up with the primary once, durably. */
void sim_pair_await_whole(void);

/* Returns false if the standby refuses, since it has not caught up. */
bool sim_pair_promote(uint64_t flags);

/* ---- faults.c ---- */

void sim_pair_faults_start(void);
void sim_pair_faults_stop(void);

/* ---- audit.c ---- */

void sim_pair_audit(void);
