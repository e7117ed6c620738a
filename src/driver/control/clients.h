/* The driver's clients, what each of them holds, and whether it is still alive.
 *
 * Invariant: a client is timed out by how long its heartbeat has stood still while the driver ran,
 * so neither a pause nor a jump of the wall clock can do it.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/core/counters.h"

enum lgn_registration_kind {
    LGN_REGISTERED_PUBLICATION,
    LGN_REGISTERED_SUBSCRIPTION,
    LGN_REGISTERED_COUNTER
};

struct lgn_registration {
    enum lgn_registration_kind kind;
    int64_t id;
    struct lgn_pub *pub;
    struct lgn_sub *sub;
    struct lgn_driver_counter counter;
    int64_t rung_value;
};

struct lgn_clients {
    struct lgn_conductor_context *conductor;
    struct lgn_list list;
    int stock_count;
};

struct lgn_driver_client {
    struct lgn_clients *clients;
    struct lgn_conductor_context *conductor;
    int64_t id;
    bool is_stock; /* It rings no bells. */
    bool has_timed_out;
    bool is_archive;                  /* Ours, which it shows by a counter. */
    struct lgn_file_identity archive; /* Its directory. */
    struct lgn_driver_counter heartbeat;
    int64_t last_heartbeat, silent_ns;
    struct lgn_list registrations;
    struct lgn_registration *spare;
};

struct lgn_driver_client *lgn_clients_find(const struct lgn_clients *clients, int64_t id);

/* Finds or registers the client, and makes sure that its next lgn_clients_register() cannot fail.
 */
int lgn_clients_admit(struct lgn_clients *clients, int64_t id, struct lgn_driver_client **client);
void lgn_clients_register(struct lgn_driver_client *client,
                          const struct lgn_registration *registration);

/* `client` may be NULL. Fails with -ESRCH. */
int lgn_clients_find_registration(const struct lgn_driver_client *client,
                                  enum lgn_registration_kind kind, int64_t id,
                                  struct lgn_registration **registration);
void lgn_clients_unregister(struct lgn_driver_client *client, struct lgn_registration *registration,
                            bool revoke);

void lgn_clients_keep_alive(struct lgn_driver_client *client);
void lgn_clients_release(struct lgn_driver_client *client);

/* `elapsed_ns` leaves out any time for which the driver was paused. A client stays while it has
 * unfinished commands. */
void lgn_clients_check_liveness(struct lgn_driver_client *client, int64_t elapsed_ns,
                                bool has_commands);

/* Wakes those who wait on a counter that a stock client has changed. */
void lgn_clients_ring_for_stock(struct lgn_clients *clients);
