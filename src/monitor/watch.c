#include "monitor/watch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/assert.h"
#include "base/bits.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/map.h"
#include "base/text.h"
#include "monitor/processes.h"
#include "shm/counter_types.h"
#include "wire/archive_message.h"

#define STUCK_NS (LGN_STUCK_SECONDS * LGN_SECOND)
/* More than lies between two beats of any driver or client, on their defaults. */
#define BEAT_NS (1500 * LGN_MS)

static void note(struct lgn_liveness *liveness, int64_t value, bool is_expected, int64_t elapsed_ns)
{
    const bool goes_on = liveness->is_expected && is_expected;
    const bool is_still = goes_on && value == liveness->value;
    *liveness = (struct lgn_liveness){
        .value = value,
        .still_ns = is_still ? liveness->still_ns + elapsed_ns : 0,
        .is_expected = is_expected,
        .has_moved = goes_on && (liveness->has_moved || !is_still),
    };
}

/* For a heartbeat in epoch time. 0 is none. */
static void note_heartbeat(struct lgn_liveness *liveness, int64_t heartbeat_ms, int64_t now_ms,
                           int64_t elapsed_ns)
{
    note(liveness, heartbeat_ms, heartbeat_ms > 0, elapsed_ns);
    if (liveness->is_expected)
        liveness->age_ns = lgn_min(llabs(now_ms - heartbeat_ms), INT32_MAX) * LGN_MS;
}

/* A queue does not say since when it has waited, so the worst is assumed. */
static void note_queue(struct lgn_liveness *liveness, int64_t head, int64_t tail,
                       int64_t elapsed_ns)
{
    note(liveness, head, tail != head, elapsed_ns);
    liveness->age_ns = liveness->is_expected ? STUCK_NS : 0;
}

bool lgn_liveness_is_stuck(const struct lgn_liveness *liveness)
{
    return liveness->still_ns >= (liveness->age_ns >= STUCK_NS ? BEAT_NS : STUCK_NS);
}

/* Whether it takes more looks to tell, which is never for long. With `demands_movement`, a
 * heartbeat that is merely recent does not tell. */
static bool is_in_doubt(const struct lgn_liveness *liveness, bool demands_movement)
{
    return liveness->is_expected && !liveness->has_moved && !lgn_liveness_is_stuck(liveness) &&
           (demands_movement || liveness->age_ns >= STUCK_NS);
}

bool lgn_seen_is_archive(const struct lgn_seen_client *client)
{
    static const char stock[] = "archive archiveId=";
    return client && (strcmp(client->name, "archive") == 0 ||
                      strncmp(client->name, stock, strlen(stock)) == 0);
}

bool lgn_seen_is_recorder(const struct lgn_snapshot *snapshot, const struct lgn_seen_stream *stream,
                          const struct lgn_seen_subscriber *subscriber)
{
    if (!lgn_seen_is_archive(subscriber->client))
        return false;
    const struct lgn_seen_recording *recording;
    LGN_LIST_EACH (recording, &snapshot->recordings)
        if (recording->session_id == stream->session_id &&
            recording->stream_id == stream->stream_id)
            return true;
    return false;
}

const char *lgn_seen_client_text(const struct lgn_seen_client *client, char *text, size_t capacity)
{
    if (!client) {
        lgn_format(text, capacity, "a client that has gone");
        return text;
    }
    char name[sizeof client->name + 4] = "", process[40] = "";
    if (*client->name)
        lgn_format(name, sizeof name, " \"%s\"", client->name);
    if (client->pid > 0)
        lgn_format(process, sizeof process, " (process %" PRId64 ")", client->pid);
    lgn_format(text, capacity, "client %" PRId64 "%s%s", client->id, name, process);
    return text;
}

int64_t lgn_snapshot_total(const struct lgn_snapshot *snapshot, int32_t type_id)
{
    int64_t total = 0;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (counter->is.type_id == type_id)
            total += counter->is.value;
    return total;
}

static struct lgn_space space_of(const char *dir)
{
    struct statvfs status;
    if (statvfs(dir, &status) < 0)
        return (struct lgn_space){0};
    if (status.f_files > 0 && status.f_favail == 0)
        status.f_bavail = 0;
    return (struct lgn_space){(int64_t)(status.f_bavail * status.f_frsize),
                              (int64_t)(status.f_blocks * status.f_frsize)};
}

/* A limit is raised in steps, so a stream stops somewhat short of a whole window's lag. */
static enum lgn_hold_up find_hold(const struct lgn_flow *flow)
{
    const struct lgn_seen_stream *stream = flow->stream;
    if (stream->window <= 0)
        return LGN_HOLD_NONE;
    const int64_t threshold = stream->position - stream->window / 2;
    if (flow->slowest && flow->slowest->position <= threshold)
        return LGN_HOLD_SUBSCRIBER;
    if (stream->is_image || stream->has_ended)
        return LGN_HOLD_NONE;
    /* An archive gives up on its own publications, and its events need no listener. */
    if (!stream->is_connected)
        return lgn_seen_is_archive(stream->publisher) ? LGN_HOLD_NONE : LGN_HOLD_NO_SUBSCRIBER;
    const bool is_sent = stream->sent != LGN_SEEN_NONE;
    return is_sent && stream->sent <= threshold ? LGN_HOLD_RECEIVER : LGN_HOLD_NONE;
}

/* A control session's label names the session id of its requests. */
static bool carries_requests(const struct lgn_seen_stream *stream,
                             const struct lgn_counter_snapshot *session)
{
    static const char name[] = " sessionId=";
    const char *found = strstr(session->label, name);
    return found && strtoll(found + strlen(name), NULL, 10) == stream->session_id;
}

/* The frames for a standby or a backup, which are always as far ahead as they may be. */
static bool is_copy(const struct lgn_seen_stream *stream)
{
    return stream->stream_id == LGN_COPY_STREAM;
}

/* That the archive alone reads a stream is not enough: its recording may be starting. */
static bool is_control(const struct lgn_snapshot *now, const struct lgn_seen_stream *stream)
{
    const struct lgn_seen_subscriber *reader = lgn_list_at(&stream->subscribers, 0);
    const bool is_to_archive = stream->subscribers.count == 1 &&
                               lgn_seen_is_archive(reader->client) &&
                               !lgn_seen_is_recorder(now, stream, reader);
    if (is_to_archive && stream->has_ended)
        return true; /* It lingers after its session. */
    if (!is_to_archive && !lgn_seen_is_archive(stream->publisher))
        return false;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &now->counters)
        if (counter->is.type_id == LGN_TYPE_CONTROL_SESSION &&
            (is_to_archive ? carries_requests(stream, &counter->is)
                           : counter->is.reference_id == stream->registration_id))
            return true;
    return false;
}

/* Of an archive's publications, only a replay starts at a given position. */
static bool is_replay_publication(const struct lgn_seen_stream *stream)
{
    return lgn_seen_is_archive(stream->publisher) && strstr(stream->channel, "init-term-id=");
}

/* An image does not say what it carries, but its publication or its reader may. */
static bool is_replay(const struct lgn_snapshot *now, const struct lgn_flow *flow)
{
    const struct lgn_seen_stream *stream = flow->stream, *source;
    if (!stream->is_image)
        return is_replay_publication(stream);
    LGN_LIST_EACH (source, &now->streams)
        if (source->session_id == stream->session_id && source->stream_id == stream->stream_id &&
            is_replay_publication(source))
            return true;
    const struct lgn_seen_client *reader = flow->slowest ? flow->slowest->client : NULL;
    return reader && strcmp(reader->name, "longeron replay") == 0;
}

/* A replay is always as far ahead as it may be, and its only reader keeps nobody waiting. */
static bool is_paced_by_its_reader(const struct lgn_snapshot *now, const struct lgn_flow *flow)
{
    return flow->stream->subscribers.count <= 1 && is_replay(now, flow) &&
           !(flow->slowest && lgn_seen_is_recorder(now, flow->stream, flow->slowest));
}

static struct lgn_flow flow_of(const struct lgn_snapshot *now, const struct lgn_seen_stream *stream)
{
    struct lgn_flow flow = {.stream = stream,
                            .is_control = is_copy(stream) || is_control(now, stream)};
    const struct lgn_seen_subscriber *subscriber;
    LGN_LIST_EACH (subscriber, &stream->subscribers)
        if (!flow.slowest || subscriber->position < flow.slowest->position)
            flow.slowest = subscriber;
    if (flow.slowest)
        flow.lag = stream->position - flow.slowest->position;
    if (stream->sent != LGN_SEEN_NONE)
        flow.lag = lgn_max(flow.lag, stream->position - stream->sent);
    flow.hold = find_hold(&flow);
    if (flow.hold != LGN_HOLD_NONE && (is_copy(stream) || is_paced_by_its_reader(now, &flow)))
        flow.hold = LGN_HOLD_NONE;
    return flow;
}

static int64_t rate_of(int64_t before, int64_t now, int64_t elapsed_ns)
{
    return now > before ? (int64_t)((double)(now - before) * 1e9 / (double)elapsed_ns) : 0;
}

static void carry_on(struct lgn_flow *flow, const struct lgn_flow *before, int64_t elapsed_ns)
{
    flow->rate = rate_of(before->stream->position, flow->stream->position, elapsed_ns);
    flow->naks = flow->stream->naks - before->stream->naks;
    const struct lgn_seen_subscriber *earlier;
    LGN_LIST_EACH (earlier, &before->stream->subscribers)
        if (flow->slowest && earlier->subscription_id == flow->slowest->subscription_id)
            flow->slowest_rate = rate_of(earlier->position, flow->slowest->position, elapsed_ns);
    if (flow->hold != LGN_HOLD_NONE && flow->hold == before->hold)
        flow->held_ns = before->held_ns + elapsed_ns;
}

static int compare_with(struct lgn_watch *watch, const struct lgn_watch *before)
{
    const int64_t elapsed_ns = lgn_max(watch->looked_ns - before->looked_ns, 1);
    struct lgn_map earlier = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < before->flow_count; i++)
        rc = lgn_map_put(&earlier, before->flows[i].stream->registration_id, &before->flows[i]);
    for (size_t i = 0; i < watch->flow_count; i++) {
        struct lgn_flow *flow = &watch->flows[i];
        LGN_ASSERT(flow->stream == lgn_list_at(&watch->now.streams, i));
        const struct lgn_flow *same = lgn_map_get(&earlier, flow->stream->registration_id);
        if (same)
            carry_on(flow, same, elapsed_ns);
    }
    lgn_map_free(&earlier);
    watch->recording_rate =
        rate_of(lgn_snapshot_total(&before->now, LGN_TYPE_RECORDER_BYTES),
                lgn_snapshot_total(&watch->now, LGN_TYPE_RECORDER_BYTES), elapsed_ns);
    return rc;
}

static int find_flows(struct lgn_watch *watch)
{
    watch->flows = calloc(watch->now.streams.count + 1, sizeof *watch->flows);
    if (!watch->flows)
        return lgn_fail_no_memory();
    watch->flow_count = watch->now.streams.count;
    for (size_t i = 0; i < watch->flow_count; i++)
        watch->flows[i] = flow_of(&watch->now, watch->now.streams.items[i]);
    return 0;
}

static void note_liveness(struct lgn_watch *watch, int64_t elapsed_ns)
{
    const struct lgn_snapshot *now = &watch->now;
    int64_t oldest_ms = 0;
    const struct lgn_seen_client *client;
    LGN_LIST_EACH (client, &now->clients)
        if (lgn_seen_is_archive(client) && (!oldest_ms || client->heartbeat_epoch_ms < oldest_ms))
            oldest_ms = client->heartbeat_epoch_ms;
    note_heartbeat(&watch->driver, now->heartbeat_epoch_ms, now->taken_epoch_ms, elapsed_ns);
    note_heartbeat(&watch->archive, oldest_ms, now->taken_epoch_ms, elapsed_ns);
    note_queue(&watch->commands, now->command_head, now->command_tail, elapsed_ns);
}

int lgn_watch_look(struct lgn_watch *watch)
{
    struct lgn_watch before = *watch;
    watch->flows = NULL;
    watch->flow_count = 0;
    watch->recording_rate = 0;
    watch->looked_ns = lgn_monotonic_ns();
    int rc = lgn_snapshot_take(&watch->now, watch->dir, watch->driver_timeout_ns);
    if (rc == 0)
        rc = find_flows(watch);
    if (rc == 0 && before.now.start_epoch_ms == watch->now.start_epoch_ms)
        rc = compare_with(watch, &before);
    note_liveness(watch, watch->looked_ns - before.looked_ns);
    watch->memory = space_of(watch->now.dir);
    watch->disk = space_of(watch->archive_dir);
    lgn_watch_free(&before);
    if (rc < 0)
        lgn_watch_free(watch);
    return rc;
}

int lgn_watch_settle(struct lgn_watch *watch, bool demands_movement)
{
    /* Movement counts only from here on, however long ago the looks before were. */
    if (!demands_movement)
        watch->driver.has_moved = watch->archive.has_moved = watch->commands.has_moved = false;
    int rc = 0;
    while (rc == 0 && watch->now.is_running && !lgn_liveness_is_stuck(&watch->driver) &&
           (is_in_doubt(&watch->driver, demands_movement) ||
            is_in_doubt(&watch->archive, demands_movement) ||
            is_in_doubt(&watch->commands, demands_movement))) {
        lgn_sleep_ns(50 * LGN_MS);
        rc = lgn_watch_look(watch);
    }
    return rc;
}

bool lgn_seen_archive_dir(const struct lgn_snapshot *snapshot, char dir[PATH_MAX])
{
    if (!snapshot->is_running)
        return false;
    bool found = lgn_process_archive_dir(snapshot->pid, dir);
    const struct lgn_seen_client *client;
    LGN_LIST_EACH (client, &snapshot->clients)
        if (!found && lgn_seen_is_archive(client) && client->pid > 0)
            found = lgn_process_archive_dir(client->pid, dir);
    return found;
}

int lgn_watch_look_around(struct lgn_watch *watch)
{
    const int rc = lgn_watch_look(watch);
    if (rc == 0 && !*watch->archive_dir && lgn_seen_archive_dir(&watch->now, watch->archive_dir))
        watch->disk = space_of(watch->archive_dir);
    return rc;
}

void lgn_watch_free(struct lgn_watch *watch)
{
    lgn_snapshot_free(&watch->now);
    watch->now = (struct lgn_snapshot){0};
    free(watch->flows);
    watch->flows = NULL;
    watch->flow_count = 0;
}
