#include "store/tier/sweeper.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define SWEEP_INTERVAL_NS (86400 * LGN_SECOND)
#define TURN_NS LGN_SECOND

enum { PAGE_KEYS = 1000 };

struct batch {
    int64_t due_ns;
    struct lgn_extents objects;
};

static void drop_first(struct lgn_sweeper *sweeper)
{
    struct batch *batch = sweeper->batches.items[0];
    lgn_extents_free(&batch->objects);
    free(batch);
    lgn_list_remove_at(&sweeper->batches, 0);
}

void lgn_sweeper_clear(struct lgn_sweeper *sweeper)
{
    while (sweeper->batches.count > 0)
        drop_first(sweeper);
    lgn_list_free(&sweeper->batches);
    sweeper->sweep_ns = 0;
    *sweeper->after.text = '\0';
}

/* It takes them, whatever the result. */
static int add_batch(struct lgn_sweeper *sweeper, struct lgn_extents objects)
{
    struct batch *batch =
        objects.count > 0 ? lgn_list_push_new(&sweeper->batches, sizeof *batch) : NULL;
    const int rc = batch || objects.count == 0 ? 0 : -ENOMEM;
    if (batch)
        *batch = (struct batch){lgn_add_saturating(lgn_monotonic_ns(), sweeper->delay_ns), objects};
    else
        lgn_extents_free(&objects);
    return rc;
}

void lgn_sweeper_postpone(struct lgn_sweeper *sweeper)
{
    sweeper->is_postponed = true;
}

int lgn_sweeper_collect(struct lgn_sweeper *sweeper)
{
    if (sweeper->is_postponed)
        sweeper->not_before_ns =
            lgn_add_saturating(lgn_monotonic_ns(), lgn_max(sweeper->delay_ns, LGN_SECOND));
    sweeper->is_postponed = false;
    return add_batch(sweeper, lgn_registry_take_garbage(sweeper->bucket->disk));
}

static struct batch *due_batch(const struct lgn_sweeper *sweeper)
{
    struct batch *batch = lgn_list_at(&sweeper->batches, 0);
    return batch && lgn_monotonic_ns() >= lgn_max(batch->due_ns, sweeper->not_before_ns) ? batch
                                                                                         : NULL;
}

bool lgn_sweeper_is_due(const struct lgn_sweeper *sweeper)
{
    return due_batch(sweeper) || lgn_monotonic_ns() >= sweeper->sweep_ns;
}

/* By series. */
static int find_needed(const struct lgn_bucket *bucket, struct lgn_extents *needed)
{
    struct lgn_tier_table table;
    int rc = lgn_registry_copy(bucket->disk, &table);
    const struct lgn_extents *all[] = {&table.uploaded, &table.set_aside, &bucket->table.uploaded,
                                       &bucket->table.set_aside};
    for (size_t i = 0; rc >= 0 && i < LGN_COUNT_OF(all); i++)
        rc = lgn_extents_add_by_series(needed, all[i]);
    lgn_tier_table_free(&table);
    return rc;
}

/* ---- Sweeping ---- */

struct page {
    const struct lgn_extents *needed;
    struct lgn_extents orphans;
    struct lgn_object_key last;
};

/* A key that is not in the form of ours is not ours to delete. */
static int note_key(void *context, const char *key, int64_t length)
{
    (void)length;
    struct page *page = context;
    struct lgn_extent found;
    if (strlen(key) < sizeof page->last.text)
        stpcpy(page->last.text, key);
    return !lgn_extent_of_key(&found, key) ||
                   lgn_extents_find(page->needed, (int64_t)found.series, found.from)
               ? 0
               : lgn_extents_add(&page->orphans, &found);
}

static int sweep_page(struct lgn_sweeper *sweeper, const struct lgn_membership *own,
                      const struct lgn_extents *needed)
{
    struct lgn_bucket *bucket = sweeper->bucket;
    struct page page = {.needed = needed, .last = sweeper->after};
    const int64_t sequence = bucket->head.sequence;
    const int count = bucket->objects->list(bucket->objects, LGN_SEGMENT_KEYS, sweeper->after.text,
                                            PAGE_KEYS, note_key, &page);
    const int rc = count < 0 || page.orphans.count == 0 ? count : lgn_bucket_look(bucket, own);
    if (rc < 0 || bucket->head.sequence != sequence) {
        lgn_extents_free(&page.orphans);
        return rc < 0 ? rc : -ECANCELED;
    }
    const bool is_last = count < PAGE_KEYS || strcmp(page.last.text, sweeper->after.text) == 0;
    sweeper->after = is_last ? (struct lgn_object_key){0} : page.last;
    if (is_last)
        sweeper->sweep_ns = lgn_monotonic_ns() + SWEEP_INTERVAL_NS;
    return add_batch(sweeper, page.orphans);
}

struct old_snapshots {
    int64_t sequences[PAGE_KEYS];
    int count;
};

static int note_snapshot(void *context, const char *key, int64_t length)
{
    (void)length;
    struct old_snapshots *old = context;
    if (old->count < PAGE_KEYS && (old->sequences[old->count] = lgn_snapshot_sequence_of(key)) > 0)
        old->count++;
    return 0;
}

/* The newest two stay. Where the bucket locks every object, the oldest are the first to be free. */
static int sweep_snapshots(const struct lgn_bucket *bucket)
{
    struct lgn_objects *objects = bucket->objects;
    struct old_snapshots old = {.count = PAGE_KEYS};
    int rc = 0;
    for (int64_t after = bucket->head.sequence - 1; rc >= 0 && old.count == PAGE_KEYS && after > 1;
         after = old.sequences[PAGE_KEYS - 1]) {
        old.count = 0;
        rc = objects->list(objects, LGN_SNAPSHOT_KEYS, lgn_snapshot_key(after).text, PAGE_KEYS,
                           note_snapshot, &old);
        for (int i = old.count - 1; rc >= 0 && i >= 0; i--)
            rc = objects->remove(objects, lgn_snapshot_key(old.sequences[i]).text);
        rc = rc == -EPERM ? 0 : rc;
    }
    return rc;
}

/* ---- Deleting ---- */

/* One that is locked is left for a later sweep. */
static int delete_next(struct lgn_sweeper *sweeper, struct batch *batch,
                       const struct lgn_extents *needed, int64_t *deleted)
{
    struct lgn_objects *objects = sweeper->bucket->objects;
    struct lgn_extent *extent = &batch->objects.items[batch->objects.count - 1];
    const struct lgn_object_key key = lgn_extent_key(extent, extent->from);
    if (!lgn_extents_find(needed, (int64_t)extent->series, extent->from)) {
        const int rc = objects->remove(objects, key.text);
        if (rc < 0 && rc != -EPERM)
            return rc;
        *deleted += rc >= 0;
        lgn_log(LGN_LOG_INFO, "archive: deletion of %s/%s, which the archive no longer needs%s",
                objects->url, key.text, rc < 0 ? ", waits for its lock to end" : "");
    }
    if ((extent->from += extent->segment_length) == extent->to && --batch->objects.count == 0)
        drop_first(sweeper);
    return 0;
}

int lgn_sweeper_run(struct lgn_sweeper *sweeper, const struct lgn_membership *own, int64_t *deleted)
{
    const int64_t end_ns = lgn_monotonic_ns() + TURN_NS;
    struct lgn_extents needed = {0};
    int rc = find_needed(sweeper->bucket, &needed);
    if (rc >= 0 && lgn_monotonic_ns() >= sweeper->sweep_ns) {
        const bool is_first = !*sweeper->after.text;
        if ((rc = sweep_page(sweeper, own, &needed)) >= 0 && is_first)
            rc = sweep_snapshots(sweeper->bucket);
    }
    for (struct batch *batch; rc >= 0 && (batch = due_batch(sweeper));) {
        rc = delete_next(sweeper, batch, &needed, deleted);
        if (lgn_monotonic_ns() >= end_ns)
            break;
    }
    lgn_extents_free(&needed);
    return rc;
}
