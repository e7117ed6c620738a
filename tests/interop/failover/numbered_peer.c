/* numbered_peer DIR NAME STREAM wait|hurry|CHANNEL: publishes numbered messages until SIGTERM, and
 * prints what became of them. It outlasts the server, and is refused for as long as that is a
 * standby.
 *
 * With `wait` and `hurry` it makes recordings, and often extends the stream's last one, which the
 * other server may be writing still. With `wait` it also asks whether they are replicated, but goes
 * on publishing whatever the answer. With a channel it only publishes. The lines are:
 *
 *   TIME began RECORDING
 *   TIME offered NUMBER FROM TO
 *   TIME confirmed TO EPOCH       The epoch is the server's just afterwards, or -1.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "support/test.h"
#include "wire/frame.h"
#include <longeron/archive.h>

#define PACE_NS (10 * LGN_MS)
#define RETRY_NS (50 * LGN_MS)
enum { CHANNEL_MAX = 256, MESSAGE_MAX = 3100, RECORDING_MESSAGES = 300 };

static volatile sig_atomic_t is_stopping;

struct publisher {
    const char *name;
    int32_t stream_id;
    bool waits;
    int64_t number, recordings;
    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_publication *publication;
    struct lgn_recording *recording;
    int64_t offered, awaited, confirmed;
};

static void stop(int signal)
{
    is_stopping = 1;
}

/* history.py knows these lengths. Some need several frames. */
static int offer(struct publisher *p)
{
    char message[MESSAGE_MAX];
    const int width = p->number % 97 == 0 ? 3000 : (int)(p->number * 37 % 150);
    lgn_format(message, sizeof message, "%s %0*" PRId64, p->name, width, p->number);
    const int64_t now_ns = lgn_monotonic_ns(), from = lgn_publication_position(p->publication);
    const int64_t to = lgn_offer(p->publication, message, strlen(message));
    if (to < 0)
        return to == -EAGAIN ? 0 : (int)to;
    printf("%" PRId64 " offered %" PRId64 " %" PRId64 " %" PRId64 "\n", now_ns, p->number++, from,
           p->offered = to);
    return 0;
}

static int await(struct publisher *p)
{
    if (p->awaited == p->confirmed)
        p->awaited = p->offered;
    if (p->awaited == p->confirmed)
        return 0;
    const int rc = lgn_recording_await(p->recording, p->awaited, LGN_REPLICATED, PACE_NS);
    if (rc < 0)
        return rc == -ETIMEDOUT || rc == -ENOLINK ? 0 : rc;
    struct lgn_archive_role role = {.size = sizeof role};
    const int64_t now_ns = lgn_monotonic_ns();
    printf("%" PRId64 " confirmed %" PRId64 " %" PRId64 "\n", now_ns, p->confirmed = p->awaited,
           lgn_archive_role(p->archive, &role) == 0 ? role.epoch : -1);
    return 0;
}

/* Once the publication has ended it still asks, so that a deposed primary has every chance. */
static void publish(struct publisher *p)
{
    p->offered = p->awaited = p->confirmed = 0;
    printf("%" PRId64 " began %" PRId64 "\n", lgn_monotonic_ns(), lgn_recording_id(p->recording));
    for (int i = 0; i < RECORDING_MESSAGES && !is_stopping; i++) {
        const bool has_ended = offer(p) < 0;
        if ((p->waits && await(p) < 0) || (has_ended && (!p->waits || p->confirmed == p->offered)))
            return;
        lgn_sleep_ns(PACE_NS);
    }
}

struct continuation {
    int64_t id;
    char channel[CHANNEL_MAX];
};

static void note_end(void *context, const struct lgn_recording_info *info)
{
    struct continuation *next = context;
    if (info->stop_position < 0)
        return;
    next->id = info->recording_id;
    lgn_format(next->channel, sizeof next->channel,
               "aeron:ipc?term-length=%d|mtu=%d|init-term-id=%d|term-id=%d|term-offset=%" PRId64,
               info->term_length, info->mtu, info->initial_term_id,
               lgn_term_id_add(info->initial_term_id, info->stop_position / info->term_length),
               info->stop_position % info->term_length);
}

static int record(struct publisher *p)
{
    struct continuation next = {-1, "aeron:ipc"};
    struct lgn_archive_role role = {.size = sizeof role};
    int rc = lgn_archive_role(p->archive, &role);
    if (rc < 0 || role.kind != LGN_ARCHIVE_PRIMARY)
        return rc;
    if (p->recordings++ % 3 != 0)
        rc = lgn_archive_list(p->archive, LGN_LIST_OPTIONS(.stream_id = p->stream_id), note_end,
                              &next);
    if (rc >= 0)
        rc = lgn_add_exclusive_publication(p->client, next.channel, p->stream_id, &p->publication);
    if (rc < 0)
        return rc;
    rc = lgn_archive_record(p->archive, p->publication,
                            LGN_RECORD_OPTIONS(.flags = next.id < 0 ? 0 : LGN_RECORD_EXTEND,
                                               .recording_id = lgn_max(next.id, 0)),
                            &p->recording);
    if (rc == 0) {
        publish(p);
        lgn_recording_close(p->recording);
    }
    lgn_publication_close(p->publication);
    return rc;
}

static void keep_recording(struct publisher *p)
{
    if (lgn_archive_connect(p->client, NULL, &p->archive) < 0)
        return;
    while (!is_stopping && record(p) >= 0)
        lgn_sleep_ns(RETRY_NS);
    lgn_archive_close(p->archive);
}

static void keep_sending(struct publisher *p, const char *channel)
{
    if (lgn_add_exclusive_publication(p->client, channel, p->stream_id, &p->publication) < 0)
        return;
    while (!is_stopping && offer(p) != -EPIPE)
        lgn_sleep_ns(PACE_NS);
}

int main(int count, char **arguments)
{
    if (count != 5 || setvbuf(stdout, NULL, _IOLBF, 0) != 0 || signal(SIGTERM, stop) == SIG_ERR)
        return 2;
    struct publisher p = {.name = arguments[2],
                          .stream_id = (int32_t)strtol(arguments[3], NULL, 10),
                          .waits = strcmp(arguments[4], "wait") == 0};
    for (; !is_stopping; lgn_sleep_ns(RETRY_NS)) {
        if (lgn_connect(&p.client, LGN_CLIENT_OPTIONS(.dir = arguments[1])) < 0)
            continue;
        if (strchr(arguments[4], ':'))
            keep_sending(&p, arguments[4]);
        else
            keep_recording(&p);
        lgn_disconnect(p.client);
    }
    return 0;
}
