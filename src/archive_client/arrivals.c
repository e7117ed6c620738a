#include "archive_client/arrivals.h"

#include <stdlib.h>

#include "archive_client/session.h"

struct fetching {
    struct lgn_request request;
    struct lgn_archive_call call;
    struct lgn_arrival arrivals[LGN_ARRIVALS_MAX], *result;
    int64_t *next_position;
    size_t count;
};

static bool hear_arrivals(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct fetching *fetching = LGN_CONTAINER_OF(call, struct fetching, call);
    if (message->type != LGN_ARC_ARRIVALS || call->answered)
        return false;
    const struct lgn_span bytes = message->arrivals;
    const size_t size = lgn_arrival_size(message->length);
    if (bytes.length / size > LGN_ARRIVALS_MAX || bytes.length % size) {
        lgn_archive_call_set_error(
            call,
            lgn_fail(-EBADMSG, "the archive sent malformed arrival times; check its version"));
        return true;
    }
    fetching->count = bytes.length / size;
    for (size_t i = 0; i < fetching->count; i++)
        memcpy(&fetching->arrivals[i], bytes.bytes + i * size, size);
    call->value = message->position;
    call->answered = true;
    return true;
}

static int step_fetch(struct lgn_request *request)
{
    struct fetching *fetching = LGN_CONTAINER_OF(request, struct fetching, request);
    const int rc = lgn_archive_call_step(&fetching->call);
    if (rc < 0)
        return rc;
    memcpy(fetching->result, fetching->arrivals, fetching->count * sizeof *fetching->arrivals);
    *fetching->next_position = fetching->call.value;
    return (int)fetching->count;
}

static void watch_fetch(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    lgn_archive_call_watch(&LGN_CONTAINER_OF(request, struct fetching, request)->call, sleeper);
}

static void destroy_fetch(struct lgn_request *request)
{
    struct fetching *fetching = LGN_CONTAINER_OF(request, struct fetching, request);
    lgn_archive_call_end(&fetching->call);
    free(fetching);
}

static const struct lgn_request_ops fetch_ops = {step_fetch, watch_fetch, destroy_fetch};

int lgn_archive_list_arrivals_async(struct lgn_archive *archive, int64_t recording_id,
                                    int64_t position, struct lgn_arrival *arrivals,
                                    int64_t *next_position, struct lgn_request **request)
{
    if (!archive->is_longeron)
        return lgn_archive_fail_no_index();
    struct fetching *fetching = calloc(1, sizeof *fetching);
    if (!fetching)
        return lgn_fail_no_memory();
    fetching->request = (struct lgn_request){.ops = &fetch_ops, .client = archive->client};
    fetching->call.hear = hear_arrivals;
    fetching->result = arrivals;
    fetching->next_position = next_position;
    const struct lgn_archive_message message = {.type = LGN_ARC_LIST_ARRIVALS,
                                                .recording_id = recording_id,
                                                .position = position,
                                                .count = LGN_ARRIVALS_MAX,
                                                .length = sizeof *arrivals};
    const int rc = lgn_archive_call_begin(&fetching->call, archive, message);
    if (rc < 0) {
        free(fetching);
        return rc;
    }
    *request = &fetching->request;
    return 0;
}
