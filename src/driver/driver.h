/* The media driver: three agents that share a directory. It starts no thread for them.
 *
 * Thread: each agent runs on one thread at a time, and any of them may share one. The sender and
 * the receiver watch descriptors, so their threads need lgn_sleeper_open().
 */
#pragma once

#include "base/agent.h"
#include "driver/config.h"
#include "shm/cnc.h"
#include "shm/doorbell.h"

struct lgn_driver;

enum lgn_driver_role { LGN_CONDUCTOR, LGN_SENDER, LGN_RECEIVER, LGN_DRIVER_ROLES };

/* Takes the directory and publishes cnc.dat; clients are answered once the agents run. Fails with
 * -EBUSY if another driver lives there. `now` is from the clock that the agents will be told. */
int lgn_driver_open(struct lgn_driver **driver, const struct lgn_driver_config *config,
                    struct lgn_time now);

/* The agents must have stopped. Tells clients that the driver has gone. NULL is fine. */
void lgn_driver_close(struct lgn_driver *driver);

/* Each of these lives as long as the driver. */
const struct lgn_agent *lgn_driver_agent(struct lgn_driver *driver, enum lgn_driver_role role);
struct lgn_doorbell *lgn_driver_doorbell(struct lgn_driver *driver);
struct lgn_cnc *lgn_driver_cnc(struct lgn_driver *driver);

/* The settings at the start: `dir` is absolute, and the lengths that were left open are chosen. */
const struct lgn_driver_config *lgn_driver_settings(const struct lgn_driver *driver);

/* Two drivers give the same only if the later has kept the logs that the earlier left. */
int64_t lgn_driver_first_start(const struct lgn_driver *driver);

/* Whether a default length was lowered because the directory's file system is small. */
bool lgn_driver_is_short_of_space(const struct lgn_driver *driver);

/* Fails with -ENOENT once the directory, or what clients need in it, has been deleted or replaced.
 * The owner should then stop the driver. Any thread but the agents' may call it. */
int lgn_driver_check_directory(const struct lgn_driver *driver);

/* From the first call, made before the agents run, to the second, only Longeron's archives may add
 * publications and subscriptions. Other clients' commands wait. */
void lgn_driver_close_gate(struct lgn_driver *driver);
void lgn_driver_open_gate(struct lgn_driver *driver);

/* Says that the driver will stop once its archive has. It closes the gate, and publishers that are
 * held for that archive's last writes stay held. Any thread may call it. */
void lgn_driver_begin_stopping(struct lgn_driver *driver);

/* `handler` runs in the conductor's duty cycle when a client asks the driver to stop and
 * `allow_terminate` is set. The driver carries on until its owner stops it. Call this before the
 * agents run. */
void lgn_driver_on_terminate(struct lgn_driver *driver, void (*handler)(void *context),
                             void *context);
