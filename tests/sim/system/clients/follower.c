#include "sim/system/clients/clients.h"

struct following {
    struct sim_follower *follower;
    struct lgn_catch_up *catch_up;
    bool may_hold_back; /* It resumed from a cursor alone. */

    /* What had been recorded a while ago. */
    struct sim_reading due[SIM_FOLLOWED_MAX];
    int due_count;
    int64_t due_since_ns;
};

static struct sim_reading *reading_of(struct sim_follower *follower,
                                      struct sim_recording *recording)
{
    for (int i = 0; i < follower->reading_count; i++)
        if (follower->readings[i].recording == recording)
            return &follower->readings[i];
    sim_require(follower->reading_count < SIM_FOLLOWED_MAX, "too many recordings");
    /* It runs ahead of its reader, so nothing is known of when a message was taken. */
    follower->readings[follower->reading_count] =
        (struct sim_reading){.recording = recording, .begin = recording->begin};
    return &follower->readings[follower->reading_count++];
}

/* With two places in it, a cursor has no room to tell that messages were replaced. Nor does it show
 * which run of another recording was read, once the earlier ones have been purged. */
static bool is_beyond_cursor(const struct sim_follower *follower,
                             const struct sim_recording *recording)
{
    return follower->keeps_cursor_alone &&
           (recording->cuts > 0 || (recording->extensions > 0 && sim_is_disturbed(recording)));
}

/* A rescue, or a second subscription to a channel, records a session that no writer asked it to. */
static bool is_unasked(const struct sim_follower *follower, int64_t id)
{
    const struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (recording->id == id && !recording->is_copy &&
            recording->stream->id == follower->stream->id)
            return false;
    return true;
}

static void take(void *context, const struct lgn_message *delivered)
{
    struct following *following = context;
    struct sim_follower *follower = following->follower;
    follower->cursor = lgn_catch_up_cursor(following->catch_up);
    struct sim_message *message = sim_identify(delivered);
    struct sim_reading *reading = reading_of(follower, message->origin);
    /* A new subscription to the channel has recorded the end of a session that was then truncated.
     */
    if (follower->stream->is_by_channel && message->truncated_ns &&
        message->previous != reading->last)
        return;
    const int64_t id = lgn_catch_up_recording_id(following->catch_up);
    sim_require(message->origin->id < 0 || message->origin->id == id || is_unasked(follower, id),
                "was given a message of recording %" PRId64 " as one of %" PRId64,
                message->origin->id, id);
    /* It was rescued, and its first recording has gone on with other messages. */
    if (message->origin->id >= 0 && message->origin->id != id &&
        sim_message_up_to(message->origin->offered, message->end) != message)
        return;
    if (follower->keeps_cursor_alone) {
        if (sim_message_up_to(reading->last, message->end) == message)
            return;
        if (is_beyond_cursor(follower, message->origin) && message->previous != reading->last) {
            reading->last = NULL;
            reading->from = -1;
        }
    }
    int *holes_told = &follower->holes_told[id % SIM_IDS_MAX];
    if (*holes_told > 0 && sim_end_of(message->previous) > sim_end_of(reading->last)) {
        --*holes_told;
        reading->last = NULL;
        reading->from = -1;
    }
    if (reading->last && message->previous != reading->last &&
        follower->gaps_met < follower->gaps_told) {
        follower->gaps_met++;
        reading->last = NULL;
        reading->from = -1;
    }
    sim_reading_take(reading, message);
}

static void note_gap(void *context, const char *text)
{
    struct following *following = context;
    sim_trace("is told of a gap: %s", text);
    following->follower->gaps_told++;
    following->due_count = 0; /* It may go back, and read again what was due. */
}

/* Only a gap that it asked to skip may come between two of its messages. */
static void note_missing(void *context, const struct lgn_gap *gap)
{
    struct sim_follower *follower = ((struct following *)context)->follower;
    sim_trace("goes past a gap from %" PRId64 " to %" PRId64, gap->from_position, gap->to_position);
    follower->cursor = lgn_catch_up_cursor(((struct following *)context)->catch_up);
    const bool skips = follower->flags & LGN_CATCH_UP_SKIP_GAPS;
    const int64_t id = gap->next_recording_id >= 0 ? gap->next_recording_id : gap->recording_id;
    if (id >= 0)
        follower->holes_told[id % SIM_IDS_MAX] += gap->is_known && skips;
    follower->has_skipped_damage |= gap->cause == LGN_GAP_DAMAGE;
}

static void note_passed(void *context, const struct lgn_passed_recording *passed)
{
    struct sim_follower *follower = ((struct following *)context)->follower;
    if (passed->stop_position >= 0)
        sim_trace("leaves recording %" PRId64 " at %" PRId64, passed->cursor.recording_id,
                  passed->cursor.position);
    size_t i = 0;
    while (i < follower->passed_count &&
           follower->passed[i].cursor.recording_id != passed->cursor.recording_id)
        i++;
    sim_require(i < SIM_FOLLOWED_MAX, "too many recordings");
    follower->passed[i] = *passed;
    follower->passed_count = lgn_max(follower->passed_count, i + 1);
}

static bool is_followed(const struct sim_recording *recording, const struct sim_stream *stream)
{
    return recording->stream->id == stream->id && !recording->is_copy;
}

static bool is_disturbed(const struct sim_stream *stream)
{
    const struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (is_followed(recording, stream) && sim_is_disturbed(recording))
            return true;
    return false;
}

static bool lacks_promised(struct sim_follower *follower, const struct sim_reading *then)
{
    struct sim_recording *recording = then->recording;
    const struct sim_message *owed = sim_still_promised(then);
    return is_followed(recording, follower->stream) && owed &&
           sim_end_of(reading_of(follower, recording)->last) < owed->end &&
           !sim_may_be_deleted(recording, owed) &&
           !(recording->damaged && follower->has_skipped_damage) &&
           !is_beyond_cursor(follower, recording);
}

/* A recording of which it lacks something that is kept, or NULL. */
static const struct sim_recording *find_unread(struct sim_follower *follower)
{
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings) {
        const struct sim_reading now = sim_reading_begin(recording, 0);
        if (lacks_promised(follower, &now))
            break;
    }
    return recording;
}

/* Whether there is a message that it has not been given, which a gap needs. */
static bool lacks_any(struct sim_follower *follower)
{
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (is_followed(recording, follower->stream) &&
            reading_of(follower, recording)->last != recording->offered)
            return true;
    return false;
}

/* While all is calm, no publisher's messages wait for another to send or to end. */
static void check_nobody_is_held_back(struct following *following)
{
    if (following->may_hold_back || sim.now_ns < following->due_since_ns + SIM_RECOVERY_NS)
        return;
    for (int i = 0; i < following->due_count && sim_is_calm_since(following->due_since_ns); i++)
        sim_require(!lacks_promised(following->follower, &following->due[i]),
                    "recording %" PRId64 " is held back at %" PRId64,
                    following->due[i].recording->id,
                    sim_end_of(reading_of(following->follower, following->due[i].recording)->last));
    following->due_since_ns = sim.now_ns;
    following->due_count = 0;
    struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (is_followed(recording, following->follower->stream) &&
            following->due_count < SIM_FOLLOWED_MAX)
            following->due[following->due_count++] = sim_reading_begin(recording, 0);
}

/* Until its own time is up; or, once all is calm for good, until it has everything. */
static int read_on(struct following *following)
{
    struct sim_follower *follower = following->follower;
    const bool leaves = !sim_world.is_winding_down && !sim_one_in(3);
    int64_t deadline_ns = leaves ? sim.now_ns + sim_between(10 * LGN_MS, LGN_SECOND) : INT64_MAX;
    while (sim.now_ns < deadline_ns) {
        const int count =
            lgn_catch_up_poll(following->catch_up, take, following, sim_between(1, 64));
        if (count < 0)
            return count;
        check_nobody_is_held_back(following);
        if (sim_world.is_winding_down && !leaves) {
            deadline_ns = lgn_min(deadline_ns, sim.now_ns + 2 * SIM_RECOVERY_NS);
            if ((follower->has_finished = !find_unread(follower)))
                return 0;
        }
        if (count == 0)
            lgn_catch_up_wait(following->catch_up, lgn_min(deadline_ns - sim.now_ns, 250 * LGN_MS));
    }
    const struct sim_recording *unread = find_unread(follower);
    sim_require(leaves || !unread, "it is never given the rest of recording %" PRId64, unread->id);
    return 0;
}

void sim_follow(void *argument)
{
    struct sim_follower *follower = argument;
    struct following following = {.follower = follower,
                                  .may_hold_back =
                                      follower->keeps_cursor_alone && follower->cursor.position > 0,
                                  .due_since_ns = sim.now_ns + LGN_SECOND - SIM_RECOVERY_NS};
    struct sim_stream *stream = follower->stream;
    struct sim_session session;
    const struct lgn_archive_options archive = sim_archive_options(&session, stream->archive);
    const struct lgn_client_options client = sim_client_options();
    const struct lgn_cursor cursor = follower->cursor;
    stream->is_read = true;
    sim_step("catches up with stream %d from %" PRId64 ":%" PRId64 ", with flags %d%s", stream->id,
             cursor.recording_id, cursor.position, (int)follower->flags,
             follower->keeps_cursor_alone ? " and no places" : "");
    int rc = lgn_catch_up_open(
        &following.catch_up,
        LGN_CATCH_UP_OPTIONS(.client = &client, .archive = &archive, .channel = stream->channel,
                             .stream_id = stream->id, .recording_id = cursor.recording_id,
                             .position = cursor.position, .start_epoch_ms = cursor.start_epoch_ms,
                             .flags = follower->flags, .on_gap = note_gap,
                             .on_pass = follower->keeps_cursor_alone ? NULL : note_passed,
                             .on_missing = note_missing, .context = &following,
                             .passed = follower->passed, .passed_count = follower->passed_count));
    if (rc == 0)
        rc = read_on(&following);
    sim_trace("has read up to %" PRId64 ":%" PRId64, follower->cursor.recording_id,
              follower->cursor.position);
    /* Told of a loss, it goes no further. */
    sim_require(rc != -ENOLINK || !(follower->flags & LGN_CATCH_UP_SKIP_GAPS),
                "it failed at a gap that it was to skip");
    if (!sim_succeeds(&session, rc,
                      is_disturbed(stream) || (rc == -ENOLINK && lacks_any(follower))))
        follower->has_finished = rc == -ERANGE || rc == -EREMOTEIO || rc == -ENOLINK;
    lgn_catch_up_close(following.catch_up);
}
