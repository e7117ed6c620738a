#include "archive/retention/plan.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "archive/config_check.h"
#include "archive/retention/cluster.h"
#include "base/error.h"
#include "base/file.h"
#include "store/clock/dating.h"
#include "store/clock/held.h"
#include "store/clock/history_file.h"
#include "store/copying.h"
#include "store/scan.h"
#include "store/segments/list.h"

/* A wait for the standby leaves a tenth of the disk free, or this much if that is less. */
#define RESERVE_MAX (4 * LGN_GIB)

struct planner {
    struct lgn_retention_plan_scope *scope;
    struct lgn_retention_item **heap; /* Those that may have more to give, the oldest on top. */
    size_t count;
    struct lgn_segment_list files;        /* Made when a recording is first about to go whole. */
    bool pool_waits[LGN_RETENTION_POOLS]; /* Its oldest segment does, so all of them do. */
};

int lgn_retention_plan_add(struct lgn_retention_plan *plan, const struct lgn_catalog_entry *entry,
                           const struct lgn_retention_item *item)
{
    if (plan->count == plan->capacity) {
        const size_t capacity = 2 * plan->capacity + 16;
        struct lgn_retention_item *items = realloc(plan->items, capacity * sizeof *items);
        if (!items)
            return lgn_fail_no_memory();
        plan->items = items;
        plan->capacity = capacity;
    }
    struct lgn_retention_item *added = &plan->items[plan->count++];
    *added = *item;
    added->new_start = entry->start_position;
    memcpy(&added->entry, entry, LGN_ENTRY_FIXED);
    return 0;
}

void lgn_retention_plan_free(struct lgn_retention_plan *plan)
{
    free(plan->items);
    *plan = (struct lgn_retention_plan){0};
}

int64_t lgn_retention_spare_room(const struct lgn_archive_config *config, int64_t free)
{
    struct statvfs disk;
    const int64_t size =
        statvfs(config->dir, &disk) == 0 ? (int64_t)(disk.f_blocks * disk.f_frsize) : INT64_MAX;
    return free - lgn_add_saturating(config->low_space_threshold, lgn_min(size / 10, RESERVE_MAX));
}

int lgn_retention_suit_tier(struct lgn_retention_rules *rules, struct lgn_disk *disk)
{
    const int rc = lgn_tier_is_kept(disk);
    if (rc > 0)
        rules->min_free = 0;
    return rc;
}

int64_t lgn_retention_floor_with_tier(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                                      int64_t floor)
{
    const int64_t reach = lgn_tier_reach(disk, entry);
    return !lgn_entry_is_active(entry) && reach >= entry->stop_position ? floor
                                                                        : lgn_min(floor, reach);
}

static bool is_older(const struct lgn_retention_item *a, const struct lgn_retention_item *b)
{
    return a->written_ms != b->written_ms ? a->written_ms < b->written_ms
                                          : a->entry.id < b->entry.id;
}

static void sift_down(struct planner *planner, size_t at)
{
    struct lgn_retention_item **heap = planner->heap;
    for (size_t child; (child = 2 * at + 1) < planner->count; at = child) {
        child += child + 1 < planner->count && is_older(heap[child + 1], heap[child]);
        if (!is_older(heap[child], heap[at]))
            return;
        struct lgn_retention_item *older = heap[child];
        heap[child] = heap[at];
        heap[at] = older;
    }
}

static int64_t next_segment_end(const struct lgn_retention_item *item)
{
    return lgn_segment_base(&item->entry, item->new_start) + item->entry.segment_length;
}

/* The rule that wants the item's next segment, as far as its time is known, or NULL. */
static const char *reason_by(const struct lgn_retention_plan_scope *scope,
                             const struct lgn_retention_item *item,
                             struct lgn_retention_limits limits)
{
    if (item->whole || next_segment_end(item) > item->floor)
        return NULL;
    const bool may_give_room = item->new_start < item->end && item->written_ms <= scope->horizon_ms;
    return lgn_retention_reason(&limits, item->written_ms, lgn_clock_history_now(&scope->history),
                                may_give_room, scope->pool_bytes[item->terms.pool],
                                scope->shortfall);
}

static const char *reason_for(const struct planner *planner, const struct lgn_retention_item *item)
{
    struct lgn_retention_limits limits = item->terms.limits;
    if (planner->pool_waits[item->terms.pool])
        limits.bytes = 0;
    return reason_by(planner->scope, item, limits);
}

bool lgn_retention_must_wait(const struct lgn_retention_plan_scope *scope,
                             const struct lgn_retention_item *item)
{
    return scope->spare > 0 && next_segment_end(item) <= item->floor &&
           item->replicated < lgn_min(next_segment_end(item), item->end) &&
           !reason_by(scope, item, lgn_retention_limits_plus(item->terms.limits, scope->extra));
}

static int date(const struct planner *planner, struct lgn_retention_item *item)
{
    int64_t written_ms = 0;
    const int rc = lgn_segment_date(planner->scope->disk, &planner->scope->history, &item->entry,
                                    lgn_segment_base(&item->entry, item->new_start),
                                    lgn_min(next_segment_end(item), item->end), &written_ms);
    item->dated = rc == 0;
    if (rc == 0)
        item->written_ms = lgn_max(item->written_ms, written_ms);
    return rc;
}

/* For an item that is dated. It is 0 if the segment is free. */
static int64_t held_for_ms(const struct lgn_retention_plan_scope *scope,
                           const struct lgn_retention_item *item)
{
    if (!lgn_hold_is_set(&scope->hold))
        return 0;
    const int64_t now_ms = lgn_clock_history_now(&scope->history);
    const int64_t until_ms = lgn_held_until(&scope->hold, &scope->history, scope->disk,
                                            &item->entry, item->new_start, item->written_ms);
    return until_ms == LGN_HOLD_FOR_EVER ? until_ms : lgn_max(until_ms, now_ms) - now_ms;
}

/* A purge deletes detached files too, so a recording that has any keeps its last segment. */
static int must_stay(struct planner *planner, const struct lgn_retention_item *item)
{
    const struct lgn_catalog_entry *entry = &item->entry;
    const int64_t first_base = lgn_segment_base(entry, entry->start_position);
    if (item->floor != LGN_RETENTION_NO_FLOOR || next_segment_end(item) < item->end ||
        first_base == 0)
        return 0;
    const int rc = lgn_segment_list_make(&planner->files, planner->scope->disk);
    return rc < 0 ? rc : lgn_segment_list_has_below(&planner->files, entry->id, first_base);
}

static void take_segment(struct planner *planner, struct lgn_retention_item *item,
                         const char *reason)
{
    const int64_t new_start = lgn_min(next_segment_end(item), item->end);
    planner->scope->pool_bytes[item->terms.pool] -= new_start - item->new_start;
    item->needs_room |= planner->scope->shortfall > 0 || planner->scope->spare <= 0;
    planner->scope->shortfall -= new_start - item->new_start;
    planner->scope->spare = lgn_add_saturating(planner->scope->spare, new_start - item->new_start);
    item->reason = reason;
    item->new_start = new_start;
    item->whole = new_start == item->end && item->floor == LGN_RETENTION_NO_FLOOR;
    item->dated = false;
}

/* A segment's time is read only once it could be the oldest that a rule wants. */
static int decide_oldest(struct planner *planner)
{
    struct lgn_retention_item *oldest = planner->heap[0];
    const char *reason = reason_for(planner, oldest);
    int rc = 0;
    if (!reason || (oldest->dated && (oldest->held_ms = held_for_ms(planner->scope, oldest)) > 0)) {
        planner->heap[0] = planner->heap[--planner->count];
    } else if (!oldest->dated) {
        rc = date(planner, oldest);
    } else if ((rc = must_stay(planner, oldest)) > 0) {
        oldest->floor = oldest->new_start;
        oldest->has_detached = true;
    } else if (rc == 0 && lgn_retention_must_wait(planner->scope, oldest)) {
        oldest->waits = planner->pool_waits[oldest->terms.pool] = true;
        planner->heap[0] = planner->heap[--planner->count];
    } else if (rc == 0) {
        take_segment(planner, oldest, reason);
    }
    sift_down(planner, 0);
    return rc;
}

int lgn_retention_plan_decide(struct lgn_retention_plan *plan,
                              struct lgn_retention_plan_scope *scope)
{
    struct planner planner = {.scope = scope};
    planner.heap = (struct lgn_retention_item **)malloc((plan->count + 1) * sizeof *planner.heap);
    if (!planner.heap)
        return lgn_fail_no_memory();
    for (size_t i = 0; i < plan->count; i++)
        if (reason_for(&planner, &plan->items[i]))
            planner.heap[planner.count++] = &plan->items[i];
    for (size_t i = planner.count / 2; i > 0; i--)
        sift_down(&planner, i - 1);

    int rc = 0;
    while (rc >= 0 && planner.count > 0)
        rc = decide_oldest(&planner);
    lgn_segment_list_free(&planner.files);
    free((void *)planner.heap);
    return (int)lgn_min(rc, 0);
}

/* ---- A dry run ---- */

static int read_hold(struct lgn_retention_plan_scope *scope,
                     const struct lgn_archive_config *config)
{
    int64_t asked_ms = 0;
    int rc = lgn_archive_config_hold(config, &asked_ms);
    if (rc == 0 && (rc = lgn_hold_load(&scope->hold, scope->disk)) == 0 && asked_ms >= 0)
        lgn_hold_set_age(&scope->hold, asked_ms, lgn_clock_read(scope->disk).epoch_ms);
    return rc;
}

static bool has_cluster_log(const struct lgn_store *store)
{
    const struct lgn_catalog_entry *entry = lgn_store_at_or_after(store, 0);
    while (entry && lgn_cluster_part_of(entry) != LGN_CLUSTER_LOG)
        entry = lgn_store_at_or_after(store, entry->id + 1);
    return entry != NULL;
}

static int plan_store(struct lgn_retention_plan *plan, struct lgn_retention_rules *rules,
                      const struct lgn_archive_config *config, const struct lgn_store *store,
                      bool has_standby)
{
    struct lgn_retention_plan_scope scope = {
        .disk = lgn_store_disk(store), .horizon_ms = INT64_MAX, .extra = rules->extra};
    const bool has_cluster = has_cluster_log(store);
    int rc = lgn_clock_history_load_to_now(&scope.history, scope.disk);
    if (rc == 0)
        rc = read_hold(&scope, config);
    const int has_tier = rc < 0 ? rc : lgn_retention_suit_tier(rules, scope.disk);
    rc = (int)lgn_min(has_tier, 0);
    for (const struct lgn_catalog_entry *entry = lgn_store_at_or_after(store, 0); entry && rc == 0;
         entry = lgn_store_at_or_after(store, entry->id + 1)) {
        struct lgn_retention_item item = {
            .replicated = lgn_store_replicated(store, entry),
            .written_ms = lgn_clock_history_date(&scope.history, entry->start_timestamp)};
        if (lgn_retention_terms_of(rules, entry->stream_id,
                                   lgn_cluster_owns(lgn_cluster_part_of(entry), has_cluster),
                                   &item.terms) != LGN_RETENTION_APPLIES)
            continue;
        if ((item.end = lgn_store_find_end(store, entry)) < 0)
            return (int)item.end;
        item.floor = lgn_entry_is_active(entry) ? item.end : LGN_RETENTION_NO_FLOOR;
        if (has_tier)
            item.floor = lgn_retention_floor_with_tier(scope.disk, entry, item.floor);
        scope.pool_bytes[item.terms.pool] += item.end - entry->start_position;
        rc = lgn_retention_plan_add(plan, entry, &item);
    }
    const int64_t space = rc < 0 ? rc : lgn_free_space(config->dir);
    if (space < 0)
        return (int)space;
    scope.shortfall = rules->min_free - space;
    scope.spare = has_standby ? lgn_retention_spare_room(config, space) : LGN_RETENTION_NO_SPARE;
    return lgn_retention_plan_decide(plan, &scope);
}

int lgn_retention_plan_directory(struct lgn_retention_plan *plan,
                                 const struct lgn_retention_rules *rules,
                                 const struct lgn_archive_config *config,
                                 struct lgn_membership *membership)
{
    struct lgn_store *store = NULL;
    struct lgn_retention_rules suited = *rules;
    int rc = lgn_store_check_writable(config->dir);
    if (rc == 0)
        rc = lgn_store_open_read_only(&store, config->dir);
    /* A server takes a damaged one for none too. */
    if (rc == 0 && lgn_membership_load(membership, lgn_store_disk(store)) <= 0)
        *membership = (struct lgn_membership){.part = LGN_PART_PRIMARY};
    const bool has_standby = rc == 0 && membership->flags & LGN_MEMBER_HAS_STANDBY;
    if (has_standby) { /* Only the record of gaps says what is replicated. */
        lgn_store_close(store);
        rc = lgn_store_open_source(&store, config->dir, true);
    }
    if (rc == 0)
        rc = plan_store(plan, &suited, config, store, has_standby);
    lgn_store_close(store);
    return rc;
}
