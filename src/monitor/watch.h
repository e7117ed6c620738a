/* Successive snapshots of one server, for what only time can tell: rates, and whether a stream
 * stays held up.
 *
 * Invariant: `flows` describes the streams of `now`, in the same order. Thread: any one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "monitor/snapshot.h"

/* Tells from successive looks whether a heartbeat, or a queue's head, is moving.
 *
 * Invariant: nothing is stuck unless it has been seen to stand still, so no step of the wall clock
 * raises an alarm.
 */

/* Zero has had no look. */
struct lgn_liveness {
    int64_t value;
    int64_t still_ns; /* For how long every look has found that value. */
    int64_t age_ns;   /* How long it claims to have had it. */
    bool is_expected; /* It should be moving. */
    bool has_moved;   /* Since it came to be expected. */
};

bool lgn_liveness_is_stuck(const struct lgn_liveness *liveness);

enum lgn_hold_up {
    LGN_HOLD_NONE,
    LGN_HOLD_NO_SUBSCRIBER,
    LGN_HOLD_SUBSCRIBER, /* The slowest one, which may be the recorder. */
    LGN_HOLD_RECEIVER,   /* The far side of the network allows no more. */
};

struct lgn_flow {
    const struct lgn_seen_stream *stream;
    const struct lgn_seen_subscriber *slowest; /* NULL if there is none. */
    int64_t lag;                               /* Of the slowest subscriber, or of the sender. */
    int64_t rate, slowest_rate;                /* Bytes a second, since the look before. */
    int64_t naks;                              /* Since the look before. */
    bool is_control; /* It carries an archive's requests, answers or copy: dull while it flows. */
    enum lgn_hold_up hold;
    int64_t held_ns; /* For how long every look has found this hold. */
};

struct lgn_space {
    int64_t free, total; /* Both are 0 if unknown. With no inode left, nothing is free. */
};

/* Zero it, and set the first three. */
struct lgn_watch {
    const char *dir;            /* NULL: the default. */
    char archive_dir[PATH_MAX]; /* Empty if there is none, or it is unknown. */
    int64_t driver_timeout_ns;

    struct lgn_snapshot now;
    int64_t looked_ns;
    struct lgn_flow *flows;
    size_t flow_count;
    struct lgn_space memory, disk;
    int64_t recording_rate; /* Of all recordings together. */
    struct lgn_liveness driver, archive, commands;
};

/* Takes the next snapshot. After a failure the watch is empty, and may look again. */
int lgn_watch_look(struct lgn_watch *watch);
void lgn_watch_free(struct lgn_watch *watch);

/* Looks again for as long as it is in doubt whether any of those three moves. */
int lgn_watch_settle(struct lgn_watch *watch, bool demands_movement);

/* Also looks for the driver's archive, while no archive directory is known. */
int lgn_watch_look_around(struct lgn_watch *watch);

/* Sets `flow`, a pointer that the caller declares. */
#define LGN_FLOW_EACH(flow, watch)                                                                 \
    for (size_t flow##_index = 0;                                                                  \
         flow##_index < (watch)->flow_count && ((flow) = &(watch)->flows[flow##_index]);           \
         flow##_index++)

/* Whether the client is an archive, Longeron's or stock's, by the name that it gives. */
bool lgn_seen_is_archive(const struct lgn_seen_client *client);

/* Finds the directory of an archive that runs in the driver's process, or that tells its own. */
bool lgn_seen_archive_dir(const struct lgn_snapshot *snapshot, char dir[PATH_MAX]);

/* An archive also subscribes to its control streams. */
bool lgn_seen_is_recorder(const struct lgn_snapshot *snapshot, const struct lgn_seen_stream *stream,
                          const struct lgn_seen_subscriber *subscriber);

/* Writes: client 7 "risk" (process 123). */
const char *lgn_seen_client_text(const struct lgn_seen_client *client, char *text, size_t capacity);

/* The sum of the counters of one type. */
int64_t lgn_snapshot_total(const struct lgn_snapshot *snapshot, int32_t type_id);
