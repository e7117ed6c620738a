#include "archive/control/audit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "shm/counter_types.h"

enum { PERIOD_SECONDS = 10, LINES_PER_PERIOD = 50 };

/* Of an IPC image's publisher. A stock client does not tell it, which gives 0. */
static long process_of(const struct lgn_counters *counters, const struct lgn_image_info *image)
{
    struct lgn_counter_snapshot counter;
    int32_t id = lgn_counters_find(counters, LGN_TYPE_PUB_LIMIT, image->correlation_id);
    if (lgn_counters_read(counters, id, &counter) < 0)
        return 0;
    id = lgn_counters_find(counters, LGN_TYPE_CLIENT_HEARTBEAT, counter.owner_id);
    const char *last =
        lgn_counters_read(counters, id, &counter) < 0 ? NULL : strrchr(counter.label, ' ');
    return last && strncmp(last, " pid=", 5) == 0 ? strtol(last + 5, NULL, 10) : 0;
}

void lgn_audit_identify(const struct lgn_audit *audit, struct lgn_identity *identity,
                        const struct lgn_image_info *image, struct lgn_span client_info)
{
    const long pid = process_of(&lgn_client_cnc(audit->archive->client)->counters, image);
    if (pid > 0)
        lgn_format(identity->source, sizeof identity->source, "%s (process %ld)", image->source,
                   pid);
    else
        lgn_format(identity->source, sizeof identity->source, "%s", image->source);
    lgn_span_copy(client_info, identity->client_info, sizeof identity->client_info);
}

/* A client chooses this text, and must not end the quotation to go on in the archive's voice. */
static const char *quotable(const char *given, char *text, size_t capacity)
{
    lgn_span_copy(lgn_span_of(given), text, capacity);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    return text;
}

const char *lgn_audit_who(const struct lgn_identity *identity, char who[LGN_WHO_MAX])
{
    if (!identity)
        return "a client that has left";
    char name[LGN_USER_NAME_MAX + 1], user[sizeof name + 8] = "no user";
    char info[sizeof identity->client_info];
    if (identity->login && *lgn_login_claimed_user(identity->login))
        lgn_format(user, sizeof user, "user \"%s\"",
                   quotable(lgn_login_claimed_user(identity->login), name, sizeof name));
    lgn_format(who, LGN_WHO_MAX, "%s from %s, client \"%s\", session %" PRId64, user,
               identity->source, quotable(identity->client_info, info, sizeof info),
               identity->session_id);
    return who;
}

static void summarise(const struct lgn_archive_context *archive, struct lgn_audit_quota *quota,
                      const char *kind)
{
    if (quota->left_out == 0 || (archive->now.ns < quota->ends_ns && !archive->closing))
        return;
    lgn_log(LGN_LOG_WARNING, "archive: %" PRId64 " more %s within %d s are not logged",
            quota->left_out, kind, PERIOD_SECONDS);
    quota->left_out = 0;
}

void lgn_audit_summarise(struct lgn_audit *audit)
{
    summarise(audit->archive, &audit->logins, "logins");
    summarise(audit->archive, &audit->refusals, "refusals");
}

static bool take_line(struct lgn_audit *audit, struct lgn_audit_quota *quota)
{
    if (audit->archive->now.ns >= quota->ends_ns) {
        lgn_audit_summarise(audit);
        *quota = (struct lgn_audit_quota){
            .ends_ns = lgn_archive_deadline(audit->archive, PERIOD_SECONDS * LGN_SECOND)};
    }
    const bool has_room = quota->logged < LINES_PER_PERIOD;
    quota->logged += has_room;
    quota->left_out += !has_room;
    return has_room;
}

void lgn_audit_login(struct lgn_audit *audit, const struct lgn_identity *identity, bool has_users)
{
    /* With no users, whoever can open the driver's directory is in already. */
    const bool is_routine = !has_users && strstr(identity->source, "aeron:ipc");
    char who[LGN_WHO_MAX];
    if (is_routine || take_line(audit, &audit->logins))
        lgn_log(is_routine ? LGN_LOG_DEBUG : LGN_LOG_INFO, "archive: login with the role %s by %s",
                lgn_role_name(lgn_login_role(identity->login)), lgn_audit_who(identity, who));
}

void lgn_audit_refusal(struct lgn_audit *audit, const struct lgn_identity *identity,
                       const char *what, const char *reason)
{
    char who[LGN_WHO_MAX];
    if (take_line(audit, &audit->refusals))
        lgn_log(LGN_LOG_WARNING, "archive: refused %s by %s: %s", what,
                lgn_audit_who(identity, who), reason);
}
