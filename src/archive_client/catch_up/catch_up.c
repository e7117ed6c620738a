/* A catch-up subscription: its public calls, and its thread's outer loop, which connects, picks the
 * recording to read and follows it. That thread copies messages to the reader through a queue.
 *
 * Invariant: everything of a recording from where we began up to the position has been queued once,
 * and a recording is left only once it has been read to its stop. A replay and the live stream each
 * resume from that position, so changing between them neither skips nor repeats.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/catch_up/crossing.h"
#include "archive_client/catch_up/follow.h"
#include "base/options.h"
#include "base/text.h"
#include "base/thread.h"

/* A shutdown or a purge can fail one attempt in any way. A real obstacle fails them all. */
enum { ATTEMPTS = 3 };

struct lgn_catch_up {
    struct lgn_message_queue queue;
    pthread_t thread;

    struct lgn_catch_up_options options; /* These three point only at copies. */
    struct lgn_client_options client_options;
    struct lgn_archive_options archive_options;
    struct lgn_list copies;

    struct lgn_catch_up_connection connection;
    struct lgn_stream_listing listing;
    struct lgn_current_recording current;
    struct lgn_crossing crossing;
    bool may_have_outages; /* It has connected or waited since it last looked for them. */
    struct lgn_rejoin_timer rejoin;
    size_t told_count; /* Of the passed recordings' untold places. */
};

static int connect_both(struct lgn_catch_up *catch_up)
{
    const int rc = lgn_connect(&catch_up->connection.client, &catch_up->client_options);
    if (rc < 0)
        return rc;
    struct lgn_request *request = NULL;
    return lgn_request_finish_unless(
        &catch_up->connection.stopping,
        lgn_archive_connect_async(catch_up->connection.client, &catch_up->archive_options,
                                  &catch_up->connection.archive, &request),
        &request);
}

static void disconnect_both(struct lgn_catch_up *catch_up)
{
    char reason[LGN_ERROR_TEXT_MAX];
    lgn_format(reason, sizeof reason, "%s", lgn_errmsg());
    lgn_request_cancel(catch_up->listing.request);
    lgn_archive_close(catch_up->connection.archive);
    lgn_disconnect(catch_up->connection.client);
    catch_up->listing.request = NULL;
    catch_up->connection.archive = NULL;
    catch_up->connection.client = NULL;
    lgn_set_errmsg("%s", reason);
}

/* A replay costs the server a log buffer and the reading to fill it, just when the publisher is at
 * its busiest. So none is started for a reader that has stalled. */
static int await_reader(struct lgn_catch_up *catch_up)
{
    int rc = 0;
    while (rc >= 0 && !lgn_message_queue_has_room(&catch_up->queue)) {
        atomic_store(&catch_up->connection.state, LGN_CATCH_UP_REPLAYING);
        lgn_message_queue_await_room(&catch_up->queue, LGN_CANCEL_CHECK_NS);
        rc = atomic_load(&catch_up->connection.stopping)
                 ? -ECANCELED
                 : lgn_client_poll(catch_up->connection.client);
        if (rc >= 0)
            rc = lgn_archive_drain(catch_up->connection.archive);
        if (rc >= 0)
            rc = lgn_stream_listing_poll(&catch_up->listing, lgn_monotonic_ns());
    }
    return rc < 0 ? rc : 0;
}

/* The reader is told of each place in order with its messages, before any that come after. */
static int tell_passed(struct lgn_catch_up *catch_up)
{
    const struct lgn_list *untold = &catch_up->listing.passed.untold;
    for (; catch_up->told_count < untold->count; catch_up->told_count++) {
        const int rc = await_reader(catch_up);
        if (rc < 0)
            return rc;
        lgn_message_queue_pass(&catch_up->queue, untold->items[catch_up->told_count]);
    }
    lgn_list_free_all(&catch_up->listing.passed.untold);
    catch_up->told_count = 0;
    return 0;
}

/* The cursor moves with the last of them. */
static int tell_gaps(struct lgn_catch_up *catch_up, struct lgn_gap_list *list,
                     struct lgn_cursor after)
{
    while (list->gaps.count > 0) {
        const int rc = await_reader(catch_up);
        if (rc < 0)
            return rc;
        struct lgn_gap *gap = list->gaps.items[0];
        lgn_message_queue_stage_gap(&catch_up->queue,
                                    list->gaps.count == 1 ? after : (struct lgn_cursor){0}, gap);
        lgn_message_queue_publish(&catch_up->queue);
        lgn_list_remove_at(&list->gaps, 0);
        free(gap);
    }
    return 0;
}

static int tell_untold(struct lgn_catch_up *catch_up)
{
    struct lgn_crossing *crossing = &catch_up->crossing;
    int rc = tell_gaps(catch_up, &crossing->leaving, (struct lgn_cursor){0});
    if (rc == 0)
        rc = tell_passed(catch_up);
    return rc < 0 ? rc : tell_gaps(catch_up, &crossing->entering, crossing->entered);
}

static int mention_outages(struct lgn_catch_up *catch_up)
{
    if (!catch_up->may_have_outages || !catch_up->options.channel ||
        !catch_up->options.on_missing || catch_up->current.now.stop_position >= 0)
        return 0;
    const int rc = lgn_crossing_note_outages(&catch_up->crossing);
    catch_up->may_have_outages = rc < 0;
    return rc < 0 ? rc : tell_untold(catch_up);
}

/* Takes the recording that the options name. */
static int open_named(struct lgn_catch_up *catch_up)
{
    const struct lgn_catch_up_options *options = &catch_up->options;
    struct lgn_current_recording *current = &catch_up->current;
    struct lgn_stream_listing *listing = &catch_up->listing;
    int rc = lgn_stream_listing_finish(listing);
    if (rc == 0 && (rc = lgn_current_describe_named(current)) == 0 && options->channel &&
        !lgn_stream_listing_wants(listing, &current->now, &current->recorded_channel))
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " is not of this channel and stream; check the cursor",
                        options->recording_id);
    if (rc < 0 || (rc = lgn_current_set_named(current)) < 0)
        return rc;
    const int64_t id = current->recording.id;
    const struct lgn_known_recording *passed = lgn_map_get(&listing->passed.by_id, id);
    current->is_end_new = !passed || passed->left.cursor.position != options->position ||
                          passed->left.stop_position != current->now.stop_position;
    lgn_passed_remove(&listing->passed, id);
    /* A position with no more to it is where to begin, not a place that a reader has come to. */
    listing->unlisted_id = options->position && options->start_epoch_ms ? 0 : id + 1;
    listing->unaccounted_id = lgn_max(id, listing->passed.highest_id) + 1;
    listing->resumed_start_ms = current->recording.start_epoch_ms;
    return 0;
}

/* The archive forgets the oldest of very many purged recordings, but for their highest id. */
static int check_for_forgotten(struct lgn_catch_up *catch_up)
{
    const int64_t from = catch_up->listing.unaccounted_id;
    if (from == INT64_MAX || !lgn_archive_knows_runs(catch_up->connection.archive))
        return 0;
    int64_t id = -1;
    int rc = LGN_CATCH_UP_ASK(&catch_up->connection, lgn_archive_last_forgotten_async,
                              (int32_t)catch_up->options.stream_id, &id);
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "some of the recordings %" PRId64 " to %" PRId64
               " have been purged, and may have been of this channel",
               from, id);
    if (rc >= 0 && id >= from)
        rc = lgn_current_report_gap(&catch_up->current, true, gap);
    if (rc >= 0)
        catch_up->listing.unaccounted_id = INT64_MAX;
    return (int)lgn_min(rc, 0);
}

static int pause_for_news(struct lgn_catch_up *catch_up)
{
    atomic_store(&catch_up->connection.state, LGN_CATCH_UP_WAITING);
    lgn_sleep_ns(LGN_CANCEL_CHECK_NS);
    catch_up->may_have_outages = true;
    catch_up->connection.failures = 0;
    return lgn_client_poll(catch_up->connection.client);
}

/* The current recording, if there is one, has nothing to read. */
static int move_on(struct lgn_catch_up *catch_up)
{
    const bool is_finished = !catch_up->current.is_set || catch_up->current.finished_at >= 0;
    if (!is_finished)
        return pause_for_news(catch_up);
    if (!catch_up->options.channel)
        return lgn_fail(-ENODATA, "recording %" PRId64 " has stopped, and has been read to its end",
                        catch_up->current.recording.id);
    struct lgn_stream_listing *listing = &catch_up->listing;
    const bool had_next = lgn_stream_listing_has_next(listing);
    int rc = had_next ? 0 : lgn_stream_listing_update(listing);
    if (rc == 0)
        rc = check_for_forgotten(catch_up);
    if (rc == 0 && !lgn_stream_listing_has_next(listing))
        rc = lgn_stream_listing_revisit(listing);
    /* The current one may have been extended before the next began, so it gets another look. */
    if (rc < 0 || (!had_next && lgn_stream_listing_has_next(listing)))
        return rc;
    rc = had_next ? lgn_crossing_take_next(&catch_up->crossing) : 0;
    /* If it is too early to go on to that one, a later recording may be what settles it. */
    if (rc == 0 && had_next)
        rc = lgn_stream_listing_update(listing);
    return rc == 0 ? pause_for_news(catch_up) : rc;
}

/* Waits until the current or a later recording has something to read, and makes it current. */
static int locate(struct lgn_catch_up *catch_up)
{
    const bool is_named = !catch_up->options.channel || catch_up->options.position > 0;
    int rc = !catch_up->current.is_set && is_named ? open_named(catch_up) : 0;
    while (rc >= 0) {
        rc = tell_untold(catch_up);
        if (rc == 0 && (rc = lgn_stream_listing_finish(&catch_up->listing)) == 0 &&
            catch_up->current.is_set)
            rc = lgn_current_examine(&catch_up->current, catch_up->listing.resumed_start_ms);
        if (rc > 0)
            return mention_outages(catch_up);
        if (rc == 0)
            rc = move_on(catch_up);
    }
    return rc;
}

static int read_until_failure(struct lgn_catch_up *catch_up)
{
    catch_up->may_have_outages = true;
    int rc = 0;
    while (rc == 0) {
        rc = await_reader(catch_up);
        if (rc == 0)
            rc = locate(catch_up);
        if (rc == 0)
            rc = lgn_catch_up_follow(&catch_up->current, &catch_up->listing, &catch_up->queue,
                                     &catch_up->rejoin);
    }
    return rc;
}

static bool is_final(struct lgn_catch_up *catch_up, int failure, bool is_connected)
{
    const bool will_pass = is_connected ? failure == -ECONNRESET || failure == -ETIMEDOUT ||
                                              failure == -EPIPE || failure == -EMFILE
                                        : failure != -EACCES && failure != -EPERM;
    return !will_pass && (failure == -ENODATA || failure == -ENOLINK ||
                          ++catch_up->connection.failures == ATTEMPTS);
}

static void *run(void *argument)
{
    struct lgn_catch_up *catch_up = argument;
    for (bool is_first = true; !atomic_load(&catch_up->connection.stopping); is_first = false) {
        int rc = connect_both(catch_up);
        const bool is_connected = rc >= 0;
        if (is_connected)
            rc = read_until_failure(catch_up);
        atomic_store(&catch_up->connection.state, LGN_CATCH_UP_CONNECTING);
        disconnect_both(catch_up);
        if (rc == -ECANCELED || (is_first && !is_connected) ||
            is_final(catch_up, rc, is_connected)) {
            atomic_store(&catch_up->connection.state, LGN_CATCH_UP_ENDED);
            lgn_message_queue_end(&catch_up->queue, rc);
            break;
        }
        lgn_sleep_ns(LGN_CANCEL_CHECK_NS);
    }
    return NULL;
}

static bool keep_bytes(struct lgn_catch_up *catch_up, struct lgn_bytes *bytes)
{
    void *copy = bytes->length ? lgn_list_push_new(&catch_up->copies, bytes->length) : NULL;
    const bool is_kept = copy || bytes->length == 0;
    *bytes = copy ? (struct lgn_bytes){memcpy(copy, bytes->data, bytes->length), bytes->length}
                  : (struct lgn_bytes){0};
    return is_kept;
}

static int keep_texts(struct lgn_catch_up *catch_up)
{
    if (!keep_bytes(catch_up, &catch_up->archive_options.credentials))
        return lgn_fail_no_memory();
    const char **const texts[] = {
        &catch_up->options.channel,
        &catch_up->options.replay_channel,
        &catch_up->client_options.dir,
        &catch_up->client_options.name,
        &catch_up->archive_options.control_channel,
        &catch_up->archive_options.response_channel,
        &catch_up->archive_options.name,
    };
    for (size_t i = 0; i < LGN_COUNT_OF(texts); i++) {
        struct lgn_bytes text = {*texts[i], *texts[i] ? strlen(*texts[i]) + 1 : 0};
        if (!keep_bytes(catch_up, &text))
            return lgn_fail_no_memory();
        *texts[i] = text.data;
    }
    return 0;
}

static int take_options(struct lgn_catch_up *catch_up, const struct lgn_catch_up_options *options)
{
    struct lgn_catch_up_options *given = &catch_up->options;
    int rc = lgn_options_copy(given, sizeof *given, options);
    if (rc == 0)
        rc = lgn_options_check_flags(given->flags, LGN_CATCH_UP_REPLAY_ONLY |
                                                       LGN_CATCH_UP_SKIP_PURGED |
                                                       LGN_CATCH_UP_SKIP_GAPS);
    if (rc < 0)
        return rc;
    if (given->recording_id < 0 || given->position < 0 || given->since_epoch_ms < 0 ||
        given->position % LGN_FRAME_HEADER != 0 || given->stream_id != (int32_t)given->stream_id)
        return lgn_fail(-EINVAL,
                        "a catch-up subscription's recording, position, time or stream id is "
                        "impossible; resume from what lgn_catch_up_cursor() gave");
    if (given->channel)
        rc = lgn_uri_parse(&catch_up->listing.channel, lgn_span_of(given->channel));
    if (rc >= 0 && given->channel)
        rc = lgn_passed_load(&catch_up->listing.passed, given->passed, given->passed_count);
    if (rc >= 0)
        rc = lgn_options_copy(&catch_up->client_options, sizeof catch_up->client_options,
                              given->client);
    if (rc >= 0)
        rc = lgn_options_copy(&catch_up->archive_options, sizeof catch_up->archive_options,
                              given->archive);
    if (rc < 0) {
        catch_up->archive_options.credentials = (struct lgn_bytes){0};
        return rc;
    }
    given->client = NULL;
    given->archive = NULL;
    given->passed = NULL;
    catch_up->client_options.size = sizeof catch_up->client_options;
    catch_up->client_options.flags |= LGN_CLIENT_MANUAL;
    catch_up->archive_options.size = sizeof catch_up->archive_options;
    return keep_texts(catch_up);
}

static void destroy(struct lgn_catch_up *catch_up)
{
    const struct lgn_bytes credentials = catch_up->archive_options.credentials;
    if (credentials.length > 0)
        explicit_bzero((void *)credentials.data, credentials.length);
    lgn_list_free_all(&catch_up->copies);
    lgn_stream_listing_free(&catch_up->listing);
    lgn_crossing_free(&catch_up->crossing);
    lgn_message_queue_free(&catch_up->queue);
    free(catch_up);
}

int lgn_catch_up_open(struct lgn_catch_up **catch_up, const struct lgn_catch_up_options *options)
{
    struct lgn_catch_up *opened = calloc(1, sizeof *opened);
    if (!opened)
        return lgn_fail_no_memory();
    int rc = take_options(opened, options);
    opened->connection.options = &opened->options;
    opened->connection.state = LGN_CATCH_UP_CONNECTING;
    opened->current.connection = opened->listing.connection = &opened->connection;
    opened->listing.passed.tells = opened->options.on_pass;
    opened->listing.unlisted_id = opened->options.recording_id;
    opened->listing.unaccounted_id = INT64_MAX;
    opened->queue.on_pass = opened->options.on_pass;
    opened->crossing.current = &opened->current;
    opened->crossing.listing = &opened->listing;
    opened->queue.on_missing = opened->options.on_missing;
    opened->queue.context = opened->options.context;
    opened->queue.cursor = (struct lgn_cursor){
        opened->options.recording_id, opened->options.position, opened->options.start_epoch_ms};
    if (opened->options.position == 0 && opened->options.start_epoch_ms == 0)
        opened->queue.cursor.start_epoch_ms = lgn_epoch_ns() / LGN_MS;
    if (rc >= 0)
        rc = lgn_message_queue_init(&opened->queue);
    if (rc >= 0)
        rc = lgn_thread_start(&opened->thread, "lgn-catch-up", run, opened);
    if (rc < 0) {
        destroy(opened);
        return rc;
    }
    *catch_up = opened;
    return 0;
}

void lgn_catch_up_close(struct lgn_catch_up *catch_up)
{
    if (!catch_up)
        return;
    atomic_store(&catch_up->connection.stopping, true);
    pthread_join(catch_up->thread, NULL);
    destroy(catch_up);
}

int lgn_catch_up_poll(struct lgn_catch_up *catch_up, lgn_handler *handler, void *context, int limit)
{
    return lgn_message_queue_poll(&catch_up->queue, handler, context, limit);
}

int lgn_catch_up_wait(struct lgn_catch_up *catch_up, int64_t timeout_ns)
{
    return lgn_message_queue_wait(&catch_up->queue, timeout_ns);
}

struct lgn_cursor lgn_catch_up_cursor(const struct lgn_catch_up *catch_up)
{
    return catch_up->queue.cursor;
}

enum lgn_catch_up_state lgn_catch_up_state(const struct lgn_catch_up *catch_up)
{
    return atomic_load(&catch_up->connection.state);
}
