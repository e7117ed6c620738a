/* Requests that change a recording's range, files or channel. The store makes the changes.
 *
 * Invariant: no change is submitted that could take bytes from under a replay.
 */
#include "archive/requests/handlers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "store/clock/held.h"
#include "wire/archive_channel.h"

/* Stock answers before it deletes, and its clients wait only 10 s. */
#define EARLY_ANSWER_NS LGN_SECOND
#define DECISION_LOOK_NS (50 * LGN_MS)

static enum lgn_change_kind kind_of(enum lgn_archive_template type)
{
    switch (type) {
    case LGN_ARC_TRUNCATE:
        return LGN_CHANGE_TRUNCATE;
    case LGN_ARC_PURGE_RECORDING:
        return LGN_CHANGE_PURGE;
    case LGN_ARC_DETACH_SEGMENTS:
        return LGN_CHANGE_DETACH;
    case LGN_ARC_DELETE_DETACHED:
        return LGN_CHANGE_DELETE_DETACHED;
    case LGN_ARC_PURGE_SEGMENTS:
        return LGN_CHANGE_PURGE_SEGMENTS;
    case LGN_ARC_ATTACH_SEGMENTS:
        return LGN_CHANGE_ATTACH;
    default:
        return LGN_CHANGE_MIGRATE;
    }
}

static bool takes_the_end(enum lgn_change_kind kind)
{
    return kind == LGN_CHANGE_TRUNCATE || kind == LGN_CHANGE_PURGE;
}

static bool moves_the_start_up(enum lgn_change_kind kind)
{
    return kind == LGN_CHANGE_DETACH || kind == LGN_CHANGE_PURGE_SEGMENTS;
}

static void reply_failure(const struct lgn_requester *requester, enum lgn_change_kind kind,
                          int64_t result)
{
    if (result == -ENOENT)
        lgn_reply_error(requester, LGN_ARC_ERROR_UNKNOWN_RECORDING);
    else if (result == -EBUSY && takes_the_end(kind))
        lgn_reply_error(requester, LGN_ARC_ERROR_ACTIVE_RECORDING);
    else if (result == -ERANGE && kind == LGN_CHANGE_TRUNCATE)
        lgn_reply_error(requester, LGN_ARC_ERROR_INVALID_POSITION);
    else if (result == -EBUSY || result == -ERANGE || result == -EINVAL || result == LGN_HELD)
        lgn_reply_error(requester, LGN_ARC_ERROR_GENERIC);
    else
        lgn_reply_fault(requester,
                        result == -ENOSPC ? LGN_ARC_ERROR_STORAGE_SPACE : LGN_ARC_ERROR_GENERIC);
}

static bool signals_delete(const struct lgn_change *change, int64_t files)
{
    if (change->kind == LGN_CHANGE_MIGRATE)
        return files > 0 || change->deleted > 0;
    return takes_the_end(change->kind) || change->kind == LGN_CHANGE_PURGE_SEGMENTS ||
           change->kind == LGN_CHANGE_DELETE_DETACHED;
}

/* What the log needs of a request, whose recording and session may both be gone by its end. */
struct pending_change {
    struct lgn_archive_catalog *catalog;
    struct lgn_requester requester;
    int64_t start_position, stop_position;
    char who[LGN_WHO_MAX];
    struct lgn_task task; /* While a stock client waits for a deletion. */
    int64_t look_ns;
    _Atomic int64_t decided;
    bool is_answered;
    struct lgn_dated_hold hold[]; /* One, if the archive has any. */
};

static void log_change(const struct pending_change *pending, const struct lgn_change *change,
                       int64_t result)
{
    const char *name;
    int64_t from = pending->start_position, to = pending->stop_position, deleted = result;
    switch (change->kind) {
    case LGN_CHANGE_TRUNCATE:
        name = "truncation";
        from = change->position;
        break;
    case LGN_CHANGE_PURGE:
        name = "purge";
        break;
    case LGN_CHANGE_PURGE_SEGMENTS:
        name = "purge of the oldest segments";
        to = change->position;
        break;
    case LGN_CHANGE_DETACH:
        name = "detachment of the oldest segments";
        to = change->position;
        deleted = 0;
        break;
    case LGN_CHANGE_DELETE_DETACHED:
        name = "deletion of the detached segments";
        from = 0;
        to = pending->start_position;
        break;
    case LGN_CHANGE_MIGRATE:
        name = "migration";
        deleted = change->deleted;
        break;
    default:
        return;
    }
    char outcome[LGN_ERROR_TEXT_MAX + 16];
    if (result >= 0)
        lgn_format(outcome, sizeof outcome, "done, %" PRId64 " segment file%s deleted", deleted,
                   deleted == 1 ? "" : "s");
    else if (result == -EIO || result == -ENOSPC) /* Part of it may have been done. */
        lgn_format(outcome, sizeof outcome, "failed: %s", lgn_errmsg());
    else if (result == LGN_HELD)
        lgn_format(outcome, sizeof outcome, "refused: %s", lgn_errmsg());
    else
        return;
    lgn_log(result < 0 ? LGN_LOG_WARNING : LGN_LOG_INFO,
            "archive: %s of recording %" PRId64 ", positions %" PRId64 " to %" PRId64
            ", asked by %s: %s",
            name, change->id, from, to, pending->who, outcome);
}

static void on_done(void *context, const struct lgn_change *change, int64_t result)
{
    struct pending_change *pending = context;
    const struct lgn_requester *requester = &pending->requester;
    lgn_task_rest(&pending->catalog->archive->tasks, &pending->task);
    pending->catalog->early_answers -= pending->is_answered;
    log_change(pending, change, result);
    if (result < 0) {
        reply_failure(requester, change->kind, result);
    } else {
        if (!pending->is_answered)
            lgn_reply_ok(requester, change->kind == LGN_CHANGE_DETACH ? 0 : result);
        if (signals_delete(change, result))
            lgn_reply_signal(requester, LGN_SIGNAL_DELETE, change->id, -1, -1);
    }
    free(pending);
}

static void on_truncation_checked(void *context, const struct lgn_change *change, int64_t result)
{
    struct pending_change *pending = context;
    struct lgn_control_session *session =
        lgn_session_find(pending->requester.sessions, pending->requester.session_id);
    if (session)
        session->truncation = result < 0 ? LGN_TRUNCATION_REFUSED : LGN_TRUNCATION_GOOD;
    if (result == LGN_HELD)
        log_change(pending, change, result);
    if (result < 0)
        reply_failure(&pending->requester, change->kind, result);
    free(pending);
}

static int answer_early(struct lgn_task *task)
{
    struct pending_change *pending = LGN_CONTAINER_OF(task, struct pending_change, task);
    struct lgn_archive_context *archive = pending->catalog->archive;
    if (archive->now.ns < pending->look_ns)
        return 0;
    pending->look_ns = lgn_archive_deadline(archive, DECISION_LOOK_NS);
    if (pending->decided < 0)
        return 0;
    pending->is_answered = true;
    pending->catalog->early_answers++;
    lgn_task_rest(&archive->tasks, task);
    lgn_reply_ok(&pending->requester, pending->decided);
    return 1;
}

static void watch_pending(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_wake_by(sleeper, LGN_CONTAINER_OF(task, struct pending_change, task)->look_ns);
}

static int submit(struct lgn_archive_catalog *catalog, struct lgn_control_request *request,
                  struct lgn_change *change)
{
    const bool has_hold = lgn_hold_is_set(&catalog->hold.hold);
    struct pending_change *pending =
        malloc(sizeof *pending + (has_hold ? sizeof *pending->hold : 0));
    if (!pending)
        return lgn_fail_no_memory();
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, change->id);
    *pending =
        (struct pending_change){.catalog = catalog,
                                .requester = request->requester,
                                .start_position = entry->start_position,
                                .stop_position = entry->stop_position,
                                .task = {.step = answer_early, .watch = watch_pending},
                                .look_ns = lgn_archive_deadline(catalog->archive, EARLY_ANSWER_NS),
                                .decided = -1};
    lgn_audit_who(&request->session->identity, pending->who);
    change->done = change->only_checks ? on_truncation_checked : on_done;
    if (has_hold) {
        pending->hold->hold = catalog->hold.hold;
        pending->hold->history = *lgn_wall_clock_history(catalog->clock);
        change->hold = pending->hold;
    }
    change->context = pending;
    change->decided = &pending->decided;
    const int rc = lgn_store_submit(catalog->store, change);
    if (rc < 0)
        free(pending);
    else if (change->only_checks)
        return LGN_REQUEST_LATER;
    else if (!request->session->knows_extensions && change->kind != LGN_CHANGE_MIGRATE &&
             signals_delete(change, 0))
        lgn_task_wake(&catalog->archive->tasks, &pending->task);
    return rc;
}

static int check_users(const struct lgn_open_recording *open, struct lgn_control_request *request,
                       const struct lgn_change *change)
{
    if (!open || (!open->recording && open->replays.count == 0))
        return 0;
    if (takes_the_end(change->kind) || change->kind == LGN_CHANGE_MIGRATE) {
        if (takes_the_end(change->kind))
            request->error = LGN_ARC_ERROR_ACTIVE_RECORDING;
        return lgn_fail(-EBUSY, "recording %" PRId64 " is %s first", change->id,
                        open->recording ? "active; stop it" : "being replayed; stop its replays");
    }
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &open->replays) {
        const int64_t position = lgn_replay_session_position(replay);
        if (moves_the_start_up(change->kind) && position < change->position)
            return lgn_fail(-EBUSY,
                            "a replay of recording %" PRId64 " is at position %" PRId64
                            ", below the new start; stop it or let it pass first",
                            change->id, position);
    }
    return 0;
}

static int maintain(struct lgn_replays *replays, struct lgn_control_request *request)
{
    struct lgn_archive_catalog *catalog = replays->catalog;
    const struct lgn_archive_message *message = request->message;
    struct lgn_change change = {
        .kind = kind_of(message->type),
        .id = message->recording_id,
        .destination_id = message->destination_id,
        .position = message->position,
    };
    const bool migrates = change.kind == LGN_CHANGE_MIGRATE;
    const struct lgn_catalog_entry *entry = lgn_require_entry(catalog, change.id, &request->error);
    if (!entry || (migrates && !lgn_require_entry(catalog, change.destination_id, &request->error)))
        return -ENOENT;
    change.recorded = lgn_recording_reach(catalog, entry);
    const struct lgn_open_recording *open = lgn_open_recording_find(catalog, change.id);
    /* A truncation stops the recording's replays, but only once its position has proved good. */
    change.only_checks =
        change.kind == LGN_CHANGE_TRUNCATE && open && !open->recording && open->replays.count > 0;
    if (change.only_checks && request->session->truncation == LGN_TRUNCATION_GOOD) {
        lgn_replays_stop(replays, change.id);
        return LGN_REQUEST_LATER;
    }
    const int rc = change.only_checks ? 0 : check_users(open, request, &change);
    return rc < 0 ? rc : submit(catalog, request, &change);
}

int lgn_on_maintenance(struct lgn_replays *replays, struct lgn_control_request *request)
{
    const int rc =
        request->session->truncation == LGN_TRUNCATION_REFUSED ? 0 : maintain(replays, request);
    if (rc != LGN_REQUEST_LATER)
        request->session->truncation = LGN_TRUNCATION_UNCHECKED;
    return rc;
}

int lgn_on_update_channel(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    char stripped[LGN_URI_MAX + 1];
    int rc = lgn_listing_check_slot(request);
    if (rc < 0)
        return rc;
    if (!lgn_store_find(catalog->store, message->recording_id))
        return lgn_reply_code(&request->requester, LGN_RESPONSE_RECORDING_UNKNOWN,
                              message->recording_id);
    if ((rc = lgn_channel_strip(stripped, message->channel)) < 0)
        return rc;
    return submit(catalog, request,
                  &(struct lgn_change){
                      .kind = LGN_CHANGE_UPDATE_CHANNEL,
                      .id = message->recording_id,
                      .entry = {.stripped_channel = lgn_span_of(stripped),
                                .original_channel = message->channel},
                  });
}
