/* The archive's own counters in cnc.dat.
 *
 * Invariant: each key names the archive and its directory, so that a later run, which holds that
 * directory's lock, can tell a dead predecessor's counters from a live neighbour's.
 * Thread: each counter has one writer, the agent that it describes.
 */
#pragma once

#include "archive/agents.h"
#include "archive/config.h"
#include "client/internal.h"
#include "shm/counter_types.h"

/* How long a health flag stays for something that happened once: any monitor sees it by then. */
#define LGN_HEALTH_NEWS_NS (60 * LGN_SECOND)

enum lgn_archive_counter {
    LGN_ARC_COUNTER_ERRORS,
    LGN_ARC_COUNTER_SESSIONS,
    LGN_ARC_COUNTER_RECORDINGS,
    LGN_ARC_COUNTER_REPLAYS,
    LGN_ARC_COUNTER_MAX_WRITE_NS,
    LGN_ARC_COUNTER_WRITE_BYTES,
    LGN_ARC_COUNTER_WRITE_NS,
    LGN_ARC_COUNTER_MAX_READ_NS,
    LGN_ARC_COUNTER_READ_BYTES,
    LGN_ARC_COUNTER_READ_NS,
    LGN_ARC_COUNTER_DELETED_FILES, /* By retention, as is the next. */
    LGN_ARC_COUNTER_DELETED_BYTES,
    LGN_ARC_COUNTER_KNOWN_GAPS,
    LGN_ARC_COUNTER_POSSIBLE_GAPS,
    LGN_ARC_COUNTER_RECENT_GAPS,
    LGN_ARC_COUNTER_HEALTH,
    LGN_ARC_COUNTER_ROLE,
    LGN_ARC_COUNTER_EPOCH,
    LGN_ARC_COUNTER_LAG_BYTES,
    LGN_ARC_COUNTER_LAG_NS,
    LGN_ARC_COUNTER_PEER,
    LGN_ARC_COUNTER_PAIR_PROBLEM,
    LGN_ARC_COUNTER_STANDBY_WAIT,
    LGN_ARC_COUNTER_OVERTAKEN_BYTES,
    LGN_ARC_COUNTER_HOLD,
    LGN_ARC_COUNTER_MAX_CYCLE_NS, /* This and the next come once for each agent. */
    LGN_ARC_COUNTER_SLOW_CYCLES = LGN_ARC_COUNTER_MAX_CYCLE_NS + LGN_ARCHIVE_AGENTS,
    LGN_ARC_COUNTERS = LGN_ARC_COUNTER_SLOW_CYCLES + LGN_ARCHIVE_AGENTS,
};

struct lgn_archive_counters {
    struct lgn_counter *items[LGN_ARC_COUNTERS];
    struct lgn_archive_counters_key key;
    int64_t slow_cycle_ns[LGN_ARCHIVE_AGENTS];
};

/* Closes the driver's client for a run that died in this directory, so that its counters mislead
 * nobody and its subscriptions hold up no publisher until it times out. Fails with -EBUSY if an
 * archive in another directory has the same id. */
int lgn_archive_counters_dismiss_predecessors(struct lgn_client *client,
                                              const struct lgn_archive_counters_key *key);

/* Starts adding one counter. It is freed with the client. */
int lgn_archive_counters_add(struct lgn_archive_counters *counters, enum lgn_archive_counter which,
                             struct lgn_client *client, const struct lgn_archive_counters_key *key,
                             const struct lgn_archive_config *config, struct lgn_request **request);

void lgn_archive_counters_change(struct lgn_archive_counters *counters,
                                 enum lgn_archive_counter which, int64_t amount);

/* Puts `text`, cut to fit, after the counter's name in its label. */
void lgn_archive_counters_set_text(struct lgn_archive_counters *counters,
                                   enum lgn_archive_counter which, struct lgn_client *client,
                                   const char *text);

/* The same, for any counter of that client's. */
void lgn_archive_counter_set_text(struct lgn_counter *counter, struct lgn_client *client,
                                  const char *text);

/* Shows a trouble without waiting for the next health check. */
void lgn_archive_counters_raise_health(struct lgn_archive_counters *counters, int64_t flags);

/* Accounts for an agent's pass that did work, and for the bytes that it recorded or replayed. */
void lgn_archive_counters_end_pass(struct lgn_archive_counters *counters,
                                   enum lgn_archive_agent agent, int64_t began_ns, int64_t bytes);
