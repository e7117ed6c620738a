#include "unit/store/stand.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "store/scan.h"
#include "store/store_internal.h"
#include "store/write/writer.h"

int stand_try_open(struct stand *stand)
{
    if (!stand->config.directory && !stand->config.disk)
        stand->config.directory = test_memory_directory();
    if (stand->now.ns == 0)
        stand->now = (struct lgn_time){LGN_SECOND, 1700000000 * LGN_SECOND};
    if (stand->stream.max_payload == 0)
        stand->stream =
            (struct test_stream){.seed = 1, .max_payload = 900, .entry = test_stream_entry(0)};
    int rc = lgn_store_open(&stand->store, &stand->config);
    if (rc >= 0)
        rc = lgn_store_note_last_server(stand->store, stand->was_longerons);
    if (rc >= 0 && (rc = lgn_store_load(stand->store, stand->now)) >= 0)
        rc = lgn_store_io_open(&stand->io, lgn_store_disk(stand->store), stand->mode);
    if (rc < 0)
        stand_close(stand);
    return rc;
}

void stand_open(struct stand *stand)
{
    assert_ok(stand_try_open(stand));
}

void stand_close(struct stand *stand)
{
    lgn_store_io_close(stand->io);
    lgn_store_close(stand->store);
    stand->io = NULL;
    stand->store = NULL;
}

struct answer {
    struct stand *stand;
    int64_t result;
    bool has_come;
    char message[LGN_ERROR_TEXT_MAX];
};

static void on_done(void *context, const struct lgn_change *change, int64_t result)
{
    struct answer *answer = context;
    answer->stand->last = *change;
    answer->result = result;
    answer->has_come = true;
    lgn_format(answer->message, sizeof answer->message, "%s", lgn_errmsg());
}

static bool has_come(struct answer *answer)
{
    while (lgn_store_poll(answer->stand->store) > 0)
        continue;
    return answer->has_come;
}

int64_t stand_change(struct stand *stand, struct lgn_change change)
{
    struct answer answer = {.stand = stand};
    change.done = on_done;
    change.context = &answer;
    assert_ok(lgn_store_submit(stand->store, &change));
    assert_eventually(has_come(&answer));
    return lgn_fail(answer.result, "%s", answer.message);
}

static struct lgn_writer *start(struct stand *stand, struct lgn_change change)
{
    assert_ok(stand_change(stand, change));
    lgn_writer_start(stand->last.writer, stand->io);
    return stand->last.writer;
}

struct lgn_writer *stand_begin(struct stand *stand, int64_t start_position)
{
    struct lgn_change change = {.kind = LGN_CHANGE_BEGIN, .entry = stand->stream.entry};
    change.entry.start_position = start_position;
    return start(stand, change);
}

struct lgn_writer *stand_extend(struct stand *stand, int64_t id)
{
    return start(stand,
                 (struct lgn_change){.kind = LGN_CHANGE_EXTEND,
                                     .id = id,
                                     .position = lgn_store_find(stand->store, id)->stop_position,
                                     .entry = stand->stream.entry});
}

void stand_poll(struct stand *stand)
{
    if (lgn_store_io_poll(stand->io, stand->now) == 0 && lgn_store_io_due_ns(stand->io) > 0)
        stand->io->queue->wait(stand->io->queue, LGN_MS);
}

#define poll_until(stand, condition)                                                               \
    for (const int64_t began_ns = lgn_monotonic_ns(); !(condition); stand_poll(stand))             \
    assert_true(lgn_monotonic_ns() - began_ns < TEST_TIMEOUT_NS)

int64_t stand_write(struct stand *stand, struct lgn_writer *writer, int64_t position)
{
    const struct lgn_writer_progress *progress = lgn_writer_progress(writer);
    const int32_t term_length = stand->stream.entry.term_length;
    struct lgn_frame *log = malloc(term_length);
    while (progress->accepted < position && !progress->error) {
        const int64_t from = progress->accepted;
        const int64_t term_end = lgn_align_down(from, term_length) + term_length;
        int64_t to = from;
        while (to < lgn_min(position, term_end))
            to = test_stream_skip(&stand->stream, to, 1);
        memset(log, 0, term_length);
        test_stream_fill(&stand->stream, from, to, log);
        poll_until(stand, progress->error ||
                              (lgn_writer_append(writer, log + (progress->accepted - from) / 32,
                                                 term_end - progress->accepted, stand->now),
                               progress->accepted == to));
    }
    free(log);
    poll_until(stand, progress->error || progress->recorded == progress->accepted);
    return progress->accepted;
}

static void finish(struct stand *stand, struct lgn_writer *writer)
{
    lgn_writer_finish(writer);
    poll_until(stand, lgn_writer_progress(writer)->finished);
}

int64_t stand_stop(struct stand *stand, struct lgn_writer *writer)
{
    finish(stand, writer);
    assert_ok(stand_change(stand, (struct lgn_change){.kind = LGN_CHANGE_STOP,
                                                      .writer = writer,
                                                      .timestamp = lgn_epoch_ms(stand->now)}));
    return stand->last.position;
}

int64_t stand_record(struct stand *stand, int64_t start_position, int64_t position)
{
    struct lgn_writer *writer = stand_begin(stand, start_position);
    const int64_t end = stand_write(stand, writer, position);
    assert_int_equal(stand_stop(stand, writer), end);
    return stand->last.id;
}

void stand_abandon(struct stand *stand, struct lgn_writer *writer)
{
    poll_until(stand, writer->in_flight == 0);
    writer->config.sync = LGN_SYNC_NEVER; /* So that finishing makes nothing more durable. */
    finish(stand, writer);
    lgn_writer_free(writer);
}

static void check_delivery(const struct stand *stand, struct lgn_read *read, int64_t position,
                           int32_t length, int32_t room)
{
    assert_int_equal(read->destination->length, 0);
    const uint8_t *beyond = (uint8_t *)read->destination + length;
    if (length < room)
        assert_true(beyond[0] == 0 && memcmp(beyond, beyond + 1, room - length - 1) == 0);
    read->destination->length = read->first_length;
    int32_t offset = 0;
    while (offset < length) {
        const struct lgn_frame *frame = read->destination + offset / LGN_FRAME_HEADER;
        assert_true(test_stream_matches(&stand->stream, position + offset, frame));
        assert_int_equal(frame->session_id, read->session_id);
        offset += lgn_frame_extent(frame->length);
    }
    assert_int_equal(offset, length);
}

int stand_read(struct stand *stand, int64_t id, int64_t *position, int64_t limit)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(stand->store, id);
    struct lgn_store_reader *reader = NULL;
    assert_ok(lgn_store_reader_open(&reader, stand->io, entry, *position));
    struct lgn_read read = {
        .limit = limit, .end = INT64_MAX, .session_id = -5, .stream_id = entry->stream_id};
    int32_t length = 0;
    while (length >= 0 && !read.at_limit) {
        const int32_t room = entry->term_length - *position % entry->term_length;
        read.destination = calloc(1, room);
        poll_until(stand, (length = lgn_store_reader_read(reader, &read)) != 0 || read.at_limit);
        check_delivery(stand, &read, *position, lgn_max(length, 0), room);
        free(read.destination);
        *position += lgn_max(length, 0);
    }
    lgn_store_reader_close(reader);
    return lgn_min(length, 0);
}

void stand_assert_holds(struct stand *stand, int64_t id, int64_t start, int64_t stop)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(stand->store, id);
    assert_non_null(entry);
    assert_int_equal(entry->start_position, start);
    assert_int_equal(entry->stop_position, stop);
    assert_ok(stand_read(stand, id, &start, stop));
    assert_int_equal(start, stop);
}

/* Each result lasts for several calls. */
static char *next_text(void)
{
    static char texts[8][PATH_MAX];
    static int turn;
    return texts[turn++ % 8];
}

struct lgn_disk *stand_disk(const struct stand *stand)
{
    return stand->store->config.disk;
}

void stand_shell(const char *format, ...)
{
    char command[3 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    assert_int_equal(system(command), 0); // NOLINT(cert-env33-c)
}

const char *stand_path(const struct stand *stand, const char *name)
{
    char *path = next_text();
    assert_ok(lgn_path_join(path, stand->config.directory, name));
    return path;
}

const char *stand_segment(int64_t id, int64_t base)
{
    char *name = next_text();
    lgn_format(name, PATH_MAX, "%" PRId64 "-%" PRId64 ".rec", id, base);
    return name;
}

bool stand_has_file(const struct stand *stand, const char *name)
{
    return access(stand_path(stand, name), F_OK) == 0;
}

static int open_in(const struct stand *stand, const char *name)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, stand->config.directory, name));
    const int fd = open(path, O_RDWR);
    assert_true(fd >= 0);
    return fd;
}

void stand_overwrite(const struct stand *stand, const char *name, int64_t offset, const void *bytes,
                     size_t length)
{
    const int fd = open_in(stand, name);
    assert_int_equal(pwrite(fd, bytes, length, offset), length);
    close(fd);
}

void stand_peek(const struct stand *stand, const char *name, int64_t offset, void *bytes,
                size_t length)
{
    const int fd = open_in(stand, name);
    assert_int_equal(pread(fd, bytes, length, offset), length);
    close(fd);
}

void stand_flip(const struct stand *stand, const char *name, int64_t offset, int bit)
{
    uint8_t byte = 0;
    stand_peek(stand, name, offset, &byte, 1);
    byte ^= 1 << bit;
    stand_overwrite(stand, name, offset, &byte, 1);
}

static void on_found(void *context, const struct lgn_finding *finding)
{
    struct stand_findings *findings = context;
    const size_t used = strlen(findings->text);
    lgn_format(findings->text + used, sizeof findings->text - used, "%s %" PRId64 ": %s\n",
               finding->file, finding->position, finding->reason);
    if (findings->totals.findings <= (int64_t)LGN_COUNT_OF(findings->first))
        findings->first[findings->totals.findings - 1] = *finding;
}

struct stand_findings stand_verify(const struct stand *stand, bool repair)
{
    struct stand_findings findings = {0};
    const struct lgn_verify_options options = {.directory = stand->config.directory,
                                               .disk = stand->config.disk,
                                               .id = -1,
                                               .repair = repair,
                                               .was_longerons = stand->was_longerons,
                                               .found = on_found,
                                               .context = &findings};
    assert_ok(lgn_store_verify(&options, &findings.totals));
    return findings;
}

void stand_assert_sound(const struct stand *stand)
{
    assert_string_equal(stand_verify(stand, false).text, "");
}

int64_t stand_seek_since(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t limit, int64_t epoch_ms)
{
    int64_t from = 0, to = 0;
    const int rc = lgn_store_seek_range(store, entry, limit,
                                        (struct lgn_time_range){epoch_ms, INT64_MAX}, &from, &to);
    return rc < 0 ? rc : from;
}

int64_t stand_seek_until(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t limit, int64_t epoch_ms)
{
    int64_t from = 0, to = 0;
    const int rc =
        lgn_store_seek_range(store, entry, limit, (struct lgn_time_range){0, epoch_ms}, &from, &to);
    return rc < 0 ? rc : to;
}

int stand_read_catalog(struct lgn_store *store)
{
    struct lgn_catalog_walk walk = {0};
    const int rc = lgn_catalog_file_read(&store->catalog_file, &walk);
    lgn_catalog_walk_free(&walk);
    return rc;
}

int stand_set_up(void **state)
{
    static struct stand stand;
    stand = (struct stand){0};
    stand_open(&stand);
    *state = &stand;
    return 0;
}

int stand_tear_down(void **state)
{
    stand_close(*state);
    stand_assert_sound(*state);
    return 0;
}
