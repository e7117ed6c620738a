/* Subscribes to what an archive is about to send, and works out the channel to tell it.
 *
 * Invariant: the subscription takes one session only, so clients that share a channel and stream
 * neither see each other's messages nor hold them up.
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/session.h"

struct lgn_inbox {
    struct lgn_client *client;
    struct lgn_uri uri;
    int32_t stream_id, session_id;
    struct lgn_subscription_options options;
    struct lgn_request *request;
    bool is_subscribing;
    struct lgn_subscription *subscription; /* The owner takes it over, or lgn_inbox_close() does. */
};

int lgn_inbox_open(struct lgn_inbox *inbox, struct lgn_client *client, const char *channel,
                   int32_t stream_id, const struct lgn_subscription_options *options);

/* Returns -EINPROGRESS, a failure, or 0 with the channel on which to send to the subscription. */
int lgn_inbox_step(struct lgn_inbox *inbox, char channel[LGN_URI_MAX + 1]);

/* A zeroed inbox is fine. */
void lgn_inbox_close(struct lgn_inbox *inbox);

bool lgn_uri_is_response_mode(const struct lgn_uri *uri);

/* Adds the publication for requests. `responses` is given if it has control-mode=response. */
int lgn_archive_add_request_publication(struct lgn_archive *archive,
                                        const struct lgn_subscription *responses,
                                        struct lgn_publication **publication,
                                        struct lgn_request **request);
