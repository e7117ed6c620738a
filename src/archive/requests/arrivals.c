/* Requests for when messages arrived: a page of one recording's times, or the bounds of many.
 * Reading an index blocks, so it happens on a worker.
 *
 * Invariant: a job works on its own copies of entries, and counts among the searches.
 */
#include "archive/requests/handlers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/view.h"
#include "store/scan.h"

/* The first member of a block from malloc(). */
struct index_job {
    struct lgn_job job;
    struct lgn_archive_catalog *catalog;
    struct lgn_requester requester;
    struct lgn_archive_message answer;
    struct lgn_outcome outcome;
};

static void on_done(struct lgn_job *done)
{
    struct index_job *job = LGN_CONTAINER_OF(done, struct index_job, job);
    if (lgn_outcome_raise(&job->outcome) < 0)
        lgn_reply_error(&job->requester, LGN_ARC_ERROR_GENERIC);
    else
        lgn_reply(&job->requester, &job->answer);
    job->catalog->searches--;
    free(job);
}

/* Takes the block over, whatever the result. */
static int submit(struct index_job *job, struct lgn_archive_catalog *catalog,
                  const struct lgn_control_request *request, void (*run)(struct lgn_job *job))
{
    job->job = (struct lgn_job){.run = run, .done = on_done};
    job->catalog = catalog;
    job->requester = request->requester;
    job->outcome.error = 0;
    const int rc = lgn_submit_search(catalog, &job->job);
    if (rc < 0)
        free(job);
    else
        catalog->searches++;
    return rc;
}

/* ---- A page of times ---- */

struct listing {
    struct index_job job;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int count;
    char bytes[LGN_ARRIVAL_BYTES_MAX];
    struct lgn_arrival arrivals[LGN_ARRIVALS_MAX];
};

/* Moves the answer's position on. The index has had all that is recorded. */
static int read_arrivals(struct listing *listing, int capacity)
{
    struct lgn_archive_message *answer = &listing->job.answer;
    return lgn_store_arrivals(listing->job.catalog->store, &listing->entry, answer->stop_position,
                              &answer->position, listing->arrivals, capacity);
}

static int list_packed(struct listing *listing)
{
    struct lgn_archive_message *answer = &listing->job.answer;
    const int count = read_arrivals(listing, listing->count);
    const int packed =
        lgn_arrivals_pack(listing->arrivals, count, listing->bytes, &answer->arrivals.length);
    if (packed < count)
        answer->position = listing->arrivals[packed].position;
    return count;
}

/* Whoever asks for these takes a page that is not full to be the last. */
static int list_plain(struct listing *listing)
{
    struct lgn_archive_message *answer = &listing->job.answer;
    struct lgn_plain_arrival last = {.epoch_ms = -1};
    const size_t room = (size_t)lgn_min(listing->count, LGN_PLAIN_ARRIVALS_MAX) * sizeof last;
    int count = LGN_ARRIVALS_MAX;
    while (count == LGN_ARRIVALS_MAX) {
        count = read_arrivals(listing, LGN_ARRIVALS_MAX);
        for (int i = 0; i < count; i++) {
            const struct lgn_arrival *arrival = &listing->arrivals[i];
            if (arrival->time_ns / LGN_MS == last.epoch_ms)
                continue;
            if (answer->arrivals.length == room) {
                answer->position = arrival->position;
                return 0;
            }
            last = (struct lgn_plain_arrival){arrival->position, arrival->time_ns / LGN_MS};
            memcpy(listing->bytes + answer->arrivals.length, &last, sizeof last);
            answer->arrivals.length += sizeof last;
        }
    }
    return count;
}

static void run_listing(struct lgn_job *job)
{
    struct listing *listing = LGN_CONTAINER_OF(job, struct listing, job.job);
    struct lgn_archive_message *answer = &listing->job.answer;
    /* A reader that asks here has frames which a truncation has taken. No time will come. */
    if (answer->position == answer->stop_position && !lgn_entry_is_active(&listing->entry))
        answer->position = INT64_MAX;
    else
        lgn_outcome_note(&listing->job.outcome, answer->form == LGN_ARRIVALS_PACKED
                                                    ? list_packed(listing)
                                                    : list_plain(listing));
}

int lgn_on_list_arrivals(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    if (lgn_search_must_wait(catalog, message->recording_id))
        return LGN_REQUEST_LATER;
    const struct lgn_catalog_entry *entry =
        lgn_require_entry(catalog, message->recording_id, &request->error);
    if (!entry)
        return -ENOENT;
    if (message->count < 1)
        return lgn_fail(-EINVAL, "a count of %" PRId32 " is not valid; ask for at least one",
                        message->count);
    request->session->reads_times = true;
    const int64_t limit = lgn_recording_reach(catalog, entry);
    const int64_t position = message->position == -1 ? entry->start_position : message->position;
    const int rc = lgn_check_position(request, entry, position, limit);
    if (rc < 0)
        return rc;
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return lgn_fail_no_memory();
    listing->entry = (struct lgn_catalog_entry){0};
    memcpy(&listing->entry, entry, LGN_ENTRY_FIXED);
    listing->count = (int)lgn_min(message->count, LGN_ARRIVALS_MAX);
    listing->job.answer = (struct lgn_archive_message){
        .type = LGN_ARC_ARRIVALS,
        .form = message->form > 0 ? LGN_ARRIVALS_PACKED : LGN_ARRIVALS_PLAIN,
        .position = position,
        .stop_position = limit,
        .shift_ns = lgn_wall_clock_shift_ns(catalog->clock),
        .arrivals.bytes = listing->bytes};
    return submit(&listing->job, catalog, request, run_listing);
}

/* ---- Bounds ---- */

struct bounding {
    struct index_job job;
    int64_t since_ms, until_ms;
    size_t count;
    struct lgn_order_bounds bounds[LGN_ORDER_BOUNDS_MAX]; /* `to` begins as the reach, or 0. */
    struct lgn_catalog_entry entries[];                   /* Without their strings. */
};

static void run_bounding(struct lgn_job *job)
{
    struct bounding *bounding = LGN_CONTAINER_OF(job, struct bounding, job.job);
    for (size_t i = 0; i < bounding->count; i++) {
        struct lgn_order_bounds *bounds = &bounding->bounds[i];
        if (bounds->to > 0)
            lgn_store_order_bounds(bounding->job.catalog->store, &bounding->entries[i], bounds->to,
                                   bounding->since_ms, bounding->until_ms, bounds);
    }
}

int lgn_on_list_order_bounds(struct lgn_archive_catalog *catalog,
                             struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    const struct lgn_span ids = message->arrivals;
    const size_t count = ids.length / sizeof(int64_t);
    if (count > LGN_ORDER_BOUNDS_MAX || ids.length % sizeof(int64_t) != 0)
        return lgn_fail(-EINVAL, "the list of recordings is malformed; give up to %d ids",
                        LGN_ORDER_BOUNDS_MAX);
    bool must_wait = catalog->searches >= LGN_SEARCHES_MAX;
    for (size_t i = 0; i < count && !must_wait; i++)
        must_wait = lgn_search_must_wait(catalog, lgn_get_i64(ids.bytes + i * 8));
    if (must_wait)
        return LGN_REQUEST_LATER;
    struct bounding *bounding = calloc(1, sizeof *bounding + count * sizeof *bounding->entries);
    if (!bounding)
        return lgn_fail_no_memory();
    request->session->reads_times = true;
    bounding->since_ms = message->epoch_ms;
    bounding->until_ms = message->other_epoch_ms;
    bounding->count = count;
    for (size_t i = 0; i < count; i++) {
        const struct lgn_catalog_entry *entry =
            lgn_store_find(catalog->store, lgn_get_i64(ids.bytes + i * 8));
        if (entry)
            memcpy(&bounding->entries[i], entry, LGN_ENTRY_FIXED);
        bounding->bounds[i] = (struct lgn_order_bounds){
            LGN_NO_TIME, LGN_NO_TIME, 0,
            entry ? lgn_seen_reach(catalog, entry, request->session->replicated_only) : 0};
    }
    bounding->job.answer = (struct lgn_archive_message){
        .type = LGN_ARC_ORDER_BOUNDS,
        .arrivals = {(const char *)bounding->bounds, count * sizeof *bounding->bounds}};
    return submit(&bounding->job, catalog, request, run_bounding);
}
