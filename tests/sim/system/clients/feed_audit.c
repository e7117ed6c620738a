#include <stdlib.h>

#include "sim/system/clients/feed.h"
#include "wire/gap_text.h"

struct audit {
    struct sim_feed *feed;
    struct sim_session session;
    struct lgn_list entries, gaps;
    const struct sim_message *last; /* Of the recording being replayed. */
    int standing_count;
    bool is_recording;
    int64_t deadline_ns;
};

static void keep_entry(void *context, const struct lgn_recording_info *info)
{
    struct audit *audit = context;
    sim_trace("sees recording %" PRId64 " of session %d, from %" PRId64 " to %" PRId64,
              info->recording_id, info->session_id, info->start_position, info->stop_position);
    *(struct lgn_recording_info *)lgn_list_push_new(&audit->entries, sizeof *info) = *info;
}

static void keep_gap(void *context, const struct lgn_gap *gap)
{
    struct audit *audit = context;
    sim_trace("sees a %s gap of cause %d in session %d, from %" PRId64 " to %" PRId64,
              gap->is_known ? "known" : "possible", gap->cause, gap->session_id, gap->from_position,
              gap->to_position);
    *(struct lgn_gap *)lgn_list_push_new(&audit->gaps, sizeof *gap) = *gap;
}

static void judge_standing(void *context, const struct lgn_standing_info *info)
{
    struct audit *audit = context;
    audit->standing_count++;
    /* The last end of stream may still be on its way. */
    audit->is_recording = info->state == LGN_STANDING_RECORDING && sim.now_ns < audit->deadline_ns;
    sim_require(info->state == LGN_STANDING_WAITING || audit->is_recording ||
                    audit->session.site->is_harmed,
                "the standing recording is left in state %d: %s", info->state, info->problem);
}

/* ---- One message ---- */

static int64_t overlap(int64_t from, int64_t to, int64_t other_from, int64_t other_to)
{
    return lgn_max(lgn_min(to, other_to) - lgn_max(from, other_from), 0);
}

/* Where a session has recordings, a gap must name it, unless the last was stopped by request and a
 * crash came before the next began. */
static bool is_reported(const struct audit *audit, const struct sim_feed_session *published,
                        int64_t from, int64_t to)
{
    const int32_t session_id = published->recording.session_id;
    int64_t stop = -1;
    const struct lgn_recording_info *entry;
    LGN_LIST_EACH (entry, &audit->entries)
        if (entry->session_id == session_id)
            stop = lgn_max(stop, entry->stop_position);
    const bool is_recorded = stop >= 0 && !(stop == published->stopped_at && from >= stop &&
                                            audit->session.site->archive != published->archive);
    const struct lgn_gap *gap;
    LGN_LIST_EACH (gap, &audit->gaps)
        if (lgn_gap_names_session(gap)
                ? gap->session_id == session_id &&
                      overlap(from, to, gap->from_position,
                              gap->to_position < 0 ? INT64_MAX : gap->to_position)
                : !is_recorded)
            return true;
    return false;
}

static bool has_any_recorded(const struct audit *audit, int32_t session_id)
{
    const struct lgn_recording_info *entry;
    LGN_LIST_EACH (entry, &audit->entries)
        if (entry->session_id == session_id && entry->stop_position > entry->start_position)
            return true;
    return false;
}

/* The sender's log is sure to hold a term, but only for a recorder that it has heard from. */
static bool may_be_lost(const struct audit *audit, const struct sim_feed_session *published,
                        int64_t from)
{
    const struct sim_stream *stream = &audit->feed->stream;
    const struct sim_site *site = stream->archive;
    if (site->drops_when_full && site->was_full)
        return true;
    if (stream->path != SIM_REMOTE)
        return site->memory_losses != published->memory_losses;
    return published->driver != stream->publisher->driver ||
           (audit->feed->can_outrun &&
            (published->recording.offered->end - from > SIM_TERM_LENGTH ||
             (sim_world.faults_begun > 0 &&
              !has_any_recorded(audit, published->recording.session_id))));
}

/* A session that no recorder ever heard of, while one was listening, can leave no trace. */
static bool may_be_unheard(const struct audit *audit, const struct sim_feed_session *published)
{
    const struct lgn_recording_info *entry;
    LGN_LIST_EACH (entry, &audit->entries)
        if (entry->session_id == published->recording.session_id)
            return false;
    return audit->feed->can_outrun && (sim_world.faults_begun > 0 || sim.fabric.faults.loss > 0);
}

static void judge_message(const struct audit *audit, const struct sim_feed_session *published,
                          const struct sim_message *message)
{
    const int32_t session_id = published->recording.session_id;
    const int64_t from = lgn_max(sim_end_of(message->previous), published->recording.begin);
    int64_t recorded = 0;
    const struct lgn_recording_info *entry;
    LGN_LIST_EACH (entry, &audit->entries)
        if (entry->session_id == session_id) {
            const int64_t length =
                overlap(from, message->end, entry->start_position, entry->stop_position);
            /* After a rescue that was put off, a session is taken again from its beginning. */
            const bool is_again = audit->session.site->was_full &&
                                  audit->feed->stream.path == SIM_REMOTE &&
                                  entry->start_position == published->recording.begin;
            recorded = is_again ? lgn_max(recorded, length) : recorded + length;
        }
    sim_require(recorded <= message->end - from,
                "session %d's message up to %" PRId64 " is recorded twice", session_id,
                message->end);
    if (recorded == message->end - from || sim_may_be_deleted(&published->recording, message) ||
        may_be_unheard(audit, published))
        return;
    sim_require(is_reported(audit, published, from, message->end),
                "session %d's message up to %" PRId64 " is lost in silence", session_id,
                message->end);
    sim_require(may_be_lost(audit, published, from),
                "session %d's message up to %" PRId64 " is lost, though it could have been healed",
                session_id, message->end);
}

/* ---- The whole ---- */

static void judge_gap(const struct audit *audit, const struct lgn_gap *gap)
{
    sim_require(sim_world.faults_begun > 0 ||
                    (gap->cause == LGN_GAP_LATE_JOIN && audit->feed->can_outrun),
                "there is a gap with no fault to blame");
    const struct lgn_recording_info *entry;
    LGN_LIST_EACH (entry, &audit->entries)
        sim_require(!gap->is_known || entry->session_id != gap->session_id ||
                        !overlap(gap->from_position, gap->to_position, entry->start_position,
                                 entry->stop_position),
                    "what recording %" PRId64 " has is called lost", entry->recording_id);
}

static void take(void *context, const struct lgn_message *delivered)
{
    struct audit *audit = context;
    const struct sim_message *message = sim_identify(delivered);
    sim_require(!audit->last || message->previous == audit->last,
                "a recording of the feed went from %" PRId64 " to %" PRId64, audit->last->end,
                message->end);
    audit->last = message;
}

static void replay(struct audit *audit, const struct lgn_recording_info *entry)
{
    struct lgn_replay *replay = NULL;
    audit->last = NULL;
    int rc = lgn_archive_replay(audit->session.archive, entry->recording_id, NULL, &replay);
    while (rc >= 0 && (rc = lgn_replay_poll(replay, take, audit, 64)) >= 0)
        sim_require(rc > 0 || lgn_replay_wait(replay, 4 * SIM_TIMEOUT_NS) == 0, "a replay hangs");
    if (rc != -ENODATA)
        sim_succeeds(&audit->session, rc, sim_has_retention(audit->session.site));
    lgn_replay_close(replay);
}

void sim_audit_feed(void *argument)
{
    struct sim_feed *feed = argument;
    struct audit audit = {.feed = feed};
    struct sim_session *session = &audit.session;
    sim_session_open(session, feed->stream.archive);
    for (audit.deadline_ns = sim.now_ns + LGN_SECOND;; sim_sleep(100 * LGN_MS)) {
        audit.standing_count = 0;
        sim_succeeds(session, lgn_archive_list_standing(session->archive, judge_standing, &audit),
                     false);
        if (!audit.is_recording)
            break;
    }
    sim_succeeds(session,
                 lgn_archive_list(session->archive, LGN_LIST_OPTIONS(.stream_id = SIM_FEED_STREAM),
                                  keep_entry, &audit),
                 false);
    sim_succeeds(session,
                 lgn_archive_list_gaps(session->archive,
                                       LGN_GAP_OPTIONS(.stream_id = SIM_FEED_STREAM), keep_gap,
                                       &audit),
                 false);
    sim_require(audit.standing_count == 1 || !feed->is_standing, "the standing recording has gone");

    const struct sim_feed_session *published;
    const struct lgn_recording_info *entry;
    const struct lgn_gap *gap;
    if (!session->site->is_harmed) {
        LGN_LIST_EACH (published, &feed->sessions)
            for (const struct sim_message *message = published->recording.offered; message;
                 message = message->previous)
                judge_message(&audit, published, message);
        LGN_LIST_EACH (gap, &audit.gaps)
            judge_gap(&audit, gap);
        LGN_LIST_EACH (entry, &audit.entries)
            replay(&audit, entry);
    }
    sim_session_close(session);
}
