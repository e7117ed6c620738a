/* Reads the two control subscriptions, and passes each request to its handler.
 *
 * Invariant: a handler sees only a well-formed request that its session may make.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/replay_token.h"
#include "archive/gaps/gaps.h"
#include "archive/requests/ordering.h"
#include "archive/requests/protected_streams.h"
#include "archive/standby/promotion.h"

enum lgn_control_channel { LGN_CONTROL_LOCAL, LGN_CONTROL_NETWORK, LGN_CONTROL_CHANNELS };

struct lgn_dispatcher {
    struct lgn_archive_context *archive;
    struct lgn_subscription *controls[LGN_CONTROL_CHANNELS]; /* NULL if disabled. */
    struct lgn_control_sessions *sessions;
    struct lgn_ordering ordering;

    /* What handlers work on. */
    struct lgn_replay_tokens *tokens;
    struct lgn_archive_catalog *catalog;
    struct lgn_archive_gaps *gaps;
    struct lgn_replays *replays;
    struct lgn_protected_streams *streams;
    struct lgn_recording_subscriptions *subscriptions;
    struct lgn_standings *standings;
    struct lgn_replications *replications;
    struct lgn_pair *pair;
    struct lgn_promotion *promotion;
};

/* Starts subscribing. The subscription is freed with the client. */
int lgn_dispatcher_add(struct lgn_dispatcher *dispatcher, enum lgn_control_channel channel,
                       struct lgn_request **request);

int lgn_dispatcher_poll(struct lgn_dispatcher *dispatcher);
void lgn_dispatcher_watch(struct lgn_dispatcher *dispatcher, struct lgn_sleeper *sleeper);
