/* The archive's conductor: owns the modules, polls what can bring them work, and runs the timers.
 *
 * Thread: its own, but for `status`.
 */
#pragma once

#include "archive/health.h"
#include "archive/requests/dispatcher.h"
#include "archive/rescue/rescue.h"
#include "archive/retention/retention.h"
#include "archive/tier/tiering.h"

/* Each module stands only on those above it here. */
struct lgn_archive_conductor {
    struct lgn_archive_context archive;
    /* For the clock's history and for retention, which cannot go on while the disk is stuck anyway.
     * Logins and searches have threads of their own, so that no client can hold these two up. */
    struct lgn_worker *worker;
    struct lgn_wall_clock clock;
    struct lgn_control_sessions sessions;
    struct lgn_replay_tokens tokens;
    struct lgn_archive_catalog catalog;
    struct lgn_archive_gaps gaps;
    struct lgn_rescue rescue;
    struct lgn_replays replays;
    struct lgn_recording_subscriptions subscriptions;
    struct lgn_standings standings;
    struct lgn_replications replications;
    struct lgn_pair pair;
    struct lgn_promotion promotion;
    struct lgn_tiering tiering;
    int64_t tiering_due_ns;
    struct lgn_retention *retention; /* NULL unless a rule is set. */
    struct lgn_protected_streams streams;
    struct lgn_dispatcher dispatcher;
    struct lgn_health health;

    int64_t heartbeat_due_ns, ping_due_ns;
    int64_t responses_seen; /* The driver's broadcast position when images were last looked for. */
    _Atomic int status;
};

/* Hands each module of a zeroed conductor what it uses. It opens nothing. */
void lgn_archive_conductor_init(struct lgn_archive_conductor *conductor,
                                struct lgn_recorder *recorder, struct lgn_replayer *replayer);

/* Tells every replication, replay and recording to end. The agents must run until it is idle. */
void lgn_archive_conductor_stop(struct lgn_archive_conductor *conductor);
bool lgn_archive_conductor_is_idle(const struct lgn_archive_conductor *conductor);

/* Closes the modules, opened or not, but leaves the store and the client. */
void lgn_archive_conductor_close(struct lgn_archive_conductor *conductor);

struct lgn_agent lgn_archive_conductor_agent(struct lgn_archive_conductor *conductor);
