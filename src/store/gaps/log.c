#include "store/gaps/log.h"

#include <stdlib.h>

#include "store/format/checksum.h"
#include "store/format/set_aside.h"

#define MAGIC "LGNGAPLG"
#define NEW_NAME LGN_GAP_LOG_NAME ".new"

enum { VERSION = 1, TEXT = 0xFF, TEXT_LENGTH = 56, CHANNEL_MAX = 4096 };
enum { CHUNK = 1024, RESERVE = 512, READS_MAX = 3 }; /* The first two count records. */

struct lgn_gap_record {
    uint32_t crc;
    uint8_t kind, ending;
    uint16_t channel_length; /* The channel follows, in records of kind TEXT. */
    union {
        struct {
            uint32_t synced;
            int32_t stream_id;
            int64_t epoch_ms, recording_id, position, other;
        };
        char text[TEXT_LENGTH];
    };
};
static_assert(sizeof(struct lgn_gap_record) == LGN_GAP_RECORD, "gap log layout");
static_assert(offsetof(struct lgn_gap_record, epoch_ms) == 16, "gap log layout");

struct header {
    uint32_t crc;
    int32_t version;
    char magic[8];
    uint8_t unused[48];
};
static_assert(sizeof(struct header) == LGN_GAP_RECORD, "gap log layout");

/* ---- In memory ---- */

static struct lgn_gap_record *extend(struct lgn_gap_records *records, size_t count)
{
    if (records->count + count > records->capacity) {
        const size_t capacity = 2 * records->count + count + 8;
        void *grown = reallocarray(records->items, capacity, LGN_GAP_RECORD);
        records->has_failed |= !grown;
        if (!grown)
            return NULL;
        records->items = grown;
        records->capacity = capacity;
    }
    records->count += count;
    return memset(records->items + records->count - count, 0, count * LGN_GAP_RECORD);
}

void lgn_gap_records_add(void *records, const struct lgn_gap_event *event)
{
    const int64_t length = lgn_min((int64_t)event->channel.length, CHANNEL_MAX);
    struct lgn_gap_record *record =
        extend(records, 1 + (size_t)(length + TEXT_LENGTH - 1) / TEXT_LENGTH);
    if (!record)
        return;
    record->kind = (uint8_t)event->kind;
    record->ending = (uint8_t)event->ending;
    record->channel_length = (uint16_t)length;
    record->stream_id = event->stream_id;
    record->epoch_ms = lgn_max(event->epoch_ms, 0);
    record->recording_id = event->recording_id;
    record->position = event->position;
    record->other = event->other;
    for (int64_t at = 0; at < length; at += TEXT_LENGTH) {
        (++record)->kind = TEXT;
        memcpy(record->text, event->channel.bytes + at, (size_t)lgn_min(length - at, TEXT_LENGTH));
    }
}

void lgn_gap_records_move(struct lgn_gap_records *from, struct lgn_gap_records *to)
{
    struct lgn_gap_record *room = from->count > 0 ? extend(to, from->count) : NULL;
    if (room)
        memcpy(room, from->items, from->count * LGN_GAP_RECORD);
    to->has_failed |= from->has_failed;
    lgn_gap_records_free(from);
}

void lgn_gap_records_free(struct lgn_gap_records *records)
{
    free(records->items);
    *records = (struct lgn_gap_records){0};
}

/* ---- Reading ---- */

struct reading {
    struct lgn_gap_log *log;
    struct lgn_gap_history *history;
    struct lgn_gap_event event; /* Its kind is 0 unless it is waiting for its channel. */
    size_t channel_length;
    char channel[CHANNEL_MAX + TEXT_LENGTH];

    int64_t last_ms;        /* Of the last event, or -1. */
    int64_t hole_ms;        /* That, at the first hole. */
    int64_t lost_ms;        /* That, at damage which no event has followed yet. */
    bool has_lost, is_torn; /* The second: since the last event. */
};

static void meet_damage(struct reading *reading, int64_t since_ms)
{
    reading->lost_ms = reading->has_lost ? lgn_min(reading->lost_ms, since_ms) : since_ms;
    reading->has_lost = reading->log->is_damaged = true;
    reading->event.kind = 0;
}

static int end_loss(struct reading *reading, int64_t until_ms)
{
    if (!reading->has_lost)
        return 0;
    reading->has_lost = false;
    const struct lgn_gap_event lost = {
        .kind = LGN_EVENT_LOST, .other = reading->lost_ms, .epoch_ms = until_ms};
    return lgn_gap_history_apply(reading->history, &lost);
}

static bool is_stored_number(int64_t number, int64_t least)
{
    return number >= least && number <= LGN_STORED_MAX;
}

static bool is_event(const struct lgn_gap_record *record)
{
    const bool has_id = record->kind <= LGN_EVENT_PADDED || record->kind >= LGN_EVENT_FORGOTTEN;
    return record->kind >= LGN_EVENT_BEGAN && record->kind <= LGN_EVENT_STOP_PENDING &&
           record->ending <= LGN_ENDED_NOT_COPIED &&
           (record->ending || record->kind != LGN_EVENT_ENDED) &&
           record->channel_length <= CHANNEL_MAX && is_stored_number(record->epoch_ms, 0) &&
           is_stored_number(record->recording_id, has_id ? 0 : -1) &&
           is_stored_number(record->position, has_id ? 0 : -1) &&
           is_stored_number(record->other, -1);
}

static struct lgn_gap_event event_of(const struct lgn_gap_record *record, const char *channel)
{
    return (struct lgn_gap_event){.kind = record->kind,
                                  .ending = record->ending,
                                  .epoch_ms = record->epoch_ms,
                                  .recording_id = record->recording_id,
                                  .position = record->position,
                                  .other = record->other,
                                  .stream_id = record->stream_id,
                                  .channel.bytes = channel};
}

bool lgn_gap_records_each(struct lgn_span bytes, lgn_gap_event_visitor *visit, void *context)
{
    char channel[CHANNEL_MAX + TEXT_LENGTH];
    for (size_t at = 0; at < bytes.length;) {
        struct lgn_gap_record record;
        if (bytes.length - at < sizeof record)
            return false;
        memcpy(&record, bytes.bytes + at, sizeof record);
        const size_t texts = ((size_t)record.channel_length + TEXT_LENGTH - 1) / TEXT_LENGTH;
        at += sizeof record;
        if (!is_event(&record) || bytes.length - at < texts * sizeof record)
            return false;
        for (size_t i = 0; i < texts; i++, at += sizeof record)
            memcpy(channel + i * TEXT_LENGTH,
                   bytes.bytes + at + offsetof(struct lgn_gap_record, text), TEXT_LENGTH);
        struct lgn_gap_event event = event_of(&record, channel);
        event.channel.length = strnlen(channel, record.channel_length);
        if (visit)
            visit(context, &event);
    }
    return true;
}

static int begin_event(struct reading *reading, const struct lgn_gap_record *record)
{
    struct lgn_gap_log *log = reading->log;
    if (reading->event.kind)
        meet_damage(reading, reading->last_ms);
    if (log->first_hole > 0 && record->synced > log->first_hole) {
        meet_damage(reading, reading->hole_ms);
        log->first_hole = 0;
    }
    reading->is_torn = false;
    reading->last_ms = record->epoch_ms;
    reading->channel_length = record->channel_length;
    reading->event = event_of(record, reading->channel);
    return end_loss(reading, record->epoch_ms);
}

static void meet_hole(struct reading *reading, int64_t index)
{
    if (reading->log->first_hole == 0) {
        reading->log->first_hole = index;
        reading->hole_ms = reading->last_ms;
    }
    reading->is_torn = true;
    reading->event.kind = 0;
}

static int take_record(struct reading *reading, const struct lgn_gap_record *record, int64_t index)
{
    static const uint8_t zeros[LGN_GAP_RECORD];
    struct lgn_gap_event *event = &reading->event;
    if (memcmp((const void *)record, zeros, sizeof zeros) == 0)
        return 0;
    if (index > reading->log->count)
        meet_hole(reading, reading->log->count);
    reading->log->count = index + 1;
    const bool is_intact = lgn_record_is_intact(record, sizeof *record);
    int rc = 0;
    if (is_intact && is_event(record)) {
        rc = begin_event(reading, record);
    } else if (is_intact && record->kind == TEXT && event->kind) {
        memcpy(reading->channel + event->channel.length, record->text, TEXT_LENGTH);
        event->channel.length += TEXT_LENGTH;
    } else if (!is_intact || record->kind != TEXT || !reading->is_torn) {
        meet_damage(reading, reading->last_ms);
    }
    if (rc < 0 || !event->kind || event->channel.length < reading->channel_length)
        return rc;
    event->channel.length = strnlen(reading->channel, reading->channel_length);
    rc = lgn_gap_history_apply(reading->history, event);
    event->kind = 0;
    return rc;
}

static int read_header(struct reading *reading, const struct lgn_file *file)
{
    struct header header = {0};
    const int64_t rc = lgn_file_read(file, &header, sizeof header, 0);
    if (rc < 0)
        return (int)rc;
    reading->log->count = 1;
    if (!lgn_record_is_intact(&header, sizeof header) ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        meet_damage(reading, -1);
    else if (header.version != VERSION)
        return lgn_fail(-EPROTO,
                        "%s/" LGN_GAP_LOG_NAME " is of version %d, which a later release wrote; "
                        "use that release",
                        file->disk->path, header.version);
    return 0;
}

static int read_records(struct reading *reading, const struct lgn_file *file)
{
    struct lgn_gap_record *chunk = malloc((size_t)CHUNK * LGN_GAP_RECORD);
    int64_t rc = chunk ? read_header(reading, file) : lgn_fail_no_memory();
    for (int64_t index = 1, count = CHUNK; rc >= 0 && count == CHUNK; index += CHUNK) {
        rc = lgn_file_read(file, chunk, (int64_t)CHUNK * LGN_GAP_RECORD, index * LGN_GAP_RECORD);
        count = rc / LGN_GAP_RECORD;
        for (int64_t i = 0; rc >= 0 && i < count; i++)
            rc = take_record(reading, &chunk[i], index + i);
    }
    free(chunk);
    if (reading->event.kind) /* Its channel was never written. */
        meet_hole(reading, reading->log->count);
    if (rc >= 0 && reading->log->count == 1) /* A log is made with events in it. */
        meet_damage(reading, -1);
    return (int)lgn_min(rc, 0);
}

static int read_once(struct lgn_gap_log *log, struct lgn_gap_history *history, int64_t now_ms)
{
    struct reading reading = {.log = log, .history = history, .last_ms = -1, .lost_ms = -1};
    struct lgn_file file = {0};
    *log = (struct lgn_gap_log){.disk = log->disk, .syncs = log->syncs};
    int rc = lgn_file_open(&file, log->disk, LGN_GAP_LOG_NAME, 0);
    log->exists = rc >= 0;
    if (log->exists)
        rc = read_records(&reading, &file);
    else if (rc == -ENOENT || rc == -ENOTDIR)
        rc = rc == -ENOENT ? lgn_disk_has(log->disk, LGN_GAP_LOG_WITNESS) : 0;
    lgn_file_close(&file);
    log->is_missing = !log->exists && rc > 0;
    reading.has_lost |= log->is_missing;
    const int64_t last_ms = history->last_ms;
    if (rc >= 0)
        rc = end_loss(&reading, now_ms);
    history->last_ms = last_ms;
    return rc;
}

int lgn_gap_log_read(struct lgn_gap_log *log, struct lgn_gap_history *history, int64_t now_ms)
{
    /* A read that meets a server's write can see what looks like damage, but not for long. */
    for (int reads = 1;; reads++) {
        const int rc = read_once(log, history, now_ms);
        if (rc < 0 || reads == READS_MAX || !(log->is_damaged || log->is_missing))
            return rc;
        lgn_gap_history_free(history);
    }
}

/* ---- Writing ---- */

static int write_records(const struct lgn_file *file, struct lgn_gap_records *records,
                         int64_t index, int64_t synced)
{
    for (size_t i = 0; i < records->count; i++) {
        if (records->items[i].kind != TEXT)
            records->items[i].synced = (uint32_t)synced;
        lgn_record_stamp(&records->items[i], LGN_GAP_RECORD);
    }
    return lgn_file_write(file, records->items, (int64_t)records->count * LGN_GAP_RECORD,
                          index * LGN_GAP_RECORD);
}

/* Takes room while there is some, for the events of a full disk. */
static void reserve(struct lgn_gap_log *log)
{
    const int64_t wanted = 2 * (int64_t)RESERVE;
    if (log->count + RESERVE > log->allocated &&
        lgn_file_allocate(&log->file, log->count * LGN_GAP_RECORD, wanted * LGN_GAP_RECORD) >= 0)
        log->allocated = log->count + wanted;
}

static int open_pinned(struct lgn_gap_log *log)
{
    if (lgn_file_is_open(&log->file))
        return 0;
    int rc = lgn_file_open(&log->file, log->disk, LGN_GAP_LOG_NAME, LGN_DISK_WRITABLE);
    if (rc >= 0 && (rc = lgn_file_pin(&log->file, log->count * LGN_GAP_RECORD)) < 0)
        lgn_file_close(&log->file);
    return rc;
}

static int check_place(struct lgn_gap_log *log, int rc)
{
    if (rc == -ESTALE || rc == -ENOENT) {
        lgn_file_close(&log->file);
        log->exists = false;
    }
    return rc;
}

int lgn_gap_log_append(struct lgn_gap_log *log, struct lgn_gap_records *records)
{
    int rc = open_pinned(log);
    if (rc >= 0)
        rc = write_records(&log->file, records, log->count,
                           log->first_hole > 0 ? lgn_min(log->first_hole, log->synced)
                                               : log->synced);
    if (rc < 0)
        return check_place(log, rc);
    log->count += (int64_t)records->count;
    log->file.pin.least_length = log->count * LGN_GAP_RECORD;
    lgn_gap_records_free(records);
    reserve(log);
    return 0;
}

int lgn_gap_log_sync(struct lgn_gap_log *log)
{
    if (!log->syncs || log->synced == log->count || !lgn_file_is_open(&log->file))
        return 0;
    const int rc = lgn_file_sync(&log->file, LGN_FOR_CHECKPOINT);
    if (rc >= 0)
        log->synced = log->count;
    else if (log->first_hole == 0) /* The kernel may have dropped those pages. */
        log->first_hole = lgn_max(log->synced, 1);
    return check_place(log, rc);
}

static int write_new(const struct lgn_gap_log *log, struct lgn_gap_records *records)
{
    struct header header = {.version = VERSION};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    lgn_record_stamp(&header, sizeof header);
    struct lgn_file file = {0};
    int rc = lgn_disk_make_directory(log->disk, LGN_OWN_DIRECTORY);
    if (rc >= 0)
        rc = lgn_file_open(&file, log->disk, NEW_NAME, LGN_DISK_CREATE | LGN_DISK_IN_PLACE);
    if (rc >= 0 && (rc = lgn_file_resize(&file, 0)) >= 0 &&
        (rc = lgn_file_write(&file, &header, sizeof header, 0)) >= 0 &&
        (rc = write_records(&file, records, 1, log->syncs ? 1 + (int64_t)records->count : 0)) >=
            0 &&
        log->syncs)
        rc = lgn_file_sync(&file, LGN_FOR_CHECKPOINT);
    lgn_file_close(&file);
    return rc;
}

/* The witness must not be durable before the log's name is. */
static int make_names_last(const struct lgn_gap_log *log)
{
    struct lgn_file witness = {0};
    int rc =
        log->syncs ? lgn_disk_sync_directory(log->disk, LGN_OWN_DIRECTORY, LGN_FOR_CHECKPOINT) : 0;
    if (rc >= 0)
        rc = lgn_file_open(&witness, log->disk, LGN_GAP_LOG_WITNESS, LGN_DISK_CREATE);
    lgn_file_close(&witness);
    return rc;
}

int lgn_gap_log_replace(struct lgn_gap_log *log, struct lgn_gap_records *records)
{
    int rc = records->has_failed ? lgn_fail_no_memory() : write_new(log, records);
    if (rc >= 0 && log->is_damaged)
        rc = (int)lgn_min(lgn_set_aside_copy(log->disk, LGN_GAP_LOG_NAME, 0, log->syncs), 0);
    if (rc >= 0)
        rc = lgn_disk_rename(log->disk, NEW_NAME, LGN_GAP_LOG_NAME);
    if (rc < 0) {
        lgn_disk_discard(log->disk, NEW_NAME);
        return rc;
    }
    lgn_file_close(&log->file);
    const int64_t count = 1 + (int64_t)records->count;
    *log = (struct lgn_gap_log){.disk = log->disk,
                                .syncs = log->syncs,
                                .exists = true,
                                .count = count,
                                .synced = log->syncs ? count : 0};
    lgn_gap_records_free(records);
    if ((rc = make_names_last(log)) >= 0 && (rc = open_pinned(log)) >= 0)
        reserve(log);
    return rc;
}

void lgn_gap_log_close(struct lgn_gap_log *log)
{
    lgn_file_close(&log->file);
}
