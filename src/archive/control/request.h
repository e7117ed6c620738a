/* A request on its way through a handler, and the ways to answer it then or later.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/session.h"

/* Who asked, and under which id. It may outlive the session, whose answers are then dropped. */
struct lgn_requester {
    struct lgn_control_sessions *sessions;
    int64_t session_id, correlation_id;
};

/* Valid until the handler returns. */
struct lgn_control_request {
    struct lgn_control_session *session;
    const struct lgn_archive_message *message;
    int64_t image_id; /* Of the image that the request came on. */
    struct lgn_requester requester;
    enum lgn_archive_error error;
};

/* A handler that has done nothing may return this to be called again, once some other work has
 * been done. The client's later requests wait behind it. */
enum { LGN_REQUEST_LATER = 1 };

#define lgn_refuse(request, code, ...) ((request)->error = (code), lgn_fail(-EINVAL, __VA_ARGS__))

/* Fills in the ids. */
void lgn_reply(const struct lgn_requester *to, struct lgn_archive_message *message);

/* These two return 0, for a handler to pass on. */
int lgn_reply_ok(const struct lgn_requester *to, int64_t relevant_id);
int lgn_reply_code(const struct lgn_requester *to, enum lgn_response_code code,
                   int64_t relevant_id);

/* Sends lgn_errmsg(). */
void lgn_reply_error(const struct lgn_requester *to, enum lgn_archive_error error);

/* The same, for a failure that the archive's operator should hear of too. */
void lgn_reply_fault(const struct lgn_requester *to, enum lgn_archive_error error);

void lgn_reply_signal(const struct lgn_requester *to, enum lgn_signal_type signal,
                      int64_t recording_id, int64_t subscription_id, int64_t position);
