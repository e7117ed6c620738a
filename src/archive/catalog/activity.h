/* Who is using one recording now: the session that writes it and the replays that read it.
 *
 * Invariant: it exists exactly as long as it has a user, so each may keep a pointer to it.
 * Thread: the conductor, but the recorder stores `recorded` and the replayer loads it.
 */
#pragma once

#include <stdatomic.h>

#include "archive/archive.h"
#include "base/list.h"
#include "store/entry.h"

struct lgn_activity {
    int64_t recording_id;
    struct lgn_recording_session *recording; /* From before it is active until it has stopped. */
    struct lgn_list replays;                 /* struct lgn_replay_session. */

    /* The rec-pos counter's value and id, which replays can follow without minding its freeing. */
    _Atomic int64_t recorded;
    _Atomic int32_t counter_id;
};

/* NULL if nobody is using the recording. */
struct lgn_activity *lgn_activity_find(const struct lgn_archive_server *server,
                                       int64_t recording_id);

/* Finds or makes one, for a user who is about to join it. NULL for want of memory. */
struct lgn_activity *lgn_activity_obtain(struct lgn_archive_server *server, int64_t recording_id);

/* Call it after leaving one. */
void lgn_activity_release(struct lgn_archive_server *server, struct lgn_activity *activity);

/* The session that is writing the recording, or NULL. */
struct lgn_recording_session *lgn_activity_recording(const struct lgn_archive_server *server,
                                                     int64_t recording_id);

/* How far a recording reaches, whether it is active or not. */
int64_t lgn_activity_reach(const struct lgn_archive_server *server,
                           const struct lgn_catalog_entry *entry);

/* Whether the recording's writing is coming to an end, so that its stop position is on its way. */
bool lgn_activity_is_ending(const struct lgn_archive_server *server, int64_t recording_id);

/* Whether a change, or a user who is on the way out, is still at work on the recording. A
 * request that they would get in the way of does better to wait than to fail. */
bool lgn_activity_is_settling(const struct lgn_archive_server *server, int64_t recording_id);
