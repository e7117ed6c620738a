/* Asks which runs wrote a recording, which only Longeron knows.
 *
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/session.h"

struct fetching {
    struct lgn_request request;
    struct lgn_archive_call call;
    struct lgn_archive_runs runs, *result;
};

static bool hear_runs(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct lgn_archive_runs *runs = &LGN_CONTAINER_OF(call, struct fetching, call)->runs;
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

static int step_fetch(struct lgn_request *request)
{
    struct fetching *fetching = LGN_CONTAINER_OF(request, struct fetching, request);
    const int rc = fetching->call.archive ? lgn_archive_call_step(&fetching->call) : 0;
    if (rc == 0)
        *fetching->result = fetching->runs;
    return rc;
}

static void watch_fetch(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct lgn_archive_call *call =
        &LGN_CONTAINER_OF(request, struct fetching, request)->call;
    if (call->archive)
        lgn_archive_call_watch(call, sleeper);
}

static void destroy_fetch(struct lgn_request *request)
{
    struct fetching *fetching = LGN_CONTAINER_OF(request, struct fetching, request);
    lgn_archive_call_end(&fetching->call);
    free(fetching);
}

static const struct lgn_request_ops fetch_ops = {step_fetch, watch_fetch, destroy_fetch};

int lgn_archive_runs_async(struct lgn_archive *archive, int64_t recording_id, int64_t position,
                           uint64_t wanted, struct lgn_archive_runs *runs,
                           struct lgn_request **request)
{
    struct fetching *fetching = calloc(1, sizeof *fetching);
    if (!fetching)
        return lgn_fail_no_memory();
    fetching->request = (struct lgn_request){.ops = &fetch_ops, .client = archive->client};
    fetching->call.hear = hear_runs;
    fetching->result = runs;
    fetching->runs = (struct lgn_archive_runs){.reach = -1, .count = 1, .items = {{0, INT64_MAX}}};
    const struct lgn_archive_message message = {.type = LGN_ARC_LIST_RUNS,
                                                .recording_id = recording_id,
                                                .position = position,
                                                .run_id = (int64_t)wanted};
    const int rc = lgn_archive_knows_runs(archive)
                       ? lgn_archive_call_begin(&fetching->call, archive, message)
                       : 0;
    if (rc < 0) {
        free(fetching);
        return rc;
    }
    *request = &fetching->request;
    return 0;
}

bool lgn_archive_knows_runs(const struct lgn_archive *archive)
{
    return archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_RUNS;
}
