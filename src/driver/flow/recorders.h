/* What a network publication knows of its resuming recorders, the quiet ones too.
 *
 * A recorder that restarts has a new receiver id. So one is taken for an older one, if that has
 * not been heard since the newer first was, and in a group only if they are on the same host.
 *
 * Thread: the sender's.
 */
#pragma once

#include "driver/net/address.h"

/* Beyond these, the one that has been quiet for longest is forgotten. */
enum { LGN_RECORDERS_MAX = 16 };

/* The position of one that has been stopped for good. */
#define LGN_RECORDER_RETIRED INT64_MAX

struct lgn_recorder_progress {
    int64_t position; /* It has consumed everything below. */
    bool has_seen_end;
};

struct lgn_recorders {
    int count;
    struct lgn_known_recorder {
        int64_t id;
        struct lgn_address host;
        struct lgn_recorder_progress progress;
        int64_t first_heard_ns, heard_ns;
    } known[LGN_RECORDERS_MAX];
};

/* `from` is NULL outside a group. Returns the least progress of all. */
struct lgn_recorder_progress lgn_recorders_on_status(struct lgn_recorders *recorders, int64_t id,
                                                     const struct lgn_address *from,
                                                     struct lgn_recorder_progress progress,
                                                     int64_t now_ns);
