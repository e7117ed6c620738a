/* The channels to and from an archive: subscribes to what it is about to send, works out the
 * channel to tell it, and adds the publication for requests.
 *
 * Invariant: the subscription takes one session only, so clients that share a channel and stream
 * neither see each other's messages nor hold them up.
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/session/session.h"

struct lgn_pending_subscription {
    struct lgn_client *client;
    struct lgn_uri uri;
    int32_t stream_id, session_id;
    struct lgn_subscription_options options;
    struct lgn_request *request;
    bool is_subscribing;
    struct lgn_subscription *subscription; /* The owner takes it over, or closing closes it. */
};

int lgn_pending_subscription_open(struct lgn_pending_subscription *pending,
                                  struct lgn_client *client, const char *channel, int32_t stream_id,
                                  const struct lgn_subscription_options *options);

/* Returns -EINPROGRESS, a failure, or 0 with the channel on which to send to the subscription. */
int lgn_pending_subscription_step(struct lgn_pending_subscription *pending,
                                  char channel[LGN_URI_MAX + 1]);

/* A zeroed one is fine. */
void lgn_pending_subscription_close(struct lgn_pending_subscription *pending);

bool lgn_uri_is_response_mode(const struct lgn_uri *uri);

/* Adds the publication for requests. `responses` is given if it has control-mode=response. */
int lgn_archive_add_request_publication(struct lgn_archive *archive,
                                        const struct lgn_subscription *responses,
                                        struct lgn_publication **publication,
                                        struct lgn_request **request);
