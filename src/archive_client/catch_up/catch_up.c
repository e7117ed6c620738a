/* The catch-up subscription's public calls, and its thread's outer loop: connect, locate, follow.
 */
#include "archive_client/catch_up/catch_up.h"

#include <stdlib.h>

#include "base/options.h"
#include "base/text.h"
#include "base/thread.h"

/* A shutdown or a purge can fail one attempt in any way. A real obstacle fails them all. */
enum { ATTEMPTS = 3 };

int lgn_catch_up_finish(struct lgn_catch_up *catch_up, int started, struct lgn_request **request)
{
    if (started < 0)
        return started;
    for (int work = 1; !atomic_load(&catch_up->stopping);
         work = lgn_client_poll(catch_up->client)) {
        const int rc = lgn_request_poll_in_place(request);
        if (rc != -EINPROGRESS)
            return rc;
        const int64_t now_ns = lgn_monotonic_ns();
        if (lgn_sleeper_idle(&catch_up->sleeper, (int)lgn_max(work, 0), now_ns)) {
            lgn_request_watch(*request, &catch_up->sleeper);
            lgn_sleeper_wake_by(&catch_up->sleeper, now_ns + LGN_CATCH_UP_NAP_NS);
        }
    }
    lgn_request_cancel(*request);
    *request = NULL;
    return -ECANCELED;
}

static int connect_both(struct lgn_catch_up *catch_up)
{
    const int rc = lgn_connect(&catch_up->client, &catch_up->client_options);
    if (rc < 0)
        return rc;
    lgn_sleeper_init(&catch_up->sleeper, lgn_client_doorbell(catch_up->client));
    struct lgn_request *request = NULL;
    return lgn_catch_up_finish(catch_up,
                               lgn_archive_connect_async(catch_up->client,
                                                         &catch_up->archive_options,
                                                         &catch_up->archive, &request),
                               &request);
}

static void disconnect_both(struct lgn_catch_up *catch_up)
{
    char reason[LGN_ERROR_TEXT_MAX];
    lgn_format(reason, sizeof reason, "%s", lgn_errmsg());
    lgn_request_cancel(catch_up->survey);
    lgn_archive_close(catch_up->archive);
    lgn_disconnect(catch_up->client);
    catch_up->survey = NULL;
    catch_up->archive = NULL;
    catch_up->client = NULL;
    lgn_set_errmsg("%s", reason);
}

/* A replay costs the server a log buffer and the reading to fill it, just when the publisher is at
 * its busiest. So none is started for a reader that has stalled. */
int lgn_catch_up_await_reader(struct lgn_catch_up *catch_up)
{
    int rc = 0;
    while (rc >= 0 && !lgn_handoff_has_room(&catch_up->handoff)) {
        atomic_store(&catch_up->state, LGN_CATCH_UP_REPLAYING);
        lgn_handoff_await_room(&catch_up->handoff, LGN_CATCH_UP_NAP_NS);
        rc = atomic_load(&catch_up->stopping) ? -ECANCELED : lgn_client_poll(catch_up->client);
        if (rc >= 0)
            rc = lgn_archive_drain(catch_up->archive);
        if (rc >= 0)
            rc = lgn_catch_up_survey(catch_up, lgn_monotonic_ns());
    }
    return rc < 0 ? rc : 0;
}

int lgn_catch_up_report_gap(struct lgn_catch_up *catch_up, bool is_owed, const char *gap)
{
    const struct lgn_catch_up_options *options = &catch_up->options;
    if (is_owed && !(options->flags & LGN_CATCH_UP_SKIP_PURGED))
        return lgn_fail(-ERANGE,
                        "%s; to go on past the gap, give sub --skip-purged or the library "
                        "LGN_CATCH_UP_SKIP_PURGED",
                        gap);
    if (options->on_gap)
        options->on_gap(options->context, gap);
    catch_up->chapter.wants_beginning = false;
    return 0;
}

static int read_until_failure(struct lgn_catch_up *catch_up)
{
    int rc = 0;
    while (rc == 0) {
        rc = lgn_catch_up_await_reader(catch_up);
        if (rc == 0)
            rc = lgn_catch_up_locate(catch_up);
        if (rc == 0)
            rc = lgn_catch_up_follow(catch_up);
    }
    return rc;
}

static bool is_final(struct lgn_catch_up *catch_up, int failure, bool is_connected)
{
    const bool will_pass = is_connected ? failure == -ECONNRESET || failure == -ETIMEDOUT ||
                                              failure == -EPIPE || failure == -EMFILE
                                        : failure != -EACCES && failure != -EPERM;
    return !will_pass && (failure == -ENODATA || ++catch_up->failures == ATTEMPTS);
}

static void *run(void *argument)
{
    struct lgn_catch_up *catch_up = argument;
    for (bool is_first = true; !atomic_load(&catch_up->stopping); is_first = false) {
        int rc = connect_both(catch_up);
        const bool is_connected = rc >= 0;
        if (is_connected)
            rc = read_until_failure(catch_up);
        atomic_store(&catch_up->state, LGN_CATCH_UP_CONNECTING);
        disconnect_both(catch_up);
        if (rc == -ECANCELED || (is_first && !is_connected) ||
            is_final(catch_up, rc, is_connected)) {
            atomic_store(&catch_up->state, LGN_CATCH_UP_ENDED);
            lgn_handoff_end(&catch_up->handoff, rc);
            break;
        }
        lgn_sleep_ns(LGN_CATCH_UP_NAP_NS);
    }
    return NULL;
}

static bool keep_bytes(struct lgn_catch_up *catch_up, struct lgn_bytes *bytes)
{
    void *copy = bytes->length ? malloc(bytes->length) : NULL;
    if (copy && lgn_list_push(&catch_up->copies, copy) == 0) {
        bytes->data = memcpy(copy, bytes->data, bytes->length);
        return true;
    }
    free(copy);
    const bool was_empty = bytes->length == 0;
    *bytes = (struct lgn_bytes){0};
    return was_empty;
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
        rc = lgn_options_check_flags(given->flags,
                                     LGN_CATCH_UP_REPLAY_ONLY | LGN_CATCH_UP_SKIP_PURGED);
    if (rc < 0)
        return rc;
    if (given->recording_id < 0 || given->position < 0 || given->since_epoch_ms < 0 ||
        given->position % LGN_FRAME_HEADER != 0 || given->stream_id != (int32_t)given->stream_id)
        return lgn_fail(-EINVAL,
                        "a catch-up subscription's recording, position, time or stream id is "
                        "impossible; resume from what lgn_catch_up_cursor() gave");
    if (given->channel)
        rc = lgn_uri_parse(&catch_up->channel, lgn_span_of(given->channel));
    if (rc >= 0 && given->channel)
        rc = lgn_passed_load(&catch_up->passed, given->passed, given->passed_count);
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

static void free_all(struct lgn_list *list)
{
    void *item = NULL;
    LGN_LIST_EACH (item, list)
        free(item);
    lgn_list_free(list);
}

static void destroy(struct lgn_catch_up *catch_up)
{
    const struct lgn_bytes credentials = catch_up->archive_options.credentials;
    if (credentials.length > 0)
        explicit_bzero((void *)credentials.data, credentials.length);
    free_all(&catch_up->copies);
    free(catch_up->upcoming.chapters);
    lgn_passed_free(&catch_up->passed);
    lgn_handoff_free(&catch_up->handoff);
    free(catch_up);
}

int lgn_catch_up_open(struct lgn_catch_up **catch_up, const struct lgn_catch_up_options *options)
{
    struct lgn_catch_up *opened = calloc(1, sizeof *opened);
    if (!opened)
        return lgn_fail_no_memory();
    int rc = take_options(opened, options);
    opened->state = LGN_CATCH_UP_CONNECTING;
    opened->unlisted_id = opened->options.recording_id;
    opened->unaccounted_id = INT64_MAX;
    opened->handoff.on_pass = opened->options.on_pass;
    opened->handoff.pass_context = opened->options.context;
    opened->handoff.cursor = (struct lgn_cursor){
        opened->options.recording_id, opened->options.position, opened->options.start_epoch_ms};
    if (opened->options.position == 0 && opened->options.start_epoch_ms == 0)
        opened->handoff.cursor.start_epoch_ms = lgn_epoch_ns() / LGN_MS;
    if (rc >= 0)
        rc = lgn_handoff_init(&opened->handoff);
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
    atomic_store(&catch_up->stopping, true);
    pthread_join(catch_up->thread, NULL);
    destroy(catch_up);
}

int lgn_catch_up_poll(struct lgn_catch_up *catch_up, lgn_handler *handler, void *context, int limit)
{
    return lgn_handoff_poll(&catch_up->handoff, handler, context, limit);
}

int lgn_catch_up_wait(struct lgn_catch_up *catch_up, int64_t timeout_ns)
{
    return lgn_handoff_wait(&catch_up->handoff, timeout_ns);
}

struct lgn_cursor lgn_catch_up_cursor(const struct lgn_catch_up *catch_up)
{
    return catch_up->handoff.cursor;
}

enum lgn_catch_up_state lgn_catch_up_state(const struct lgn_catch_up *catch_up)
{
    return atomic_load(&catch_up->state);
}
