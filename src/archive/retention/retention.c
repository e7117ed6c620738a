#include "archive/retention/retention.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/intake.h"
#include "archive/replay/replay.h"
#include "archive/replication/replication.h"
#include "archive/retention/inventory.h"
#include "archive/retention/survey.h"
#include "archive/runtime/clock_watch.h"
#include "archive/server.h"
#include "base/text.h"
#include "store/disk/file.h"

/* A round also begins whenever a segment's worth has been recorded. */
#define ROUND_INTERVAL_NS (400 * LGN_MS)

/* How long a file system may take to count a deleted file's space as free. */
#define FREEING_NS (5 * LGN_SECOND)

/* How often to see whether detached segments have been taken away by hand. */
#define RECALL_INTERVAL_NS (600 * LGN_SECOND)

enum { ENTRIES_PER_STEP = 512 };

/* A survey takes so many recordings that nobody is using, and twice as many while that is too few.
 */
enum { SURVEY_MIN = 8, SURVEY_MAX = 4096 };

enum round_state { ROUND_WAITING, ROUND_SURVEYING, ROUND_JUDGING, ROUND_DELETING };

/* The free space at one moment, and the two meters then. */
struct space_mark {
    int64_t ns, free, written, deleted;
};

struct lgn_retention {
    struct lgn_archive_server *server;
    struct lgn_retention_rules rules;
    struct lgn_task task;
    struct lgn_worker *worker;
    struct lgn_job job;

    enum round_state state;
    int64_t due_ns, due_written, recall_ns;
    struct lgn_inventory inventory;
    struct lgn_survey survey; /* By rising id. */
    int survey_limit;
    bool has_more;     /* The next round need not wait. */
    size_t next_index; /* To delete. */
    int changes;       /* Submitted and not yet done. */
    struct space_mark space;
    struct lgn_survey_scope scope; /* For the worker, as is its `outcome`. */
    struct lgn_outcome outcome;
};

static int64_t meter(const struct lgn_retention *retention, enum lgn_meter which)
{
    return lgn_counter_get(retention->server->meters.counters[which]);
}

/* A recording that is about to be continued keeps its entry, and the segment that it ends in. */
static bool is_awaited(const struct lgn_archive_server *server, int64_t id)
{
    const struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes)
        if (intake->extended_id == id)
            return true;
    return lgn_replications_fill(server, id);
}

static int64_t floor_of(const struct lgn_archive_server *server,
                        const struct lgn_catalog_entry *entry)
{
    const struct lgn_activity *activity = lgn_activity_find(server, entry->id);
    if (!activity && lgn_entry_is_active(entry))
        return entry->start_position;
    if (!activity)
        return is_awaited(server, entry->id) ? entry->stop_position : LGN_SURVEY_NO_FLOOR;
    int64_t floor = lgn_activity_reach(server, entry);
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &activity->replays)
        floor = lgn_min(floor, lgn_replay_session_position(replay));
    return floor;
}

static void report_failure(struct lgn_retention *retention)
{
    retention->has_more = false;
    lgn_server_report(retention->server, "retention is held up: %s", lgn_errmsg());
}

/* ---- Deleting ---- */

static void log_deletion(struct lgn_archive_server *server, const struct lgn_holding *holding,
                         int64_t files)
{
    char text[256];
    lgn_format(text, sizeof text,
               "%s of recording %" PRId64 ", positions %" PRId64 " to %" PRId64 ": %" PRId64
               " file%s deleted; asked by retention (--%s) for stream %" PRId32,
               holding->whole ? "purge" : "deletion", holding->entry.id,
               holding->entry.start_position, holding->new_start, files, files == 1 ? "" : "s",
               holding->reason, holding->entry.stream_id);
    lgn_scribe_news(&server->scribe, text);
}

static const struct lgn_holding *holding_of(const struct lgn_survey *survey, int64_t id)
{
    size_t low = 0, high = survey->count - 1;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (survey->holdings[middle].entry.id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return &survey->holdings[low];
}

static void on_deleted(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_retention *retention = context;
    struct lgn_archive_server *server = retention->server;
    const struct lgn_holding *holding = holding_of(&retention->survey, change->id);
    retention->changes--;
    if (result < 0) {
        retention->has_more = false;
        lgn_server_report(server, "%s cannot delete from recording %" PRId64 ": %s",
                          holding->reason, change->id, lgn_errmsg());
        return;
    }
    lgn_meters_change(&server->meters, LGN_METER_DELETED_FILES, result);
    lgn_meters_change(&server->meters, LGN_METER_DELETED_BYTES,
                      holding->new_start - holding->entry.start_position);
    log_deletion(server, holding, result);
}

/* NULL if the recording has changed since it was surveyed. */
static const struct lgn_catalog_entry *entry_of(const struct lgn_archive_server *server,
                                                const struct lgn_holding *holding)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(server->store, holding->entry.id);
    return entry && memcmp(entry, &holding->entry, LGN_ENTRY_FIXED) == 0 ? entry : NULL;
}

static bool still_holds(const struct lgn_archive_server *server, struct lgn_holding *holding)
{
    const struct lgn_catalog_entry *entry = entry_of(server, holding);
    if (!entry || lgn_store_is_changing(server->store, entry->id))
        return false;
    const int64_t floor = lgn_min(floor_of(server, entry), holding->floor);
    if (holding->whole && floor == LGN_SURVEY_NO_FLOOR)
        return true;
    holding->whole = false;
    holding->new_start = lgn_segment_base(entry, lgn_min(holding->new_start, floor));
    return holding->new_start > entry->start_position;
}

static void submit(struct lgn_retention *retention, const struct lgn_holding *holding)
{
    const struct lgn_change change = {
        .kind = holding->whole ? LGN_CHANGE_PURGE : LGN_CHANGE_PURGE_SEGMENTS,
        .id = holding->entry.id,
        .position = holding->new_start,
        .recorded = holding->end,
        .done = on_deleted,
        .context = retention,
    };
    if (lgn_store_submit(retention->server->store, &change) == 0)
        retention->changes++;
    else
        report_failure(retention);
}

/* Keeps what was learnt of a recording that stays, so that the next round does not ask again. */
static void remember(struct lgn_inventory *inventory, const struct lgn_holding *holding)
{
    struct lgn_candidates *candidates = &inventory->candidates;
    struct lgn_candidate *candidate = lgn_candidates_find(candidates, holding->entry.id);
    if (!candidate || !entry_of(inventory->server, holding))
        return;
    lgn_inventory_check(
        inventory,
        holding->has_detached
            ? lgn_candidates_put_off(candidates, candidate)
            : lgn_candidates_update(candidates, candidate, candidate->bytes, holding->written_ms));
}

/* Only so many changes wait at once, so that clients' own never queue behind a great many. */
static int when_deleting(struct lgn_retention *retention)
{
    struct lgn_survey *survey = &retention->survey;
    int work = 0;
    for (; work < ENTRIES_PER_STEP && retention->changes < ENTRIES_PER_STEP &&
           retention->next_index < survey->count;
         work++) {
        struct lgn_holding *holding = &survey->holdings[retention->next_index++];
        if (!holding->reason)
            remember(&retention->inventory, holding);
        else if (still_holds(retention->server, holding))
            submit(retention, holding);
        else if (holding->floor == LGN_SURVEY_NO_FLOOR)
            retention->has_more = false; /* Whatever is in the way needs time. */
    }
    if (retention->next_index < survey->count || retention->changes > 0)
        return work;
    retention->state = ROUND_WAITING;
    return 1;
}

/* ---- Judging ---- */

/* Deleted space that does not show yet counts as free for a while, or min-free would delete more
 * and more to make up for it. */
static int64_t free_space(struct lgn_retention *retention)
{
    const struct lgn_archive_server *server = retention->server;
    const struct space_mark now = {server->now.ns, lgn_free_space(server->config.dir),
                                   meter(retention, LGN_METER_WRITE_BYTES),
                                   meter(retention, LGN_METER_DELETED_BYTES)};
    if (now.free < 0)
        return INT64_MAX;
    const struct space_mark *then = &retention->space;
    const int64_t deleted = now.deleted - then->deleted;
    const int64_t expected = then->free + deleted - (now.written - then->written);
    const int64_t unseen = lgn_min(expected - now.free, deleted);
    if (unseen > 0 && now.ns - then->ns < FREEING_NS)
        return now.free + unseen;
    retention->space = now;
    return now.free;
}

static void judge(struct lgn_job *job)
{
    struct lgn_retention *retention = LGN_CONTAINER_OF(job, struct lgn_retention, job);
    retention->outcome = (struct lgn_outcome){0};
    lgn_outcome_note(&retention->outcome, lgn_survey_judge(&retention->survey, &retention->scope));
}

static void on_judged(struct lgn_job *job)
{
    struct lgn_retention *retention = LGN_CONTAINER_OF(job, struct lgn_retention, job);
    retention->next_index = 0;
    retention->state = ROUND_DELETING;
    if (lgn_outcome_raise(&retention->outcome) < 0)
        report_failure(retention);
}

/* ---- Surveying ---- */

static int compare_ids(const void *a, const void *b)
{
    const int64_t first = ((const struct lgn_holding *)a)->entry.id;
    const int64_t second = ((const struct lgn_holding *)b)->entry.id;
    return (first > second) - (first < second);
}

/* Returns 1 if nobody is using the recording. */
static int add_holding(struct lgn_retention *retention, const struct lgn_candidate *candidate)
{
    const struct lgn_archive_server *server = retention->server;
    const struct lgn_catalog_entry *entry = lgn_store_find(server->store, candidate->id);
    const int64_t floor = floor_of(server, entry); /* First, so that it is not past the end. */
    const struct lgn_holding holding = {
        .terms = lgn_retention_terms_by(&retention->rules, candidate->rule),
        .end = lgn_activity_reach(server, entry),
        .floor = floor,
        .written_ms = candidate->written_ms};
    const int rc = lgn_survey_add(&retention->survey, entry, &holding);
    return rc < 0 ? rc : floor == LGN_SURVEY_NO_FLOOR;
}

/* Those in use may have nothing to give, so they do not count towards the limit. */
static int survey_oldest(struct lgn_retention *retention)
{
    struct lgn_candidates *candidates = &retention->inventory.candidates;
    struct lgn_survey_scope *scope = &retention->scope;
    const int64_t now_ms = lgn_clock_history_now(&scope->history);
    memcpy(scope->pool_bytes, candidates->pool_bytes, sizeof scope->pool_bytes);
    struct lgn_candidate *oldest = NULL;
    int rc = 0;
    for (int count = 0;
         (oldest =
              lgn_candidates_oldest(candidates, &retention->rules, now_ms, scope->shortfall)) &&
         count < retention->survey_limit && (rc = add_holding(retention, oldest)) >= 0;
         count += rc)
        lgn_candidates_take(candidates, oldest);
    retention->has_more = oldest != NULL;
    scope->horizon_ms = oldest ? oldest->written_ms : INT64_MAX;

    for (size_t i = 0; i < retention->survey.count; i++) {
        struct lgn_candidate *taken =
            lgn_candidates_find(candidates, retention->survey.holdings[i].entry.id);
        lgn_inventory_check(
            &retention->inventory,
            lgn_candidates_update(candidates, taken, taken->bytes, taken->written_ms));
    }
    return rc;
}

static int when_surveying(struct lgn_retention *retention)
{
    struct lgn_archive_server *server = retention->server;
    struct lgn_survey *survey = &retention->survey;
    int rc = lgn_inventory_refresh(&retention->inventory);
    if (rc == 0)
        return 1;
    survey->count = 0;
    if (rc > 0) {
        retention->scope.history = *lgn_clock_watch_history(server->clock_watch);
        retention->scope.shortfall =
            retention->rules.min_free ? retention->rules.min_free - free_space(retention) : 0;
        rc = survey_oldest(retention);
    }
    if (rc < 0)
        report_failure(retention);
    retention->state = rc < 0 || survey->count == 0 ? ROUND_WAITING : ROUND_JUDGING;
    if (retention->state == ROUND_JUDGING) {
        qsort(survey->holdings, survey->count, sizeof *survey->holdings, compare_ids);
        lgn_worker_submit(retention->worker, &retention->job);
    }
    return 1;
}

static int when_waiting(struct lgn_retention *retention)
{
    struct lgn_archive_server *server = retention->server;
    const int64_t written = meter(retention, LGN_METER_WRITE_BYTES);
    if (server->now.ns < retention->due_ns && written < retention->due_written &&
        !retention->has_more)
        return 0;
    const int64_t stride = server->recorder.ring_stride;
    retention->due_ns = lgn_server_after(server, ROUND_INTERVAL_NS);
    retention->due_written = lgn_align_down(written, stride) + stride;
    retention->survey_limit = retention->has_more
                                  ? (int)lgn_min(2 * (int64_t)retention->survey_limit, SURVEY_MAX)
                                  : SURVEY_MIN;
    if (server->now.ns >= retention->recall_ns) {
        retention->recall_ns = lgn_server_after(server, RECALL_INTERVAL_NS);
        lgn_inventory_check(&retention->inventory,
                            lgn_candidates_recall(&retention->inventory.candidates));
    }
    retention->state = ROUND_SURVEYING;
    return 1;
}

static int step(struct lgn_task *task)
{
    struct lgn_retention *retention = LGN_CONTAINER_OF(task, struct lgn_retention, task);
    if (retention->server->closing)
        return 0;
    switch (retention->state) {
    case ROUND_WAITING:
        return when_waiting(retention);
    case ROUND_SURVEYING:
        return when_surveying(retention);
    case ROUND_JUDGING:
        return lgn_worker_collect(retention->worker);
    case ROUND_DELETING:
        return when_deleting(retention);
    }
    return 0;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_retention *retention = LGN_CONTAINER_OF(task, struct lgn_retention, task);
    if (retention->state == ROUND_WAITING)
        lgn_sleeper_wake_by(sleeper, retention->due_ns);
}

int lgn_retention_open(struct lgn_retention **result, struct lgn_archive_server *server)
{
    struct lgn_retention_rules rules;
    int rc = lgn_retention_rules_parse(&rules, &server->config);
    if (rc < 0 || !lgn_retention_rules_are_set(&rules))
        return rc;
    struct lgn_retention *retention = malloc(sizeof *retention);
    if (!retention)
        return lgn_fail_no_memory();
    *retention = (struct lgn_retention){.server = server,
                                        .rules = rules,
                                        .scope.directory = server->config.dir,
                                        .task = {.step = step, .watch = watch},
                                        .job = {.run = judge, .done = on_judged}};
    rc = lgn_worker_start(&retention->worker, "archive-retain", 1, lgn_server_wake, server);
    if (rc < 0) {
        free(retention);
        return rc;
    }
    lgn_inventory_open(&retention->inventory, server, &retention->rules);
    server->recorder.ring_stride = server->config.segment_length;
    lgn_task_wake(&server->tasks, &retention->task);
    *result = retention;
    return 0;
}

void lgn_retention_close(struct lgn_retention *retention)
{
    if (!retention)
        return;
    lgn_worker_stop(retention->worker);
    lgn_task_rest(&retention->server->tasks, &retention->task);
    lgn_inventory_close(&retention->inventory);
    lgn_survey_free(&retention->survey);
    free(retention);
}
