#include "archive_client/replicated.h"

#include <inttypes.h>

#include "base/text.h"

static bool hear_name(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    if (message->type != LGN_ARC_RUNS || call->answered)
        return false;
    struct lgn_archive_run run = {0};
    if (message->runs.length >= sizeof run)
        memcpy(&run, message->runs.bytes, sizeof run);
    LGN_CONTAINER_OF(call, struct lgn_replicated, naming)->run_id = run.id;
    return call->answered = true;
}

static bool hear_answer(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct lgn_replicated *replicated = LGN_CONTAINER_OF(call, struct lgn_replicated, query);
    if (call->answered || (message->type != LGN_ARC_RUNS && message->type != LGN_ARC_ROLE))
        return false;
    if (message->type == LGN_ARC_RUNS) {
        replicated->reach = replicated->run_id ? message->position : INT64_MAX;
    } else {
        /* One that hands over is connected, and still confirms. One that follows again is told. */
        replicated->is_deposed =
            message->code == LGN_ARCHIVE_STANDBY && !(message->count & LGN_ROLE_IS_CONNECTED);
        lgn_escape(message->source, replicated->primary, sizeof replicated->primary);
    }
    return call->answered = true;
}

static struct lgn_archive_message runs_question(const struct lgn_replicated *replicated)
{
    return (struct lgn_archive_message){.type = LGN_ARC_LIST_RUNS,
                                        .recording_id = replicated->recording_id,
                                        .position = replicated->join_position + LGN_FRAME_HEADER,
                                        .run_id = (int64_t)replicated->run_id};
}

int lgn_replicated_open(struct lgn_replicated *replicated, struct lgn_archive *archive,
                        int64_t recording_id, int64_t join_position, const int64_t *stop_position)
{
    *replicated = (struct lgn_replicated){.archive = archive,
                                          .recording_id = recording_id,
                                          .join_position = join_position,
                                          .stop_position = stop_position,
                                          .position = -1,
                                          .naming.hear = hear_name,
                                          .query.hear = hear_answer};
    return lgn_archive_knows_pairs(archive)
               ? lgn_archive_call_begin(&replicated->naming, archive, runs_question(replicated))
               : 0;
}

static int ask_position(struct lgn_replicated *replicated, int64_t wanted)
{
    struct lgn_archive_call *query = &replicated->query;
    replicated->asked = wanted;
    const int rc = lgn_archive_call_begin(
        query, replicated->archive,
        (struct lgn_archive_message){
            .type = LGN_ARC_REPLICATED_POSITION,
            .recording_id = replicated->recording_id,
            .position = wanted,
            .length = wanted - lgn_max(replicated->position, replicated->join_position)});
    query->deadline_ns =
        lgn_add_saturating(query->deadline_ns, LGN_REPLICATED_PATIENCE_MS * LGN_MS);
    return rc;
}

static int fail_cut_back(const struct lgn_replicated *replicated, int64_t wanted)
{
    return lgn_fail(-EPIPE,
                    "recording %" PRId64 " has lost this publication's messages from position "
                    "%" PRId64 " on, short of %" PRId64 ": another server took over without them, "
                    "or it was truncated; send them again, to the primary",
                    replicated->recording_id, lgn_max(replicated->reach, replicated->join_position),
                    wanted);
}

static int fail_deposed(const struct lgn_replicated *replicated, int64_t wanted)
{
    return lgn_fail(-EROFS,
                    "the archive is no longer the primary, and recording %" PRId64
                    " is replicated only up to position %" PRId64 ", short of %" PRId64
                    "; send the rest again, to the primary%s%s",
                    replicated->recording_id,
                    lgn_max(replicated->position, replicated->join_position), wanted,
                    *replicated->primary ? " at " : "", replicated->primary);
}

/* An old primary ends its sessions as it sets its own tail aside. */
static int fail_session_ended(const struct lgn_replicated *replicated, int64_t wanted)
{
    return lgn_fail(-ECONNRESET,
                    "the archive has stopped, or is no longer the primary, and had confirmed "
                    "recording %" PRId64 " as replicated only up to position %" PRId64
                    ", short of %" PRId64 "; connect to the primary, and send the rest again",
                    replicated->recording_id,
                    lgn_max(replicated->position, replicated->join_position), wanted);
}

static int take_position(struct lgn_replicated *replicated, int64_t position)
{
    if (*replicated->stop_position < 0) {
        replicated->position = lgn_max(replicated->position, position);
        return 0;
    }
    replicated->claimed = lgn_min(position, *replicated->stop_position);
    return lgn_archive_call_begin(&replicated->query, replicated->archive,
                                  runs_question(replicated));
}

static int take_reach(struct lgn_replicated *replicated, int64_t wanted)
{
    const int64_t reach = lgn_max(replicated->reach, replicated->join_position);
    replicated->position = lgn_max(replicated->position, lgn_min(replicated->claimed, reach));
    if (replicated->position >= lgn_min(wanted, replicated->asked))
        return 0;
    if (reach < wanted)
        return fail_cut_back(replicated, wanted);
    return lgn_archive_call_begin(&replicated->query, replicated->archive,
                                  (struct lgn_archive_message){.type = LGN_ARC_GET_ROLE});
}

static int take_answer(struct lgn_replicated *replicated, int64_t wanted)
{
    struct lgn_archive_call *query = &replicated->query;
    /* An answer that comes after the stop can be judged only by the run's name. */
    if (*replicated->stop_position >= 0 && replicated->naming.archive) {
        const int rc = lgn_archive_call_step(&replicated->naming);
        if (rc < 0 && !replicated->naming.answered)
            return rc;
        lgn_archive_call_end(&replicated->naming);
    }
    const int rc = lgn_archive_call_step(query);
    if (rc == -EINPROGRESS)
        return rc;
    if (rc == 0 && *replicated->stop_position >= 0 && replicated->naming.archive)
        return 0;
    const enum lgn_archive_template type = query->type;
    const int64_t value = query->value;
    lgn_archive_call_end(query);
    if (rc == -ENOENT) {
        replicated->reach = -1;
        return fail_cut_back(replicated, wanted);
    }
    if (rc < 0)
        return rc;
    if (type == LGN_ARC_GET_ROLE)
        return replicated->is_deposed ? fail_deposed(replicated, wanted) : 0;
    return type == LGN_ARC_LIST_RUNS ? take_reach(replicated, wanted)
                                     : take_position(replicated, value);
}

int lgn_replicated_step(struct lgn_replicated *replicated, int64_t wanted)
{
    struct lgn_archive_call *query = &replicated->query;
    /* The archive holds its answer back for the higher position, which this wait does not need. */
    if (query->archive && query->type == LGN_ARC_REPLICATED_POSITION && !query->answered &&
        wanted < replicated->asked && wanted > replicated->position)
        lgn_archive_call_end(query);
    while (replicated->position < wanted) {
        if (!query->archive) {
            const int rc = ask_position(replicated, wanted);
            return rc < 0 ? rc : -EINPROGRESS;
        }
        const int rc = take_answer(replicated, wanted);
        if (rc < 0)
            return rc == -ECONNRESET ? fail_session_ended(replicated, wanted) : rc;
    }
    return 0;
}

void lgn_replicated_watch(const struct lgn_replicated *replicated, struct lgn_sleeper *sleeper)
{
    if (replicated->query.archive)
        lgn_archive_call_watch(&replicated->query, sleeper);
    else /* Another wait has taken the answer. */
        lgn_sleeper_keep_polling(sleeper);
}

void lgn_replicated_close(struct lgn_replicated *replicated)
{
    lgn_archive_call_end(&replicated->naming);
    lgn_archive_call_end(&replicated->query);
}
