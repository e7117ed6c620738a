/* A subscription: the images of one channel and stream.
 *
 * Invariant: the conductor and the subscription's thread each keep their own list of images. The
 * conductor's changes reach the other through a mailbox, so polling takes no lock.
 */
#pragma once

#include "client/client.h"

enum { LGN_BREAKS_KEPT = 16 };

/* Where an image ended before its stream did. */
struct lgn_break {
    bool is_open;
    int32_t session_id, initial_term_id;
    int64_t position;
};

struct lgn_subscription {
    /* The subscription's thread's. */
    struct lgn_image *first;
    struct lgn_image *turn; /* Where the next poll starts; NULL is `first`. */
    bool is_walking;        /* A handler or a callback may be running, so the images must stay. */

    struct lgn_mailbox news;
    struct lgn_list open_images; /* The conductor's. */

    struct lgn_client *client;
    struct lgn_subscription_options options;
    int64_t id;
    int32_t status_id;

    struct lgn_break breaks[LGN_BREAKS_KEPT]; /* The latest. The subscription's thread's. */
    unsigned break_count;
};

/* These need the client's mutex. */
void lgn_subscription_on_available_image(struct lgn_client *client,
                                         const struct lgn_response *response);
void lgn_subscription_on_unavailable_image(struct lgn_client *client,
                                           const struct lgn_response *response);
/* Tries again the images that could not be joined. Returns how many now are. */
int lgn_subscriptions_retry_joins(struct lgn_client *client);
void lgn_subscription_end(struct lgn_subscription *subscription);
void lgn_subscription_free(struct lgn_subscription *subscription);
