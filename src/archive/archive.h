/* The archive: records streams to disk and replays them, as an ordinary client of any driver.
 *
 * Thread: it starts none for its three agents. The caller runs each on one thread, together or
 * apart, between opening and closing. The driver must be serving throughout.
 */
#pragma once

#include "archive/agents.h"
#include "archive/config.h"
#include "base/agent.h"

struct lgn_archive_server;
struct lgn_doorbell;

/* Whether the settings or the directory name a standing recording. */
bool lgn_archive_has_standing(const struct lgn_archive_config *config);

/* Takes the directory, repairs it after a crash, listens on the control channels, and subscribes
 * the standing recordings. It copies `config`, but not its strings. Fails with -EBUSY if another
 * archive is alive there. */
int lgn_archive_server_open(struct lgn_archive_server **server,
                            const struct lgn_archive_config *config);

/* Call it once the agents' threads have stopped. It records what has already been published, ends
 * every recording, syncs and frees the archive. Fails if the last writes did. NULL is fine. */
int lgn_archive_server_close(struct lgn_archive_server *server);

struct lgn_agent lgn_archive_server_agent(struct lgn_archive_server *server,
                                          enum lgn_archive_agent agent);

/* What the agents' sleepers must be opened on, with lgn_sleeper_open(). */
struct lgn_doorbell *lgn_archive_server_doorbell(struct lgn_archive_server *server);

/* Any thread may ask. Returns 0 while serving, or -ECONNRESET once the driver is lost. That is
 * final: stop the agents and close the archive. */
int lgn_archive_server_status(const struct lgn_archive_server *server);

int64_t lgn_archive_server_id(const struct lgn_archive_server *server);
