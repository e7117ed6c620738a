#include "monitor/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "shm/cnc.h"
#include "shm/error_log.h"
#include "shm/log_buffer.h"
#include "shm/loss_report.h"
#include "store/store.h"
#include "wire/archive_counter.h"

/* Every version of the mark file keeps its error log from here to its end. */
enum { MARK_HEADER_LENGTH = 8192 };

static int copy_errors(struct lgn_list *errors, const struct lgn_error_log *log, const char *origin)
{
    struct lgn_error_entry entry;
    for (size_t offset = 0; lgn_error_log_next(log, &offset, &entry);) {
        struct lgn_seen_error *error =
            lgn_list_push_new(errors, sizeof *error + entry.text.length + 1);
        if (!error)
            return lgn_fail_no_memory();
        *error =
            (struct lgn_seen_error){origin, entry.count, entry.first_epoch_ms, entry.last_epoch_ms};
        lgn_span_copy(entry.text, error->text, entry.text.length + 1);
    }
    return 0;
}

/* These files are not mapped, since a failing disk would then kill the reader. Returns how many
 * bytes there are from `offset` on, and those to free(). */
static int64_t read_from(const char *directory, const char *name, int64_t offset, char **bytes)
{
    char path[PATH_MAX];
    const int rc = lgn_path_join(path, directory, name);
    if (rc < 0)
        return rc;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    int64_t length = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    if (length >= 0) {
        length = lgn_min(lgn_max(length - offset, 0), INT32_MAX);
        *bytes = malloc((size_t)length + 1);
        length = *bytes ? pread(descriptor, *bytes, (size_t)length, offset) : -1;
    }
    if (length < 0)
        length = lgn_fail(lgn_errno(), "cannot read %s: %s; check the path", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return length;
}

int lgn_errors_of_archive(struct lgn_list *errors, const char *archive_dir)
{
    if (lgn_store_check_writable(archive_dir) < 0)
        return -EINVAL;
    char *link = NULL, *bytes = NULL;
    const int64_t link_length = read_from(archive_dir, "archive-mark.lnk", 0, &link);
    if (link && link_length > 0) {
        link[link_length] = '\0';
        archive_dir = link;
    }
    int64_t rc = read_from(archive_dir, "archive-mark.dat", MARK_HEADER_LENGTH, &bytes);
    if (rc > 0) {
        struct lgn_error_log log;
        lgn_error_log_init(&log, bytes, (size_t)rc);
        rc = copy_errors(errors, &log, "archive");
    }
    free(link);
    free(bytes);
    return (int)rc;
}

void lgn_snapshot_free(struct lgn_snapshot *snapshot)
{
    struct lgn_seen_stream *stream;
    LGN_LIST_EACH (stream, &snapshot->streams)
        lgn_list_free_all(&stream->subscribers);
    lgn_list_free_all(&snapshot->counters);
    lgn_list_free_all(&snapshot->clients);
    lgn_list_free_all(&snapshot->streams);
    lgn_list_free_all(&snapshot->recordings);
    lgn_list_free_all(&snapshot->losses);
    lgn_list_free_all(&snapshot->errors);
    lgn_list_free_all(&snapshot->idle_subscriptions);
}

const char *lgn_seen_counter_name(const struct lgn_seen_counter *counter, char *name,
                                  size_t capacity)
{
    const char *label = counter->is.label;
    lgn_span_copy((struct lgn_span){label, strcspn(label, ":")}, name, capacity);
    return name;
}

/* Labels of streams and recordings read "<name>: <id> <session id> <stream id> <channel>". */
static const char *label_field(const char *label, int index)
{
    label += strcspn(label, ":");
    for (int i = 0; i <= index; i++) {
        label += strcspn(label, " ");
        label += *label == ' ';
    }
    return label;
}

/* Copies `text` up to `end_mark`, less the space with which stock's C driver ends labels. */
static void copy_until(const char *text, const char *end_mark, char *copy, size_t capacity)
{
    const char *end = end_mark ? strstr(text, end_mark) : NULL;
    size_t length = end ? (size_t)(end - text) : strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    lgn_span_copy((struct lgn_span){text, length}, copy, capacity);
}

/* Finds, while a snapshot is built, the things that later counters belong to. */
struct builder {
    struct lgn_snapshot *snapshot;
    struct lgn_map clients, streams, recordings;
    struct lgn_map subscribers; /* Any one of each subscription's. */
};

static bool add_client(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    struct lgn_seen_client *client = lgn_list_push_new(&builder->snapshot->clients, sizeof *client);
    if (!client)
        return false;
    client->id = lgn_get_i64(counter->key);
    client->heartbeat_epoch_ms = counter->value;
    const char *name = strstr(counter->label, " name=");
    if (name)
        copy_until(name + strlen(" name="), " version=", client->name, sizeof client->name);
    const char *pid = strrchr(counter->label, ' ');
    if (pid && strncmp(pid, " pid=", strlen(" pid=")) == 0)
        client->pid = strtol(pid + strlen(" pid="), NULL, 10);
    return lgn_map_put(&builder->clients, client->id, client) == 0;
}

static bool add_stream(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    struct lgn_seen_stream *stream = lgn_list_push_new(&builder->snapshot->streams, sizeof *stream);
    if (!stream)
        return false;
    struct lgn_stream_key key;
    memcpy(&key, counter->key, sizeof key);
    const bool is_image = counter->type_id == LGN_TYPE_RCV_HWM;
    *stream = (struct lgn_seen_stream){
        .is_image = is_image,
        .registration_id = key.registration_id,
        .session_id = key.session_id,
        .stream_id = key.stream_id,
        .limit = is_image ? LGN_SEEN_NONE : counter->value,
        .sent = LGN_SEEN_NONE,
        .send_limit = LGN_SEEN_NONE,
        .high_water_mark = is_image ? counter->value : LGN_SEEN_NONE,
    };
    copy_until(label_field(counter->label, 3), NULL, stream->channel, sizeof stream->channel);
    return lgn_map_put(&builder->streams, key.registration_id, stream) == 0;
}

/* Several archives may share a driver, and each counts its recordings from 0. */
static int64_t recording_key(const struct lgn_recording_key *key)
{
    return lgn_map_key((int32_t)key->archive_id, (int32_t)key->recording_id);
}

static bool add_recording(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    struct lgn_recording_key key;
    if (!lgn_recording_key_decode(&key, counter->key))
        return true;
    struct lgn_seen_recording *recording =
        lgn_list_push_new(&builder->snapshot->recordings, sizeof *recording);
    if (!recording)
        return false;
    *recording = (struct lgn_seen_recording){
        .id = key.recording_id,
        .archive_id = key.archive_id,
        .session_id = key.session_id,
        .stream_id = (int32_t)strtol(label_field(counter->label, 2), NULL, 10),
        .recorded = counter->value,
        .durable = LGN_SEEN_NONE,
    };
    copy_until(label_field(counter->label, 3), " - archiveId=", recording->channel,
               sizeof recording->channel);
    return lgn_map_put(&builder->recordings, recording_key(&key), recording) == 0;
}

static bool add_owner(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    switch (counter->type_id) {
    case LGN_TYPE_CLIENT_HEARTBEAT:
        return add_client(builder, counter);
    case LGN_TYPE_PUB_LIMIT:
    case LGN_TYPE_RCV_HWM:
        return add_stream(builder, counter);
    case LGN_TYPE_REC_POSITION:
        return add_recording(builder, counter);
    default:
        return true;
    }
}

static bool add_subscriber(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    struct lgn_seen_stream *stream = lgn_map_get(&builder->streams, counter->reference_id);
    if (!stream)
        return true;
    struct lgn_seen_subscriber *subscriber =
        lgn_list_push_new(&stream->subscribers, sizeof *subscriber);
    if (!subscriber)
        return false;
    *subscriber = (struct lgn_seen_subscriber){lgn_get_i64(counter->key), counter->value,
                                               lgn_map_get(&builder->clients, counter->owner_id)};
    stream->position = lgn_max(stream->position, counter->value);
    return lgn_map_put(&builder->subscribers, subscriber->subscription_id, subscriber) == 0;
}

static bool add_if_idle(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    struct lgn_stream_key key;
    memcpy(&key, counter->key, sizeof key);
    const bool is_idle = counter->type_id == LGN_TYPE_SUBSCRIPTION &&
                         !lgn_map_get(&builder->subscribers, key.registration_id);
    if (!is_idle && (counter->type_id != LGN_TYPE_RCV_CHANNEL || builder->snapshot->is_longeron))
        return true;
    struct lgn_seen_subscription *idle =
        lgn_list_push_new(&builder->snapshot->idle_subscriptions, sizeof *idle);
    if (idle && is_idle) {
        *idle = (struct lgn_seen_subscription){
            .has_stream_id = true,
            .stream_id = key.stream_id,
            .client = lgn_map_get(&builder->clients, counter->owner_id)};
        copy_until(label_field(counter->label, 3), NULL, idle->channel, sizeof idle->channel);
    } else if (idle) {
        copy_until(label_field(counter->label, 0), " ", idle->channel, sizeof idle->channel);
    }
    return idle != NULL;
}

static void note_durable(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    struct lgn_recording_key key;
    if (!lgn_recording_key_decode(&key, counter->key))
        return;
    struct lgn_seen_recording *recording = lgn_map_get(&builder->recordings, recording_key(&key));
    if (recording)
        recording->durable = lgn_min(counter->value, recording->recorded);
}

/* pub-pos is only sampled, so whatever has been sent or read may be ahead of it. */
static void note_progress(struct lgn_seen_stream *stream,
                          const struct lgn_counter_snapshot *counter)
{
    const int32_t type = counter->type_id;
    if (type == LGN_TYPE_SND_POSITION)
        stream->sent = counter->value;
    if (type == LGN_TYPE_STREAM_FAULTS)
        stream->faults = counter->value;
    if (type == LGN_TYPE_SND_LIMIT)
        stream->send_limit = counter->value;
    if (type == LGN_TYPE_SND_NAKS || type == LGN_TYPE_RCV_NAKS)
        stream->naks = counter->value;
    if (type == LGN_TYPE_PUB_POSITION || type == LGN_TYPE_SND_POSITION ||
        type == LGN_TYPE_RCV_POSITION)
        stream->position = lgn_max(stream->position, counter->value);
}

static bool add_detail(struct builder *builder, const struct lgn_counter_snapshot *counter)
{
    if (counter->type_id == LGN_TYPE_SUB_POSITION)
        return add_subscriber(builder, counter);
    if (counter->type_id == LGN_TYPE_REC_DURABLE)
        note_durable(builder, counter);
    struct lgn_seen_stream *stream = lgn_map_get(&builder->streams, lgn_get_i64(counter->key));
    if (stream)
        note_progress(stream, counter);
    if (stream && counter->type_id == LGN_TYPE_PUB_LIMIT)
        stream->publisher = lgn_map_get(&builder->clients, counter->owner_id);
    return true;
}

static bool copy_counters(struct lgn_snapshot *snapshot, const struct lgn_counters *counters)
{
    for (int32_t id = 0;; id++) {
        struct lgn_counter_snapshot is;
        const int rc = lgn_counters_read(counters, id, &is);
        if (rc == -ERANGE)
            return true;
        if (rc < 0)
            continue;
        struct lgn_seen_counter *counter = lgn_list_push_new(&snapshot->counters, sizeof *counter);
        if (!counter)
            return false;
        *counter = (struct lgn_seen_counter){id, is};
    }
}

static bool interpret_counters(struct lgn_snapshot *snapshot)
{
    struct builder builder = {.snapshot = snapshot};
    bool ok = true;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        ok = ok && add_owner(&builder, &counter->is);
    LGN_LIST_EACH (counter, &snapshot->counters)
        ok = ok && add_detail(&builder, &counter->is);
    LGN_LIST_EACH (counter, &snapshot->counters)
        ok = ok && add_if_idle(&builder, &counter->is);
    lgn_map_free(&builder.subscribers);
    lgn_map_free(&builder.clients);
    lgn_map_free(&builder.streams);
    lgn_map_free(&builder.recordings);
    return ok;
}

bool lgn_seen_log_path(const struct lgn_snapshot *snapshot, const struct lgn_seen_stream *stream,
                       char path[PATH_MAX])
{
    return lgn_format(path, PATH_MAX, "%s/%s/%" PRId64 ".logbuffer", snapshot->dir,
                      stream->is_image ? "images" : "publications", stream->registration_id);
}

/* Read and not mapped: inside the server, each unmapping would interrupt the agents' threads. */
static void read_log(const struct lgn_snapshot *snapshot, struct lgn_seen_stream *stream)
{
    char path[PATH_MAX];
    const int file =
        lgn_seen_log_path(snapshot, stream, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    struct lgn_log_meta meta;
    const off_t offset = lseek(file, -LGN_LOG_META_LENGTH, SEEK_END);
    if (offset > 0 && pread(file, &meta, sizeof meta, offset) == (ssize_t)sizeof meta) {
        const int32_t window = stream->is_image ? meta.receiver_window : meta.publication_window;
        stream->window = lgn_min(window > 0 ? window : INT32_MAX, meta.term_length / 2);
        stream->socket_buffer = stream->is_image ? meta.socket_rcvbuf : meta.socket_sndbuf;
        stream->is_connected = meta.is_connected == 1;
        if (!stream->is_image && lgn_is_term_length(meta.term_length))
            stream->tail_position = lgn_log_producer_position(&(struct lgn_log_buffer){
                .meta = &meta, .terms = lgn_terms_of(meta.initial_term_id, meta.term_length)});
        stream->has_ended = meta.end_of_stream_position != INT64_MAX;
    }
    close(file);
}

/* A missing report is an empty one. */
static bool copy_losses(struct lgn_snapshot *snapshot)
{
    char path[PATH_MAX];
    struct lgn_mapping file;
    if (lgn_path_join(path, snapshot->dir, LGN_LOSS_REPORT_FILE) < 0 ||
        lgn_mapping_open(&file, path, LGN_MAPPING_READ_ONLY) < 0)
        return true;
    const struct lgn_loss_report report = {.bytes = file.bytes, .length = file.length};
    struct lgn_loss_entry entry;
    bool ok = true;
    for (size_t offset = 0; ok && lgn_loss_report_next(&report, &offset, &entry);) {
        struct lgn_seen_loss *loss = lgn_list_push_new(&snapshot->losses, sizeof *loss);
        ok = loss != NULL;
        if (!ok)
            break;
        *loss = (struct lgn_seen_loss){.gaps = entry.observations,
                                       .bytes = entry.bytes_lost,
                                       .first_epoch_ms = entry.first_epoch_ms,
                                       .last_epoch_ms = entry.last_epoch_ms,
                                       .session_id = entry.session_id,
                                       .stream_id = entry.stream_id};
        lgn_span_copy(entry.channel, loss->channel, sizeof loss->channel);
        lgn_span_copy(entry.source, loss->source, sizeof loss->source);
    }
    lgn_mapping_close(&file);
    return ok;
}

int lgn_snapshot_take(struct lgn_snapshot *snapshot, const char *dir, int64_t driver_timeout_ns)
{
    *snapshot = (struct lgn_snapshot){.taken_epoch_ms = lgn_epoch_ns() / LGN_MS};
    char default_dir[PATH_MAX];
    int rc = lgn_path_absolute(snapshot->dir, lgn_dir_or_default(dir, default_dir));
    if (rc < 0)
        return rc;
    struct lgn_cnc cnc;
    rc = lgn_cnc_open(&cnc, snapshot->dir, LGN_MAPPING_READ_ONLY);
    if (rc < 0)
        return rc;

    snapshot->is_longeron = cnc.is_longeron;
    snapshot->pid = cnc.header->pid;
    snapshot->start_epoch_ms = cnc.header->start_epoch_ms;
    snapshot->heartbeat_epoch_ms = lgn_acquire(&cnc.commands.trailer->heartbeat_ms);
    snapshot->command_head = lgn_acquire(&cnc.commands.trailer->head);
    snapshot->command_tail = lgn_acquire(&cnc.commands.trailer->tail);
    snapshot->counter_capacity = cnc.counters.capacity;
    snapshot->free_bytes = lgn_max(lgn_free_space(snapshot->dir), 0);
    if (!copy_counters(snapshot, &cnc.counters) || !interpret_counters(snapshot) ||
        !copy_losses(snapshot) || copy_errors(&snapshot->errors, &cnc.errors, "driver") < 0)
        rc = lgn_fail_no_memory();
    else
        snapshot->is_running = lgn_cnc_check_driver(&cnc, snapshot->dir, driver_timeout_ns) == 0;
    lgn_cnc_close(&cnc);
    struct lgn_seen_stream *stream;
    LGN_LIST_EACH (stream, &snapshot->streams)
        read_log(snapshot, stream);
    return rc;
}
