/* What the conductor lends to all of its modules: the settings, the time, the driver's client, the
 * counters and the error log. It holds none of their state.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/mark_file.h"
#include "archive/runtime/counters.h"
#include "archive/runtime/task.h"
#include "base/assert.h"
#include "base/error.h"
#include "store/membership.h"
#include <longeron/archive.h>

/* What LGN_ARC_ROLE tells. It is worked out a few times a second, and at each change of role. */
struct lgn_role_status {
    enum lgn_archive_role_kind kind;
    uint32_t flags; /* enum lgn_role_flags. */
    int64_t epoch;
    int64_t lag_bytes, lag_ns; /* What the standby lacks, and how old that is at least. */
    int64_t peer_heard_ms;     /* Or 0. */
    char peer[LGN_PEER_MAX];   /* The other server's address, or empty. */
    char problem[LGN_ERROR_TEXT_MAX / 2];
    enum lgn_pair_problem problem_kind;
};

struct lgn_archive_context {
    struct lgn_archive_config config;
    int64_t id;
    struct lgn_client *client;
    struct lgn_doorbell *doorbell;
    struct lgn_archive_counters counters;
    struct lgn_mark_file *error_log; /* NULL unless the archive is open. */

    struct lgn_time now; /* Of the conductor's current pass. */
    struct lgn_tasks tasks;
    int64_t stalled_from_ms, stalled_to_ns; /* The last long pause between two passes. */
    bool closing;
    bool is_primary; /* It takes changes. Once it does not, its recordings end as when closing. */
    struct lgn_role_status role;
    bool is_rescuing;          /* A recording may be active that has no session. */
    bool is_rescue_pending;    /* It waits for room on the disk. */
    int control_publications;  /* Those that it has or is adding, other than replays'. */
    int32_t unused_session_id; /* What a round trip to the driver brings back. */
};

/* Counts an error, keeps it in the error log, and logs it the first time that it is seen. */
void lgn_archive_report(struct lgn_archive_context *archive, const char *format, ...)
    LGN_PRINTF(2, 3);

/* The same, for what a client did to itself. It is marked as stock marks its warnings. */
#define lgn_archive_warn(archive, ...)                                                             \
    (lgn_set_errmsg(__VA_ARGS__), lgn_archive_report(archive, LGN_WARNING_MARK "%s", lgn_errmsg()))

/* Copies `role` to the counters, for monitors. */
void lgn_archive_show_role(struct lgn_archive_context *archive);

/* Begins a request that ends once the driver has acted on every command given to it so far, by any
 * client, and has announced the images that follow from them. */
int lgn_archive_round_trip(struct lgn_archive_context *archive, struct lgn_request **request);

/* Wakes the conductor, from any thread. */
void lgn_archive_wake(void *archive);

/* Whether it is ending all of its recordings, or has. */
static inline bool lgn_archive_is_leaving(const struct lgn_archive_context *archive)
{
    return archive->closing || !archive->is_primary;
}

static inline int64_t lgn_archive_deadline(const struct lgn_archive_context *archive,
                                           int64_t delay_ns)
{
    return lgn_add_saturating(archive->now.ns, delay_ns);
}

/* As lgn_request_poll(), but forgets the request when it ends. With none, it returns 0. */
static inline int lgn_pending_poll(struct lgn_request **request)
{
    const int rc = *request ? lgn_request_poll(*request) : 0;
    if (rc != -EINPROGRESS)
        *request = NULL;
    return rc;
}
