#include "archive/retention/retention.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/retention/inventory.h"
#include "archive/retention/plan.h"
#include "archive/retention/standby_wait.h"
#include "base/log.h"
#include "store/copying.h"
#include "store/disk/file.h"

/* A round also begins whenever a segment's worth has been recorded. */
#define ROUND_INTERVAL_NS (400 * LGN_MS)

/* How long a file system may take to count a deleted file's space as free. */
#define FREEING_NS (5 * LGN_SECOND)

/* How often to see whether detached segments have been taken away by hand. */
#define RECALL_INTERVAL_NS (600 * LGN_SECOND)

enum { ENTRIES_PER_STEP = 512 };

/* A plan takes so many recordings that nobody is using, and twice as many while that is too few. */
enum { PLAN_MIN = 8, PLAN_MAX = 4096 };

enum round_state { ROUND_WAITING, ROUND_CHOOSING, ROUND_DECIDING, ROUND_DELETING };

/* The free space at one moment, and the two counters then. */
struct space_mark {
    int64_t ns, free, written, deleted;
};

struct lgn_retention {
    struct lgn_archive_context *archive;
    const struct lgn_archive_catalog *catalog;
    const struct lgn_recording_subscriptions *subscriptions;
    const struct lgn_replications *replications;
    struct lgn_wall_clock *clock;
    struct lgn_retention_rules rules;
    struct lgn_task task;
    struct lgn_worker *worker; /* With a tier it is its own, since dating may wait for the store. */
    bool has_tier;
    struct lgn_job job;

    enum round_state state;
    int64_t due_ns, due_written, recall_ns;
    struct lgn_inventory inventory;
    struct lgn_retention_plan plan; /* By rising id. */
    int plan_limit;
    int64_t held_id; /* What the hold has kept out of a plan that has deleted nothing, or -1. */
    bool has_logged_hold;
    bool has_more;     /* The next round need not wait. */
    size_t next_index; /* To delete. */
    int changes;       /* Submitted and not yet done. */
    struct space_mark space;
    struct lgn_standby_wait wait;
    struct lgn_retention_plan_scope scope; /* For the worker, as is its `outcome`. */
    struct lgn_outcome outcome;
};

static int64_t counter_value(const struct lgn_retention *retention, enum lgn_archive_counter which)
{
    return lgn_counter_get(retention->archive->counters.items[which]);
}

/* A recording that is about to be continued keeps its entry, and the segment that it ends in. */
static bool is_awaited(const struct lgn_retention *retention, int64_t id)
{
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &retention->subscriptions->list)
        if (subscription->params.extended_id == id)
            return true;
    return lgn_replications_fill(retention->replications, id, false);
}

static int64_t floor_in_use(const struct lgn_retention *retention,
                            const struct lgn_catalog_entry *entry)
{
    const struct lgn_open_recording *open = lgn_open_recording_find(retention->catalog, entry->id);
    /* A copy that reads it gets over a deletion, and may never end. */
    const bool is_used = open && (open->recording || open->replays.count > 0);
    if (!is_used && lgn_entry_is_active(entry))
        return entry->start_position;
    if (!is_used)
        return is_awaited(retention, entry->id) ? entry->stop_position : LGN_RETENTION_NO_FLOOR;
    int64_t floor = lgn_recording_reach(retention->catalog, entry);
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &open->replays)
        floor = lgn_min(floor, lgn_replay_session_position(replay));
    return floor;
}

/* Nothing goes that is not yet in the bucket. */
static int64_t floor_of(const struct lgn_retention *retention,
                        const struct lgn_catalog_entry *entry)
{
    const int64_t floor = floor_in_use(retention, entry);
    return retention->has_tier ? lgn_retention_floor_with_tier(retention->scope.disk, entry, floor)
                               : floor;
}

static void report_failure(struct lgn_retention *retention)
{
    retention->has_more = false;
    lgn_archive_report(retention->archive, "retention is held up: %s", lgn_errmsg());
}

/* Whether all that was written at that time or later is held. */
static bool is_surely_held(const struct lgn_retention_plan_scope *scope, int64_t written_ms)
{
    const struct lgn_hold *hold = &scope->hold;
    return hold->is_unknown ||
           (hold->age_ms > 0 && written_ms > lgn_clock_history_now(&scope->history) - hold->age_ms);
}

static void log_hold(struct lgn_retention *retention, int64_t id)
{
    if (!retention->has_logged_hold)
        lgn_log(LGN_LOG_WARNING,
                "archive: the minimum hold keeps retention from its limits, first at recording "
                "%" PRId64 ". Retention waits for it, even if the disk fills; `longeron purge "
                "--dry-run` shows until when",
                id);
    retention->has_logged_hold = true;
}

static void end_round(struct lgn_retention *retention)
{
    if (retention->held_id >= 0)
        log_hold(retention, retention->held_id);
    lgn_standby_wait_end_round(&retention->wait, &retention->plan);
}

/* ---- Deleting ---- */

static void log_deletion(const struct lgn_retention_item *item, int64_t files)
{
    lgn_log(LGN_LOG_INFO,
            "archive: %s of recording %" PRId64 ", positions %" PRId64 " to %" PRId64 ": %" PRId64
            " file%s deleted; asked by retention (--%s) for stream %" PRId32,
            item->whole ? "purge" : "deletion", item->entry.id, item->entry.start_position,
            item->new_start, files, files == 1 ? "" : "s", item->reason, item->entry.stream_id);
}

static int compare_ids(const void *a, const void *b)
{
    const int64_t first = ((const struct lgn_retention_item *)a)->entry.id;
    const int64_t second = ((const struct lgn_retention_item *)b)->entry.id;
    return (first > second) - (first < second);
}

static void on_deleted(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_retention *retention = context;
    struct lgn_archive_context *archive = retention->archive;
    const struct lgn_retention_item wanted = {.entry.id = change->id};
    const struct lgn_retention_item *item =
        bsearch(&wanted, retention->plan.items, retention->plan.count, sizeof wanted, compare_ids);
    LGN_ASSERT(retention->state == ROUND_DELETING && item);
    retention->changes--;
    if (result < 0) {
        retention->has_more = false;
        lgn_archive_report(archive, "%s cannot delete from recording %" PRId64 ": %s", item->reason,
                           change->id, lgn_errmsg());
        return;
    }
    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_DELETED_FILES, result);
    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_DELETED_BYTES,
                                item->new_start - item->entry.start_position);
    log_deletion(item, result);
}

/* NULL if the recording has changed since it joined the plan. */
static const struct lgn_catalog_entry *entry_of(const struct lgn_archive_catalog *catalog,
                                                const struct lgn_retention_item *item)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, item->entry.id);
    return entry && memcmp(entry, &item->entry, LGN_ENTRY_FIXED) == 0 ? entry : NULL;
}

static bool still_holds(const struct lgn_retention *retention, struct lgn_retention_item *item)
{
    const struct lgn_catalog_entry *entry = entry_of(retention->catalog, item);
    if (!entry || lgn_store_is_changing(retention->catalog->store, entry->id))
        return false;
    const int64_t floor = lgn_min(floor_of(retention, entry), item->floor);
    if (item->whole && floor == LGN_RETENTION_NO_FLOOR)
        return true;
    item->whole = false;
    item->new_start = lgn_segment_base(entry, lgn_min(item->new_start, floor));
    return item->new_start > entry->start_position;
}

static void submit(struct lgn_retention *retention, const struct lgn_retention_item *item)
{
    LGN_CHECK(item->new_start <= item->floor && item->new_start <= item->end);
    retention->held_id = -1;
    lgn_standby_wait_overtake(&retention->wait, item);
    const struct lgn_change change = {
        .kind = item->whole ? LGN_CHANGE_PURGE : LGN_CHANGE_PURGE_SEGMENTS,
        .id = item->entry.id,
        .position = item->new_start,
        .recorded = item->end,
        .done = on_deleted,
        .context = retention,
    };
    if (lgn_store_submit(retention->catalog->store, &change) == 0)
        retention->changes++;
    else
        report_failure(retention);
}

/* What a longer, earlier hold keeps would hide the younger data that is free, so it is put off
 * until it is due. A recall looks at all such again, so it is the rarer the more there may be. */
static bool waits_for_earlier_hold(struct lgn_retention *retention,
                                   const struct lgn_retention_item *item)
{
    if (item->held_ms == 0 || is_surely_held(&retention->scope, item->written_ms))
        return false;
    const int64_t wait_ms = lgn_max(item->held_ms, (int64_t)retention->inventory.candidates.count);
    if (wait_ms < RECALL_INTERVAL_NS / LGN_MS)
        retention->recall_ns = lgn_min(retention->recall_ns,
                                       lgn_archive_deadline(retention->archive, wait_ms * LGN_MS));
    return true;
}

/* Keeps what was learnt of a recording that stays, so that the next round does not ask again. */
static void remember(struct lgn_retention *retention, const struct lgn_retention_item *item)
{
    struct lgn_inventory *inventory = &retention->inventory;
    struct lgn_candidates *candidates = &inventory->candidates;
    struct lgn_candidate *candidate = lgn_candidates_find(candidates, item->entry.id);
    if (!candidate || !entry_of(inventory->catalog, item))
        return;
    lgn_inventory_check(inventory, item->has_detached || waits_for_earlier_hold(retention, item)
                                       ? lgn_candidates_put_off(candidates, candidate)
                                       : lgn_candidates_update(candidates, candidate,
                                                               candidate->bytes, item->written_ms));
}

/* Only so many changes wait at once, so that clients' own never queue behind a great many. */
static int when_deleting(struct lgn_retention *retention)
{
    struct lgn_retention_plan *plan = &retention->plan;
    int work = 0;
    for (; work < ENTRIES_PER_STEP && retention->changes < ENTRIES_PER_STEP &&
           retention->next_index < plan->count;
         work++) {
        struct lgn_retention_item *item = &plan->items[retention->next_index++];
        if (item->held_ms > 0)
            log_hold(retention, item->entry.id);
        if (!item->reason)
            remember(retention, item);
        else if (still_holds(retention, item))
            submit(retention, item);
        else if (item->floor == LGN_RETENTION_NO_FLOOR)
            retention->has_more = false; /* Whatever is in the way needs time. */
    }
    if (retention->next_index < plan->count || retention->changes > 0)
        return work;
    end_round(retention);
    retention->state = ROUND_WAITING;
    return 1;
}

/* ---- Deciding ---- */

/* Deleted space that does not show yet counts as free for a while, or min-free would delete more
 * and more to make up for it. */
static int64_t free_space(struct lgn_retention *retention)
{
    const struct lgn_archive_context *archive = retention->archive;
    const struct space_mark now = {archive->now.ns, lgn_free_space(archive->config.dir),
                                   counter_value(retention, LGN_ARC_COUNTER_WRITE_BYTES),
                                   counter_value(retention, LGN_ARC_COUNTER_DELETED_BYTES)};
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

static void decide(struct lgn_job *job)
{
    struct lgn_retention *retention = LGN_CONTAINER_OF(job, struct lgn_retention, job);
    retention->outcome = (struct lgn_outcome){0};
    lgn_outcome_note(&retention->outcome,
                     lgn_retention_plan_decide(&retention->plan, &retention->scope));
}

static void on_decided(struct lgn_job *job)
{
    struct lgn_retention *retention = LGN_CONTAINER_OF(job, struct lgn_retention, job);
    retention->next_index = 0;
    retention->state = ROUND_DELETING;
    if (lgn_outcome_raise(&retention->outcome) < 0)
        report_failure(retention);
}

/* ---- Choosing ---- */

/* Returns 1 if nobody is using the recording. */
static int add_item(struct lgn_retention *retention, const struct lgn_candidate *candidate,
                    struct lgn_waiting_rules *waiting)
{
    struct lgn_retention_plan *plan = &retention->plan;
    const struct lgn_catalog_entry *entry =
        lgn_store_find(retention->catalog->store, candidate->id);
    const int64_t floor = floor_of(retention, entry); /* First, so that it is not past the end. */
    const struct lgn_retention_item item = {
        .terms = lgn_retention_terms_by(&retention->rules, candidate->rule),
        .end = lgn_recording_reach(retention->catalog, entry),
        .floor = floor,
        .replicated = lgn_store_replicated(retention->catalog->store, entry),
        .written_ms = candidate->written_ms};
    const int rc = lgn_retention_plan_add(plan, entry, &item);
    if (rc == 0 && lgn_standby_wait_goes_on(&retention->wait, &plan->items[plan->count - 1],
                                            &retention->scope))
        waiting->rules[item.terms.rule] = waiting->pools[item.terms.pool] = true;
    return rc < 0 ? rc : floor == LGN_RETENTION_NO_FLOOR;
}

/* The oldest that a rule may want, or NULL. Once that is held, so are the rest. */
static struct lgn_candidate *next_wanted(struct lgn_retention *retention,
                                         const struct lgn_waiting_rules *waiting)
{
    const struct lgn_retention_plan_scope *scope = &retention->scope;
    struct lgn_candidate *oldest =
        lgn_candidates_oldest(&retention->inventory.candidates, &retention->rules,
                              lgn_clock_history_now(&scope->history), scope->shortfall, waiting);
    retention->held_id = oldest && is_surely_held(scope, oldest->written_ms) ? oldest->id : -1;
    return retention->held_id < 0 ? oldest : NULL;
}

/* Those in use may have nothing to give, so they do not count towards the limit. */
static int plan_oldest(struct lgn_retention *retention)
{
    struct lgn_candidates *candidates = &retention->inventory.candidates;
    struct lgn_retention_plan_scope *scope = &retention->scope;
    memcpy(scope->pool_bytes, candidates->pool_bytes, sizeof scope->pool_bytes);
    struct lgn_candidate *oldest = NULL;
    struct lgn_waiting_rules waiting = {0};
    int rc = 0;
    for (int count = 0;
         (oldest = next_wanted(retention, &waiting)) && count < retention->plan_limit &&
         (rc = add_item(retention, oldest, &waiting)) >= 0;
         count += rc)
        lgn_candidates_take(candidates, oldest);
    retention->has_more = oldest != NULL;
    scope->horizon_ms = oldest ? oldest->written_ms : INT64_MAX;

    for (size_t i = 0; i < retention->plan.count; i++) {
        struct lgn_candidate *taken =
            lgn_candidates_find(candidates, retention->plan.items[i].entry.id);
        lgn_inventory_check(
            &retention->inventory,
            lgn_candidates_update(candidates, taken, taken->bytes, taken->written_ms));
    }
    return rc;
}

static void measure_room(struct lgn_retention *retention)
{
    const struct lgn_archive_context *archive = retention->archive;
    const int64_t min_free = retention->rules.min_free;
    const bool has_standby = archive->role.flags & LGN_ROLE_IS_PAIRED;
    const int64_t free = min_free || has_standby ? free_space(retention) : 0;
    retention->scope.shortfall = min_free ? min_free - free : 0;
    retention->scope.spare =
        has_standby ? lgn_retention_spare_room(&archive->config, free) : LGN_RETENTION_NO_SPARE;
}

static int when_choosing(struct lgn_retention *retention)
{
    struct lgn_retention_plan *plan = &retention->plan;
    int rc = lgn_inventory_refresh(&retention->inventory);
    if (rc == 0)
        return 1;
    plan->count = 0;
    if (rc > 0) {
        retention->scope.history = *lgn_wall_clock_history(retention->clock);
        retention->scope.hold = retention->catalog->hold.hold;
        measure_room(retention);
        rc = plan_oldest(retention);
    }
    if (rc < 0)
        report_failure(retention);
    retention->state = rc < 0 || plan->count == 0 ? ROUND_WAITING : ROUND_DECIDING;
    if (retention->state == ROUND_DECIDING) {
        qsort(plan->items, plan->count, sizeof *plan->items, compare_ids);
        lgn_worker_submit(retention->worker, &retention->job);
    } else {
        end_round(retention);
    }
    return 1;
}

static int when_waiting(struct lgn_retention *retention)
{
    struct lgn_archive_context *archive = retention->archive;
    const int64_t written = counter_value(retention, LGN_ARC_COUNTER_WRITE_BYTES);
    if (archive->now.ns < retention->due_ns && written < retention->due_written &&
        !retention->has_more)
        return 0;
    const int64_t stride = archive->config.segment_length;
    retention->due_ns = lgn_archive_deadline(archive, ROUND_INTERVAL_NS);
    retention->due_written = lgn_align_down(written, stride) + stride;
    retention->plan_limit =
        retention->has_more ? (int)lgn_min(2 * (int64_t)retention->plan_limit, PLAN_MAX) : PLAN_MIN;
    if (archive->now.ns >= retention->recall_ns) {
        retention->recall_ns = lgn_archive_deadline(archive, RECALL_INTERVAL_NS);
        lgn_inventory_check(&retention->inventory,
                            lgn_candidates_recall(&retention->inventory.candidates));
    }
    LGN_ASSERT(retention->changes == 0);
    retention->state = ROUND_CHOOSING;
    return 1;
}

/* A standby deletes what its primary does. Its recordings can come in any order, and an id can come
 * twice, so nothing that is known of them is kept for when it takes over. */
static void rest(struct lgn_retention *retention)
{
    if (retention->state == ROUND_DECIDING || retention->changes > 0 ||
        (retention->state == ROUND_WAITING && retention->inventory.next_id == 0))
        return;
    retention->state = ROUND_WAITING;
    retention->plan.count = 0;
    lgn_inventory_clear(&retention->inventory);
    lgn_standby_wait_clear(&retention->wait);
}

static int step(struct lgn_task *task)
{
    struct lgn_retention *retention = LGN_CONTAINER_OF(task, struct lgn_retention, task);
    if (retention->has_tier && lgn_worker_collect(retention->worker) > 0)
        return 1;
    if (!retention->archive->is_primary)
        rest(retention);
    if (lgn_archive_is_leaving(retention->archive))
        return 0;
    switch (retention->state) {
    case ROUND_WAITING:
        return when_waiting(retention);
    case ROUND_CHOOSING:
        return when_choosing(retention);
    case ROUND_DECIDING:
        return 0;
    case ROUND_DELETING:
        return when_deleting(retention);
    }
    return 0;
}

static void watch(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    const struct lgn_retention *retention = LGN_CONTAINER_OF(task, struct lgn_retention, task);
    if (retention->state == ROUND_WAITING && retention->archive->is_primary)
        lgn_sleeper_wake_by(sleeper, retention->due_ns);
}

int lgn_retention_open(struct lgn_retention **result, const struct lgn_archive_catalog *catalog,
                       const struct lgn_recording_subscriptions *subscriptions,
                       const struct lgn_replications *replications, struct lgn_wall_clock *clock,
                       struct lgn_worker *worker)
{
    struct lgn_archive_context *archive = catalog->archive;
    struct lgn_retention_rules rules;
    int rc = lgn_retention_rules_parse(&rules, &archive->config);
    if (rc < 0 || (rc = lgn_retention_suit_tier(&rules, lgn_store_disk(catalog->store))) < 0 ||
        !lgn_retention_rules_are_set(&rules))
        return (int)lgn_min(rc, 0);
    const bool has_tier = rc > 0;
    struct lgn_retention *retention = malloc(sizeof *retention);
    if (!retention)
        return lgn_fail_no_memory();
    if (has_tier &&
        (rc = lgn_worker_start(&worker, "retention", 1, lgn_archive_wake, archive)) < 0) {
        free(retention);
        return rc;
    }
    *retention = (struct lgn_retention){
        .archive = archive,
        .catalog = catalog,
        .subscriptions = subscriptions,
        .replications = replications,
        .clock = clock,
        .worker = worker,
        .has_tier = has_tier,
        .rules = rules,
        .held_id = -1,
        .wait.catalog = catalog,
        .scope = {.disk = lgn_store_disk(catalog->store), .extra = rules.extra},
        .task = {.step = step, .watch = watch},
        .job = {.run = decide, .done = on_decided}};
    lgn_inventory_open(&retention->inventory, catalog, &retention->rules,
                       lgn_wall_clock_history(clock));
    lgn_task_wake(&archive->tasks, &retention->task);
    *result = retention;
    return 0;
}

void lgn_retention_close(struct lgn_retention *retention)
{
    if (!retention)
        return;
    if (retention->has_tier)
        lgn_worker_stop(retention->worker);
    LGN_ASSERT(retention->state != ROUND_DECIDING && retention->changes == 0);
    lgn_task_rest(&retention->archive->tasks, &retention->task);
    lgn_inventory_close(&retention->inventory);
    lgn_retention_plan_free(&retention->plan);
    free(retention);
}
