/* The promises, as a model that judges what clients are given.
 *
 * Each message names the one before it in its recording, so "once, in order and with no hole" is
 * one comparison, even where a truncation and an extension have put two messages at one position.
 */
#pragma once

#include <longeron/archive.h>

#include "sim/system/world.h"

enum { SIM_MESSAGE_MIN = 8, SIM_MESSAGE_MARK = 16, SIM_MESSAGE_MAX = SIM_TERM_LENGTH / 8 };

struct sim_message {
    struct sim_message *previous;
    struct sim_recording *origin;
    const struct sim_site *site; /* That was to record it. */
    int64_t number, length, end;
    int64_t offered_ns, offered_epoch_ms;
    int64_t truncated_ns; /* When its truncation was confirmed, or 0. */
};

struct sim_recording {
    struct sim_site *site;
    struct sim_stream *stream;
    struct sim_recording *origin; /* Itself, or the one that it copies or continues. */
    int64_t id;                   /* -1 until it is known. */
    int32_t session_id;
    int64_t begin; /* Nothing before this position was ever in it. */

    /* The last message that was offered to it, called recorded, and called durable. */
    struct sim_message *offered, *kept, *durable;
    bool is_copy, was_live; /* One that took the live stream may have more than its source. */
    bool was_revoked;
    bool is_stopping;        /* Its writer has not seen it stop. */
    int64_t active_since_ns; /* While its writer knows it to be recording, or 0. */

    /* What may have been taken from it, since a request was made or the power failed. */
    int cuts, extensions;
    int64_t lowest_cut, deletable_up_to;
    bool may_be_purged;
    bool is_in_doubt; /* A change went unanswered, and may yet be made. */

    /* What has been, since the answer came. */
    int64_t least_start;
    bool is_purged;

    const struct sim_message *damaged;
    bool is_damage_wide; /* It reaches past that message. */
};

/* One reader's progress through one recording. */
struct sim_reading {
    struct sim_recording *recording;
    int64_t began_ns;
    int64_t begin; /* The recording's, then. */
    int64_t from;  /* -1 if it may begin anywhere. */
    struct sim_message *promised, *first, *last;
    int cuts;
    int64_t count;
};

extern struct lgn_list sim_recordings;

struct sim_recording *sim_recording_new(struct sim_site *site, struct sim_stream *stream,
                                        int64_t begin);
struct sim_recording *sim_recording_find(const struct sim_site *site, int64_t id);

/* Any whose id is known and that is wanted, or NULL. */
struct sim_recording *sim_recording_pick(bool (*is_wanted)(const struct sim_recording *recording,
                                                           const void *context),
                                         const void *context);

/* The message, or the latest before it, that ends at or before a position. NULL is fine. */
struct sim_message *sim_message_up_to(struct sim_message *message, int64_t position);

static inline int64_t sim_end_of(const struct sim_message *message)
{
    return message ? message->end : 0;
}

/* ---- What writers and faults tell it ---- */

/* Offers the recording's next message. Returns as lgn_offer(). */
int64_t sim_offer(struct sim_recording *recording, struct lgn_publication *publication,
                  int64_t length);

void sim_confirm(struct sim_recording *recording, struct sim_message *message,
                 enum lgn_promise promise);
void sim_may_cut(struct sim_recording *recording, int64_t position);
void sim_note_truncation(struct sim_recording *recording, int64_t position, bool has_cut);
void sim_note_power_cut(struct sim_site *site);

/* ---- What it judges ---- */

/* Whether a request, a rule or damage can be why a request about it fails. */
bool sim_is_disturbed(const struct sim_recording *recording);

/* Whether someone has asked for its deletion, or a rule allows it. */
bool sim_may_be_deleted(const struct sim_recording *recording, const struct sim_message *message);

int64_t sim_message_count(void);
struct sim_message *sim_message_numbered(int64_t number);

/* The message whose first SIM_MESSAGE_MARK bytes these are, or NULL. */
struct sim_message *sim_message_beginning(const void *bytes);

/* The message of which these are eight bytes, from a multiple of 32 on but not its first; or NULL.
 */
struct sim_message *sim_message_continuing(const void *bytes);

/* Fails unless the bytes are those of a message that was published, at its position. */
struct sim_message *sim_identify(const struct lgn_message *delivered);

struct sim_reading sim_reading_begin(struct sim_recording *recording, int64_t from);

/* The last message that was confirmed when it began, and that nothing may have taken since. */
struct sim_message *sim_still_promised(const struct sim_reading *reading);

void sim_reading_take(struct sim_reading *reading, struct sim_message *message);

/* The reader has been told that it has everything up to this position. */
void sim_reading_end(const struct sim_reading *reading, int64_t up_to);

/* Of a catalog entry, or NULL for none, that was asked for when the reading began. */
void sim_judge_entry(const struct sim_reading *reading, const struct lgn_recording_info *entry);
