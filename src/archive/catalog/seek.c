#include "archive/catalog/seek.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/query.h"
#include "archive/catalog/runs.h"
#include "archive/server.h"
#include "store/scan.h"

enum { SEEKS_MAX = 256 };

struct seek {
    struct lgn_job job;
    struct lgn_requester requester;
    enum lgn_archive_template type;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int64_t limit, count, position;
    struct lgn_time_range range;
    size_t arrival_size;

    int64_t result;
    char error[LGN_ERROR_TEXT_MAX];
    struct lgn_arrival arrivals[LGN_ARCHIVE_ARRIVALS_MAX];
};

static int64_t search_by_time(const struct seek *seek)
{
    int64_t from = 0, to = 0;
    const int rc = lgn_store_seek_range(seek->requester.server->store, &seek->entry, seek->limit,
                                        seek->range, &from, &to);
    return rc < 0 ? rc : seek->type == LGN_ARC_SEEK_SINCE ? from : to;
}

/* Leaves them as they go on the wire. */
static int list_arrivals(struct seek *seek)
{
    const size_t size = seek->arrival_size;
    const size_t room = LGN_ARRIVALS_MAX * sizeof *seek->arrivals / size;
    const int count = lgn_store_arrivals(seek->requester.server->store, &seek->entry, seek->limit,
                                         &seek->position, seek->arrivals,
                                         (int)lgn_min(seek->count, (int64_t)room));
    for (int i = 0; i < count; i++)
        memmove((char *)seek->arrivals + (size_t)i * size, &seek->arrivals[i], size);
    return count;
}

static int64_t search(struct seek *seek)
{
    const struct lgn_store *store = seek->requester.server->store;
    switch (seek->type) {
    case LGN_ARC_SEEK_SINCE:
    case LGN_ARC_SEEK_UNTIL:
        return search_by_time(seek);
    case LGN_ARC_SEEK_LAST:
        return lgn_store_seek_last(store, &seek->entry, seek->position, seek->count);
    case LGN_ARC_IS_TRIMMED:
        return lgn_store_is_trimmed(store, &seek->entry);
    default:
        return list_arrivals(seek);
    }
}

static void run(struct lgn_job *job)
{
    struct seek *seek = LGN_CONTAINER_OF(job, struct seek, job);
    seek->result = search(seek);
    if (seek->result < 0)
        lgn_span_copy(lgn_span_of(lgn_errmsg()), seek->error, sizeof seek->error);
}

static void answer(const struct seek *seek)
{
    const struct lgn_requester *requester = &seek->requester;
    if (seek->result == -ENODATA) {
        lgn_reply_ok(requester, -1);
    } else if (seek->result < 0) {
        lgn_set_errmsg("%s", seek->error);
        lgn_reply_error(requester, seek->result == -ERANGE ? LGN_ARC_ERROR_INVALID_POSITION
                                                           : LGN_ARC_ERROR_GENERIC);
    } else if (seek->type == LGN_ARC_LIST_ARRIVALS) {
        const size_t length = (size_t)seek->result * seek->arrival_size;
        lgn_reply(requester, &(struct lgn_archive_message){
                                 .type = LGN_ARC_ARRIVALS,
                                 .position = seek->position,
                                 .length = (int64_t)seek->arrival_size,
                                 .arrivals = {(const char *)seek->arrivals, length}});
    } else {
        lgn_reply_ok(requester, seek->result);
    }
}

static void on_done(struct lgn_job *job)
{
    struct seek *seek = LGN_CONTAINER_OF(job, struct seek, job);
    answer(seek);
    seek->requester.server->seek_count--;
    free(seek);
}

static int check_range(struct lgn_call *call, struct seek *seek)
{
    const struct lgn_archive_message *request = call->request;
    const bool lists = request->type == LGN_ARC_LIST_ARRIVALS;
    if (!lists && request->type != LGN_ARC_SEEK_LAST)
        return 0;
    seek->count = lists ? request->count : request->length;
    if (seek->count < (lists ? 1 : 0))
        return lgn_fail(-EINVAL, "a count of %" PRId64 " is not valid; ask for at least one",
                        seek->count);
    seek->position = request->position;
    if (request->position == -1)
        seek->position = lists ? seek->entry.start_position : seek->limit;
    if (seek->position < seek->entry.start_position || seek->position > seek->limit ||
        seek->position % LGN_FRAME_HEADER != 0)
        return lgn_refuse(call, LGN_ARC_ERROR_INVALID_POSITION,
                          "%" PRId64 " is no position in recording %" PRId64
                          ", which runs from %" PRId64 " to %" PRId64,
                          seek->position, seek->entry.id, seek->entry.start_position, seek->limit);
    return 0;
}

static struct lgn_time_range range_of(const struct lgn_archive_message *request)
{
    const int64_t other_ms = request->other_epoch_ms;
    if (request->type == LGN_ARC_SEEK_UNTIL)
        return (struct lgn_time_range){lgn_max(other_ms, 0), request->epoch_ms};
    return (struct lgn_time_range){request->epoch_ms, other_ms > 0 ? other_ms : INT64_MAX};
}

int lgn_on_seek(struct lgn_call *call)
{
    struct lgn_archive_server *server = call->server;
    const struct lgn_archive_message *request = call->request;
    if (server->seek_count >= SEEKS_MAX ||
        lgn_store_is_changing(server->store, request->recording_id))
        return LGN_CALL_LATER;
    const struct lgn_catalog_entry *entry = lgn_call_entry(call, request->recording_id);
    if (!entry)
        return -ENOENT;
    struct seek *seek = malloc(sizeof *seek);
    if (!seek)
        return lgn_fail_no_memory();
    *seek = (struct seek){
        .job = {.run = run, .done = on_done},
        .requester = call->requester,
        .type = request->type,
        .limit = lgn_activity_reach(server, entry),
        .range = range_of(request),
        .arrival_size = lgn_arrival_size(request->length),
    };
    memcpy(&seek->entry, entry, LGN_ENTRY_FIXED);
    int rc = check_range(call, seek);
    if (rc == 0)
        rc = lgn_submit_search(server, &seek->job);
    if (rc < 0) {
        free(seek);
        return rc;
    }
    server->seek_count++;
    return 0;
}
