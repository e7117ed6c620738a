/* Logs who logs in and who is refused, and names the clients for the log.
 *
 * Invariant: the rate of each kind of line is bounded, a flood of one kind hides none of the other,
 * and what is left out is counted in the log.
 * Thread: the conductor.
 */
#pragma once

#include "archive/auth/auth.h"
#include "archive/runtime/context.h"

enum { LGN_WHO_MAX = 384 };

struct lgn_audit_quota {
    int64_t ends_ns, logged, left_out;
};

/* Who is behind a control session. */
struct lgn_identity {
    int64_t session_id;
    struct lgn_login *login;
    char source[64], client_info[128]; /* The second is the client's own word. */
};

struct lgn_audit {
    struct lgn_archive_context *archive;
    struct lgn_audit_quota logins, refusals;
};

/* Notes where a new session's requests come from. */
void lgn_audit_identify(const struct lgn_audit *audit, struct lgn_identity *identity,
                        const struct lgn_image_info *image, struct lgn_span client_info);

/* Such as: user "ann" from 10.0.0.7:40123, client "name=collector". NULL is one who has left. */
const char *lgn_audit_who(const struct lgn_identity *identity, char who[LGN_WHO_MAX]);

void lgn_audit_login(struct lgn_audit *audit, const struct lgn_identity *identity, bool has_users);

/* `what` completes "refused ...". */
void lgn_audit_refusal(struct lgn_audit *audit, const struct lgn_identity *identity,
                       const char *what, const char *reason);

/* Says what has been left out, once its period is over or the archive is closing. */
void lgn_audit_summarise(struct lgn_audit *audit);
