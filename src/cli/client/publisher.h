/* A publication that waits rather than drops: for a subscriber, for room, and for delivery. */
#pragma once

#include "cli/client/connection.h"

struct lgn_cli_publisher {
    struct lgn_cli_connection *connection;
    struct lgn_publication *publication;
    struct lgn_recording *recording; /* If set, waiting fails once it has stopped. */
    int64_t position;                /* Past the last message sent. 0 before the first. */
    bool ignores_spies;              /* Its channel has ssc=false. */
    bool is_waiting_alone;
};

int lgn_cli_publisher_open(struct lgn_cli_publisher *publisher,
                           struct lgn_cli_connection *connection, const struct lgn_uri *channel,
                           int32_t stream_id, bool concurrent);

int lgn_cli_publisher_await_subscriber(struct lgn_cli_publisher *publisher);
int lgn_cli_publish(struct lgn_cli_publisher *publisher, const void *message, size_t length,
                    int64_t reserved_value);

/* As lgn_cli_check(), and fails too if the recording has stopped. */
int lgn_cli_publisher_check(struct lgn_cli_publisher *publisher);

/* Closes the publication. An embedded driver ends with this process, so with one it first waits
 * until the receivers have had everything. With any driver, it waits for a remote standing
 * recording. */
int lgn_cli_publisher_finish(struct lgn_cli_publisher *publisher);
