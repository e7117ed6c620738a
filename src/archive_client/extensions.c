/* The lists that only a Longeron archive keeps of a recording: its arrival times and its runs.
 *
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/session/session.h"

struct arrivals_query {
    struct lgn_archive_query query;
    struct lgn_arrival arrivals[LGN_ARRIVALS_MAX], *result;
    int64_t *next_position;
    size_t count;
};

static bool hear_arrivals(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct arrivals_query *asked = LGN_CONTAINER_OF(call, struct arrivals_query, query.call);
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
    asked->count = bytes.length / size;
    for (size_t i = 0; i < asked->count; i++)
        memcpy(&asked->arrivals[i], bytes.bytes + i * size, size);
    call->value = message->position;
    call->answered = true;
    return true;
}

static int give_arrivals(struct lgn_archive_query *query)
{
    const struct arrivals_query *asked = LGN_CONTAINER_OF(query, struct arrivals_query, query);
    memcpy(asked->result, asked->arrivals, asked->count * sizeof *asked->arrivals);
    *asked->next_position = query->call.value;
    return (int)asked->count;
}

int lgn_archive_list_arrivals_async(struct lgn_archive *archive, int64_t recording_id,
                                    int64_t position, struct lgn_arrival *arrivals,
                                    int64_t *next_position, struct lgn_request **request)
{
    if (!archive->is_longeron)
        return lgn_archive_fail_no_index();
    struct arrivals_query *asked = calloc(1, sizeof *asked);
    if (!asked)
        return lgn_fail_no_memory();
    asked->query =
        (struct lgn_archive_query){.call.hear = hear_arrivals, .conclude = give_arrivals};
    asked->result = arrivals;
    asked->next_position = next_position;
    const struct lgn_archive_message message = {.type = LGN_ARC_LIST_ARRIVALS,
                                                .recording_id = recording_id,
                                                .position = position,
                                                .count = LGN_ARRIVALS_MAX,
                                                .length = sizeof *arrivals};
    return lgn_archive_query_begin(&asked->query, archive, &message, request);
}

struct runs_query {
    struct lgn_archive_query query;
    struct lgn_archive_runs runs, *result;
};

static bool hear_runs(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct lgn_archive_runs *runs = &LGN_CONTAINER_OF(call, struct runs_query, query.call)->runs;
    if (message->type != LGN_ARC_RUNS || call->answered)
        return false;
    const struct lgn_span bytes = message->runs;
    if (bytes.length > sizeof runs->items || bytes.length % sizeof *runs->items) {
        lgn_archive_call_set_error(
            call,
            lgn_fail(-EBADMSG, "the archive sent a malformed list of runs; check its version"));
        return true;
    }
    memcpy(runs->items, bytes.bytes, bytes.length);
    runs->count = bytes.length / sizeof *runs->items;
    runs->reach = message->position;
    call->answered = true;
    return true;
}

static int give_runs(struct lgn_archive_query *query)
{
    const struct runs_query *asked = LGN_CONTAINER_OF(query, struct runs_query, query);
    *asked->result = asked->runs;
    return 0;
}

int lgn_archive_runs_async(struct lgn_archive *archive, int64_t recording_id, int64_t position,
                           uint64_t wanted, struct lgn_archive_runs *runs,
                           struct lgn_request **request)
{
    struct runs_query *asked = malloc(sizeof *asked);
    if (!asked)
        return lgn_fail_no_memory();
    *asked = (struct runs_query){.query = {.call.hear = hear_runs, .conclude = give_runs},
                                 .runs = {.reach = -1, .count = 1, .items = {{0, INT64_MAX}}},
                                 .result = runs};
    const struct lgn_archive_message message = {.type = LGN_ARC_LIST_RUNS,
                                                .recording_id = recording_id,
                                                .position = position,
                                                .run_id = (int64_t)wanted};
    return lgn_archive_query_begin(&asked->query, archive,
                                   lgn_archive_knows_runs(archive) ? &message : NULL, request);
}

bool lgn_archive_knows_runs(const struct lgn_archive *archive)
{
    return archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_RUNS;
}
