/* A standby's dealings with its primary: it connects, compares greetings, follows, and starts again
 * after any failure. A primary uses it to compare epochs with the other server.
 *
 * Invariant: nothing is taken from a primary until its epoch is durable here, nor from one whose
 * epoch is older.
 * Thread: the conductor.
 */
#pragma once

#include "archive/copy/follower.h"
#include "archive/replication/channels.h"
#include "archive/standby/confirmation.h"
#include "archive/standby/member.h"
#include "archive/standby/parcels.h"
#include "base/lookups.h"

enum { LGN_PEER_LOGIN_MAX = 4096 };

enum lgn_upstream_state {
    LGN_UPSTREAM_IDLE,
    LGN_UPSTREAM_LOOKING_UP,
    LGN_UPSTREAM_CONNECTING,
    LGN_UPSTREAM_GREETING,
    LGN_UPSTREAM_SAVING,
    LGN_UPSTREAM_RUNNING,
    LGN_UPSTREAM_ENDING,
};

/* Set the first five, and zero the rest. */
struct lgn_upstream {
    struct lgn_member *member;
    struct lgn_confirmation *confirmation;
    struct lgn_recorder *recorder;
    struct lgn_control_sessions *sessions;
    struct lgn_worker *worker;

    enum lgn_upstream_state state;
    char target[LGN_URI_MAX + 1]; /* HOST:PORT, or a control channel. Empty: it is to stay idle. */
    bool only_greets;
    int64_t retry_ns;
    struct lgn_outcome problem; /* Why the last try ended. */
    int64_t tries;              /* That have ended. */

    /* What the other server has said on this connection. */
    struct lgn_greeting peer;
    bool has_greeting; /* With `only_greets`, its owner clears this. */
    bool has_caught_up, is_final, is_released;
    int64_t lag_bytes, lag_ns;
    int64_t heard_ms;

    struct lgn_lookups *lookups;
    struct lgn_lookup *lookup;
    struct lgn_replication_channels *channels;
    struct lgn_request *connecting;
    struct lgn_archive *session;
    struct lgn_copy_source source;
    struct lgn_follower follower;
    struct lgn_parcel_receiver receiver;

    /* The standing recordings' texts, which a worker writes. */
    struct lgn_copy_queue texts, writing;
    bool has_texts, is_writing;
    struct lgn_job job;
    struct lgn_outcome outcome;
};

/* Ends any connection of another kind, or to another server. An empty target ends all. */
void lgn_upstream_aim(struct lgn_upstream *upstream, const char *target, bool only_greets);

/* For a follower that is RUNNING: sends a message with no fields. */
void lgn_upstream_send(struct lgn_upstream *upstream, enum lgn_copy_type type);

/* Whether it is RUNNING, and has all that it has heard of, durably. */
bool lgn_upstream_is_settled(const struct lgn_upstream *upstream);

int lgn_upstream_poll(struct lgn_upstream *upstream);
void lgn_upstream_watch(const struct lgn_upstream *upstream, struct lgn_sleeper *sleeper);

/* It is idle. */
void lgn_upstream_close(struct lgn_upstream *upstream);
