/* A control session: one client's standing with the archive, and the publication that answers it.
 *
 * Invariant: a session takes requests only from the image that opened it, and is freed only in its
 * own step, so a handler's pointer to it stays good whatever the handler sends.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/audit.h"
#include "archive/control/response_queue.h"
#include "base/map.h"

enum lgn_session_state {
    LGN_SESSION_OPENING,    /* Until the response publication has its subscriber. */
    LGN_SESSION_CHECKING,   /* The credentials. */
    LGN_SESSION_CHALLENGED, /* Until the client responds. */
    LGN_SESSION_REFUSED,    /* It repeats the refusal until it ends. */
    LGN_SESSION_ACCEPTED,   /* It repeats the OK until the first request. */
    LGN_SESSION_ACTIVE,
    LGN_SESSION_ENDED,
};

enum lgn_truncation_check { LGN_TRUNCATION_UNCHECKED, LGN_TRUNCATION_GOOD, LGN_TRUNCATION_REFUSED };

struct lgn_control_session;

/* The first member of an answer that is too long to send at once. The session frees it. */
struct lgn_listing {
    /* Looks at the next item and sends it if it matches. False if that ends the listing. */
    bool (*advance)(struct lgn_control_session *session);
};

struct lgn_control_session {
    struct lgn_archive_context *archive;
    struct lgn_control_sessions *sessions;
    int64_t id, image_id;
    enum lgn_session_state state;
    struct lgn_identity identity;
    bool knows_extensions; /* The client is Longeron's. */
    bool replicated_only;  /* See catalog/view.h. */
    bool reads_times;      /* Its replays need it to the end, however long their reader pauses. */
    struct lgn_listing *listing;          /* The one under way, if any. */
    enum lgn_truncation_check truncation; /* Of the request that is first on its image. */

    /* The answer to the connect request. */
    int64_t connect_id;
    bool has_credentials, has_place;
    const char *refusal;
    int64_t refusal_code;
    int64_t deadline_ns, repeat_ns;

    struct lgn_publication *publication;
    struct lgn_counter *counter;
    struct lgn_request *adding_publication, *adding_counter;
    struct lgn_response_queue responses;
    int64_t sent_ns; /* When the queue last moved, or ceased to be empty. */
    struct lgn_task task;
};

struct lgn_control_sessions {
    struct lgn_archive_context *archive;
    struct lgn_auth *auth;
    struct lgn_audit audit;
    struct lgn_map by_id;
    int64_t places;  /* Taken under the limit: by sessions that were let in and have not ended. */
    int64_t next_id; /* Replications draw on it too. */
};

/* For a connect request. Fails if no answer can be sent. */
int lgn_session_open(struct lgn_control_sessions *sessions,
                     const struct lgn_archive_message *request, const struct lgn_image_info *image);

/* NULL once it has ended. */
struct lgn_control_session *lgn_session_find(struct lgn_control_sessions *sessions, int64_t id);

void lgn_session_take_challenge_response(struct lgn_control_session *session,
                                         const struct lgn_archive_message *request);

/* Call it for each request. False until the session has been accepted. */
bool lgn_session_activate(struct lgn_control_session *session);

/* Fills in the session id and version, then sends or queues the message. */
void lgn_session_send(struct lgn_control_session *session, struct lgn_archive_message *message);

void lgn_session_end(struct lgn_control_session *session);
void lgn_control_sessions_end_all(struct lgn_control_sessions *sessions);
void lgn_control_sessions_end_image(struct lgn_control_sessions *sessions, int64_t image_id);

/* Pings each active session, which also finds those that have lost their client. */
void lgn_control_sessions_ping(struct lgn_control_sessions *sessions);

/* Frees them all, and lets the driver deliver what they have sent. */
void lgn_control_sessions_close(struct lgn_control_sessions *sessions);
