#include "system/archive_client/site.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "wire/frame.h"

bool site_is_stock(void)
{
    return getenv("LONGERON_TEST_STOCK") != NULL;
}

static void write_properties(const struct site *site, const char *path, const char *properties)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fprintf(file,
                        "aeron.dir=%s\n"
                        "aeron.term.buffer.length=%d\n"
                        "aeron.ipc.term.buffer.length=%d\n"
                        "aeron.timer.interval=20ms\n"
                        "aeron.publication.linger.timeout=200ms\n"
                        "aeron.archive.dir=%s\n"
                        "aeron.archive.control.channel=%s\n"
                        "aeron.archive.replication.channel=aeron:udp?endpoint=localhost:0\n"
                        "aeron.archive.segment.file.length=%d\n"
                        "%s\n",
                        site->dir, SITE_TERM, SITE_TERM, site->archive_dir, site->control_channel,
                        SITE_SEGMENT, properties) > 0);
    assert_int_equal(fclose(file), 0);
}

static pid_t spawn_server(const char *properties_path)
{
    const char *build_dir = getenv("LONGERON_BUILD_DIR");
    char command[4 * PATH_MAX];
    if (site_is_stock())
        lgn_format(command, sizeof command, "%s\n%s", getenv("LONGERON_TEST_STOCK"),
                   properties_path);
    else
        lgn_format(command, sizeof command, "%s/longeron\nserve\n--config\n%s",
                   build_dir ? build_dir : "build", properties_path);
    char *arguments[64] = {0};
    char *rest = command;
    for (size_t i = 0; rest && i + 1 < LGN_COUNT_OF(arguments); i++)
        arguments[i] = strsep(&rest, "\n");

    const pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* A failed test must leave no server behind. */
        execvp(arguments[0], arguments);
        _exit(127);
    }
    return pid;
}

static bool has_attached(struct site *site)
{
    if (waitpid(site->pid, NULL, WNOHANG) != 0)
        fail_msg("the server did not start; is it built?");
    return lgn_connect(&site->client, LGN_CLIENT_OPTIONS(.dir = site->dir)) == 0;
}

struct site *site_start(const char *properties)
{
    struct site *site = calloc(1, sizeof *site);
    assert_non_null(site);
    const char *disk = test_disk_directory();
    assert_ok(lgn_path_join(site->dir, test_memory_directory(), "aeron"));
    assert_ok(lgn_path_join(site->archive_dir, disk, "archive"));
    assert_ok(lgn_path_join(site->properties_path, disk, "server.properties"));
    lgn_format(site->control_channel, sizeof site->control_channel, "%s", site_udp_channel(""));
    write_properties(site, site->properties_path, properties);
    site->pid = spawn_server(site->properties_path);
    assert_eventually(has_attached(site));
    return site;
}

static void note_signal(void *context, const struct lgn_signal *signal)
{
    struct site *site = context;
    assert_true(site->signal_count < SITE_NEWS_MAX);
    site->signals[site->signal_count++] = *signal;
}

static void note_error(void *context, int64_t request_id, int code, const char *text)
{
    struct site *site = context;
    assert_true(site->error_count < SITE_NEWS_MAX && text[0] != '\0');
    site->errors[site->error_count++] = (struct site_error){request_id, code};
}

struct site *site_connect(struct site *site, const char *credentials)
{
    const struct lgn_archive_options *options =
        LGN_ARCHIVE_OPTIONS(.timeout_ns = TEST_TIMEOUT_NS,
                            .credentials = {credentials, lgn_span_of(credentials).length},
                            .context = site, .on_signal = note_signal, .on_error = note_error);
    assert_ok(lgn_archive_connect(site->client, options, &site->archive));
    return site;
}

void site_end_server(struct site *site, int signal)
{
    int status = 0;
    assert_int_equal(kill(site->pid, signal), 0);
    assert_int_equal(waitpid(site->pid, &status, 0), site->pid);
    site->pid = 0;
    if (signal == SIGTERM && !site_is_stock())
        assert_int_equal(status, 0);
}

void site_restart(struct site *site)
{
    lgn_archive_close(site->archive);
    lgn_disconnect(site->client);
    site->pid = spawn_server(site->properties_path);
    assert_eventually(has_attached(site));
    site_connect(site, NULL);
}

void site_stop(struct site *site)
{
    lgn_archive_close(site->archive);
    lgn_disconnect(site->client);
    if (site->pid > 0)
        site_end_server(site, site_is_stock() ? SIGKILL : SIGTERM);
    free(site);
}

int site_set_up(void **state)
{
    *state = site_connect(site_start(""), NULL);
    return 0;
}

int site_tear_down(void **state)
{
    site_stop(*state);
    return 0;
}

static bool find_signal(struct site *site, struct lgn_signal *wanted)
{
    assert_ok(lgn_archive_poll(site->archive));
    for (int i = 0; i < site->signal_count; i++) {
        struct lgn_signal *signal = &site->signals[i];
        if (signal->type == wanted->type &&
            (wanted->request_id == -1 || signal->request_id == wanted->request_id) &&
            (wanted->recording_id == -1 || signal->recording_id == wanted->recording_id)) {
            *wanted = *signal;
            memmove(signal, signal + 1, (size_t)(--site->signal_count - i) * sizeof *signal);
            return true;
        }
    }
    return false;
}

struct lgn_signal site_take_signal(struct site *site, enum lgn_signal_type type, int64_t request_id,
                                   int64_t recording_id)
{
    struct lgn_signal signal = {
        .type = type, .request_id = request_id, .recording_id = recording_id};
    assert_eventually(find_signal(site, &signal));
    return signal;
}

static bool find_error(struct site *site, int64_t request_id, int *code)
{
    assert_ok(lgn_archive_poll(site->archive));
    for (int i = 0; i < site->error_count; i++) {
        if (request_id == -1 || site->errors[i].request_id == request_id) {
            *code = site->errors[i].code;
            site->errors[i] = site->errors[--site->error_count];
            return true;
        }
    }
    return false;
}

int site_take_error(struct site *site, int64_t request_id)
{
    int code = 0;
    assert_eventually(find_error(site, request_id, &code));
    return code;
}

int32_t site_new_stream(void)
{
    static int32_t last = 1000;
    return ++last;
}

enum { CHANNEL_MAX = 160 };

static char *new_channel(void)
{
    static char channels[128][CHANNEL_MAX];
    static size_t used;
    assert_true(used < LGN_COUNT_OF(channels));
    return channels[used++];
}

const char *site_udp_channel(const char *extra)
{
    char *channel = new_channel();
    lgn_format(channel, CHANNEL_MAX, "aeron:udp?endpoint=localhost:%d%s", test_free_port(), extra);
    return channel;
}

const char *site_ipc_channel_at(int32_t initial_term_id, int64_t position)
{
    const struct lgn_terms terms = lgn_terms_of(initial_term_id, SITE_TERM);
    char *channel = new_channel();
    lgn_format(channel, CHANNEL_MAX,
               "aeron:ipc?term-length=%d|init-term-id=%d|term-id=%d|term-offset=%d", SITE_TERM,
               initial_term_id, lgn_term_id(terms, position), lgn_term_offset(terms, position));
    return channel;
}

struct lgn_publication *site_publish(struct site *site, const char *channel, int32_t stream_id)
{
    struct lgn_publication *publication = NULL;
    assert_ok(lgn_add_exclusive_publication(site->client, channel, stream_id, &publication));
    return publication;
}

int64_t site_offer(struct lgn_publication *publication, int count)
{
    int64_t message[(SITE_STRIDE - LGN_FRAME_HEADER) / sizeof(int64_t)];
    int64_t position = lgn_publication_position(publication);
    for (int i = 0; i < count; i++) {
        for (size_t word = 0; word < LGN_COUNT_OF(message); word++)
            message[word] = position + (int64_t)word;
        while ((position = lgn_offer(publication, message, sizeof message)) < 0) {
            assert_true(position == -EAGAIN || position == -ENOTCONN);
            assert_ok(lgn_publication_wait(publication, TEST_TIMEOUT_NS));
        }
    }
    return position;
}

int64_t site_record(struct site *site, const char *channel, int32_t stream_id, int count)
{
    struct lgn_publication *publication = site_publish(site, channel, stream_id);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication, NULL, &recording));
    const int64_t position = site_offer(publication, count);
    assert_ok(lgn_recording_await(recording, position, LGN_RECORDED, TEST_TIMEOUT_NS));
    int64_t stop_position = -1;
    assert_ok(lgn_recording_stop(recording, &stop_position));
    assert_int_equal(stop_position, position);

    const int64_t id = lgn_recording_id(recording);
    lgn_recording_close(recording);
    lgn_publication_close(publication);
    return id;
}

void site_check_message(void *next_position, const struct lgn_message *message)
{
    int64_t *next = next_position;
    const int64_t *words = message->data;
    assert_int_equal(message->length, SITE_STRIDE - LGN_FRAME_HEADER);
    assert_int_equal(message->position, *next + SITE_STRIDE);
    for (size_t word = 0; word < message->length / sizeof *words; word++)
        assert_int_equal(words[word], *next + (int64_t)word);
    *next = message->position;
}

int site_read(struct lgn_replay *replay, int64_t *next_position, int64_t until)
{
    while (*next_position < until) {
        const int rc = lgn_replay_poll(replay, site_check_message, next_position, 1);
        if (rc < 0)
            return rc;
        if (rc == 0)
            assert_ok(lgn_replay_wait(replay, TEST_TIMEOUT_NS));
    }
    return 0;
}

void site_expect_replay(struct lgn_archive *archive, int64_t recording_id,
                        const struct lgn_replay_options *options, int64_t from, int64_t to)
{
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(archive, recording_id, options, &replay));
    if (site_read(replay, &from, INT64_MAX) != -ENODATA)
        fail_msg("%s", lgn_errmsg());
    assert_int_equal(from, to);
    assert_int_equal(lgn_replay_position(replay), to);
    lgn_replay_close(replay);
}

int64_t site_position(struct site *site, int64_t recording_id, enum lgn_position_kind kind)
{
    int64_t position = INT64_MIN;
    assert_ok(lgn_archive_position(site->archive, recording_id, kind, &position));
    return position;
}
