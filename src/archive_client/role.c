/* The requests about a pair: asking a server's role, promoting it and dropping its standby.
 *
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/requests.h"
#include "base/options.h"
#include "base/text.h"

struct asking {
    struct lgn_archive_query query;
    struct lgn_archive_role role, *result;
    int64_t *epoch;
};

static bool hear_role(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    if (message->type != LGN_ARC_ROLE || call->answered)
        return false;
    struct lgn_archive_role *role = &LGN_CONTAINER_OF(call, struct asking, query.call)->role;
    *role = (struct lgn_archive_role){.kind = (enum lgn_archive_role_kind)message->code,
                                      .flags = (uint32_t)message->count,
                                      .epoch = message->relevant_id,
                                      .lag_bytes = message->length,
                                      .lag_ns = message->shift_ns,
                                      .peer_heard_epoch_ms = message->epoch_ms};
    lgn_escape(message->source, role->peer, sizeof role->peer);
    lgn_escape(message->text, role->problem, sizeof role->problem);
    /* A promotion takes as long as its standby needs to catch up, and shows that it is at work. */
    call->answered = call->type == LGN_ARC_GET_ROLE;
    lgn_archive_call_extend(call);
    return true;
}

static int conclude(struct lgn_archive_query *query)
{
    struct asking *asking = LGN_CONTAINER_OF(query, struct asking, query);
    if (asking->result) {
        const size_t size = asking->result->size;
        asking->role.size = size < sizeof asking->role ? size : sizeof asking->role;
        memcpy(asking->result, &asking->role, asking->role.size);
    }
    if (asking->epoch)
        *asking->epoch = query->call.value;
    return 0;
}

static int ask(struct lgn_archive *archive, const struct lgn_archive_message *message,
               struct lgn_archive_role *role, int64_t *epoch, struct lgn_request **request)
{
    const int rc = lgn_archive_check_pairs(archive);
    if (rc < 0)
        return rc;
    struct asking *asking = calloc(1, sizeof *asking);
    if (!asking)
        return lgn_fail_no_memory();
    asking->query = (struct lgn_archive_query){.call.hear = hear_role, .conclude = conclude};
    asking->result = role;
    asking->epoch = epoch;
    return lgn_archive_query_begin(&asking->query, archive, message, request);
}

int lgn_archive_role_async(struct lgn_archive *archive, struct lgn_archive_role *role,
                           struct lgn_request **request)
{
    if (!role || role->size < offsetof(struct lgn_archive_role, epoch))
        return lgn_fail(-EINVAL, "the role's size is not set; begin it with .size = sizeof role");
    return ask(archive, &(struct lgn_archive_message){.type = LGN_ARC_GET_ROLE}, role, NULL,
               request);
}

int lgn_archive_promote_async(struct lgn_archive *archive, uint64_t flags, int64_t *epoch,
                              struct lgn_request **request)
{
    const int rc = lgn_options_check_flags(flags, LGN_PROMOTE_WITHOUT_HANDOVER | LGN_PROMOTE_FORCE);
    if (rc < 0)
        return rc;
    return ask(archive,
               &(struct lgn_archive_message){.type = LGN_ARC_PROMOTE, .count = (int32_t)flags},
               NULL, epoch, request);
}

int lgn_archive_drop_standby_async(struct lgn_archive *archive, struct lgn_request **request)
{
    return ask(archive, &(struct lgn_archive_message){.type = LGN_ARC_DROP_STANDBY}, NULL, NULL,
               request);
}
