#include "sim/system/model.h"

#include <stdlib.h>

/* How stale a server lets its reading of the wall clock be. */
#define CLOCK_ERROR_NS (LGN_MS / 4)

#define NAME "recording %d:%" PRId64
#define NAME_OF(recording) (recording)->site->host->number, (recording)->id

struct lgn_list sim_recordings;
static struct lgn_list messages;

struct sim_recording *sim_recording_new(struct sim_site *site, struct sim_stream *stream,
                                        int64_t begin)
{
    struct sim_recording *recording = malloc(sizeof *recording);
    *recording = (struct sim_recording){.site = site,
                                        .stream = stream,
                                        .origin = recording,
                                        .id = -1,
                                        .begin = begin,
                                        .lowest_cut = INT64_MAX};
    lgn_list_push(&sim_recordings, recording);
    return recording;
}

struct sim_recording *sim_recording_find(const struct sim_site *site, int64_t id)
{
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (recording->site == site && recording->id == id)
            break;
    return recording;
}

struct sim_recording *sim_recording_pick(bool (*is_wanted)(const struct sim_recording *recording,
                                                           const void *context),
                                         const void *context)
{
    struct sim_recording *picked = NULL, *recording = NULL;
    int candidates = 0;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (recording->id >= 0 && is_wanted(recording, context) && sim_one_in(++candidates))
            picked = recording;
    return picked;
}

struct sim_message *sim_message_up_to(struct sim_message *message, int64_t position)
{
    while (message && message->end > position)
        message = message->previous;
    return message;
}

/* ---- Messages. Each is its number, and then bytes that follow from it. ---- */

static const void *bytes_of(int64_t number, int64_t length)
{
    static uint64_t words[SIM_MESSAGE_MAX / sizeof(uint64_t)];
    words[0] = number;
    for (int64_t i = 1; i * (int64_t)sizeof *words < length; i++)
        words[i] = (number * 1021 + i) * UINT64_C(0x9E3779B97F4A7C15);
    return words;
}

int64_t sim_offer(struct sim_recording *recording, struct lgn_publication *publication,
                  int64_t length)
{
    sim_hold();
    const int64_t number = messages.count;
    const int64_t end = lgn_offer(publication, bytes_of(number, length), length);
    if (end >= 0) {
        struct sim_message *message = malloc(sizeof *message);
        *message =
            (struct sim_message){.previous = recording->offered,
                                 .origin = recording->origin,
                                 .site = recording->site,
                                 .number = number,
                                 .length = length,
                                 .end = end,
                                 .offered_ns = sim.now_ns,
                                 .offered_epoch_ms = (lgn_epoch_ns() - CLOCK_ERROR_NS) / LGN_MS};
        lgn_list_push(&messages, message);
        recording->site->recorded_bytes +=
            end - lgn_max(sim_end_of(recording->offered), recording->begin);
        recording->offered = message;
    }
    sim_release();
    return end;
}

int64_t sim_message_count(void)
{
    return messages.count;
}

struct sim_message *sim_message_numbered(int64_t number)
{
    return messages.items[number];
}

struct sim_message *sim_message_beginning(const void *bytes)
{
    struct sim_message *message = lgn_list_at(&messages, lgn_get_i64(bytes));
    return message &&
                   memcmp(bytes, bytes_of(message->number, SIM_MESSAGE_MARK), SIM_MESSAGE_MARK) == 0
               ? message
               : NULL;
}

struct sim_message *sim_message_continuing(const void *bytes)
{
    /* The inverse of the factor in bytes_of(). */
    return lgn_list_at(&messages, lgn_get_i64(bytes) * UINT64_C(0xF1DE83E19937733D) / 1021);
}

struct sim_message *sim_identify(const struct lgn_message *delivered)
{
    struct sim_message *message = delivered->length < SIM_MESSAGE_MIN
                                      ? NULL
                                      : lgn_list_at(&messages, lgn_get_i64(delivered->data));
    sim_require(message && message->length == (int64_t)delivered->length &&
                    memcmp(delivered->data, bytes_of(message->number, message->length),
                           message->length) == 0,
                "was given %zu bytes up to %" PRId64 " that nobody published", delivered->length,
                delivered->position);
    sim_require(message->end == delivered->position,
                "was given the message up to %" PRId64 " as if it ended at %" PRId64, message->end,
                delivered->position);
    return message;
}

/* ---- What is kept ---- */

void sim_confirm(struct sim_recording *recording, struct sim_message *message,
                 enum lgn_promise promise)
{
    if (sim_end_of(message) > sim_end_of(recording->kept))
        recording->kept = message;
    if ((promise == LGN_DURABLE || strcmp(recording->site->sync, "always") == 0) &&
        sim_end_of(message) > sim_end_of(recording->durable))
        recording->durable = message;
}

void sim_may_cut(struct sim_recording *recording, int64_t position)
{
    recording->cuts++;
    recording->lowest_cut = lgn_min(recording->lowest_cut, position);
    recording->kept = sim_message_up_to(recording->kept, position);
    recording->durable = sim_message_up_to(recording->durable, position);
}

void sim_note_truncation(struct sim_recording *recording, int64_t position, bool has_cut)
{
    recording->cuts++; /* For a reading that began while it was under way. */
    /* One that cuts nothing leaves what was never recorded to be rescued. */
    for (; sim_end_of(recording->offered) > position;
         recording->offered = recording->offered->previous)
        if (has_cut)
            recording->offered->truncated_ns = sim.now_ns;
}

void sim_note_power_cut(struct sim_site *site)
{
    site->power_cuts++;
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (recording->site == site)
            sim_may_cut(recording, sim_end_of(recording->durable));
}

/* ---- Judging ---- */

bool sim_is_disturbed(const struct sim_recording *recording)
{
    if (recording->is_copy &&
        (recording->origin->deletable_up_to > 0 || sim_has_retention(recording->origin->site)))
        return true; /* While it is empty, it begins again where its source does. */
    return recording->cuts > 0 || recording->deletable_up_to > 0 || recording->may_be_purged ||
           recording->is_in_doubt || recording->damaged || recording->site->is_harmed ||
           sim_has_retention(recording->site);
}

static bool may_be_deleted_there(const struct sim_recording *recording,
                                 const struct sim_message *message)
{
    const struct sim_site *site = recording->site;
    return recording->may_be_purged || message->end <= recording->deletable_up_to ||
           (site->retain_bytes && site->recorded_bytes > site->retain_bytes) ||
           (site->retain_age_ns &&
            sim.now_ns - message->offered_ns > site->retain_age_ns - 10 * LGN_MS) ||
           (site->keeps_room && site->was_full);
}

/* A copy lacks what had gone before it was made. */
bool sim_may_be_deleted(const struct sim_recording *recording, const struct sim_message *message)
{
    return may_be_deleted_there(recording, message) ||
           (recording->is_copy && may_be_deleted_there(recording->origin, message));
}

static bool is_owed(const struct sim_reading *reading, const struct sim_message *message)
{
    return sim_end_of(message) > reading->begin && !sim_may_be_deleted(reading->recording, message);
}

struct sim_reading sim_reading_begin(struct sim_recording *recording, int64_t from)
{
    return (struct sim_reading){.recording = recording,
                                .began_ns = sim.now_ns,
                                .begin = recording->begin,
                                .from = from,
                                .promised = recording->kept,
                                .cuts = recording->cuts};
}

struct sim_message *sim_still_promised(const struct sim_reading *reading)
{
    const struct sim_recording *recording = reading->recording;
    int64_t limit = recording->cuts == reading->cuts ? INT64_MAX : recording->lowest_cut;
    /* Only the index shows that a deleted segment was there. It may be behind after a power cut or
     * during a change, and it may have been deleted too. */
    if (recording->is_damage_wide &&
        (recording->site->power_cuts > 0 || recording->site->is_harmed || recording->is_in_doubt))
        limit = lgn_min(limit, lgn_align_down(recording->damaged->end - 1, SIM_TERM_LENGTH));
    return sim_message_up_to(reading->promised, limit);
}

void sim_reading_take(struct sim_reading *reading, struct sim_message *message)
{
    const struct sim_recording *recording = reading->recording;
    const struct sim_message *previous = message->previous, *promised = sim_still_promised(reading);
    sim_require(message->origin == recording->origin, NAME " gave another's message",
                NAME_OF(recording));
    sim_require(!reading->last || previous == reading->last,
                NAME " went from its message up to %" PRId64 " to one that does not follow that, "
                     "up to %" PRId64,
                NAME_OF(recording), reading->last->end, message->end);
    sim_require(message->end > reading->from, NAME " gave a message from before %" PRId64,
                NAME_OF(recording), reading->from);
    /* A new subscription to a channel joins a dead writer's stream wherever that has got to. */
    const bool may_have_joined_late = recording->stream->is_by_channel && !recording->origin->kept;
    sim_require(reading->last || reading->from < 0 || may_have_joined_late ||
                    sim_end_of(previous) <= reading->from || !is_owed(reading, previous),
                NAME " left out the message up to %" PRId64, NAME_OF(recording), previous->end);
    sim_require(!promised || message == promised || message->end < promised->end ||
                    sim_end_of(previous) >= promised->end,
                NAME " has another message in place of the one up to %" PRId64, NAME_OF(recording),
                promised->end);
    sim_require(recording->is_copy || !message->truncated_ns ||
                    message->truncated_ns > reading->began_ns,
                NAME " gave the message up to %" PRId64 ", which was truncated", NAME_OF(recording),
                message->end);
    if (!reading->first)
        reading->first = message;
    reading->last = message;
    reading->count++;
}

void sim_reading_end(const struct sim_reading *reading, int64_t up_to)
{
    const struct sim_message *promised = sim_message_up_to(sim_still_promised(reading), up_to);
    const int64_t reached = reading->last ? reading->last->end : reading->from;
    sim_require(reached < 0 || reached >= sim_end_of(promised) ||
                    (!reading->last && !is_owed(reading, promised)),
                NAME " ended in silence at %" PRId64 ", though it had kept all up to %" PRId64,
                NAME_OF(reading->recording), reached, promised->end);
}

void sim_judge_entry(const struct sim_reading *reading, const struct lgn_recording_info *entry)
{
    const struct sim_recording *recording = reading->recording;
    struct sim_message *promised = sim_still_promised(reading);
    if (!entry) {
        sim_require(promised ? !is_owed(reading, promised)
                             : recording->may_be_purged || sim_has_retention(recording->site) ||
                                   recording->site->is_harmed,
                    NAME " has gone from the catalog", NAME_OF(recording));
        return;
    }
    sim_require(!recording->is_purged || recording->site->is_harmed,
                NAME " is back after its purge", NAME_OF(recording));
    sim_require(entry->stream_id == recording->stream->id, NAME " is of another stream now",
                NAME_OF(recording));
    sim_require(entry->stop_position == -1 || entry->stop_position >= sim_end_of(promised),
                NAME " stops at %" PRId64 ", though it had kept all up to %" PRId64,
                NAME_OF(recording), entry->stop_position, promised->end);
    sim_require(entry->start_position >= recording->least_start,
                NAME " starts at %" PRId64 ", though that was moved up to %" PRId64,
                NAME_OF(recording), entry->start_position, recording->least_start);
    const struct sim_message *gone = sim_message_up_to(promised, entry->start_position);
    sim_require(!is_owed(reading, gone), NAME " has lost its start, up to %" PRId64,
                NAME_OF(recording), entry->start_position);
}
