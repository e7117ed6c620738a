/* The archive's own counters in cnc.dat.
 *
 * Invariant: each key names the archive and its directory, so that a later run, which holds that
 * directory's lock, can tell a dead predecessor's counters from a live neighbour's.
 * Thread: each meter has one writer, the agent that it describes.
 */
#pragma once

#include "archive/archive.h"
#include "client/internal.h"

enum lgn_meter {
    LGN_METER_ERRORS,
    LGN_METER_SESSIONS,
    LGN_METER_RECORDINGS,
    LGN_METER_REPLAYS,
    LGN_METER_MAX_WRITE_NS,
    LGN_METER_WRITE_BYTES,
    LGN_METER_WRITE_NS,
    LGN_METER_MAX_READ_NS,
    LGN_METER_READ_BYTES,
    LGN_METER_READ_NS,
    LGN_METER_DELETED_FILES, /* By retention, as is the next. */
    LGN_METER_DELETED_BYTES,
    LGN_METER_HEALTH,
    LGN_METER_MAX_CYCLE_NS, /* This and the next come once for each agent. */
    LGN_METER_SLOW_CYCLES = LGN_METER_MAX_CYCLE_NS + LGN_ARCHIVE_AGENTS,
    LGN_METERS = LGN_METER_SLOW_CYCLES + LGN_ARCHIVE_AGENTS,
};

struct lgn_meters_key {
    int64_t archive_id; /* All that stock's key holds. */
    uint64_t device, inode;
};

struct lgn_meters {
    struct lgn_counter *counters[LGN_METERS];
    int64_t slow_cycle_ns[LGN_ARCHIVE_AGENTS];
};

/* Closes the driver's client for a run that died in this directory, so that its counters mislead
 * nobody and its subscriptions hold up no publisher until it times out. Fails with -EBUSY if an
 * archive in another directory has the same id. */
int lgn_meters_dismiss_predecessors(struct lgn_client *client, const struct lgn_meters_key *key);

/* Starts adding one meter. It is freed with the client. */
int lgn_meters_add(struct lgn_meters *meters, enum lgn_meter meter, struct lgn_client *client,
                   const struct lgn_meters_key *key, const struct lgn_archive_config *config,
                   struct lgn_request **request);

void lgn_meters_change(struct lgn_meters *meters, enum lgn_meter meter, int64_t amount);

/* Accounts for an agent's pass that did work, and for the bytes that it recorded or replayed. */
void lgn_meters_end_pass(struct lgn_meters *meters, enum lgn_archive_agent agent, int64_t began_ns,
                         int64_t bytes);
