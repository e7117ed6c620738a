#include <stdlib.h>

#include "reader/replay.h"
#include "sim/system/clients/clients.h"

struct replaying {
    struct sim_session *session;
    struct sim_reading reading;
    struct lgn_replay_options options;
    int64_t up_to;      /* The range's end, if it is given. */
    int64_t abandon_at; /* A count of messages, or 0. */
};

static void take(void *context, const struct lgn_message *delivered)
{
    struct replaying *replaying = context;
    sim_reading_take(&replaying->reading, sim_identify(delivered));
}

/* Returns how it ended, or 0 if the reader left. */
static int read_all(struct replaying *replaying, struct lgn_replay *replay)
{
    const bool waits_for_writer = replaying->options.flags || replaying->options.length;
    while (!replaying->abandon_at || replaying->reading.count < replaying->abandon_at) {
        const int count = lgn_replay_poll(replay, take, replaying, sim_between(1, 64));
        if (count < 0)
            return count;
        if (count > 0 && sim_one_in(8))
            sim_sleep(sim_between(10 * LGN_US, 20 * LGN_MS));
        else if (count == 0 && lgn_replay_wait(replay, 8 * SIM_TIMEOUT_NS) == -ETIMEDOUT)
            return waits_for_writer ? 0 : lgn_fail(-ETIME, "the replay neither moves nor ends");
    }
    return 0;
}

static void judge_range(const struct replaying *replaying)
{
    const struct lgn_replay_options *options = &replaying->options;
    const struct sim_reading *reading = &replaying->reading;
    const struct sim_recording *recording = reading->recording;
    const struct sim_message *left_out =
        reading->first ? reading->first->previous : reading->promised;
    if (sim_end_of(left_out) <= reading->begin || recording->cuts != reading->cuts ||
        sim_may_be_deleted(recording, left_out))
        return;
    if (options->last)
        sim_require(reading->count >= options->last, "the last %" PRId64 " were only %" PRId64,
                    options->last, reading->count);
    if (options->since_epoch_ms && !sim_world.has_clock_steps)
        sim_require(left_out->offered_epoch_ms < options->since_epoch_ms,
                    "the message up to %" PRId64 " came in the range of time, and was left out",
                    left_out->end);
}

/* What comes before damage is delivered. */
static void judge_failure(const struct replaying *replaying, int rc)
{
    const struct sim_reading *reading = &replaying->reading;
    const struct sim_recording *recording = reading->recording;
    struct sim_recording undamaged = *recording;
    undamaged.damaged = NULL;
    sim_require(rc != -ETIME, "%s", lgn_errmsg());
    sim_succeeds(replaying->session, rc, sim_is_disturbed(recording));
    if (!sim_session_is_calm(replaying->session) || sim_is_disturbed(&undamaged) ||
        reading->from < 0 || replaying->up_to == 0)
        return;
    const int64_t end = recording->damaged->end - 1;
    sim_reading_end(
        reading,
        lgn_min(replaying->up_to, recording->is_damage_wide ? end - end % SIM_TERM_LENGTH : end));
}

static int open_replay(const struct replaying *replaying, struct lgn_replay **replay)
{
    const struct sim_session *session = replaying->session;
    const int64_t id = replaying->reading.recording->id;
    if (!session->files)
        return lgn_archive_replay(session->archive, id, &replaying->options, replay);
    struct lgn_listed_recording *listed = NULL;
    int rc = lgn_catalog_view_find(session->files, id, &listed);
    if (rc >= 0)
        rc = lgn_catalog_view_replay(session->files, listed, &replaying->options, replay);
    free(listed);
    return rc;
}

static void replay(struct replaying *replaying)
{
    struct sim_recording *recording = replaying->reading.recording;
    const struct lgn_replay_options *options = &replaying->options;
    recording->stream->is_read = true;
    sim_step("replays recording %" PRId64 " from %" PRId64 ": length %" PRId64 ", flags %d, last "
             "%" PRId64 ", since %" PRId64 ", until %" PRId64,
             recording->id, options->position, options->length, (int)options->flags, options->last,
             options->since_epoch_ms, options->until_epoch_ms);
    struct lgn_replay *handle = NULL;
    int rc = open_replay(replaying, &handle);
    if (rc == 0)
        rc = read_all(replaying, handle);
    sim_trace("has read %" PRId64 " messages, up to %" PRId64, replaying->reading.count,
              sim_end_of(replaying->reading.last));
    if (rc == -ENODATA) {
        sim_reading_end(&replaying->reading, replaying->up_to);
        judge_range(replaying);
    } else if (rc < 0) {
        judge_failure(replaying, rc);
    }
    lgn_replay_close(handle);
}

static struct replaying whole(struct sim_session *session, struct sim_recording *recording)
{
    return (struct replaying){.session = session,
                              .reading = sim_reading_begin(recording, 0),
                              .options.size = sizeof(struct lgn_replay_options),
                              .up_to = INT64_MAX};
}

void sim_replay_whole(struct sim_session *session, struct sim_recording *recording)
{
    struct replaying replaying = whole(session, recording);
    replay(&replaying);
}

/* Any message that the recording has confirmed, or NULL. */
static struct sim_message *any_kept(const struct sim_recording *recording)
{
    const int64_t length = sim_end_of(recording->kept) - recording->begin;
    struct sim_message *message =
        length > 0 ? sim_message_up_to(recording->kept, recording->kept->end - sim_below(length))
                   : NULL;
    return sim_end_of(message) > recording->begin ? message : NULL;
}

static void replay_bounded(struct replaying *replaying, int64_t limit)
{
    struct sim_session *session = replaying->session;
    struct lgn_counter *counter;
    if (!sim_succeeds(
            session,
            lgn_add_counter(session->client, LGN_COUNTER_OPTIONS(.type_id = 1000), &counter),
            false))
        return;
    lgn_counter_set(counter, limit);
    replaying->options.flags = LGN_REPLAY_BOUNDED;
    replaying->options.limit_counter_id = lgn_counter_id(counter);
    replaying->options.length = limit - replaying->reading.begin;
    replaying->up_to = limit;
    replay(replaying);
    sim_require(sim_end_of(replaying->reading.last) <= limit || !sim_session_is_calm(session),
                "the replay passed its bound");
    lgn_counter_close(counter);
}

static void replay_part(struct sim_session *session, struct sim_recording *recording)
{
    struct replaying replaying = whole(session, recording);
    struct lgn_replay_options *options = &replaying.options;
    const struct sim_message *some = any_kept(recording);
    const int way = some ? sim_below(9) : sim_below(3);
    if (way == 1) {
        options->flags = LGN_REPLAY_FOLLOW;
    } else if (way == 2) {
        options->last = sim_between(1, 32);
        replaying.reading.from = -1;
    } else if (way == 3) {
        options->position = replaying.reading.from = some->end;
    } else if (way == 4 && !recording->stream->is_migrated) {
        options->length = some->end - recording->begin;
        replaying.up_to = some->end;
    } else if (way == 5) {
        options->since_epoch_ms = some->offered_epoch_ms;
        replaying.reading.from = -1;
    } else if (way == 6) {
        options->until_epoch_ms = some->offered_epoch_ms + sim_between(1, 100);
        replaying.up_to = 0; /* When the others arrived is not known. */
    } else if (way == 7 && recording->site == sim_site_here() && !session->files &&
               !recording->stream->is_migrated) {
        replay_bounded(&replaying, some->end);
        return;
    } else if (way == 8 && !sim_world.has_clock_steps) {
        options->speed = 100;
    }
    if (sim_one_in(4))
        options->max_read_length = sim_between(4 * LGN_KIB, 32 * LGN_KIB);
    if (sim_one_in(6))
        replaying.abandon_at = sim_between(1, 8);
    replay(&replaying);
}

/* ---- Questions ---- */

static void ask_position(struct sim_session *session, struct sim_recording *recording)
{
    const struct sim_reading reading = sim_reading_begin(recording, 0);
    const enum lgn_position_kind kind = 1 + sim_below(LGN_POSITION_DURABLE);
    int64_t position = 0;
    sim_step("asks for position %d of recording %" PRId64, kind, recording->id);
    const int rc = lgn_archive_position(session->archive, recording->id, kind, &position);
    if (sim_succeeds(session, rc, rc == -ENOTSUP || sim_is_disturbed(recording)) &&
        kind != LGN_POSITION_START && kind != LGN_POSITION_DURABLE && position != -1)
        sim_require(recording->cuts != reading.cuts ||
                        position >= sim_end_of(sim_still_promised(&reading)),
                    "the position is %" PRId64 ", though %" PRId64 " was confirmed", position,
                    sim_end_of(reading.promised));
}

static void check_order(void *context, const struct lgn_recording_info *info)
{
    int64_t *last_id = context;
    sim_require(info->recording_id > *last_id, "the listing is out of order");
    *last_id = info->recording_id;
}

static void check_subscription(void *context, int64_t id, const char *channel, int32_t stream_id)
{
    sim_require(stream_id == SIM_FEED_STREAM ||
                    (stream_id >= 1 && stream_id <= (int32_t)sim_world.streams.count),
                "nobody asked to record stream %d", stream_id);
}

static void list(struct sim_session *session, const struct sim_recording *recording)
{
    int64_t last_id = -1;
    const struct lgn_list_options *options =
        LGN_LIST_OPTIONS(.stream_id = sim_one_in(2) ? recording->stream->id : 0);
    sim_step("lists");
    sim_succeeds(session,
                 sim_one_in(3) ? lgn_archive_list_subscriptions(session->archive, options,
                                                                check_subscription, NULL)
                               : lgn_archive_list(session->archive, options, check_order, &last_id),
                 false);
}

/* Nobody subscribes to it, and it is stopped or times out. */
static void replay_to_nobody(struct sim_session *session, struct sim_recording *recording)
{
    int64_t id;
    recording->stream->is_read = true;
    sim_step("replays recording %" PRId64 " to nobody", recording->id);
    const int rc =
        lgn_archive_start_replay(session->archive, recording->id,
                                 LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .stream_id = 999), &id);
    if (sim_succeeds(session, rc, rc == -ENODATA || sim_is_disturbed(recording)) && !sim_one_in(3))
        sim_succeeds(session, lgn_archive_stop_replay(session->archive, id), false);
}

static bool is_at(const struct sim_recording *recording, const void *site)
{
    return !site || recording->site == site;
}

void sim_replay_some(void *unused)
{
    struct sim_recording *recording = sim_recording_pick(is_at, NULL);
    if (!recording)
        return;
    struct sim_session session;
    const bool is_open = sim_session_open_to_read(&session, recording->site);
    for (int64_t tasks = sim_between(1, 4); is_open && !session.is_broken && tasks > 0; tasks--) {
        recording = sim_recording_pick(is_at, recording->site);
        const int task = sim_below(12);
        if (task == 0)
            ask_position(&session, recording);
        else if (task == 1)
            list(&session, recording);
        else if (task == 2)
            replay_to_nobody(&session, recording);
        else if (task == 3)
            sim_make_mistake(&session, recording);
        else if (task == 4 && session.site->login != SIM_NO_LOGIN)
            sim_log_in_wrongly(&session);
        else
            replay_part(&session, recording);
    }
    sim_session_close(&session);
}

void sim_replay_files(void *unused)
{
    struct sim_site *site = sim_site_here();
    struct lgn_catalog_view files;
    struct sim_session session = {.site = site, .files = &files, .began_ns = sim.now_ns};
    sim_step("opens the files");
    const bool is_open = sim_succeeds(
        &session, lgn_catalog_view_open(&files, site->host->archive_dir), site->is_harmed);
    struct sim_recording *recording;
    for (int64_t tasks = sim_between(1, 4);
         is_open && tasks > 0 && (recording = sim_recording_pick(is_at, site)); tasks--)
        replay_part(&session, recording);
    lgn_catalog_view_close(&files);
}
