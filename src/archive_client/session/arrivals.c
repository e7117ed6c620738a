/* Asks a Longeron archive when its recordings' messages arrived.
 *
 * Thread: the one that holds the archive handle.
 */
#include <stdlib.h>

#include "archive_client/session/session.h"

/* ---- A page of one recording's ---- */

/* An archive gives up on a client whose answers back up, and a reader may pause for any time. So
 * no more pages are under way than the smallest control channel holds. */
enum { PAGES_UNDER_WAY_MAX = 3 };

/* The answer stays packed until the request is polled, so a reader can ask for one page ahead. */
struct arrivals_query {
    struct lgn_archive_query query;
    struct lgn_arrival_page *result;
    int *under_way; /* The session's count, while this is in it. */
    struct lgn_archive_message answer;
    char bytes[LGN_ARRIVAL_BYTES_MAX];
};

static void fail_malformed(struct lgn_archive_call *call)
{
    lgn_archive_call_set_error(
        call, lgn_fail(-EBADMSG, "the archive sent malformed arrival times; check its version"));
}

static void stop_counting(struct lgn_archive_query *query)
{
    struct arrivals_query *asked = LGN_CONTAINER_OF(query, struct arrivals_query, query);
    if (asked->under_way)
        --*asked->under_way;
    asked->under_way = NULL;
}

bool lgn_archive_has_room_for_arrivals(const struct lgn_archive *archive)
{
    return archive->arrival_pages < PAGES_UNDER_WAY_MAX || archive->is_lost;
}

static bool hear_arrivals(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct arrivals_query *asked = LGN_CONTAINER_OF(call, struct arrivals_query, query.call);
    stop_counting(&asked->query);
    if (message->type != LGN_ARC_ARRIVALS || call->answered)
        return false;
    if (message->arrivals.length > sizeof asked->bytes) {
        fail_malformed(call);
        return true;
    }
    asked->answer = *message;
    if (message->arrivals.length > 0)
        memcpy(asked->bytes, message->arrivals.bytes, message->arrivals.length);
    asked->answer.arrivals.bytes = asked->bytes;
    call->answered = true;
    return true;
}

static int give_arrivals(struct lgn_archive_query *query)
{
    const struct arrivals_query *asked = LGN_CONTAINER_OF(query, struct arrivals_query, query);
    const struct lgn_archive_message *answer = &asked->answer;
    const bool is_packed = answer->form == LGN_ARRIVALS_PACKED;
    struct lgn_arrival_page *page = asked->result;
    page->next_position = answer->position;
    page->shift_ns = is_packed ? answer->shift_ns : 0;
    const int rc = lgn_arrivals_decode(page, is_packed ? LGN_ARRIVALS_PACKED : LGN_ARRIVALS_PLAIN,
                                       answer->arrivals);
    page->has_more = is_packed ? answer->position < answer->stop_position
                               : page->count == LGN_PLAIN_ARRIVALS_MAX;
    return rc < 0 ? rc : page->count;
}

int lgn_archive_list_arrivals_async(struct lgn_archive *archive, int64_t recording_id,
                                    int64_t position, struct lgn_arrival_page *page,
                                    struct lgn_request **request)
{
    if (!archive->is_longeron)
        return lgn_archive_fail_no_index();
    struct arrivals_query *asked = malloc(sizeof *asked);
    if (!asked)
        return lgn_fail_no_memory();
    asked->query = (struct lgn_archive_query){
        .call.hear = hear_arrivals, .conclude = give_arrivals, .release = stop_counting};
    asked->under_way = &archive->arrival_pages;
    archive->arrival_pages++;
    asked->result = page;
    asked->answer = (struct lgn_archive_message){0};
    const struct lgn_archive_message message = {.type = LGN_ARC_LIST_ARRIVALS,
                                                .recording_id = recording_id,
                                                .position = position,
                                                .count = LGN_ARRIVALS_MAX,
                                                .form = LGN_ARRIVALS_PACKED};
    return lgn_archive_query_begin(&asked->query, archive, &message, request);
}

/* ---- The bounds of many ---- */

struct bounds_query {
    struct lgn_archive_query query;
    size_t count;
    struct lgn_order_bounds *result, bounds[];
};

static bool hear_bounds(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct bounds_query *asked = LGN_CONTAINER_OF(call, struct bounds_query, query.call);
    if (message->type != LGN_ARC_ORDER_BOUNDS || call->answered)
        return false;
    if (message->arrivals.length != asked->count * sizeof *asked->bounds) {
        fail_malformed(call);
        return true;
    }
    memcpy(asked->bounds, message->arrivals.bytes, message->arrivals.length);
    call->answered = true;
    return true;
}

static int give_bounds(struct lgn_archive_query *query)
{
    const struct bounds_query *asked = LGN_CONTAINER_OF(query, struct bounds_query, query);
    memcpy(asked->result, asked->bounds, asked->count * sizeof *asked->bounds);
    return 0;
}

bool lgn_archive_knows_order(const struct lgn_archive *archive)
{
    return archive->extensions >= LGN_ARCHIVE_EXTENSIONS_WITH_ORDER;
}

int lgn_archive_order_bounds_async(struct lgn_archive *archive,
                                   const struct lgn_order_question *question,
                                   struct lgn_order_bounds *bounds, struct lgn_request **request)
{
    LGN_ASSERT(lgn_archive_knows_order(archive));
    LGN_ASSERT(question->count > 0 && question->count <= LGN_ORDER_BOUNDS_MAX);
    struct bounds_query *asked = calloc(1, sizeof *asked + question->count * sizeof *bounds);
    if (!asked)
        return lgn_fail_no_memory();
    asked->query = (struct lgn_archive_query){.call.hear = hear_bounds, .conclude = give_bounds};
    asked->count = question->count;
    asked->result = bounds;
    const struct lgn_archive_message message = {
        .type = LGN_ARC_LIST_ORDER_BOUNDS,
        .epoch_ms = question->since_epoch_ms,
        .other_epoch_ms = question->until_epoch_ms,
        .arrivals = {(const char *)question->ids, question->count * sizeof *question->ids}};
    return lgn_archive_query_begin(&asked->query, archive, &message, request);
}
