/* A control session, and the calls that are made over it.
 *
 * Invariant: calls are sent in the order that they began, and hear only their own messages.
 * Thread: the one that holds the archive handle. Nothing here blocks.
 */
#pragma once

#include "archive_client/internal.h"
#include "archive_client/session/refusal.h"
#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "base/map.h"

struct lgn_archive {
    struct lgn_client *client;
    struct lgn_archive_options options; /* With defaults filled in, and without its text. */
    char control_channel[LGN_URI_MAX + 1], response_channel[LGN_URI_MAX + 1];

    struct lgn_publication *requests;
    struct lgn_subscription *responses;
    int32_t response_session_id; /* Of the image that has answered, once `session_id` is known. */
    int64_t session_id, archive_id;
    int32_t protocol, extensions; /* The second is the version of Longeron's, or 0. */
    bool is_longeron, is_lost;

    struct lgn_map calls;   /* By correlation id. */
    struct lgn_list unsent; /* Calls, oldest first. */
    struct lgn_list recordings, replays;
    int arrival_pages; /* That have been asked for, and have yet to come. */
};

/* One request and what is said under its correlation id, until lgn_archive_call_end(). Zero is an
 * ended call. */
struct lgn_archive_call {
    struct lgn_archive *archive;
    /* Set these two, if wanted, before beginning. `hear` sees each message first, and returns true
     * if it has dealt with it. */
    bool (*hear)(struct lgn_archive_call *call, const struct lgn_archive_message *message);
    struct lgn_publication *via; /* NULL: the session's own. */

    enum lgn_archive_template type;
    int64_t id, recording_id, deadline_ns;
    void *unsent;
    size_t unsent_length;

    bool answered, is_granted;
    int64_t value; /* Of the OK. */
    int error;     /* The first one, which may come after the OK. */
    char *error_text;
};

/* Fills in the message's two ids and sends it when it can. Its text is copied. */
int lgn_archive_call_begin(struct lgn_archive_call *call, struct lgn_archive *archive,
                           struct lgn_archive_message message);
void lgn_archive_call_end(struct lgn_archive_call *call);

/* Polls the session until the call is answered or nothing more has come. Returns 0, -EINPROGRESS
 * or a failure with its text. */
int lgn_archive_call_step(struct lgn_archive_call *call);
void lgn_archive_call_watch(const struct lgn_archive_call *call, struct lgn_sleeper *sleeper);

/* Gives the archive its timeout again, from now. */
void lgn_archive_call_extend(struct lgn_archive_call *call);

/* Ends the waiting with `code` and the thread's current error text. */
void lgn_archive_call_set_error(struct lgn_archive_call *call, int code);

/* Returns `error` and sets its text. */
int lgn_archive_call_error(const struct lgn_archive_call *call);

/* A request that makes one call. It is the first member of a block from malloc(). */
struct lgn_archive_query {
    struct lgn_request request;
    struct lgn_archive_call call;
    /* Turns the answer into the request's result, which may still be -EINPROGRESS. */
    int (*conclude)(struct lgn_archive_query *query);
    void (*release)(struct lgn_archive_query *query); /* Optional: frees what else it holds. */
};

/* Takes the block over, whatever the result. With no message there is only the concluding. */
int lgn_archive_query_begin(struct lgn_archive_query *query, struct lgn_archive *archive,
                            const struct lgn_archive_message *message,
                            struct lgn_request **request);

/* Sends a request whose answer does not matter, if there is room now. */
void lgn_archive_notify(struct lgn_archive *archive, struct lgn_archive_message message);

/* Reads all that has come. Returns 0 or -ECONNRESET. */
int lgn_archive_drain(struct lgn_archive *archive);

/* An on_image_unavailable callback for the response subscription. */
void lgn_archive_on_image_gone(void *archive, struct lgn_image *image);

/* Whether the archive uses the same media driver, and so its logs and counters. */
bool lgn_archive_shares_driver(const struct lgn_archive *archive);

static inline bool lgn_archive_is_replicated_only(const struct lgn_archive *archive)
{
    return archive->options.flags & LGN_ARCHIVE_REPLICATED_ONLY;
}

/* The query for how far a recording has got. An old archive answers -1 once it has stopped. */
static inline enum lgn_archive_template
lgn_archive_recorded_query(const struct lgn_archive *archive)
{
    return archive->protocol >= LGN_ARCHIVE_PROTOCOL_WITH_ID ? LGN_ARC_MAX_RECORDED_POSITION
                                                             : LGN_ARC_RECORDING_POSITION;
}

/* Advances a request of the client's, and forgets it once it has ended. */
static inline int lgn_request_poll_in_place(struct lgn_request **request)
{
    const int rc = lgn_request_poll(*request);
    if (rc != -EINPROGRESS)
        *request = NULL;
    return rc;
}
