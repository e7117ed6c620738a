/* A subscription: the images of one channel and stream.
 *
 * Invariant: the conductor and the subscription's thread each keep their own list of images. The
 * conductor's changes reach the other as letters, so polling takes no lock.
 */
#pragma once

#include "client/client.h"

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
};

/* These need the client's mutex. */
void lgn_subscription_on_available_image(struct lgn_client *client,
                                         const struct lgn_response *response);
void lgn_subscription_on_unavailable_image(struct lgn_client *client,
                                           const struct lgn_response *response);
void lgn_subscription_end(struct lgn_subscription *subscription);
void lgn_subscription_free(struct lgn_subscription *subscription);
