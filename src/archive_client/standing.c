/* The listing of standing recordings.
 *
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/requests.h"

struct listing {
    struct lgn_archive_query query;
    lgn_standing_handler *handler;
    void *context;
    int count;
};

static int deliver(struct listing *listing, const struct lgn_archive_message *message)
{
    char *channel = lgn_span_dup(message->channel);
    char *name = lgn_span_dup(message->source);
    char *problem = lgn_span_dup(message->text);
    const int rc = channel && name && problem ? 0 : lgn_fail_no_memory();
    if (rc == 0 && listing->handler)
        listing->handler(listing->context, &(struct lgn_standing_info){
                                               .channel = channel,
                                               .setting = name,
                                               .problem = problem,
                                               .last_data_epoch_ms = message->epoch_ms,
                                               .stream_id = message->stream_id,
                                               .is_remote = message->remote,
                                               .recordings = message->count,
                                               .state = (enum lgn_standing_state)message->code});
    listing->count++;
    free(channel);
    free(name);
    free(problem);
    return rc;
}

static bool hear(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    if (call->answered)
        return false;
    if (message->type != LGN_ARC_STANDING_DESCRIPTOR) {
        call->answered = message->type == LGN_ARC_RESPONSE && message->code != LGN_RESPONSE_ERROR;
        return call->answered;
    }
    const int rc = deliver(LGN_CONTAINER_OF(call, struct listing, query.call), message);
    if (rc < 0)
        lgn_archive_call_set_error(call, rc);
    lgn_archive_call_extend(call);
    return true;
}

static int conclude(struct lgn_archive_query *query)
{
    return LGN_CONTAINER_OF(query, struct listing, query)->count;
}

int lgn_archive_list_standing_async(struct lgn_archive *archive, lgn_standing_handler *handler,
                                    void *context, struct lgn_request **request)
{
    const int rc = lgn_archive_check_standing(archive);
    if (rc < 0)
        return rc;
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return lgn_fail_no_memory();
    *listing = (struct listing){{.call.hear = hear, .conclude = conclude}, handler, context, 0};
    return lgn_archive_query_begin(&listing->query, archive,
                                   &(struct lgn_archive_message){.type = LGN_ARC_LIST_STANDING},
                                   request);
}
