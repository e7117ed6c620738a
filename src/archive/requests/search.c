/* Requests that search a recording's index or data: by time, from its end, or for the runs that
 * wrote it. Searching blocks, so it happens on a worker.
 *
 * Invariant: a search works on its own copy of the entry, and only a bounded number wait at once.
 */
#include "archive/requests/handlers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/view.h"
#include "store/runs.h"
#include "store/scan.h"

struct seek {
    struct lgn_job job;
    struct lgn_archive_catalog *catalog;
    struct lgn_requester requester;
    enum lgn_archive_template type;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int64_t limit; /* For runs, just past an active recording's end, where its present run shows. */
    int64_t count, position;
    uint64_t wanted; /* A run. */
    struct lgn_time_range range;

    int64_t result;
    char error[LGN_ERROR_TEXT_MAX];
    struct lgn_archive_runs runs;
};

static int64_t search_by_time(const struct seek *seek)
{
    int64_t from = 0, to = 0;
    const int rc = lgn_store_seek_range(seek->catalog->store, &seek->entry, seek->limit,
                                        seek->range, &from, &to);
    return rc < 0 ? rc : seek->type == LGN_ARC_SEEK_SINCE ? from : to;
}

static int64_t open_ended(const struct seek *seek, int64_t end)
{
    return end == seek->limit && lgn_entry_is_active(&seek->entry) ? INT64_MAX : end;
}

static int list_runs(struct seek *seek)
{
    const struct lgn_store *store = seek->catalog->store;
    struct lgn_archive_runs *runs = &seek->runs;
    int64_t position = lgn_max(lgn_min(seek->position, seek->limit),
                               seek->entry.start_position + LGN_FRAME_HEADER);
    while (position <= seek->limit && runs->count < LGN_ARCHIVE_RUNS_MAX) {
        uint64_t id = 0;
        const int64_t end = lgn_store_run_end(store, &seek->entry, position, seek->limit, &id);
        if (end < 0)
            return (int)end;
        runs->items[runs->count++] = (struct lgn_archive_run){id, open_ended(seek, end)};
        position = end + LGN_FRAME_HEADER;
    }
    return 0;
}

static int find_wanted(struct seek *seek)
{
    struct lgn_archive_runs *runs = &seek->runs;
    if (runs->count > 0 && lgn_run_is(runs->items[0].id, seek->wanted)) {
        runs->reach = runs->items[0].end;
        return 0;
    }
    for (int64_t end = seek->limit; end > seek->entry.start_position;) {
        uint64_t id = 0;
        const int64_t start = lgn_store_run_start(seek->catalog->store, &seek->entry, end, &id);
        if (start < 0)
            return (int)start;
        if (lgn_run_is(id, seek->wanted)) {
            runs->reach = open_ended(seek, end);
            break;
        }
        end = start;
    }
    return 0;
}

static int64_t search(struct seek *seek)
{
    const struct lgn_store *store = seek->catalog->store;
    switch (seek->type) {
    case LGN_ARC_SEEK_SINCE:
    case LGN_ARC_SEEK_UNTIL:
        return search_by_time(seek);
    case LGN_ARC_SEEK_LAST:
        return lgn_store_seek_last(store, &seek->entry, seek->position, seek->count);
    case LGN_ARC_SEEK_INTACT:
        return lgn_store_seek_intact(store, &seek->entry, seek->position, seek->limit);
    case LGN_ARC_IS_TRIMMED:
        return lgn_store_is_trimmed(store, &seek->entry);
    default: {
        const int rc = list_runs(seek);
        return rc == 0 && seek->wanted != 0 ? find_wanted(seek) : rc;
    }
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
    const bool of_runs = seek->type == LGN_ARC_LIST_RUNS;
    if (seek->result == -ENODATA && !of_runs) {
        lgn_reply_ok(requester, -1);
    } else if (seek->result < 0) {
        lgn_set_errmsg("%s", seek->error);
        lgn_reply_error(requester, seek->result == -ERANGE && !of_runs
                                       ? LGN_ARC_ERROR_INVALID_POSITION
                                       : LGN_ARC_ERROR_GENERIC);
    } else if (of_runs) {
        const struct lgn_archive_runs *runs = &seek->runs;
        lgn_reply(requester,
                  &(struct lgn_archive_message){
                      .type = LGN_ARC_RUNS,
                      .position = runs->reach,
                      .runs = {(const char *)runs->items, runs->count * sizeof *runs->items}});
    } else {
        lgn_reply_ok(requester, seek->result);
    }
}

static void on_done(struct lgn_job *job)
{
    struct seek *seek = LGN_CONTAINER_OF(job, struct seek, job);
    answer(seek);
    seek->catalog->searches--;
    free(seek);
}

int lgn_check_position(struct lgn_control_request *request, const struct lgn_catalog_entry *entry,
                       int64_t position, int64_t limit)
{
    if (position >= entry->start_position && position <= limit && position % LGN_FRAME_HEADER == 0)
        return 0;
    return lgn_refuse(request, LGN_ARC_ERROR_INVALID_POSITION,
                      "%" PRId64 " is no position in recording %" PRId64
                      ", which runs from %" PRId64 " to %" PRId64,
                      position, entry->id, entry->start_position, limit);
}

static int take_arguments(struct lgn_control_request *request, struct seek *seek)
{
    const struct lgn_archive_message *message = request->message;
    if (message->type == LGN_ARC_LIST_RUNS) {
        seek->position = lgn_align_down(lgn_max(message->position, 0), LGN_FRAME_HEADER);
        seek->limit += lgn_entry_is_active(&seek->entry) ? LGN_FRAME_HEADER : 0;
        seek->wanted = (uint64_t)message->run_id;
        seek->runs.reach = -1;
    }
    if (message->type != LGN_ARC_SEEK_LAST && message->type != LGN_ARC_SEEK_INTACT)
        return 0;
    seek->count = message->length;
    if (message->type == LGN_ARC_SEEK_LAST && seek->count < 0)
        return lgn_fail(-EINVAL, "a count of %" PRId64 " is not valid; ask for at least one",
                        seek->count);
    seek->position = message->position == -1 ? seek->limit : message->position;
    return lgn_check_position(request, &seek->entry, seek->position, seek->limit);
}

static struct lgn_time_range range_of(const struct lgn_archive_message *request)
{
    const int64_t other_ms = request->other_epoch_ms;
    if (request->type == LGN_ARC_SEEK_UNTIL)
        return (struct lgn_time_range){lgn_max(other_ms, 0), request->epoch_ms};
    return (struct lgn_time_range){request->epoch_ms, other_ms > 0 ? other_ms : INT64_MAX};
}

int lgn_on_seek(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    if (lgn_search_must_wait(catalog, message->recording_id))
        return LGN_REQUEST_LATER;
    const struct lgn_catalog_entry *entry =
        lgn_require_entry(catalog, message->recording_id, &request->error);
    if (!entry)
        return -ENOENT;
    /* An empty recording's index cannot tell. */
    if (message->type == LGN_ARC_IS_TRIMMED &&
        lgn_store_starts_where_it_began(catalog->store, entry))
        return lgn_reply_ok(&request->requester, LGN_NOT_TRIMMED);
    struct seek *seek = malloc(sizeof *seek);
    if (!seek)
        return lgn_fail_no_memory();
    *seek = (struct seek){
        .job = {.run = run, .done = on_done},
        .catalog = catalog,
        .requester = request->requester,
        .type = message->type,
        /* Runs show a reader that it is merely ahead of what is replicated here. */
        .limit =
            lgn_seen_reach(catalog, entry,
                           request->session->replicated_only && message->type != LGN_ARC_LIST_RUNS),
        .range = range_of(message),
    };
    memcpy(&seek->entry, entry, LGN_ENTRY_FIXED);
    int rc = take_arguments(request, seek);
    if (rc == 0)
        rc = lgn_submit_search(catalog, &seek->job);
    if (rc < 0) {
        free(seek);
        return rc;
    }
    catalog->searches++;
    return 0;
}
