#include "archive/recording/intake.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/query.h"
#include "archive/recording/recording.h"
#include "archive/server.h"
#include "store/directory.h"
#include "wire/archive_channel.h"

#define SPY_PREFIX "aeron-spy:"

enum { SKIM_LENGTH = 256 * 1024 };

/* ---- Life ---- */

static void destroy(struct lgn_intake *intake)
{
    struct lgn_archive_server *server = intake->requester.server;
    lgn_task_rest(&server->tasks, &intake->task);
    lgn_list_remove(&server->intakes, intake);
    lgn_list_free(&intake->recordings);
    lgn_list_free(&intake->strays);
    lgn_list_free(&intake->queued);
    lgn_timeline_free(intake->timeline);
    free(intake->key);
    free(intake->original_channel);
    free(intake->subscribed_channel);
    free(intake);
}

void lgn_intake_review(struct lgn_intake *intake)
{
    lgn_task_wake(&intake->requester.server->tasks, &intake->task);
}

/* An offer succeeds only after the driver has announced its image, which may be since this pass
 * began. */
static void take_latest_images(struct lgn_intake *intake)
{
    if (!intake->subscription || intake->adding || intake->stopped)
        return;
    struct lgn_archive_server *server = intake->requester.server;
    server->images_may_wait |= lgn_client_poll(server->client) > 0;
    lgn_next_image(intake->subscription, NULL);
}

void lgn_intake_give_up_place(struct lgn_intake *intake)
{
    intake->requester.server->recording_places -= intake->has_place;
    intake->has_place = false;
}

static void end_with(struct lgn_intake *intake, void (*end)(struct lgn_recording_session *))
{
    lgn_intake_give_up_place(intake);
    intake->keyed = false;
    intake->stopped = true;
    struct lgn_recording_session *recording;
    LGN_LIST_EACH (recording, &intake->recordings)
        end(recording);
    lgn_intake_review(intake);
}

void lgn_intake_finish(struct lgn_intake *intake)
{
    take_latest_images(intake);
    end_with(intake, lgn_recording_session_stop);
}

void lgn_intake_stop(struct lgn_intake *intake)
{
    end_with(intake, lgn_recording_session_cut);
}

/* A replication ends its own. */
void lgn_intakes_drain(struct lgn_archive_server *server)
{
    struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes)
        if (!intake->held)
            lgn_intake_finish(intake);
}

void lgn_intake_fail(struct lgn_intake *intake, enum lgn_archive_error error)
{
    intake->failed = true;
    lgn_reply_fault(&intake->requester, error);
    if (error == LGN_ARC_ERROR_GENERIC || error == LGN_ARC_ERROR_STORAGE_SPACE)
        lgn_health_note_failure(intake->requester.server);
    if (intake->auto_stop)
        end_with(intake, lgn_recording_session_stop);
}

/* ---- Images ---- */

/* The subscription stays open for other images, and would hold this one's publisher back. */
static void keep_stray(struct lgn_intake *intake, struct lgn_image *image)
{
    if (lgn_list_push(&intake->strays, image) < 0)
        return;
    lgn_image_retain(image);
    lgn_intake_review(intake);
}

static void ignore_block(void *context, const void *frames, size_t length, int64_t position)
{
    (void)context, (void)frames, (void)length, (void)position;
}

static int skim_strays(struct lgn_intake *intake, bool is_closing)
{
    int work = 0;
    struct lgn_image *image;
    LGN_LIST_EACH_REVERSE (image, &intake->strays) {
        if (is_closing || lgn_image_is_closed(image)) {
            lgn_list_remove(&intake->strays, image);
            lgn_image_release(image);
        } else {
            work += lgn_image_poll_block(image, ignore_block, NULL, SKIM_LENGTH) > 0;
        }
    }
    return work;
}

/* After a failure the key is still held, and the publisher waits until someone decides. */
void lgn_intake_take_back(struct lgn_intake *intake, struct lgn_image *image)
{
    if (!intake->keyed && !intake->stopped)
        keep_stray(intake, image);
    lgn_image_release(image);
}

/* A spy that matches by tag gets every session, whichever its channel names. */
static bool is_wanted(const struct lgn_intake *intake, const struct lgn_image *image)
{
    const int32_t session_id = lgn_image_info(image)->session_id;
    int64_t wanted = session_id;
    struct lgn_uri uri;
    return lgn_uri_parse(&uri, lgn_span_of(intake->stripped_channel)) < 0 ||
           lgn_uri_get_integer(&uri, "session-id", INT32_MIN, INT32_MAX, &wanted) < 0 ||
           wanted == session_id;
}

static bool is_extension_blocked(const struct lgn_intake *intake)
{
    const struct lgn_recording_session *writer =
        lgn_activity_recording(intake->requester.server, intake->extended_id);
    return writer && lgn_recording_session_is_stopping(writer);
}

static void on_image(void *context, struct lgn_image *image)
{
    struct lgn_intake *intake = context;
    if (intake->stopped)
        return;
    if (!is_wanted(intake, image) ||
        lgn_guard_knows_image(intake->requester.server, lgn_image_info(image)->correlation_id)) {
        keep_stray(intake, image);
    } else if (is_extension_blocked(intake) && lgn_list_push(&intake->queued, image) == 0) {
        lgn_image_retain(image);
        lgn_intake_review(intake);
    } else {
        lgn_recording_session_begin(intake, image);
    }
}

static int begin_queued(struct lgn_intake *intake)
{
    struct lgn_image *image = lgn_list_at(&intake->queued, 0);
    if (!image || is_extension_blocked(intake))
        return 0;
    lgn_list_remove_at(&intake->queued, 0);
    lgn_recording_session_begin(intake, image);
    lgn_image_release(image);
    if (intake->stopped)
        end_with(intake, lgn_recording_session_stop);
    return 1;
}

void lgn_intakes_take_images(struct lgn_archive_server *server)
{
    struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes)
        if (intake->subscription && !intake->adding)
            lgn_next_image(intake->subscription, NULL);
}

/* The driver confirms a subscription before it joins it to the streams that are running. After a
 * round trip it has, so all that is offered after the OK is recorded. */
static int when_adding(struct lgn_intake *intake)
{
    struct lgn_archive_server *server = intake->requester.server;
    int rc = lgn_pending_poll(&intake->adding);
    if (rc == -EINPROGRESS)
        return 0;
    if (rc == 0 && intake->subscription_id == -1) {
        intake->subscription_id = lgn_subscription_id(intake->subscription);
        if ((rc = lgn_server_round_trip(server, &intake->adding)) == 0)
            return 1;
    }
    if (rc < 0) {
        intake->failed = true;
        lgn_reply_error(&intake->requester, LGN_ARC_ERROR_GENERIC);
        lgn_intake_stop(intake);
        return 1;
    }
    lgn_reply_ok(&intake->requester, intake->subscription_id);
    lgn_next_image(intake->subscription, NULL);
    return 1;
}

static bool is_being_read(const struct lgn_intake *intake)
{
    const struct lgn_recording_session *recording;
    LGN_LIST_EACH (recording, &intake->recordings)
        if (recording->image)
            return true;
    return false;
}

static int step(struct lgn_task *task)
{
    struct lgn_intake *intake = LGN_CONTAINER_OF(task, struct lgn_intake, task);
    if (intake->adding)
        return when_adding(intake);
    int work = begin_queued(intake);
    const bool is_in_use = intake->keyed || intake->queued.count > 0 || is_being_read(intake);
    work += skim_strays(intake, !is_in_use);
    if (intake->strays.count == 0 && intake->queued.count == 0)
        lgn_task_rest(&intake->requester.server->tasks, task);
    if (is_in_use)
        return work;

    intake->stopped = true;
    if (!intake->held) {
        lgn_subscription_close(intake->subscription);
        intake->subscription = NULL;
        if (intake->recordings.count == 0)
            destroy(intake);
    }
    return 1;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_intake *intake = LGN_CONTAINER_OF(task, struct lgn_intake, task);
    const struct lgn_image *image;
    LGN_LIST_EACH (image, &intake->strays)
        lgn_image_watch(image, sleeper);
    if (intake->adding)
        lgn_sleeper_keep_polling(sleeper);
}

/* ---- Opening ---- */

static struct lgn_intake *find_by_key(const struct lgn_archive_server *server, const char *key)
{
    struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes)
        if (intake->keyed && strcmp(intake->key, key) == 0)
            return intake;
    return NULL;
}

const struct lgn_intake *lgn_intake_listed_from(const struct lgn_archive_server *server,
                                                int64_t serial)
{
    size_t low = 0, high = server->intakes.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_intake *intake = server->intakes.items[middle];
        if (intake->serial < serial)
            low = middle + 1;
        else
            high = middle;
    }
    for (const struct lgn_intake *intake; (intake = lgn_list_at(&server->intakes, low)); low++)
        if (intake->keyed && intake->subscription)
            return intake;
    return NULL;
}

static int64_t count_stopping(const struct lgn_archive_server *server)
{
    int64_t count = 0;
    const struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes) {
        const struct lgn_recording_session *recording;
        LGN_LIST_EACH (recording, &intake->recordings)
            count += lgn_recording_session_is_stopping(recording);
    }
    return count;
}

static int check_limit(const struct lgn_archive_server *server, enum lgn_archive_error *error)
{
    const int64_t excess = server->recording_places - server->config.max_recordings;
    if (excess < 0 || excess < count_stopping(server))
        return 0;
    *error = LGN_ARC_ERROR_MAX_RECORDINGS;
    return lgn_fail(-EMFILE,
                    "the archive is at its limit of %" PRId64 " recordings; stop some, or raise "
                    "aeron.archive.max.concurrent.recordings",
                    server->config.max_recordings);
}

static int check_extension(const struct lgn_archive_server *server,
                           const struct lgn_intake_spec *spec, enum lgn_archive_error *error)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(server->store, spec->extended_id);
    if (!entry || entry->stream_id != spec->stream_id) {
        *error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
        if (!entry)
            return lgn_fail_unknown_id(spec->extended_id);
        return lgn_fail(-ENOENT,
                        "there is no recording %" PRId64 " of stream %" PRId32 " to extend",
                        spec->extended_id, spec->stream_id);
    }
    if (lgn_activity_recording(server, entry->id)) {
        *error = LGN_ARC_ERROR_ACTIVE_RECORDING;
        return lgn_fail(-EBUSY, "recording %" PRId64 " is active; stop it before extending it",
                        entry->id);
    }
    return 0;
}

static int check_space(const struct lgn_archive_server *server, enum lgn_archive_error *error)
{
    const int64_t space = lgn_store_free_space(server->store);
    if (space < 0 || space > server->config.low_space_threshold)
        return (int)lgn_min(space, 0);
    *error = LGN_ARC_ERROR_STORAGE_SPACE;
    return lgn_fail(-ENOSPC,
                    "%s has %" PRId64 " bytes free, and recording needs more than %" PRId64
                    "; free some, or lower aeron.archive.low.storage.space.threshold",
                    server->config.dir, space, server->config.low_space_threshold);
}

static int set_channels(struct lgn_intake *intake, const struct lgn_intake_spec *spec)
{
    struct lgn_uri given, stripped;
    char key[LGN_SUBSCRIPTION_KEY_MAX], subscribed[LGN_URI_MAX + 1];
    int rc = lgn_uri_parse(&given, spec->channel);
    if (rc < 0 || (rc = lgn_uri_strip(&stripped, &given)) < 0)
        return rc;
    stripped.spy = !spec->remote && stripped.media == LGN_MEDIA_UDP;
    if ((rc = lgn_uri_format(&stripped, subscribed)) < 0)
        return rc;
    lgn_recording_subscription_key(key, &given, spec->stream_id);

    intake->key = strdup(key);
    intake->original_channel = lgn_span_dup(spec->channel);
    intake->subscribed_channel = strdup(subscribed);
    if (!intake->key || !intake->original_channel || !intake->subscribed_channel)
        return lgn_fail_no_memory();
    intake->stripped_channel = intake->subscribed_channel + (stripped.spy ? strlen(SPY_PREFIX) : 0);
    return 0;
}

static int subscribe(struct lgn_intake *intake, enum lgn_archive_error *error)
{
    struct lgn_archive_server *server = intake->requester.server;
    if (find_by_key(server, intake->key)) {
        *error = LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION;
        return lgn_fail(-EEXIST, "stream %" PRId32 " of %s is being recorded already",
                        intake->stream_id, intake->original_channel);
    }
    const int rc = lgn_list_push(&server->intakes, intake);
    if (rc < 0)
        return rc;
    return lgn_add_subscription_async(server->client, intake->subscribed_channel, intake->stream_id,
                                      LGN_SUBSCRIPTION_OPTIONS(.flags = LGN_SUBSCRIPTION_FRAGMENTS,
                                                               .context = intake,
                                                               .on_image_available = on_image),
                                      &intake->subscription, &intake->adding);
}

static int open_intake(struct lgn_intake **result, const struct lgn_intake_spec *spec, bool extends,
                       enum lgn_archive_error *error)
{
    struct lgn_archive_server *server = spec->requester.server;
    int rc = check_limit(server, error);
    if (rc < 0 || (extends && (rc = check_extension(server, spec, error)) < 0) ||
        (rc = check_space(server, error)) < 0)
        return rc;
    struct lgn_intake *intake = malloc(sizeof *intake);
    if (!intake)
        return lgn_fail_no_memory();
    *intake = (struct lgn_intake){
        .requester = spec->requester,
        .serial = server->intake_serial++,
        .stream_id = spec->stream_id,
        .auto_stop = spec->auto_stop,
        .extended_id = spec->extended_id,
        .subscription_id = -1,
        .stop_position = -1,
        .task = {.step = step, .watch = watch},
    };
    if ((rc = set_channels(intake, spec)) < 0 || (rc = subscribe(intake, error)) < 0) {
        destroy(intake);
        return rc;
    }
    intake->keyed = intake->has_place = true;
    server->recording_places++;
    lgn_intake_review(intake);
    *result = intake;
    return 0;
}

int lgn_intake_open(struct lgn_intake **intake, const struct lgn_intake_spec *spec,
                    enum lgn_archive_error *error)
{
    return open_intake(intake, spec, spec->extended_id != -1, error);
}

/* ---- Requests ---- */

static int open_for(struct lgn_call *call, bool extends)
{
    const struct lgn_archive_message *request = call->request;
    if (!lgn_guard_make_way(call->server, request->channel, request->stream_id))
        return LGN_CALL_LATER;
    const struct lgn_intake_spec spec = {
        .requester = call->requester,
        .channel = request->channel,
        .stream_id = request->stream_id,
        .remote = request->remote,
        .auto_stop = request->auto_stop,
        .extended_id = extends ? request->recording_id : -1,
    };
    struct lgn_intake *intake;
    return open_intake(&intake, &spec, extends, &call->error);
}

int lgn_on_start_recording(struct lgn_call *call)
{
    return open_for(call, false);
}

int lgn_on_extend_recording(struct lgn_call *call)
{
    if (lgn_activity_is_settling(call->server, call->request->recording_id))
        return LGN_CALL_LATER;
    return open_for(call, true);
}

int lgn_on_stop_channel(struct lgn_call *call)
{
    const struct lgn_archive_message *request = call->request;
    struct lgn_uri uri;
    char key[LGN_SUBSCRIPTION_KEY_MAX];
    const int rc = lgn_uri_parse(&uri, request->channel);
    if (rc < 0)
        return rc;
    lgn_recording_subscription_key(key, &uri, request->stream_id);
    struct lgn_intake *intake = find_by_key(call->server, key);
    if (!intake)
        return lgn_refuse(call, LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION,
                          "stream %" PRId32 " of %.*s is not being recorded", request->stream_id,
                          LGN_SPAN_ARGS(request->channel));
    if (intake->adding)
        return LGN_CALL_LATER; /* The request that started it is answered first. */
    lgn_intake_finish(intake);
    return lgn_reply_ok(&call->requester, 0);
}

int lgn_on_stop_subscription(struct lgn_call *call)
{
    const int64_t id = call->request->subscription_id;
    struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &call->server->intakes) {
        if (intake->keyed && intake->subscription && intake->subscription_id == id) {
            if (intake->adding)
                return LGN_CALL_LATER;
            lgn_intake_finish(intake);
            return lgn_reply_ok(&call->requester, 0);
        }
    }
    return lgn_refuse(call, LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION,
                      "there is no recording subscription %" PRId64, id);
}

int lgn_on_stop_recording(struct lgn_call *call)
{
    const int64_t id = call->request->recording_id;
    if (!lgn_call_entry(call, id))
        return -ENOENT;
    struct lgn_recording_session *recording = lgn_activity_recording(call->server, id);
    if (!recording)
        return lgn_reply_ok(&call->requester, 0);

    struct lgn_intake *intake = recording->intake;
    const bool was_keyed = intake->keyed;
    take_latest_images(intake);
    intake->keyed = false;
    lgn_recording_session_stop(recording);
    if (intake->auto_stop)
        lgn_intake_finish(intake);
    lgn_intake_review(intake);
    return lgn_reply_ok(&call->requester, was_keyed);
}
