#include "cli/client/history.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/text.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "reader/cursor_file.h"

enum { BATCH = 1024 };

/* A crash repeats at most this much. Each save costs a sync or two. */
#define SAVE_INTERVAL_NS (250 * LGN_MS)

struct reader {
    struct lgn_catch_up *catch_up;
    struct lgn_cli_output *output;
    struct lgn_cursor_file *cursor;      /* May be NULL. */
    struct lgn_cursor buffered, written; /* The places after the last such messages. */
    struct lgn_passed_recording *passed; /* Not yet saved. */
    size_t passed_count, passed_capacity;
    size_t passed_written; /* How many of them come before what is still buffered. */
    int failure;           /* Of a callback. */
    bool is_unsaved;
    int64_t save_due_ns;
    enum lgn_catch_up_state state;
};

static int flush(struct reader *reader)
{
    const int rc = lgn_cli_output_flush(reader->output);
    if (rc == 0 && reader->failure == 0 &&
        (memcmp(&reader->written, &reader->buffered, sizeof reader->written) != 0 ||
         reader->passed_written < reader->passed_count)) {
        reader->written = reader->buffered;
        reader->passed_written = reader->passed_count;
        reader->is_unsaved = true;
    }
    return rc;
}

/* A pipe gets whole messages, so that a stop leaves a known place however slowly it is read. */
static void print_keeping_place(void *context, const struct lgn_message *message)
{
    struct reader *reader = context;
    if (!reader->output->is_file && !lgn_cli_output_stays_atomic(reader->output, message))
        flush(reader);
    if (lgn_cli_is_interrupted())
        return;
    lgn_cli_output_message(reader->output, message);
    reader->buffered = lgn_catch_up_cursor(reader->catch_up);
}

static void note_passed(void *context, const struct lgn_passed_recording *passed)
{
    struct reader *reader = context;
    if (lgn_cli_is_interrupted()) /* Its last messages may not have been printed. */
        return;
    if (reader->passed_count == reader->passed_capacity) {
        const size_t capacity = 2 * reader->passed_capacity + 16;
        struct lgn_passed_recording *grown = realloc(reader->passed, capacity * sizeof *passed);
        if (!grown) {
            reader->failure = lgn_fail_no_memory();
            return;
        }
        reader->passed = grown;
        reader->passed_capacity = capacity;
    }
    reader->passed[reader->passed_count++] = *passed;
}

/* Nothing is saved for a pipe that has closed, since what it held may never have been read. */
static int flush_and_save(struct reader *reader)
{
    const int rc = flush(reader);
    if (!reader->is_unsaved || (rc < 0 && rc != LGN_CLI_INTERRUPTED))
        return rc;
    reader->is_unsaved = false;
    /* If the output is a file, a power cut must not take back what the cursor has passed. */
    if (fdatasync(STDOUT_FILENO) < 0 && errno != EINVAL && errno != EROFS)
        return lgn_fail(-EIO, "cannot sync standard output: %s", strerror(errno));
    LGN_ASSERT(reader->passed_written <= reader->passed_count);
    const int saved = lgn_cursor_file_save(reader->cursor, reader->written, reader->passed,
                                           reader->passed_written);
    reader->passed_count = reader->passed_written = 0; /* If any was left, this is the end. */
    reader->save_due_ns = lgn_monotonic_ns() + SAVE_INTERVAL_NS;
    return saved < 0 ? saved : rc;
}

static void say_gap(void *context, const char *text)
{
    (void)context;
    lgn_cli_say("Going on past a gap: %s.", text);
}

/* Explains a silence, once. */
static void note_state(struct reader *reader)
{
    const enum lgn_catch_up_state state = lgn_catch_up_state(reader->catch_up);
    if (state != reader->state && state == LGN_CATCH_UP_WAITING)
        lgn_cli_hint("Waiting for a recording of the stream.");
    if (state != reader->state && state == LGN_CATCH_UP_CONNECTING)
        lgn_cli_hint("Waiting for the server.");
    reader->state = state;
}

static int idle(struct reader *reader)
{
    if (flush(reader) < 0 || lgn_catch_up_wait(reader->catch_up, LGN_CLI_NAP_NS) == 0)
        return reader->output->failure;
    note_state(reader);
    return lgn_cli_output_check(reader->output);
}

static int print(struct reader *reader, int64_t count)
{
    struct lgn_cli_output *output = reader->output;
    int rc = 0;
    while (rc >= 0 && output->failure == 0 && output->count < count && !lgn_cli_is_interrupted()) {
        const int limit = (int)lgn_min(count - output->count, BATCH);
        rc = reader->cursor
                 ? lgn_catch_up_poll(reader->catch_up, print_keeping_place, reader, limit)
                 : lgn_catch_up_poll(reader->catch_up, lgn_cli_output_message, output, limit);
        if (reader->failure < 0)
            rc = lgn_fail_no_memory();
        if (rc == 0)
            rc = idle(reader);
        if (rc >= 0 && reader->cursor && lgn_monotonic_ns() >= reader->save_due_ns)
            rc = flush_and_save(reader);
    }
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    const int saved = flush_and_save(reader);
    return rc < 0 ? lgn_fail(rc, "%s", cause) : saved;
}

static int open_catch_up(struct reader *reader, struct lgn_cli_connection *connection,
                         const struct lgn_cli_history *history)
{
    struct lgn_archive_options archive;
    const int rc = lgn_cli_prepare_archive(connection, &archive);
    if (rc < 0)
        return rc;
    /* The connection has shown that a server is there. The catch-up has a client of its own. */
    lgn_disconnect(connection->client);
    connection->client = NULL;

    const struct lgn_client_options client = lgn_cli_client_options(connection);
    struct lgn_catch_up_options *options =
        LGN_CATCH_UP_OPTIONS(.client = &client, .archive = &archive,
                             .channel = history->stream.channel, .stream_id = history->stream.id,
                             .since_epoch_ms = history->since_epoch_ms, .on_gap = say_gap);
    if (history->replay_only || connection->embedded.server)
        options->flags |= LGN_CATCH_UP_REPLAY_ONLY;
    if (history->skips_purged)
        options->flags |= LGN_CATCH_UP_SKIP_PURGED;
    if (!reader->cursor)
        return lgn_catch_up_open(&reader->catch_up, options);
    options->on_pass = note_passed;
    options->context = reader;
    const int started = lgn_cursor_file_resume(reader->cursor, options);
    reader->buffered = reader->written = reader->cursor->place;
    return started < 0 ? started : lgn_catch_up_open(&reader->catch_up, options);
}

int lgn_cli_print_history(struct lgn_cli_connection *connection,
                          const struct lgn_cli_history *history, struct lgn_cli_output *output)
{
    struct lgn_uri channel;
    struct lgn_cursor_file cursor = {0};
    int rc = lgn_uri_parse(&channel, lgn_span_of(history->stream.channel));
    if (rc == 0 && history->cursor_path)
        rc = lgn_cursor_file_open(&cursor, history->cursor_path, &channel, history->stream.id);
    if (rc < 0)
        return rc;

    struct reader reader = {.output = output, .cursor = history->cursor_path ? &cursor : NULL};
    rc = open_catch_up(&reader, connection, history);
    if (rc == 0)
        rc = print(&reader, history->count);
    lgn_catch_up_close(reader.catch_up);
    free(reader.passed);
    if (reader.cursor)
        lgn_cursor_file_close(&cursor);
    return rc;
}
