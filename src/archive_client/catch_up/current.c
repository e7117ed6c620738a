#include "archive_client/catch_up/current.h"

#include <inttypes.h>

#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/catch_up/role.h"
#include "archive_client/replay/gaps.h"
#include "archive_client/replay/replay.h"
#include "base/text.h"

enum { BATCH = 1024 };

void lgn_current_set(struct lgn_current_recording *current,
                     const struct lgn_known_recording *recording)
{
    const struct lgn_cursor *place = &recording->left.cursor;
    current->recording = *recording;
    current->recording.is_open = true;
    current->position = place->position;
    current->fingerprint = lgn_is_fingerprint(place->start_epoch_ms) ? place->start_epoch_ms : 0;
    current->finished_at = -1;
    current->is_end_new = !recording->was_left_somewhere && recording->left.stop_epoch_ms <= 0;
}

void lgn_current_move_to(struct lgn_current_recording *current, int64_t position)
{
    if (position != current->position)
        current->fingerprint = 0;
    current->position = position;
}

int lgn_current_report_gap(struct lgn_current_recording *current, bool is_owed, const char *gap)
{
    const int rc = lgn_catch_up_report_purge(current->connection, is_owed, gap);
    if (rc == 0)
        current->recording.wants_beginning = false;
    return rc;
}

/* ---- Asking the archive ---- */

static void take_description(void *context, const struct lgn_recording_info *info)
{
    struct lgn_current_recording *current = context;
    current->now = *info;
    current->now.channel = current->now.stripped_channel = current->now.source = NULL;
    current->was_recorded_locally = strcmp(info->source, "aeron:ipc") == 0;
    if (lgn_uri_parse(&current->recorded_channel, lgn_span_of(info->stripped_channel)) < 0)
        lgn_uri_parse(&current->recorded_channel, lgn_span_of("aeron:udp")); /* Leads nowhere. */
}

static int describe(struct lgn_current_recording *current, int64_t recording_id)
{
    return LGN_CATCH_UP_ASK(current->connection, lgn_archive_describe_async, recording_id,
                            take_description, current);
}

int lgn_current_fail_foreign(int64_t recording_id)
{
    return lgn_fail(-ERANGE,
                    "the recording %" PRId64 " that was being read is not in this archive; use the "
                    "archive that the cursor came from, or begin again with no cursor",
                    recording_id);
}

struct purged_search {
    struct lgn_current_recording *current;
    int64_t recording_id;
};

static void take_purged(void *context, const struct lgn_recording_info *info)
{
    const struct purged_search *search = context;
    if (info->recording_id != search->recording_id)
        return;
    search->current->is_purged = info->stop_position >= 0;
    take_description(search->current, info);
}

int lgn_current_describe_even_if_purged(struct lgn_current_recording *current, int64_t recording_id)
{
    current->is_purged = false;
    int rc = describe(current, recording_id);
    if (rc != -ENOENT)
        return rc;
    /* This lists one if the archive has had that recording or a later one. */
    struct purged_search search = {current, recording_id};
    rc = LGN_CATCH_UP_ASK(current->connection, lgn_archive_list_with_purged_async,
                          LGN_LIST_OPTIONS(.from = recording_id, .count = 1), NULL, take_purged,
                          &search);
    if (rc < 0 || current->is_purged)
        return (int)lgn_min(rc, 0);
    return rc == 0 && current->connection->archive->is_longeron
               ? lgn_current_fail_foreign(recording_id)
               : -ENOENT;
}

int lgn_current_ask_recorded(struct lgn_current_recording *current, int64_t recording_id,
                             int64_t *recorded)
{
    return LGN_CATCH_UP_ASK(current->connection, lgn_archive_position_async, recording_id,
                            LGN_POSITION_RECORDED, recorded);
}

int lgn_current_ask_runs(struct lgn_current_recording *current, struct lgn_archive_runs *runs)
{
    const uint32_t author = lgn_fingerprint_author(current->fingerprint);
    return LGN_CATCH_UP_ASK(current->connection, lgn_archive_runs_async, current->recording.id,
                            current->position, author & LGN_BY_SESSION ? 0 : author, runs);
}

int lgn_current_describe_named(struct lgn_current_recording *current)
{
    const struct lgn_catch_up_options *options = current->connection->options;
    if (!options->channel)
        return describe(current, options->recording_id);
    const int rc = lgn_current_describe_even_if_purged(current, options->recording_id);
    if (rc != -ENOENT)
        return rc;
    /* Its turn will report the gap. */
    current->now = (struct lgn_recording_info){.recording_id = options->recording_id,
                                               .start_epoch_ms = options->start_epoch_ms};
    return 1;
}

int lgn_current_set_named(struct lgn_current_recording *current)
{
    const struct lgn_catch_up_options *options = current->connection->options;
    int64_t recorded = INT64_MAX;
    if (options->position &&
        !lgn_fingerprint_has_start(options->start_epoch_ms, current->now.start_epoch_ms))
        return lgn_current_fail_foreign(options->recording_id);
    /* A cursor can be past the end, where a power cut took what was not yet durable. */
    const int rc = options->channel || lgn_is_fingerprint(options->start_epoch_ms)
                       ? 0
                       : lgn_current_ask_recorded(current, current->now.recording_id, &recorded);
    if (rc < 0)
        return rc;
    if (recorded >= 0 && options->position > recorded)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " ends at position %" PRId64 ", before %" PRId64
                        "; check the position",
                        options->recording_id, recorded, options->position);
    struct lgn_known_recording recording = lgn_known_recording_of(&current->now);
    recording.wants_beginning = options->position == 0 && options->since_epoch_ms > 0;
    recording.left.cursor =
        options->position
            ? (struct lgn_cursor){recording.id, options->position, options->start_epoch_ms}
            : (struct lgn_cursor){.position = recording.start_position};
    recording.queued =
        (struct lgn_cursor){recording.id, recording.left.cursor.position, recording.start_epoch_ms};
    recording.is_told = true;
    recording.first_order_ns = LGN_NO_TIME;
    recording.last_order_ns = INT64_MAX;
    lgn_current_set(current, &recording);
    return 0;
}

/* ---- Whether the message that the reader stands after is still there ---- */

struct message_search {
    const struct lgn_current_recording *current;
    bool is_over, is_found;
};

static void look_at(void *context, const struct lgn_message *message)
{
    struct message_search *search = context;
    const struct lgn_current_recording *current = search->current;
    search->is_over = message->position >= current->position;
    if (message->position == current->position)
        search->is_found = lgn_fingerprint_has_message(current->fingerprint, message);
}

/* Returns 0 once it has come to the position, or the replay has ended. */
static int search_replay(struct message_search *search, struct lgn_replay *replay)
{
    struct lgn_background *background = search->current->connection->background;
    int rc = 0;
    while (rc >= 0 && !search->is_over)
        if ((rc = lgn_replay_poll(replay, look_at, search, BATCH)) >= 0)
            rc = background->work(background, rc, (struct lgn_awaited){.replay = replay});
    return rc >= 0 || rc == -ENODATA ? 0 : rc;
}

/* Returns 1 if it is there. A term's base is the one place where a message is sure to begin. */
static int has_last_message(struct lgn_current_recording *current)
{
    const int64_t from = lgn_max(lgn_align_down(current->position - 1, current->now.term_length),
                                 current->now.start_position);
    struct lgn_replay *replay = NULL;
    struct message_search search = {.current = current};
    int rc = lgn_catch_up_open_part(current->connection, current->recording.id, from,
                                    current->position - from, &replay);
    if (rc == 0)
        rc = search_replay(&search, replay);
    lgn_replay_close(replay);
    return rc < 0 ? rc : search.is_found;
}

/* A recording can lie wholly inside a message. Gives the first that starts beyond `reached`. */
static const struct lgn_known_recording *
next_split(const struct lgn_known_recording *last, const struct lgn_passed *passed, int64_t reached)
{
    for (;;) {
        const struct lgn_known_recording *earlier =
            lgn_map_get(&passed->by_id, last->split.recording_id);
        if (!earlier || !earlier->is_split || earlier->start_position != last->split.position ||
            earlier->start_position <= reached)
            return last;
        last = earlier;
    }
}

static int add_fragments(struct lgn_current_recording *current, struct lgn_cursor from, int64_t to,
                         struct lgn_assembler *fragments)
{
    struct lgn_replay *replay = NULL;
    int rc = lgn_catch_up_open_part(current->connection, from.recording_id, from.position,
                                    to - from.position, &replay);
    if (rc == 0) {
        lgn_replay_give_fragments(replay, fragments);
        if ((rc = search_replay(&(struct message_search){.current = current}, replay)) == 0)
            lgn_replay_take_fragments(replay, fragments);
    }
    lgn_replay_close(replay);
    return rc;
}

int lgn_current_read_split(struct lgn_current_recording *current, const struct lgn_passed *passed,
                           struct lgn_assembler *fragments)
{
    /* No message spans two terms. */
    if (!current->recording.is_split || current->position != current->recording.start_position ||
        current->position % current->now.term_length == 0)
        return 0;
    struct lgn_cursor split = {0};
    int rc = 0;
    for (int64_t reached = -1; rc == 0 && reached < current->position;) {
        const struct lgn_known_recording *next = next_split(&current->recording, passed, reached);
        split = next->split;
        reached = next->start_position;
        rc = add_fragments(current, split, reached, fragments);
    }
    if (rc != -ENOENT && rc != -ERANGE)
        return rc;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "the message at position %" PRId64 " of recording %" PRId64 " has been purged",
               split.position, split.recording_id);
    if ((rc = lgn_current_report_gap(current, true, gap)) == 0)
        current->recording.is_split = false;
    return rc;
}

/* Everything below `agreed` is as it was read, or -1 if that is not known of anything. */
static int report_replacement(struct lgn_current_recording *current, int64_t agreed)
{
    const int64_t position = lgn_max(agreed, current->now.start_position);
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "recording %" PRId64 " has been cut back since it was read to position %" PRId64
               ", and %s other messages from position %" PRId64 " on%s",
               current->recording.id, current->position, agreed < 0 ? "may have" : "has", position,
               current->connection->role.epoch > 1
                   ? ": the reader is ahead of a failover, or it was truncated"
                   : "");
    int rc = lgn_catch_up_rule_out_lag(current->connection);
    if (rc == 0)
        rc = lgn_current_report_gap(current, true, gap);
    if (rc == 0) {
        lgn_current_move_to(current, position);
        current->finished_at = current->recording.left.stop_position = -1;
        current->checked_run = 0;
    }
    return rc;
}

int lgn_current_check_last_message(struct lgn_current_recording *current, int64_t end)
{
    const struct lgn_recording_info *now = &current->now;
    current->is_proved_by_run = false;
    current->checked_run = 0;
    if (!current->fingerprint || current->is_purged || current->position < now->start_position ||
        end <= now->start_position)
        return 0;
    const uint32_t author = lgn_fingerprint_author(current->fingerprint);
    struct lgn_archive_runs runs = {.reach = -1};
    int rc = author & LGN_BY_SESSION ? 0 : lgn_current_ask_runs(current, &runs);
    current->is_proved_by_run = runs.reach >= current->position;
    current->checked_run = runs.count > 0 ? runs.items[0].id : 0;
    if (rc < 0 || current->is_proved_by_run)
        return rc;

    /* A reader can be past the end with nothing amiss: it took live messages that came after the
     * stop, or that a power cut took. That matters only once another run has written there. */
    const struct lgn_archive_run *there = runs.count > 0 ? runs.items : NULL;
    if (there && there->end <= runs.reach)
        return 0;
    /* A run that goes on with the same session writes the same messages again. */
    const bool is_same_session =
        current->recording.was_read && current->recording.read_session_id == now->session_id;
    if (there && there->id != 0 && !is_same_session)
        return report_replacement(current, runs.reach);
    if (end < current->position)
        return is_same_session || author == lgn_author_of(0, now->session_id)
                   ? 0
                   : report_replacement(current, runs.reach);
    rc = current->position > now->start_position ? has_last_message(current) : 1; /* Or purged. */
    return rc == 0 ? report_replacement(current, runs.reach) : (int)lgn_min(rc, 0);
}
