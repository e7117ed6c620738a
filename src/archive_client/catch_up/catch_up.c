/* A catch-up subscription: its public calls, and its thread's outer loop, which connects and runs
 * the conductor until that fails. That thread copies messages to the reader through a queue.
 */
#include <stdlib.h>

#include "archive_client/addresses.h"
#include "archive_client/catch_up/conductor.h"
#include "base/options.h"
#include "base/text.h"
#include "base/thread.h"

/* A shutdown or a purge can fail one attempt in any way. A real obstacle fails them all. */
enum { ATTEMPTS = 3 };

/* Each new session costs a standby a log buffer or two. */
#define STANDBY_RETRY_NS (400 * LGN_MS)

struct lgn_catch_up {
    struct lgn_message_queue queue;
    pthread_t thread;

    struct lgn_catch_up_options options; /* These three point only at copies. */
    struct lgn_client_options client_options;
    struct lgn_archive_options archive_options;
    struct lgn_list copies;

    struct lgn_catch_up_connection connection;
    struct lgn_catch_up_conductor conductor;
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
    lgn_archive_close(catch_up->connection.archive);
    lgn_disconnect(catch_up->connection.client);
    catch_up->connection.archive = NULL;
    catch_up->connection.client = NULL;
    lgn_set_errmsg("%s", reason);
}

static bool is_final(struct lgn_catch_up *catch_up, int failure, bool is_connected)
{
    const bool will_pass = is_connected
                               ? failure == -ECONNRESET || failure == -ETIMEDOUT ||
                                     failure == -EPIPE || failure == -EMFILE || failure == -EAGAIN
                               : failure != -EACCES && failure != -EPERM;
    return !will_pass && (failure == -ENODATA || failure == -ENOLINK ||
                          ++catch_up->connection.failures == ATTEMPTS);
}

static void pause_before_retry(const struct lgn_catch_up_connection *connection)
{
    const int64_t until_ns = lgn_monotonic_ns() + (connection->is_ahead ? STANDBY_RETRY_NS : 0);
    do
        lgn_sleep_ns(LGN_CANCEL_CHECK_NS);
    while (lgn_monotonic_ns() < until_ns && !atomic_load(&connection->stopping));
}

static void *run(void *argument)
{
    struct lgn_catch_up *catch_up = argument;
    for (bool is_first = true; !atomic_load(&catch_up->connection.stopping); is_first = false) {
        catch_up->connection.is_ahead = false;
        int rc = connect_both(catch_up);
        const bool is_connected = rc >= 0;
        if (is_connected)
            rc = lgn_catch_up_conductor_run(&catch_up->conductor);
        atomic_store(&catch_up->connection.state,
                     catch_up->connection.is_ahead ? LGN_CATCH_UP_AHEAD : LGN_CATCH_UP_CONNECTING);
        disconnect_both(catch_up);
        if (rc == -ECANCELED || (is_first && !is_connected) ||
            is_final(catch_up, rc, is_connected)) {
            atomic_store(&catch_up->connection.state, LGN_CATCH_UP_ENDED);
            lgn_message_queue_end(&catch_up->queue, rc);
            break;
        }
        pause_before_retry(&catch_up->connection);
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
                                                       LGN_CATCH_UP_SKIP_GAPS | LGN_CATCH_UP_TIMES);
    if (rc < 0)
        return rc;
    if (given->recording_id < 0 || given->position < 0 || given->since_epoch_ms < 0 ||
        given->position % LGN_FRAME_HEADER != 0 || given->stream_id != (int32_t)given->stream_id)
        return lgn_fail(-EINVAL,
                        "a catch-up subscription's recording, position, time or stream id is "
                        "impossible; resume from what lgn_catch_up_cursor() gave");
    catch_up->connection.options = given;
    rc = lgn_catch_up_conductor_init(&catch_up->conductor, &catch_up->connection, &catch_up->queue);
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
    catch_up->archive_options.flags |= LGN_ARCHIVE_ALLOW_STANDBY;
    struct lgn_addresses addresses;
    catch_up->connection.has_several =
        lgn_addresses_parse(&addresses, catch_up->archive_options.control_channel) == 0 &&
        addresses.count > 1;
    return keep_texts(catch_up);
}

static void destroy(struct lgn_catch_up *catch_up)
{
    const struct lgn_bytes credentials = catch_up->archive_options.credentials;
    if (credentials.length > 0)
        explicit_bzero((void *)credentials.data, credentials.length);
    lgn_list_free_all(&catch_up->copies);
    lgn_catch_up_conductor_free(&catch_up->conductor);
    lgn_message_queue_free(&catch_up->queue);
    free(catch_up);
}

int lgn_catch_up_open(struct lgn_catch_up **catch_up, const struct lgn_catch_up_options *options)
{
    struct lgn_catch_up *opened = calloc(1, sizeof *opened);
    if (!opened)
        return lgn_fail_no_memory();
    int rc = take_options(opened, options);
    opened->connection.state = LGN_CATCH_UP_CONNECTING;
    opened->connection.failed_id = opened->queue.recording_id = -1;
    opened->queue.time_ns = LGN_NO_TIME;
    opened->queue.on_pass = opened->options.on_pass;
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

int64_t lgn_catch_up_recording_id(const struct lgn_catch_up *catch_up)
{
    return catch_up->queue.recording_id;
}

int64_t lgn_catch_up_time(const struct lgn_catch_up *catch_up)
{
    /* A merge has times too, but only some of the time. */
    return catch_up->options.flags & LGN_CATCH_UP_TIMES ? catch_up->queue.time_ns : LGN_NO_TIME;
}

enum lgn_catch_up_state lgn_catch_up_state(const struct lgn_catch_up *catch_up)
{
    return atomic_load(&catch_up->connection.state);
}
