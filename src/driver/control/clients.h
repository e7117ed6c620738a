/* The driver's clients, what each of them holds, and whether it is still alive.
 *
 * Invariant: a client is timed out by how long its heartbeat has stood still while the driver ran,
 * so neither a pause nor a jump of the wall clock can do it.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/core/gauges.h"

enum lgn_holding_kind { LGN_HOLDS_PUBLICATION, LGN_HOLDS_SUBSCRIPTION, LGN_HOLDS_COUNTER };

struct lgn_holding {
    enum lgn_holding_kind kind;
    int64_t id;
    struct lgn_pub *pub;
    struct lgn_sub *sub;
    struct lgn_gauge counter;
    int64_t rung_value;
};

struct lgn_driver_client {
    struct lgn_driver *driver;
    int64_t id;
    bool is_stock; /* It rings no bells. */
    bool has_timed_out;
    struct lgn_gauge heartbeat;
    int64_t last_heartbeat, silent_ns;
    struct lgn_list holdings;
    struct lgn_holding *spare;
};

struct lgn_driver_client *lgn_clients_find(const struct lgn_driver *driver, int64_t id);

/* Finds or registers the client, and makes sure that its next lgn_clients_hold() cannot fail. */
int lgn_clients_admit(struct lgn_driver *driver, int64_t id, struct lgn_driver_client **client);
void lgn_clients_hold(struct lgn_driver_client *client, const struct lgn_holding *holding);

/* `client` may be NULL. Fails with -ESRCH. */
int lgn_clients_find_holding(const struct lgn_driver_client *client, enum lgn_holding_kind kind,
                             int64_t id, struct lgn_holding **holding);
void lgn_clients_let_go(struct lgn_driver_client *client, struct lgn_holding *holding, bool revoke);

void lgn_clients_keep_alive(struct lgn_driver_client *client);
void lgn_clients_release(struct lgn_driver_client *client);

/* `elapsed_ns` leaves out any time for which the driver was paused. */
void lgn_clients_tick(struct lgn_driver *driver, int64_t elapsed_ns);

/* Wakes those who wait on a counter that a stock client has changed. */
void lgn_clients_ring_for_stock(struct lgn_driver *driver);
