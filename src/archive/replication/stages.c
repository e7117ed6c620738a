#include "archive/replication/stages.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/admission.h"
#include "archive/replication/compare.h"
#include "archive/replication/merge.h"

static void send_signal(const struct lgn_replication_session *replication,
                        enum lgn_signal_type signal, int64_t position)
{
    lgn_reply_signal(&replication->requester, signal, replication->destination_id,
                     replication->subscription ? replication->subscription->params.subscription_id
                                               : -1,
                     position);
}

/* The stages follow from last to first, so that each can name the next. */

/* ---- Recording ---- */

static int when_copying(struct lgn_replication_session *replication)
{
    const struct lgn_recording_session *recording = lgn_replication_recording(replication);
    const int64_t position = recording ? lgn_acquire(&recording->open->recorded)
                                       : replication->subscription->stop_position;
    if (!lgn_entry_is_active(&replication->described) &&
        position >= replication->described.stop_position) {
        send_signal(replication, LGN_SIGNAL_SYNC, position);
        return LGN_REPLICATION_OVER;
    }
    if (replication->stop_position != -1 && position >= replication->stop_position)
        return LGN_REPLICATION_OVER;
    return recording ? 0 : lgn_replication_judge_end(replication);
}

static int when_awaiting_image(struct lgn_replication_session *replication)
{
    if (lgn_replication_recording(replication) || replication->subscription->stop_position != -1)
        return lgn_replication_enter(
            replication, replication->channels.live[0] ? lgn_replication_begin_merge : when_copying,
            false);
    return replication->subscription->stopped && replication->subscription->recordings.count == 0
               ? LGN_REPLICATION_OVER
               : 0;
}

static int when_confirming_run(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    if (replication->runs.reach < replication->position)
        return lgn_fail(-EPIPE, "it was cut back just as the copy resumed; replicate again to "
                                "see where they part");
    return lgn_replication_enter(replication, when_awaiting_image, true);
}

static int when_ordering_replay(struct lgn_replication_session *replication)
{
    int rc = lgn_replication_await(replication);
    replication->is_ordering = rc == 0;
    if (rc <= 0)
        return rc;
    if (!replication->resumes || replication->run_id == 0)
        return lgn_replication_enter(replication, when_awaiting_image, true);
    /* Nothing kept the source as it was between the comparison and this replay. */
    rc = lgn_archive_runs_async(replication->source, replication->source_id, replication->position,
                                replication->run_id, &replication->runs, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_confirming_run);
}

static int order_replay(struct lgn_replication_session *replication)
{
    char channel[LGN_URI_MAX + 1];
    struct lgn_subscription *subscription = replication->subscription->handle;
    int rc = lgn_replication_channels_replay(&replication->channels, subscription,
                                             replication->session_id, channel);
    if (rc < 0)
        return rc == -EAGAIN ? 0 : rc;
    const int64_t length =
        replication->stop_position == -1 ? 0 : replication->stop_position - replication->position;
    rc = lgn_archive_start_replay_async(
        replication->source, replication->source_id,
        LGN_REPLAY_OPTIONS(.position = replication->position, .length = length,
                           .flags = LGN_REPLAY_FOLLOW, .channel = channel,
                           .stream_id = replication->described.stream_id,
                           .max_read_length = lgn_max(replication->max_read_length, 0),
                           .subscription = subscription),
        &replication->replay_id, &replication->request);
    replication->is_ordering = rc == 0;
    return lgn_replication_wait_for(replication, rc, when_ordering_replay);
}

/* ---- Subscribing ---- */

static int when_adding_destination(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    return rc <= 0 ? rc : lgn_replication_enter(replication, order_replay, true);
}

static int when_subscribing(struct lgn_replication_session *replication)
{
    if (!replication->subscription->handle)
        return 0;
    if (!replication->channels.has_destinations)
        return lgn_replication_enter(replication, order_replay, true);
    char destination[LGN_URI_MAX + 1];
    int rc = lgn_replication_channels_destination(&replication->channels, destination);
    if (rc == 0)
        rc = lgn_subscription_add_destination_async(replication->subscription->handle, destination,
                                                    &replication->request);
    return lgn_replication_wait_for(replication, rc, when_adding_destination);
}

static int subscribe(struct lgn_replication_session *replication)
{
    char channel[LGN_URI_MAX + 1];
    if (replication->session_id == -1 || replication->channels.live[0])
        replication->session_id = replication->described.session_id;
    int rc = lgn_replication_channels_subscription(&replication->channels, replication->session_id,
                                                   channel);
    if (rc < 0)
        return rc;
    struct lgn_recording_subscriptions *subscriptions = replication->replications->subscriptions;
    const struct lgn_recording_subscription_spec spec = {
        .requester = replication->requester,
        .channel = lgn_span_of(channel),
        .stream_id = replication->described.stream_id,
        .remote = true,
        .auto_stop = true,
        .extends = true,
        .extended_id = replication->destination_id,
    };
    if ((rc = lgn_start_recording(subscriptions, &replication->subscription, &spec,
                                  &replication->error)) < 0)
        return rc;
    replication->subscription->held = true;
    replication->subscription->params.run_id = replication->run_id;
    replication->subscription->params.timeline = lgn_timeline_new(replication->position);
    replication->times = (struct lgn_arrival_times){.archive = replication->archive,
                                                    .recorder = subscriptions->sessions.recorder,
                                                    .source = replication->source,
                                                    .source_id = replication->source_id};
    lgn_arrival_times_begin(&replication->times, replication->subscription->params.timeline,
                            replication->position);
    return lgn_replication_enter(replication, when_subscribing, false);
}

static int see_what_to_copy(struct lgn_replication_session *replication)
{
    const struct lgn_catalog_entry *source = &replication->described;
    const bool source_is_active = lgn_entry_is_active(source);
    if (replication->channels.live[0] && !source_is_active)
        return lgn_fail(-EINVAL, "it has stopped, so there is no live stream to merge with; "
                                 "replicate it without a live destination");
    if (!source_is_active && source->stop_position == replication->position) {
        send_signal(replication, LGN_SIGNAL_SYNC, source->stop_position);
        return LGN_REPLICATION_OVER;
    }
    if (replication->stop_position == replication->position)
        return LGN_REPLICATION_OVER;
    if (replication->stop_position != -1 && replication->stop_position < replication->position)
        return lgn_fail(-ERANGE,
                        "the copy reaches %" PRId64 " already, beyond stop position %" PRId64,
                        replication->position, replication->stop_position);
    if (!source_is_active && source->stop_position < replication->position) {
        replication->error = LGN_ARC_ERROR_INVALID_EXTENSION;
        return lgn_fail(-EILSEQ,
                        "the copy, recording %" PRId64 ", ends at %" PRId64 ", but the source "
                        "holds %" PRId64 " to %" PRId64 "; truncate or purge the copy",
                        replication->destination_id, replication->position, source->start_position,
                        source->stop_position);
    }
    return subscribe(replication);
}

/* ---- Preparing the destination ---- */

static void on_prepared(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_replication_session *replication = context;
    replication->awaits_job = false;
    if (result < 0) {
        if (result == -ENOSPC)
            replication->error = LGN_ARC_ERROR_STORAGE_SPACE;
        lgn_replication_fail_later(replication, (int)result, lgn_errmsg());
    } else if (change->kind == LGN_CHANGE_CREATE) {
        replication->destination_id = change->id;
        send_signal(replication, LGN_SIGNAL_REPLICATE, replication->position);
    }
}

static int prepare_destination(struct lgn_replication_session *replication)
{
    const struct lgn_catalog_entry *existing =
        lgn_store_find(replication->replications->catalog->store, replication->destination_id);
    if (existing && lgn_entry_is_active(existing)) {
        replication->error = LGN_ARC_ERROR_ACTIVE_RECORDING;
        return lgn_fail(-EBUSY, "recording %" PRId64 " has become active; stop it first",
                        existing->id);
    }
    if (existing && existing->stop_position != existing->start_position) {
        replication->position = existing->stop_position;
        replication->resumes = true;
        return lgn_compare_begin(replication, existing, see_what_to_copy);
    }
    struct lgn_change change = {
        .kind = replication->destination_id == -1 ? LGN_CHANGE_CREATE : LGN_CHANGE_REPLACE,
        .id = replication->destination_id,
        .entry = replication->described,
        .done = on_prepared,
        .context = replication,
    };
    change.entry.stop_timestamp = change.entry.start_timestamp;
    replication->position = change.entry.start_position;
    const int rc = lgn_store_submit(replication->replications->catalog->store, &change);
    replication->awaits_job = rc == 0;
    return lgn_replication_wait_for(replication, rc, see_what_to_copy);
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
    struct lgn_replication_session *replication = context;
    free(replication->strings);
    char *cursor = replication->strings =
        malloc(strlen(info->stripped_channel) + strlen(info->channel) + strlen(info->source) + 1);
    if (!cursor)
        return;
    replication->described = (struct lgn_catalog_entry){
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
    replication->described.stripped_channel = keep(&cursor, info->stripped_channel);
    replication->described.original_channel = keep(&cursor, info->channel);
    replication->described.source_identity = keep(&cursor, info->source);
}

static int when_asking_run(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    replication->run_id =
        replication->runs.count > 0 ? replication->runs.items[replication->runs.count - 1].id : 0;
    return prepare_destination(replication);
}

static int when_describing(struct lgn_replication_session *replication)
{
    int rc = lgn_replication_await(replication);
    if (rc == -ENOENT)
        replication->error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
    if (rc <= 0)
        return rc;
    if (!replication->strings)
        return lgn_fail_no_memory();
    if (replication->max_read_length != -1 &&
        replication->max_read_length < replication->described.mtu)
        return lgn_fail(-EINVAL,
                        "reads of %" PRId32 " bytes cannot hold its frames; allow at least its "
                        "MTU, %" PRId32,
                        replication->max_read_length, replication->described.mtu);
    rc = lgn_archive_runs_async(replication->source, replication->source_id, INT64_MAX, 0,
                                &replication->runs, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_asking_run);
}

static int when_connecting(struct lgn_replication_session *replication)
{
    int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    replication->error = LGN_ARC_ERROR_GENERIC;
    rc = lgn_archive_describe_async(replication->source, replication->source_id, on_descriptor,
                                    replication, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_describing);
}

static void on_source_error(void *context, int64_t request_id, int code, const char *text)
{
    (void)request_id;
    lgn_replication_fail_later(context, code, text);
}

static int connect_to_source(struct lgn_replication_session *replication)
{
    const struct lgn_archive_config *config = &replication->archive->config;
    const int rc = lgn_archive_connect_async(
        replication->archive->client,
        LGN_ARCHIVE_OPTIONS(.control_channel = replication->channels.control,
                            .control_stream_id = replication->source_stream_id,
                            .response_channel = replication->channels.response,
                            .response_stream_id = (int32_t)config->control_response_stream_id,
                            .timeout_ns = config->message_timeout_ns, .name = "replication",
                            .credentials = replication->credentials, .context = replication,
                            .on_error = on_source_error),
        &replication->source, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_connecting);
}

static int complete_channels(void *channels)
{
    return lgn_replication_channels_complete(channels);
}

static int when_looking_up(struct lgn_replication_session *replication)
{
    int64_t took_ns;
    const int rc = lgn_lookup_finish(&replication->lookup, &replication->channels, &took_ns);
    if (rc == LGN_LOOKUP_PENDING)
        return 0;
    return rc < 0 ? rc : connect_to_source(replication);
}

int lgn_replication_begin(struct lgn_replication_session *replication)
{
    struct lgn_lookups **lookups = &replication->replications->lookups;
    replication->error = LGN_ARC_ERROR_REPLICATION_CONNECTION;
    if (lgn_replication_channels_is_complete(&replication->channels))
        return connect_to_source(replication);
    int rc = *lookups ? 0 : lgn_lookups_open(lookups, true, lgn_archive_wake, replication->archive);
    if (rc == 0)
        rc = lgn_lookup_start(&replication->lookup, *lookups, complete_channels,
                              &replication->channels, sizeof replication->channels);
    return lgn_replication_wait_for(replication, rc, when_looking_up);
}
