#include "archive/catalog/seek.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/query.h"
#include "archive/server.h"
#include "store/scan.h"

/* With a second thread, one long search does not hold up all the others. */
enum { SEEK_THREADS = 2, SEEKS_MAX = 256 };

static_assert(sizeof(struct lgn_arrival) == sizeof(struct lgn_archive_arrival) &&
                  offsetof(struct lgn_arrival, epoch_ms) ==
                      offsetof(struct lgn_archive_arrival, epoch_ms),
              "the store's arrivals go on the wire as they are");

struct seek {
    struct lgn_job job;
    struct lgn_requester requester;
    enum lgn_archive_template type;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int64_t limit, epoch_ms, count, position;

    int64_t result;
    char error[LGN_ERROR_TEXT_MAX];
    struct lgn_arrival arrivals[LGN_ARCHIVE_ARRIVALS_MAX];
};

static int64_t search(struct seek *seek)
{
    const struct lgn_store *store = seek->requester.server->store;
    switch (seek->type) {
    case LGN_ARC_SEEK_SINCE:
        return lgn_store_seek_since(store, &seek->entry, seek->limit, seek->epoch_ms);
    case LGN_ARC_SEEK_UNTIL:
        return lgn_store_seek_until(store, &seek->entry, seek->limit, seek->epoch_ms);
    case LGN_ARC_SEEK_LAST:
        return lgn_store_seek_last(store, &seek->entry, seek->position, seek->count);
    case LGN_ARC_IS_TRIMMED:
        return lgn_store_is_trimmed(store, &seek->entry);
    default:
        return lgn_store_arrivals(store, &seek->entry, seek->limit, &seek->position, seek->arrivals,
                                  (int)lgn_min(seek->count, LGN_ARCHIVE_ARRIVALS_MAX));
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
        const size_t length = (size_t)seek->result * sizeof *seek->arrivals;
        lgn_reply(requester, &(struct lgn_archive_message){
                                 .type = LGN_ARC_ARRIVALS,
                                 .position = seek->position,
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
        .epoch_ms = request->epoch_ms,
    };
    memcpy(&seek->entry, entry, LGN_ENTRY_FIXED);
    int rc = check_range(call, seek);
    if (rc == 0 && !server->seeks)
        rc =
            lgn_worker_start(&server->seeks, "archive-seek", SEEK_THREADS, lgn_server_wake, server);
    if (rc < 0) {
        free(seek);
        return rc;
    }
    server->seek_count++;
    lgn_worker_submit(server->seeks, &seek->job);
    return 0;
}
