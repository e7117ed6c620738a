#include "archive/catalog/runs.h"

#include <stdlib.h>

#include "archive/catalog/query.h"
#include "archive/server.h"
#include "store/runs.h"

/* With a second thread, one long search does not hold up all the others. */
enum { THREADS = 2, WAITING_MAX = 256 };

struct run_query {
    struct lgn_job job;
    struct lgn_requester requester;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int64_t position;
    int64_t limit; /* Just past an active recording's end, where its present run shows. */
    uint64_t wanted;

    struct lgn_archive_runs runs;
    int result;
    char error[LGN_ERROR_TEXT_MAX];
};

static int64_t open_ended(const struct run_query *query, int64_t end)
{
    return end == query->limit && lgn_entry_is_active(&query->entry) ? INT64_MAX : end;
}

static int list(struct run_query *query)
{
    const struct lgn_store *store = query->requester.server->store;
    struct lgn_archive_runs *runs = &query->runs;
    int64_t position = lgn_max(lgn_min(query->position, query->limit),
                               query->entry.start_position + LGN_FRAME_HEADER);
    while (position <= query->limit && runs->count < LGN_ARCHIVE_RUNS_MAX) {
        uint64_t id = 0;
        const int64_t end = lgn_store_run_end(store, &query->entry, position, query->limit, &id);
        if (end < 0)
            return (int)end;
        runs->items[runs->count++] = (struct lgn_archive_run){id, open_ended(query, end)};
        position = end + LGN_FRAME_HEADER;
    }
    return 0;
}

static int find_wanted(struct run_query *query)
{
    struct lgn_archive_runs *runs = &query->runs;
    if (runs->count > 0 && lgn_run_is(runs->items[0].id, query->wanted)) {
        runs->reach = runs->items[0].end;
        return 0;
    }
    for (int64_t end = query->limit; end > query->entry.start_position;) {
        uint64_t id = 0;
        const int64_t start =
            lgn_store_run_start(query->requester.server->store, &query->entry, end, &id);
        if (start < 0)
            return (int)start;
        if (lgn_run_is(id, query->wanted)) {
            runs->reach = open_ended(query, end);
            break;
        }
        end = start;
    }
    return 0;
}

static void run(struct lgn_job *job)
{
    struct run_query *query = LGN_CONTAINER_OF(job, struct run_query, job);
    query->result = list(query);
    if (query->result == 0 && query->wanted != 0)
        query->result = find_wanted(query);
    if (query->result < 0)
        lgn_span_copy(lgn_span_of(lgn_errmsg()), query->error, sizeof query->error);
}

static void on_done(struct lgn_job *job)
{
    struct run_query *query = LGN_CONTAINER_OF(job, struct run_query, job);
    const struct lgn_archive_runs *runs = &query->runs;
    if (query->result < 0) {
        lgn_set_errmsg("%s", query->error);
        lgn_reply_error(&query->requester, LGN_ARC_ERROR_GENERIC);
    } else {
        lgn_reply(&query->requester,
                  &(struct lgn_archive_message){
                      .type = LGN_ARC_RUNS,
                      .position = runs->reach,
                      .runs = {(const char *)runs->items, runs->count * sizeof *runs->items}});
    }
    query->requester.server->seek_count--;
    free(query);
}

int lgn_submit_search(struct lgn_archive_server *server, struct lgn_job *job)
{
    const int rc = server->seeks ? 0
                                 : lgn_worker_start(&server->seeks, "archive-seek", THREADS,
                                                    lgn_server_wake, server);
    if (rc == 0)
        lgn_worker_submit(server->seeks, job);
    return rc;
}

int lgn_on_list_runs(struct lgn_call *call)
{
    struct lgn_archive_server *server = call->server;
    const struct lgn_archive_message *request = call->request;
    if (server->seek_count >= WAITING_MAX ||
        lgn_store_is_changing(server->store, request->recording_id))
        return LGN_CALL_LATER;
    const struct lgn_catalog_entry *entry = lgn_call_entry(call, request->recording_id);
    if (!entry)
        return -ENOENT;
    struct run_query *query = malloc(sizeof *query);
    if (!query)
        return lgn_fail_no_memory();
    *query = (struct run_query){
        .job = {.run = run, .done = on_done},
        .requester = call->requester,
        .position = lgn_align_down(lgn_max(request->position, 0), LGN_FRAME_HEADER),
        .limit =
            lgn_activity_reach(server, entry) + (lgn_entry_is_active(entry) ? LGN_FRAME_HEADER : 0),
        .wanted = (uint64_t)request->run_id,
        .runs.reach = -1,
    };
    memcpy(&query->entry, entry, LGN_ENTRY_FIXED);
    const int rc = lgn_submit_search(server, &query->job);
    if (rc < 0) {
        free(query);
        return rc;
    }
    server->seek_count++; /* NOLINT(clang-analyzer-unix.Malloc): the worker has it. */
    return 0;
}
