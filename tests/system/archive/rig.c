#include "system/archive/rig.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "wire/frame.h"

static void on_signal(void *context, const struct lgn_signal *signal)
{
    struct rig *rig = context;
    assert_true(rig->signal_count < RIG_NEWS_MAX);
    rig->signals[rig->signal_count++] = *signal;
}

static void on_error(void *context, int64_t request_id, int code, const char *text)
{
    struct rig_error *error = &((struct rig *)context)->error;
    if (error->code != 0)
        return;
    *error = (struct rig_error){.request_id = request_id, .code = code};
    lgn_format(error->text, sizeof error->text, "%s", text);
}

int rig_prepare(void **state)
{
    struct rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    archive_fixture_init(&rig->server);
    rig->server.config.segment_length = RIG_SEGMENT_LENGTH;
    *state = rig;
    return 0;
}

int rig_finish(void **state)
{
    struct rig *rig = *state;
    lgn_archive_close(rig->archive);
    lgn_disconnect(rig->client);
    archive_fixture_stop(&rig->server);
    free(rig);
    return 0;
}

static void connect_archive(struct rig *rig)
{
    const struct lgn_span login = lgn_span_of(rig->credentials);
    assert_ok(lgn_archive_connect(rig->client,
                                  LGN_ARCHIVE_OPTIONS(.context = rig, .on_signal = on_signal,
                                                      .on_error = on_error,
                                                      .credentials = {login.bytes, login.length},
                                                      .timeout_ns = TEST_TIMEOUT_NS),
                                  &rig->archive));
}

void rig_attach(struct rig *rig, const char *aeron_dir)
{
    lgn_archive_close(rig->archive);
    lgn_disconnect(rig->client);
    rig->archive = NULL;
    rig->client = NULL;
    rig->signal_count = 0;
    memset(rig->taken, 0, sizeof rig->taken);
    assert_ok(lgn_connect(&rig->client, LGN_CLIENT_OPTIONS(.dir = aeron_dir)));
    connect_archive(rig);
}

struct rig *rig_start(void **state)
{
    struct rig *rig = *state;
    archive_fixture_start(&rig->server);
    rig->client = archive_fixture_connect(&rig->server);
    connect_archive(rig);
    return rig;
}

void rig_restart(struct rig *rig)
{
    archive_fixture_stop_archive(&rig->server);
    lgn_archive_close(rig->archive);
    rig->archive = NULL;
    assert_ok(archive_fixture_start_archive(&rig->server));
    connect_archive(rig);
}

static bool take_signal(struct rig *rig, enum lgn_signal_type type, struct lgn_signal *signal)
{
    for (size_t i = 0; i < rig->signal_count; i++) {
        if (rig->signals[i].type == type && !rig->taken[i]) {
            rig->taken[i] = true;
            *signal = rig->signals[i];
            return true;
        }
    }
    assert_ok(lgn_archive_poll(rig->archive));
    return false;
}

struct lgn_signal rig_signal(struct rig *rig, enum lgn_signal_type type)
{
    struct lgn_signal signal = {0};
    const int64_t began_ns = lgn_monotonic_ns();
    while (!take_signal(rig, type, &signal))
        if (!test_keep_waiting(began_ns))
            fail_msg("no signal %d came; the first error was \"%s\"", type, rig->error.text);
    return signal;
}

struct rig_error rig_error(struct rig *rig)
{
    assert_eventually(lgn_archive_poll(rig->archive) >= 0 && rig->error.code != 0);
    const struct rig_error error = rig->error;
    rig->error.code = 0;
    return error;
}

int64_t rig_next_millisecond(void)
{
    const int64_t next_ms = lgn_epoch_ns() / LGN_MS + 1;
    assert_eventually(lgn_epoch_ns() / LGN_MS >= next_ms);
    return next_ms;
}

int32_t rig_new_stream(void)
{
    static int32_t last = 1000;
    return ++last;
}

struct lgn_publication *rig_publication(struct rig *rig, const char *channel, int32_t stream_id)
{
    struct lgn_publication *publication = NULL;
    assert_ok(lgn_add_exclusive_publication(rig->client, channel, stream_id, &publication));
    return publication;
}

struct lgn_publication *rig_continuation(struct rig *rig, int64_t recording_id, const char *channel)
{
    const struct lgn_recording_info info = rig_describe(rig, recording_id);
    const struct lgn_terms terms = lgn_terms_of(info.initial_term_id, info.term_length);
    char continued[256];
    lgn_format(continued, sizeof continued, "%s|mtu=%d|init-term-id=%d|term-id=%d|term-offset=%d",
               channel, info.mtu, info.initial_term_id, lgn_term_id(terms, info.stop_position),
               lgn_term_offset(terms, info.stop_position));
    return rig_publication(rig, continued, info.stream_id);
}

size_t rig_message(int32_t stream_id, int64_t index, uint8_t bytes[RIG_MESSAGE_MAX])
{
    struct lgn_random random = {(uint64_t)stream_id << 32 ^ (uint64_t)index};
    const size_t length = lgn_random_below(&random, index % 16 == 0 ? RIG_MESSAGE_MAX : 256);
    for (size_t at = 0; at < length; at += sizeof(int64_t))
        lgn_put_i64(bytes + at, (int64_t)lgn_random_next(&random));
    return length;
}

int64_t rig_publish(struct lgn_publication *publication, int64_t first, int64_t count)
{
    int64_t position = lgn_publication_position(publication);
    for (int64_t index = first; index < first + count; index++) {
        uint8_t bytes[RIG_MESSAGE_MAX];
        const size_t length =
            rig_message(lgn_publication_info(publication)->stream_id, index, bytes);
        while ((position = lgn_offer(publication, bytes, length)) < 0)
            assert_ok(lgn_publication_wait(publication, TEST_TIMEOUT_NS));
    }
    return position;
}

void rig_read(void *reader, const struct lgn_message *message)
{
    struct rig_reader *state = reader;
    uint8_t expected[RIG_MESSAGE_MAX];
    assert_int_equal(message->length, rig_message(state->stream_id, state->next++, expected));
    assert_true(memcmp(message->data, expected, message->length) == 0);
    state->position = message->position;
}

struct rig_recording rig_record(struct rig *rig, const char *channel)
{
    struct rig_recording recording = {.stream_id = rig_new_stream()};
    recording.publication = rig_publication(rig, channel, recording.stream_id);
    assert_ok(lgn_archive_record(rig->archive, recording.publication, NULL, &recording.handle));
    const struct lgn_signal start = rig_signal(rig, LGN_SIGNAL_START);
    recording.id = start.recording_id;
    recording.position = start.position;
    return recording;
}

/* Few enough that a slow machine answers the last of them within the timeouts. */
enum { BATCH = 50 };

/* Requests take several steps, and each takes them only when it is polled. */
static void poll_all(struct lgn_request **requests, int count)
{
    const int64_t began_ns = lgn_monotonic_ns();
    while (count > 0) {
        for (int i = count - 1; i >= 0; i--) {
            const int rc = lgn_request_poll(requests[i]);
            if (rc == -EINPROGRESS)
                continue;
            assert_ok(rc);
            requests[i] = requests[--count];
        }
        assert_true(test_keep_waiting(began_ns));
    }
}

static void record_batch(struct rig *rig, struct rig_recording *recordings, int count)
{
    struct lgn_request *requests[BATCH];
    for (int i = 0; i < count; i++) {
        recordings[i] = (struct rig_recording){.stream_id = rig_new_stream()};
        assert_ok(lgn_add_exclusive_publication_async(rig->client, RIG_IPC, recordings[i].stream_id,
                                                      &recordings[i].publication, &requests[i]));
    }
    poll_all(requests, count);
    for (int i = 0; i < count; i++)
        assert_ok(lgn_archive_record_async(rig->archive, recordings[i].publication, NULL,
                                           &recordings[i].handle, &requests[i]));
    poll_all(requests, count);
    for (int i = 0; i < count; i++) {
        recordings[i].id = lgn_recording_id(recordings[i].handle);
        rig_signal(rig, LGN_SIGNAL_START);
    }
}

static void replay_batch(struct rig *rig, const struct rig_recording *recordings, int count,
                         uint64_t flags, struct lgn_replay **replays)
{
    struct lgn_request *requests[BATCH];
    for (int i = 0; i < count; i++)
        assert_ok(lgn_archive_replay_async(
            rig->archive, recordings[i].id,
            LGN_REPLAY_OPTIONS(.flags = flags, .stream_id = rig_new_stream()), &replays[i],
            &requests[i]));
    poll_all(requests, count);
}

void rig_record_many(struct rig *rig, struct rig_recording *recordings, int count)
{
    for (int i = 0; i < count; i += BATCH)
        record_batch(rig, recordings + i, (int)lgn_min(BATCH, count - i));
}

void rig_replay_many(struct rig *rig, const struct rig_recording *recordings, int count,
                     uint64_t flags, struct lgn_replay **replays)
{
    for (int i = 0; i < count; i += BATCH)
        replay_batch(rig, recordings + i, (int)lgn_min(BATCH, count - i), flags, replays + i);
}

int64_t rig_append(struct rig_recording *recording, int64_t count)
{
    recording->position = rig_publish(recording->publication, recording->count, count);
    recording->count += count;
    assert_ok(
        lgn_recording_await(recording->handle, recording->position, LGN_RECORDED, TEST_TIMEOUT_NS));
    return recording->position;
}

void rig_end(struct rig *rig, struct rig_recording *recording)
{
    lgn_recording_close(recording->handle);
    lgn_publication_close(recording->publication);
    const struct lgn_signal stop = rig_signal(rig, LGN_SIGNAL_STOP);
    assert_int_equal(stop.recording_id, recording->id);
    assert_int_equal(stop.position, recording->position);
}

struct rig_recording rig_recorded(struct rig *rig, int64_t count)
{
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, count);
    rig_end(rig, &recording);
    return recording;
}

void rig_read_until(struct lgn_replay *replay, struct rig_reader *reader, int64_t until)
{
    while (reader->next < until) {
        assert_ok(lgn_replay_wait(replay, TEST_TIMEOUT_NS));
        assert_ok(lgn_replay_poll(replay, rig_read, reader, 1));
    }
}

int rig_read_to_end(struct lgn_replay *replay, struct rig_reader *reader)
{
    int rc;
    while ((rc = lgn_replay_poll(replay, rig_read, reader, 256)) >= 0)
        assert_ok(lgn_replay_wait(replay, TEST_TIMEOUT_NS));
    char reason[LGN_ERROR_TEXT_MAX];
    lgn_format(reason, sizeof reason, "%s", lgn_errmsg());
    lgn_replay_close(replay);
    return lgn_fail(rc, "%s", reason);
}

void rig_expect_replay(struct rig *rig, int64_t recording_id, int32_t stream_id,
                       const struct lgn_replay_options *options, int64_t first, int64_t until)
{
    struct lgn_replay *replay = NULL;
    struct rig_reader reader = {.stream_id = stream_id, .next = first};
    assert_ok(lgn_archive_replay(rig->archive, recording_id, options, &replay));
    if (rig_read_to_end(replay, &reader) != -ENODATA)
        fail_msg("the replay failed at message %" PRId64 ": %s", reader.next, lgn_errmsg());
    assert_int_equal(reader.next, until);
}

void rig_expect_up_to(struct lgn_replay *replay, int32_t stream_id, int64_t stop_position)
{
    struct rig_reader reader = {.stream_id = stream_id};
    if (rig_read_to_end(replay, &reader) != -ENODATA)
        fail_msg("the replay failed at message %" PRId64 ": %s", reader.next, lgn_errmsg());
    /* Only a term's padding and the fragments of one unfinished message may lie past the last. */
    assert_in_range(stop_position - reader.position, 0, 3 * RIG_MESSAGE_MAX);
}

static void keep_info(void *context, const struct lgn_recording_info *info)
{
    struct lgn_recording_info *kept = context;
    *kept = *info;
    kept->channel = kept->stripped_channel = kept->source = NULL;
}

struct lgn_recording_info rig_describe(struct rig *rig, int64_t recording_id)
{
    struct lgn_recording_info info = {0};
    assert_ok(lgn_archive_describe(rig->archive, recording_id, keep_info, &info));
    return info;
}

int64_t rig_position(struct rig *rig, int64_t recording_id, enum lgn_position_kind kind)
{
    int64_t position = 0;
    assert_ok(lgn_archive_position(rig->archive, recording_id, kind, &position));
    return position;
}

bool rig_counter(struct rig *rig, int32_t type_id, struct lgn_counter_snapshot *counter)
{
    int rc;
    for (int32_t id = 0; (rc = lgn_read_counter(rig->client, id, counter)) != -ERANGE; id++)
        if (rc == 0 && counter->type_id == type_id)
            return true;
    return false;
}

int64_t rig_counter_value(struct rig *rig, int32_t type_id)
{
    struct lgn_counter_snapshot counter;
    assert_true(rig_counter(rig, type_id, &counter));
    return counter.value;
}

void rig_segment_path(const struct rig *rig, int64_t recording_id, int64_t base,
                      char path[PATH_MAX])
{
    lgn_format(path, PATH_MAX, "%s/%" PRId64 "-%" PRId64 ".rec", rig->server.config.dir,
               recording_id, base);
}

bool rig_has_segment(const struct rig *rig, int64_t recording_id, int64_t base)
{
    char path[PATH_MAX];
    rig_segment_path(rig, recording_id, base, path);
    return access(path, F_OK) == 0;
}
