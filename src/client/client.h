/* One connection to a driver, and the handles made from it.
 *
 * Invariant: whoever holds the mutex is the client's conductor. It alone reads responses, sends
 * commands and changes the tables; offering and polling never take it.
 */
#pragma once

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "base/mailbox.h"
#include "base/map.h"
#include "client/internal.h"
#include "wire/driver_message.h"

enum { LGN_CLIENT_NAME_MAX = 100 };

struct lgn_client {
    struct lgn_client_options options; /* Its strings point at the copies below. */
    char dir[PATH_MAX], name[LGN_CLIENT_NAME_MAX + 1];
    int64_t id;
    struct lgn_cnc cnc;
    struct lgn_doorbell doorbell;

    _Atomic bool has_failed; /* Final. `failure` is written first. */
    char failure[LGN_ERROR_TEXT_MAX];
    struct lgn_mailbox released_images;
    struct lgn_frame *shared_copy; /* See lgn_client_share_copy(). */

    pthread_mutex_t mutex; /* Guards the fields down to `images`. */
    int64_t response_cursor, keepalive_due_ns;
    int32_t heartbeat_id;
    struct lgn_list backlog;  /* Commands that found the ring full, oldest first. */
    struct lgn_list calls;    /* Sent and not yet answered, or answered and not yet collected. */
    struct lgn_list unjoined; /* Announcements of images that could not be mapped yet. */
    struct lgn_map publications, subscriptions, counters; /* By registration id. */
    struct lgn_map images;                                /* By address: all that are mapped. */

    _Atomic bool running;
    pthread_t thread;
    struct lgn_sleeper sleeper;
};

#define LGN_ASSERT_LOCKED(client) LGN_ASSERT(pthread_mutex_trylock(&(client)->mutex) == EBUSY)

/* The functions down to lgn_client_report need the mutex. */

/* Sends a command, now or as soon as the ring has room. It fills in the client id. */
int lgn_client_send(struct lgn_client *client, struct lgn_command *command);

int lgn_client_send_backlog(struct lgn_client *client); /* Returns how many went. */

/* Tells the driver that a handle has gone, and expects no reply. */
void lgn_client_send_removal(struct lgn_client *client, enum lgn_command_type type,
                             int64_t registration_id, int64_t flags);

/* Passes lgn_errmsg() to the program's error callback. */
void lgn_client_report(const struct lgn_client *client, int code);

/* The bound address of the socket whose channel status counter is `status_id`. */
int lgn_client_socket_address(struct lgn_client *client, int32_t status_id, char *address,
                              size_t capacity);

/* Checks a counter id that came from the driver. */
int lgn_client_check_counter(const struct lgn_client *client, int32_t id);

static inline int lgn_client_mapping_flags(const struct lgn_client *client)
{
    return client->options.flags & LGN_CLIENT_PRE_TOUCH ? LGN_MAPPING_PRE_TOUCH : 0;
}
