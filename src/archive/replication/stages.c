#include "archive/replication/stages.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/admission.h"
#include "archive/recording/subscriber.h"
#include "archive/replication/compare.h"
#include "archive/replication/merge.h"

static void send_signal(const struct lgn_replication_session *session, enum lgn_signal_type signal,
                        int64_t position)
{
    lgn_reply_signal(&session->requester, signal, session->destination_id,
                     session->subscription ? session->subscription->params.subscription_id : -1,
                     position);
}

/* The stages follow from last to first, so that each can name the next. */

/* ---- Recording ---- */

static int when_copying(struct lgn_replication_session *session)
{
    const struct lgn_recording_session *recording = lgn_replication_recording(session);
    const int64_t position =
        recording ? lgn_acquire(&recording->open->recorded) : session->subscription->stop_position;
    if (!lgn_entry_is_active(&session->described) && position >= session->described.stop_position) {
        send_signal(session, LGN_SIGNAL_SYNC, position);
        return LGN_REPLICATION_OVER;
    }
    if (session->stop_position != -1 && position >= session->stop_position)
        return LGN_REPLICATION_OVER;
    return recording ? 0 : lgn_replication_check_end(session);
}

static int when_awaiting_image(struct lgn_replication_session *session)
{
    if (lgn_replication_recording(session) || session->subscription->stop_position != -1)
        return lgn_replication_enter(
            session, session->channels.live[0] ? lgn_replication_begin_merge : when_copying, false);
    return session->subscription->stopped && session->subscription->recordings.count == 0
               ? LGN_REPLICATION_OVER
               : 0;
}

static int confirm_run(struct lgn_replication_session *session)
{
    if (session->runs.reach < session->position)
        return lgn_fail(-EPIPE, "it was cut back just as the copy resumed; replicate again to "
                                "see where they part");
    return lgn_replication_enter(session, when_awaiting_image, true);
}

static int when_ordering_replay(struct lgn_replication_session *session)
{
    int rc = lgn_replication_await(session);
    session->is_ordering = rc == 0;
    if (rc <= 0)
        return rc;
    if (!session->resumes || session->run_id == 0)
        return lgn_replication_enter(session, when_awaiting_image, true);
    /* Nothing kept the source as it was between the comparison and this replay. */
    rc = lgn_archive_runs_async(session->source, session->source_id, session->position,
                                session->run_id, &session->runs, &session->request);
    return lgn_replication_wait_for(session, rc, confirm_run);
}

static int order_replay(struct lgn_replication_session *session)
{
    char channel[LGN_URI_MAX + 1];
    struct lgn_subscription *subscription = session->subscription->handle;
    int rc = lgn_replication_replay_channel(&session->channels, subscription, session->session_id,
                                            channel);
    if (rc < 0)
        return rc == -EAGAIN ? 0 : rc;
    const int64_t length =
        session->stop_position == -1 ? 0 : session->stop_position - session->position;
    rc = lgn_archive_start_replay_async(
        session->source, session->source_id,
        LGN_REPLAY_OPTIONS(.position = session->position, .length = length,
                           .flags = LGN_REPLAY_FOLLOW, .channel = channel,
                           .stream_id = session->described.stream_id,
                           .max_read_length = lgn_max(session->max_read_length, 0),
                           .subscription = subscription),
        &session->replay_id, &session->request);
    session->is_ordering = rc == 0;
    return rc < 0 ? rc : lgn_replication_enter(session, when_ordering_replay, false);
}

/* ---- Subscribing ---- */

static int when_destination_is_added(struct lgn_replication_session *session)
{
    return lgn_replication_enter(session, order_replay, true);
}

static int when_subscribing(struct lgn_replication_session *session)
{
    if (!session->subscription->handle)
        return 0;
    if (!session->channels.has_destinations)
        return lgn_replication_enter(session, order_replay, true);
    char destination[LGN_URI_MAX + 1];
    int rc = lgn_replication_destination(&session->channels, destination);
    if (rc == 0)
        rc = lgn_subscription_add_destination_async(session->subscription->handle, destination,
                                                    &session->request);
    return lgn_replication_wait_for(session, rc, when_destination_is_added);
}

static int subscribe(struct lgn_replication_session *session)
{
    char channel[LGN_URI_MAX + 1];
    if (session->session_id == -1 || session->channels.live[0])
        session->session_id = session->described.session_id;
    int rc = lgn_replication_recorded_channel(&session->channels, session->session_id, channel);
    if (rc < 0)
        return rc;
    struct lgn_recording_subscriptions *subscriptions = session->replications->subscriptions;
    const struct lgn_recording_subscription_spec spec = {
        .requester = session->requester,
        .channel = lgn_span_of(channel),
        .stream_id = session->described.stream_id,
        .remote = true,
        .auto_stop = true,
        .extends = true,
        .is_copy = true,
        .extended_id = session->destination_id,
    };
    if ((rc = lgn_start_recording(subscriptions, &session->subscription, &spec, &session->error)) <
        0)
        return rc;
    session->subscription->held = true;
    session->subscription->params.run_id = session->run_id;
    session->subscription->params.timeline = lgn_timeline_new(session->position);
    session->times = (struct lgn_arrival_times){
        .archive = session->archive,
        .recorder = subscriptions->sessions.recorder,
        .source = session->source,
        .source_id = session->source_id,
        .follows = !session->channels.live[0] && lgn_archive_knows_order(session->source)};
    lgn_arrival_times_begin(&session->times, session->subscription->params.timeline,
                            session->position);
    return lgn_replication_enter(session, when_subscribing, false);
}

static int see_what_to_copy(struct lgn_replication_session *session)
{
    const struct lgn_catalog_entry *source = &session->described;
    const bool source_is_active = lgn_entry_is_active(source);
    if (session->channels.live[0] && !source_is_active)
        return lgn_fail(-EINVAL, "it has stopped, so there is no live stream to merge with; "
                                 "replicate it without a live destination");
    if (!source_is_active && source->stop_position == session->position) {
        send_signal(session, LGN_SIGNAL_SYNC, source->stop_position);
        return LGN_REPLICATION_OVER;
    }
    if (session->stop_position == session->position)
        return LGN_REPLICATION_OVER;
    if (session->stop_position != -1 && session->stop_position < session->position)
        return lgn_fail(-ERANGE,
                        "the copy reaches %" PRId64 " already, beyond stop position %" PRId64,
                        session->position, session->stop_position);
    /* An active one may pass the copy's end later, but that part would not have been compared. */
    if (session->resumes && session->source_position < session->position) {
        session->error = LGN_ARC_ERROR_INVALID_EXTENSION;
        return lgn_fail(-EILSEQ,
                        "the copy, recording %" PRId64 ", ends at %" PRId64 ", but the source "
                        "holds %" PRId64 " to %" PRId64 "; truncate or purge the copy",
                        session->destination_id, session->position, source->start_position,
                        session->source_position);
    }
    return subscribe(session);
}

/* ---- Preparing the destination ---- */

static void on_prepared(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_replication_session *session = context;
    session->awaits_job = false;
    if (result < 0) {
        if (result == -ENOSPC)
            session->error = LGN_ARC_ERROR_STORAGE_SPACE;
        lgn_replication_fail_later(session, (int)result, lgn_errmsg());
    } else if (change->kind == LGN_CHANGE_CREATE) {
        session->destination_id = change->id;
        send_signal(session, LGN_SIGNAL_REPLICATE, session->position);
    }
}

static int prepare_destination(struct lgn_replication_session *session)
{
    const struct lgn_catalog_entry *existing =
        lgn_store_find(session->replications->catalog->store, session->destination_id);
    if (existing && lgn_entry_is_active(existing)) {
        session->error = LGN_ARC_ERROR_ACTIVE_RECORDING;
        return lgn_fail(-EBUSY, "recording %" PRId64 " has become active; stop it first",
                        existing->id);
    }
    if (existing && existing->stop_position != existing->start_position) {
        session->position = existing->stop_position;
        session->resumes = true;
        return lgn_compare_begin(session, existing, see_what_to_copy);
    }
    struct lgn_change change = {
        .kind = session->destination_id == -1 ? LGN_CHANGE_CREATE : LGN_CHANGE_REPLACE,
        .id = session->destination_id,
        .entry = session->described,
        .done = on_prepared,
        .context = session,
    };
    change.entry.stop_timestamp = change.entry.start_timestamp;
    session->position = change.entry.start_position;
    const int rc = lgn_store_submit(session->replications->catalog->store, &change);
    session->awaits_job = rc == 0;
    return rc < 0 ? rc : lgn_replication_enter(session, see_what_to_copy, false);
}

/* ---- Asking the source ---- */

static struct lgn_span keep(char **cursor, const char *text)
{
    const struct lgn_span kept = {*cursor, strlen(text)};
    *cursor = mempcpy(*cursor, text, kept.length);
    return kept;
}

static void on_descriptor(void *context, const struct lgn_recording_info *info)
{
    struct lgn_replication_session *session = context;
    free(session->strings);
    char *cursor = session->strings =
        malloc(strlen(info->stripped_channel) + strlen(info->channel) + strlen(info->source) + 1);
    if (!cursor)
        return;
    session->described = (struct lgn_catalog_entry){
        .start_timestamp = info->start_epoch_ms,
        .start_position = info->start_position,
        .stop_position = info->stop_position,
        .initial_term_id = info->initial_term_id,
        .segment_length = info->segment_length,
        .term_length = info->term_length,
        .mtu = info->mtu,
        .session_id = info->session_id,
        .stream_id = info->stream_id,
    };
    session->described.stripped_channel = keep(&cursor, info->stripped_channel);
    session->described.original_channel = keep(&cursor, info->channel);
    session->described.source_identity = keep(&cursor, info->source);
}

static int take_run(struct lgn_replication_session *session)
{
    session->run_id = session->runs.count > 0 ? session->runs.items[session->runs.count - 1].id : 0;
    return prepare_destination(session);
}

static int when_describing(struct lgn_replication_session *session)
{
    int rc = lgn_replication_await(session);
    if (rc == -ENOENT)
        session->error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
    if (rc <= 0)
        return rc;
    if (!session->strings)
        return lgn_fail_no_memory();
    if (session->max_read_length != -1 && session->max_read_length < session->described.mtu)
        return lgn_fail(-EINVAL,
                        "reads of %" PRId32 " bytes cannot hold its frames; allow at least its "
                        "MTU, %" PRId32,
                        session->max_read_length, session->described.mtu);
    rc = lgn_archive_runs_async(session->source, session->source_id, INT64_MAX, 0, &session->runs,
                                &session->request);
    return lgn_replication_wait_for(session, rc, take_run);
}

static int describe_source(struct lgn_replication_session *session)
{
    session->error = LGN_ARC_ERROR_GENERIC;
    const int rc = lgn_archive_describe_async(session->source, session->source_id, on_descriptor,
                                              session, &session->request);
    return rc < 0 ? rc : lgn_replication_enter(session, when_describing, false);
}

static void on_source_error(void *context, int64_t request_id, int code, const char *text)
{
    (void)request_id;
    lgn_replication_fail_later(context, code, text);
}

static int connect_to_source(struct lgn_replication_session *session)
{
    const struct lgn_archive_config *config = &session->archive->config;
    const int rc = lgn_archive_connect_async(
        session->archive->client,
        LGN_ARCHIVE_OPTIONS(.control_channel = session->channels.control,
                            .control_stream_id = session->source_stream_id,
                            .response_channel = session->channels.response,
                            .response_stream_id = (int32_t)config->control_response_stream_id,
                            .timeout_ns = config->message_timeout_ns, .name = "replication",
                            .credentials = session->credentials, .context = session,
                            .on_error = on_source_error),
        &session->source, &session->request);
    return lgn_replication_wait_for(session, rc, describe_source);
}

static int complete_channels(void *channels)
{
    return lgn_replication_channels_complete(channels);
}

static int when_looking_up(struct lgn_replication_session *session)
{
    int64_t took_ns;
    const int rc = lgn_lookup_finish(&session->lookup, &session->channels, &took_ns);
    if (rc == LGN_LOOKUP_PENDING)
        return 0;
    return rc < 0 ? rc : connect_to_source(session);
}

int lgn_replication_begin(struct lgn_replication_session *session)
{
    struct lgn_lookups **lookups = &session->replications->lookups;
    session->error = LGN_ARC_ERROR_REPLICATION_CONNECTION;
    if (lgn_replication_channels_is_complete(&session->channels))
        return connect_to_source(session);
    int rc = *lookups ? 0 : lgn_lookups_open(lookups, true, lgn_archive_wake, session->archive);
    if (rc == 0)
        rc = lgn_lookup_start(&session->lookup, *lookups, complete_channels, &session->channels,
                              sizeof session->channels);
    return rc < 0 ? rc : lgn_replication_enter(session, when_looking_up, false);
}
