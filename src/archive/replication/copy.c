#include "archive/replication/copy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/recording.h"
#include "archive/replication/compare.h"
#include "archive/server.h"

int lgn_copy_enter(struct lgn_copy *copy, lgn_copy_stage *next, bool timed)
{
    copy->stage = next;
    copy->deadline_ns =
        timed ? lgn_server_after(copy->server, copy->server->config.message_timeout_ns) : INT64_MAX;
    return 1;
}

int lgn_copy_await(struct lgn_copy *copy)
{
    const int rc = lgn_pending_poll(&copy->request);
    if (rc == -EINPROGRESS)
        return 0;
    return rc < 0 ? rc : 1;
}

/* Requests time themselves out, with a better message than the stage's deadline could give. */
static int wait_for_request(struct lgn_copy *copy, int started, lgn_copy_stage *next)
{
    return started < 0 ? started : lgn_copy_enter(copy, next, false);
}

void lgn_copy_fail_later(struct lgn_copy *copy, int code, const char *text)
{
    if (copy->failure < 0)
        return;
    copy->failure = code;
    lgn_span_copy(lgn_span_of(text), copy->failure_text, sizeof copy->failure_text);
}

static void send_signal(const struct lgn_copy *copy, enum lgn_signal_type signal, int64_t position)
{
    lgn_reply_signal(&copy->requester, signal, copy->destination_id,
                     copy->intake ? copy->intake->subscription_id : -1, position);
}

/* The stages follow from last to first, so that each can name the next. */

/* ---- Recording ---- */

const struct lgn_recording_session *lgn_copy_recording(const struct lgn_copy *copy)
{
    const struct lgn_recording_session *recording =
        copy->intake ? lgn_list_at(&copy->intake->recordings, 0) : NULL;
    return recording && recording->state == LGN_RECORDING_RUNNING ? recording : NULL;
}

int lgn_copy_judge_end(const struct lgn_copy *copy)
{
    /* A stopped recording's end is known, so any end before it has left the copy incomplete. */
    if (!copy->intake->broke_off && lgn_entry_is_active(&copy->described))
        return LGN_COPY_OVER;
    return lgn_fail(-EPIPE,
                    "its replay broke off at position %" PRId64 "; replicate again to resume",
                    copy->intake->stop_position);
}

static int when_copying(struct lgn_copy *copy)
{
    const struct lgn_recording_session *recording = lgn_copy_recording(copy);
    const int64_t position =
        recording ? lgn_acquire(&recording->activity->recorded) : copy->intake->stop_position;
    if (!lgn_entry_is_active(&copy->described) && position >= copy->described.stop_position) {
        send_signal(copy, LGN_SIGNAL_SYNC, position);
        return LGN_COPY_OVER;
    }
    if (copy->stop_position != -1 && position >= copy->stop_position)
        return LGN_COPY_OVER;
    return recording ? 0 : lgn_copy_judge_end(copy);
}

static int when_awaiting_image(struct lgn_copy *copy)
{
    if (lgn_copy_recording(copy) || copy->intake->stop_position != -1)
        return lgn_copy_enter(copy, copy->route.live[0] ? lgn_copy_begin_merge : when_copying,
                              false);
    return copy->intake->stopped && copy->intake->recordings.count == 0 ? LGN_COPY_OVER : 0;
}

static int when_confirming_run(struct lgn_copy *copy)
{
    const int rc = lgn_copy_await(copy);
    if (rc <= 0)
        return rc;
    if (copy->runs.reach < copy->position)
        return lgn_fail(-EPIPE, "it was cut back just as the copy resumed; replicate again to "
                                "see where they part");
    return lgn_copy_enter(copy, when_awaiting_image, true);
}

static int when_ordering_replay(struct lgn_copy *copy)
{
    int rc = lgn_copy_await(copy);
    copy->is_ordering = rc == 0;
    if (rc <= 0)
        return rc;
    if (!copy->resumes || copy->run_id == 0)
        return lgn_copy_enter(copy, when_awaiting_image, true);
    /* Nothing kept the source as it was between the comparison and this replay. */
    rc = lgn_archive_runs_async(copy->source, copy->source_id, copy->position, copy->run_id,
                                &copy->runs, &copy->request);
    return wait_for_request(copy, rc, when_confirming_run);
}

static int order_replay(struct lgn_copy *copy)
{
    char channel[LGN_URI_MAX + 1];
    struct lgn_subscription *subscription = copy->intake->subscription;
    int rc = lgn_route_replay(&copy->route, subscription, copy->session_id, channel);
    if (rc < 0)
        return rc == -EAGAIN ? 0 : rc;
    const int64_t length = copy->stop_position == -1 ? 0 : copy->stop_position - copy->position;
    rc = lgn_archive_start_replay_async(
        copy->source, copy->source_id,
        LGN_REPLAY_OPTIONS(.position = copy->position, .length = length, .flags = LGN_REPLAY_FOLLOW,
                           .channel = channel, .stream_id = copy->described.stream_id,
                           .max_read_length = lgn_max(copy->max_read_length, 0),
                           .subscription = subscription),
        &copy->replay_id, &copy->request);
    copy->is_ordering = rc == 0;
    return wait_for_request(copy, rc, when_ordering_replay);
}

/* ---- Subscribing ---- */

static int when_adding_destination(struct lgn_copy *copy)
{
    const int rc = lgn_copy_await(copy);
    return rc <= 0 ? rc : lgn_copy_enter(copy, order_replay, true);
}

static int when_subscribing(struct lgn_copy *copy)
{
    if (!copy->intake->subscription)
        return 0;
    if (!copy->route.has_destinations)
        return lgn_copy_enter(copy, order_replay, true);
    char destination[LGN_URI_MAX + 1];
    int rc = lgn_route_destination(&copy->route, destination);
    if (rc == 0)
        rc = lgn_subscription_add_destination_async(copy->intake->subscription, destination,
                                                    &copy->request);
    return wait_for_request(copy, rc, when_adding_destination);
}

static int subscribe(struct lgn_copy *copy)
{
    char channel[LGN_URI_MAX + 1];
    if (copy->session_id == -1 || copy->route.live[0])
        copy->session_id = copy->described.session_id;
    int rc = lgn_route_subscription(&copy->route, copy->session_id, channel);
    if (rc < 0)
        return rc;
    const struct lgn_intake_spec spec = {
        .requester = copy->requester,
        .channel = lgn_span_of(channel),
        .stream_id = copy->described.stream_id,
        .remote = true,
        .auto_stop = true,
        .extended_id = copy->destination_id,
    };
    if ((rc = lgn_intake_open(&copy->intake, &spec, &copy->error)) < 0)
        return rc;
    copy->intake->held = true;
    copy->intake->run_id = copy->run_id;
    lgn_times_begin(copy);
    return lgn_copy_enter(copy, when_subscribing, false);
}

static int see_what_to_copy(struct lgn_copy *copy)
{
    const struct lgn_catalog_entry *source = &copy->described;
    const bool source_is_active = lgn_entry_is_active(source);
    if (copy->route.live[0] && !source_is_active)
        return lgn_fail(-EINVAL, "it has stopped, so there is no live stream to merge with; "
                                 "replicate it without a live destination");
    if (!source_is_active && source->stop_position == copy->position) {
        send_signal(copy, LGN_SIGNAL_SYNC, source->stop_position);
        return LGN_COPY_OVER;
    }
    if (copy->stop_position == copy->position)
        return LGN_COPY_OVER;
    if (copy->stop_position != -1 && copy->stop_position < copy->position)
        return lgn_fail(-ERANGE,
                        "the copy reaches %" PRId64 " already, beyond stop position %" PRId64,
                        copy->position, copy->stop_position);
    if (!source_is_active && source->stop_position < copy->position) {
        copy->error = LGN_ARC_ERROR_INVALID_EXTENSION;
        return lgn_fail(-EILSEQ,
                        "the copy, recording %" PRId64 ", ends at %" PRId64 ", but the source "
                        "holds %" PRId64 " to %" PRId64 "; truncate or purge the copy",
                        copy->destination_id, copy->position, source->start_position,
                        source->stop_position);
    }
    return subscribe(copy);
}

/* ---- Preparing the destination ---- */

static void on_prepared(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_copy *copy = context;
    copy->lent = false;
    if (result < 0) {
        if (result == -ENOSPC)
            copy->error = LGN_ARC_ERROR_STORAGE_SPACE;
        lgn_copy_fail_later(copy, (int)result, lgn_errmsg());
    } else if (change->kind == LGN_CHANGE_CREATE) {
        copy->destination_id = change->id;
        send_signal(copy, LGN_SIGNAL_REPLICATE, copy->position);
    }
}

static int prepare_destination(struct lgn_copy *copy)
{
    const struct lgn_catalog_entry *existing =
        lgn_store_find(copy->server->store, copy->destination_id);
    if (existing && lgn_entry_is_active(existing)) {
        copy->error = LGN_ARC_ERROR_ACTIVE_RECORDING;
        return lgn_fail(-EBUSY, "recording %" PRId64 " has become active; stop it first",
                        existing->id);
    }
    if (existing && existing->stop_position != existing->start_position) {
        copy->position = existing->stop_position;
        copy->resumes = true;
        return lgn_compare_begin(copy, existing, see_what_to_copy);
    }
    struct lgn_change change = {
        .kind = copy->destination_id == -1 ? LGN_CHANGE_CREATE : LGN_CHANGE_REPLACE,
        .id = copy->destination_id,
        .entry = copy->described,
        .done = on_prepared,
        .context = copy,
    };
    change.entry.stop_timestamp = change.entry.start_timestamp;
    copy->position = change.entry.start_position;
    const int rc = lgn_store_submit(copy->server->store, &change);
    copy->lent = rc == 0;
    return rc < 0 ? rc : lgn_copy_enter(copy, see_what_to_copy, false);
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
    struct lgn_copy *copy = context;
    free(copy->strings);
    char *cursor = copy->strings =
        malloc(strlen(info->stripped_channel) + strlen(info->channel) + strlen(info->source) + 1);
    if (!cursor)
        return;
    copy->described = (struct lgn_catalog_entry){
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
    copy->described.stripped_channel = keep(&cursor, info->stripped_channel);
    copy->described.original_channel = keep(&cursor, info->channel);
    copy->described.source_identity = keep(&cursor, info->source);
}

static int when_asking_run(struct lgn_copy *copy)
{
    const int rc = lgn_copy_await(copy);
    if (rc <= 0)
        return rc;
    copy->run_id = copy->runs.count > 0 ? copy->runs.items[copy->runs.count - 1].id : 0;
    return prepare_destination(copy);
}

static int when_describing(struct lgn_copy *copy)
{
    int rc = lgn_copy_await(copy);
    if (rc == -ENOENT)
        copy->error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
    if (rc <= 0)
        return rc;
    if (!copy->strings)
        return lgn_fail_no_memory();
    if (copy->max_read_length != -1 && copy->max_read_length < copy->described.mtu)
        return lgn_fail(-EINVAL,
                        "reads of %" PRId32 " bytes cannot hold its frames; allow at least its "
                        "MTU, %" PRId32,
                        copy->max_read_length, copy->described.mtu);
    rc = lgn_archive_runs_async(copy->source, copy->source_id, INT64_MAX, 0, &copy->runs,
                                &copy->request);
    return wait_for_request(copy, rc, when_asking_run);
}

static int when_connecting(struct lgn_copy *copy)
{
    int rc = lgn_copy_await(copy);
    if (rc <= 0)
        return rc;
    copy->error = LGN_ARC_ERROR_GENERIC;
    rc = lgn_archive_describe_async(copy->source, copy->source_id, on_descriptor, copy,
                                    &copy->request);
    return wait_for_request(copy, rc, when_describing);
}

static void on_source_error(void *context, int64_t request_id, int code, const char *text)
{
    (void)request_id;
    lgn_copy_fail_later(context, code, text);
}

static int connect_to_source(struct lgn_copy *copy)
{
    const struct lgn_archive_config *config = &copy->server->config;
    const int rc = lgn_archive_connect_async(
        copy->server->client,
        LGN_ARCHIVE_OPTIONS(.control_channel = copy->route.control,
                            .control_stream_id = copy->source_stream_id,
                            .response_channel = copy->route.response,
                            .response_stream_id = (int32_t)config->control_response_stream_id,
                            .timeout_ns = config->message_timeout_ns, .name = "replication",
                            .credentials = copy->credentials, .context = copy,
                            .on_error = on_source_error),
        &copy->source, &copy->request);
    return wait_for_request(copy, rc, when_connecting);
}

static int complete_route(void *route)
{
    return lgn_route_complete(route);
}

static int when_looking_up(struct lgn_copy *copy)
{
    int64_t took_ns;
    const int rc = lgn_lookup_finish(&copy->lookup, &copy->route, &took_ns);
    if (rc == LGN_LOOKUP_PENDING)
        return 0;
    return rc < 0 ? rc : connect_to_source(copy);
}

int lgn_copy_begin(struct lgn_copy *copy)
{
    struct lgn_archive_server *server = copy->server;
    copy->error = LGN_ARC_ERROR_REPLICATION_CONNECTION;
    if (lgn_route_is_complete(&copy->route))
        return connect_to_source(copy);
    int rc =
        server->lookups ? 0 : lgn_lookups_open(&server->lookups, true, lgn_server_wake, server);
    if (rc == 0)
        rc = lgn_lookup_start(&copy->lookup, server->lookups, complete_route, &copy->route,
                              sizeof copy->route);
    return wait_for_request(copy, rc, when_looking_up);
}
