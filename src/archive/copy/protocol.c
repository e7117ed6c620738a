#include "archive/copy/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/random.h"
#include "store/format/catalog.h"

enum { BODY_MAX = 256 << 20, KEPT_CAPACITY = 64 * 1024 };

static int fail_malformed(const char *what)
{
    return lgn_fail(-EBADMSG,
                    "the other archive sent %s that is damaged or malformed; check the "
                    "network, and that both run the same release",
                    what);
}

/* ---- Greetings ---- */

int lgn_greeting_decode(struct lgn_greeting *greeting, struct lgn_span bytes)
{
    if (bytes.length >= sizeof greeting->version && lgn_get_i32(bytes.bytes) != LGN_COPY_VERSION)
        return lgn_fail(-EPROTO,
                        "the two archives copy in different ways, versions %d and %d; run "
                        "the same release on both",
                        lgn_get_i32(bytes.bytes), LGN_COPY_VERSION);
    if (bytes.length != sizeof *greeting)
        return fail_malformed("a greeting");
    memcpy(greeting, bytes.bytes, sizeof *greeting);
    bool is_sound = greeting->part >= LGN_PART_PRIMARY && greeting->part <= LGN_PART_BACKUP &&
                    greeting->epoch.number >= 0 && greeting->epoch.number < LGN_STORED_MAX &&
                    memchr(greeting->address, 0, sizeof greeting->address);
    for (const char *at = greeting->address; is_sound && *at; at++)
        is_sound = *at > ' ' && *at < 0x7F;
    return is_sound ? 0 : fail_malformed("a greeting");
}

int lgn_greeting_check(const struct lgn_greeting *source, const struct lgn_membership *own,
                       bool is_empty)
{
    if (source->archive_id != own->archive_id && is_empty)
        return 0;
    if (source->archive_id != own->archive_id)
        return lgn_fail(-EXDEV, "%s",
                        own->part == LGN_PART_BACKUP
                            ? "the directory holds another archive; use an empty one, or a backup "
                              "of this archive"
                            : "the standby's directory holds another archive; if the primary has "
                              "lost its own, stop it and promote the standby, and otherwise give "
                              "the standby an empty directory");
    if (source->epoch.number < own->epoch.number)
        return lgn_fail(-ESTALE,
                        "it is at epoch %" PRId64 ", and this directory has seen epoch %" PRId64
                        ", so another server has taken over from it; use that one",
                        source->epoch.number, own->epoch.number);
    if (source->epoch.number == own->epoch.number && source->epoch.tag != own->epoch.tag)
        return lgn_fail(-EXDEV,
                        "it came to epoch %" PRId64 " apart from this directory, as after a "
                        "restore, so each may have what the other lacks; use an empty directory",
                        own->epoch.number);
    return 0;
}

/* ---- Queues ---- */

int lgn_copy_queue_append(void *context, const void *bytes, size_t length)
{
    struct lgn_copy_queue *queue = context;
    const size_t used = queue->tail - queue->head;
    if (used == 0 && queue->capacity > KEPT_CAPACITY && length <= KEPT_CAPACITY) {
        free(queue->bytes);
        *queue = (struct lgn_copy_queue){.has_failed = queue->has_failed};
    }
    if (queue->tail + length > queue->capacity && queue->head > used) {
        memmove(queue->bytes, queue->bytes + queue->head, used);
        queue->head = 0;
        queue->tail = used;
    }
    if (queue->tail + length > queue->capacity) {
        const size_t capacity = queue->tail + queue->tail / 2 + length + 1024;
        char *grown = realloc(queue->bytes, capacity);
        queue->has_failed |= !grown;
        if (!grown)
            return lgn_fail_no_memory();
        queue->bytes = grown;
        queue->capacity = capacity;
    }
    if (length > 0)
        memcpy(queue->bytes + queue->tail, bytes, length);
    queue->tail += length;
    return 0;
}

void lgn_copy_queue_consume(struct lgn_copy_queue *queue, size_t length)
{
    queue->head += length;
}

void lgn_copy_queue_free(struct lgn_copy_queue *queue)
{
    free(queue->bytes);
    *queue = (struct lgn_copy_queue){0};
}

void lgn_copy_queue_add(struct lgn_copy_queue *queue, struct lgn_copy_message message,
                        struct lgn_span body)
{
    message.body_length = (uint32_t)body.length;
    queue->has_failed |= body.length > BODY_MAX;
    if (queue->has_failed || lgn_copy_queue_append(queue, &message, sizeof message) < 0 ||
        lgn_copy_queue_append(queue, body.bytes, body.length) < 0)
        return;
    const size_t length = sizeof message + body.length;
    lgn_record_stamp(queue->bytes + queue->tail - length, length);
}

static bool is_number(int64_t number)
{
    return number >= 0 && number <= LGN_STORED_MAX;
}

static bool is_position(int64_t position)
{
    return is_number(position) && position % LGN_FRAME_HEADER == 0;
}

static bool is_sound(const struct lgn_copy_message *message)
{
    if (message->type == LGN_COPY_BEAT)
        return message->position >= 0 && message->end >= 0;
    return message->type >= LGN_COPY_GREETING && message->type < LGN_COPY_TYPES &&
           is_number(message->id) && is_position(message->position) &&
           (is_position(message->end) || message->end == INT64_MAX) &&
           (message->type == LGN_COPY_ANSWER ? is_position(message->next)
                                             : is_number(message->next)) &&
           is_number(message->epoch_ms) && is_position(message->probe.from);
}

int lgn_copy_queue_take(struct lgn_copy_queue *queue, struct lgn_copy_message *message,
                        struct lgn_span *body)
{
    const struct lgn_span bytes = lgn_copy_queue_bytes(queue);
    if (queue->has_failed)
        return lgn_fail_no_memory();
    if (bytes.length < sizeof *message)
        return 0;
    memcpy(message, bytes.bytes, sizeof *message);
    const size_t length = sizeof *message + message->body_length;
    if (message->body_length > BODY_MAX || !is_sound(message))
        return fail_malformed("a message");
    if (bytes.length < length)
        return 0;
    if (!lgn_record_is_intact(bytes.bytes, length))
        return fail_malformed("a message");
    *body = (struct lgn_span){bytes.bytes + sizeof *message, message->body_length};
    lgn_copy_queue_consume(queue, length);
    return 1;
}

/* ---- Bodies ---- */

void lgn_copy_entry_encode(struct lgn_copy_queue *body, const struct lgn_catalog_entry *entry,
                           struct lgn_span events)
{
    const struct lgn_span strings[] = {entry->stripped_channel, entry->original_channel,
                                       entry->source_identity};
    lgn_copy_queue_append(body, entry, LGN_ENTRY_FIXED);
    for (size_t i = 0; i < LGN_COUNT_OF(strings); i++) {
        const uint32_t length = (uint32_t)strings[i].length;
        lgn_copy_queue_append(body, &length, sizeof length);
        lgn_copy_queue_append(body, strings[i].bytes, length);
    }
    lgn_copy_queue_append(body, events.bytes, events.length);
}

int lgn_copy_entry_decode(struct lgn_catalog_entry *entry, struct lgn_span *events,
                          struct lgn_span body)
{
    struct lgn_span *strings[] = {&entry->stripped_channel, &entry->original_channel,
                                  &entry->source_identity};
    size_t at = LGN_ENTRY_FIXED;
    if (body.length < at)
        return fail_malformed("an entry");
    memcpy(entry, body.bytes, at);
    for (size_t i = 0; i < LGN_COUNT_OF(strings); i++) {
        if (body.length - at < sizeof(uint32_t))
            return fail_malformed("an entry");
        const size_t length = (uint32_t)lgn_get_i32(body.bytes + at);
        at += sizeof(uint32_t);
        if (body.length - at < length)
            return fail_malformed("an entry");
        *strings[i] = (struct lgn_span){body.bytes + at, length};
        at += length;
    }
    *events = (struct lgn_span){body.bytes + at, body.length - at};
    return lgn_entry_check(entry) >= 0 && lgn_gap_records_each(*events, NULL, NULL)
               ? 0
               : fail_malformed("an entry");
}

int lgn_copy_entry_check(const struct lgn_catalog_entry *entry,
                         const struct lgn_copy_message *message)
{
    const bool fits = lgn_entry_is_active(entry)
                          ? !(message->flags & LGN_COPY_PURGED) && message->end != INT64_MAX &&
                                message->end >= entry->start_position
                          : message->end == entry->stop_position;
    return fits && entry->id == message->id ? 0 : fail_malformed("an entry");
}

uint64_t lgn_copy_entry_digest(const struct lgn_catalog_entry *entry)
{
    const int64_t fields[] = {entry->control_session_id, entry->correlation_id,
                              entry->start_timestamp,    entry->stop_timestamp,
                              entry->stop_position,      entry->session_id,
                              entry->initial_term_id};
    uint64_t digest = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(fields); i++)
        digest = lgn_random_next(&(struct lgn_random){digest ^ (uint64_t)fields[i]});
    return digest;
}

bool lgn_entries_are_related(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    const struct lgn_catalog_entry *lower = a->start_position < b->start_position ? a : b;
    const int64_t higher_start = lgn_max(a->start_position, b->start_position);
    return a->start_timestamp == b->start_timestamp && a->initial_term_id == b->initial_term_id &&
           a->term_length == b->term_length && a->segment_length == b->segment_length &&
           a->mtu == b->mtu && a->stream_id == b->stream_id &&
           (higher_start == lower->start_position ||
            higher_start == lgn_segment_base(lower, higher_start));
}

int lgn_copy_clock_decode(struct lgn_clock_history *history, struct lgn_span body)
{
    *history = (struct lgn_clock_history){0};
    if (body.length > 0 && body.length <= sizeof *history)
        memcpy(history, body.bytes, body.length);
    history->boot_id = 0; /* It is another host's, or may be. */
    return lgn_clock_history_is_sound(history) ? 0 : fail_malformed("a clock's history");
}

int lgn_copy_hold_decode(struct lgn_hold *hold, struct lgn_span body)
{
    return lgn_hold_decode(hold, body) == 0 ? 0 : fail_malformed("a minimum hold");
}

/* ---- Parcels ---- */

int64_t lgn_parcel_frame_bytes(const struct lgn_frame *frames, int32_t length, int64_t limit)
{
    int64_t at = 0, stored = 0;
    while (at < length) {
        if (at + LGN_FRAME_HEADER > limit)
            return -1;
        const struct lgn_frame *frame = frames + at / LGN_FRAME_HEADER;
        if (frame->length < LGN_FRAME_HEADER || frame->length > length - at)
            return -1;
        const int64_t end = at + lgn_frame_extent(frame->length);
        stored = frame->type == LGN_FRAME_PAD ? at + LGN_FRAME_HEADER : end;
        at = end;
    }
    return at == length && stored <= limit ? stored : -1;
}

int lgn_parcel_check(const void *bytes, size_t length)
{
    const struct lgn_parcel *parcel = bytes;
    if (length < sizeof *parcel || length > LGN_PARCEL_MAX ||
        !lgn_record_is_intact(bytes, length) || parcel->block_count < 0 ||
        parcel->block_count > LGN_READ_BLOCKS_MAX)
        return fail_malformed("a parcel of frames");
    const int64_t rest = (int64_t)(length - sizeof *parcel) -
                         parcel->block_count * (int64_t)sizeof(struct lgn_block);
    const bool is_whole =
        rest >= 0 && is_position(parcel->position) && is_position(parcel->reach) &&
        parcel->length >= 0 && parcel->length <= 1 << 30 &&
        lgn_parcel_frame_bytes(lgn_parcel_frames(parcel), parcel->length, rest) == rest;
    return is_whole ? 0 : fail_malformed("a parcel of frames");
}
