#include "store/tier/bucket.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/catalog/intent.h"
#include "store/segments/compressed.h"
#include "store/tier/describe.h"
#include "store/tier/inherit.h"
#include "store/tier/survey.h"

void lgn_bucket_free(struct lgn_bucket *bucket)
{
    lgn_tier_table_free(&bucket->table);
    bucket->head = (struct lgn_snapshot_head){0};
}

static int fetch(struct lgn_bucket *bucket)
{
    struct lgn_memory_disk files;
    struct lgn_snapshot_head head = {0};
    lgn_memory_disk_init(&files, bucket->objects->url);
    lgn_bucket_free(bucket);
    int rc = lgn_snapshot_get_newest(bucket->objects, &head, &files);
    if (rc > 0 && (rc = lgn_tier_table_load(&bucket->table, &files.disk)) >= 0)
        bucket->head = head;
    lgn_memory_disk_free(&files);
    return rc;
}

int lgn_bucket_look(struct lgn_bucket *bucket, const struct lgn_membership *own)
{
    int64_t rc = lgn_snapshot_find_newest(bucket->objects, NULL);
    if (rc >= 0 && rc != bucket->head.sequence) {
        bucket->changes = 0;
        rc = fetch(bucket);
    }
    if (rc >= 0 && bucket->head.sequence && own->archive_id &&
        bucket->head.archive_id != own->archive_id)
        return lgn_fail(-EBUSY,
                        "%s holds another archive; give this one a prefix of its own in --tier, or "
                        "bring that one back with `longeron restore`",
                        bucket->objects->url);
    return (int)lgn_min(rc, 0);
}

/* ---- Writing ---- */

struct publication {
    struct lgn_disk *disk;
    int64_t sequence, changes;
    struct lgn_tier_table table;
};

/* The directory hears of each snapshot first, so a later one than it knows is not from here. */
static int begin_publication(struct lgn_tier_table *table, struct lgn_extents *garbage,
                             void *context)
{
    (void)garbage;
    struct publication *publication = context;
    table->sequence = lgn_max(table->sequence, publication->sequence);
    publication->changes = lgn_registry_changes(publication->disk) + 1;
    return lgn_tier_table_copy(&publication->table, table);
}

/* Its key may have been free because it was deleted, long after another server had used it. */
static int put(struct lgn_bucket *bucket, const struct lgn_snapshot_head *head,
               const struct lgn_memory_disk *files)
{
    int64_t rc = lgn_snapshot_put(bucket->objects, *head, files);
    if (rc >= 0)
        rc = lgn_snapshot_find_newest(bucket->objects, NULL);
    if (rc == -EEXIST || (rc >= 0 && rc != head->sequence))
        return lgn_fail(-EBUSY, "another server has written to %s", bucket->objects->url);
    return (int)lgn_min(rc, 0);
}

/* The table was taken before the catalog was read, and a migration changes the catalog first. Mere
 * deletions do not count, or retention could keep a large catalog from ever being published. */
static int check_unchanged(const struct publication *publication)
{
    struct lgn_tier_table now = {0};
    int rc = lgn_intent_find(publication->disk, -1, LGN_STEP_TAKE, &(struct lgn_step_record){0});
    if (rc == 0 && (rc = lgn_registry_copy(publication->disk, &now)) == 0)
        rc = now.rewrites != publication->table.rewrites;
    lgn_tier_table_free(&now);
    return rc > 0 ? lgn_fail(-ECANCELED, "the archive has changed") : rc;
}

static int write_snapshot(struct lgn_bucket *bucket, const struct lgn_membership *own)
{
    const struct lgn_snapshot_head head = {.sequence = bucket->head.sequence + 1,
                                           .archive_id = own->archive_id,
                                           .member_id = own->member_id,
                                           .epoch = own->epoch,
                                           .moment_ms = lgn_epoch_ns() / LGN_MS};
    struct publication publication = {.disk = bucket->disk, .sequence = head.sequence};
    struct lgn_memory_disk files;
    uint64_t digest = 0;
    lgn_memory_disk_init(&files, bucket->objects->url);
    int rc = lgn_registry_edit(bucket->disk, begin_publication, &publication);
    if (rc >= 0 &&
        (rc = lgn_describe(&files, bucket->disk, &publication.table, head.moment_ms, &digest)) >=
            0 &&
        (rc = check_unchanged(&publication)) >= 0)
        rc = put(bucket, &head, &files);
    lgn_memory_disk_free(&files);
    lgn_tier_table_free(rc < 0 ? &publication.table : &bucket->table);
    if (rc < 0)
        return rc;
    bucket->head = head;
    bucket->table = publication.table;
    bucket->changes = publication.changes;
    bucket->digest = digest;
    bucket->takes_over = false;
    if (head.sequence > 2) /* A sweep finds any that stays. */
        (void)bucket->objects->remove(bucket->objects, lgn_snapshot_key(head.sequence - 2).text);
    return 0;
}

bool lgn_bucket_is_behind(const struct lgn_bucket *bucket)
{
    return bucket->changes != lgn_registry_changes(bucket->disk);
}

int lgn_bucket_publish(struct lgn_bucket *bucket, const struct lgn_membership *own)
{
    if (lgn_bucket_is_behind(bucket) || bucket->head.epoch.number != own->epoch.number)
        return write_snapshot(bucket, own);
    struct lgn_memory_disk files;
    uint64_t digest = 0;
    lgn_memory_disk_init(&files, bucket->objects->url);
    const int rc = lgn_describe(&files, bucket->disk, &bucket->table, 0, &digest);
    lgn_memory_disk_free(&files);
    return rc < 0 || digest == bucket->digest ? rc : write_snapshot(bucket, own);
}

/* ---- Owning ---- */

static int ignore_key(void *context, const char *key, int64_t length)
{
    (void)context, (void)key, (void)length;
    return 0;
}

/* A sweep would delete another archive's objects, and an empty mount point has none of ours. */
static int check_without_snapshot(const struct lgn_bucket *bucket,
                                  const struct lgn_tier_table *table)
{
    struct lgn_objects *objects = bucket->objects;
    const struct lgn_extent *own = table->uploaded.count ? &table->uploaded.items[0] : NULL;
    char byte = 0;
    const int64_t rc = own ? objects->get(objects, lgn_extent_key(own, own->from).text, &byte, 1, 0)
                           : objects->list(objects, LGN_SEGMENT_KEYS, "", 1, ignore_key, NULL);
    if (own && rc == -ENOENT)
        return lgn_fail(
            -EHOSTUNREACH,
            "%s lacks what this archive has put there; check that it is the same store, "
            "and that any volume is mounted",
            objects->url);
    if (!own && rc > 0 && table->sequence == 0)
        return lgn_fail(-EBUSY,
                        "%s has segments of another archive; give this one a prefix of its own",
                        objects->url);
    return (int)lgn_min(rc, 0);
}

/* Returns 1 if it has to inherit the newest snapshot, and 0 if that is its own. */
static int check_right(const struct lgn_bucket *bucket, const struct lgn_membership *own,
                       const struct lgn_tier_table *table)
{
    const struct lgn_snapshot_head *head = &bucket->head;
    if (head->sequence == 0)
        return check_without_snapshot(bucket, table);
    const bool is_same_member = head->member_id == own->member_id;
    if (is_same_member && head->sequence <= table->sequence)
        return 0;
    const bool has_lost_table = is_same_member && table->sequence == 0;
    const bool has_failed_over =
        own->flags & LGN_MEMBER_IS_PROMOTED && own->epoch.number > head->epoch.number;
    if (has_lost_table || has_failed_over || bucket->takes_over)
        return 1;
    return lgn_fail(
        -EBUSY,
        "%s belongs to %s copy of this archive, at epoch %" PRId64 "; if this directory "
        "is to take its place, stop that one and start once with --tier-take-over",
        bucket->objects->url, is_same_member ? "a later" : "another", head->epoch.number);
}

static int has_had_recording(struct lgn_disk *disk)
{
    struct lgn_survey survey = {.disk = disk};
    const struct lgn_catalog_slot *slot = NULL;
    const int rc = lgn_survey_find(&survey, 0, &slot);
    const bool has_had = survey.catalog.next_id > 0;
    lgn_survey_free(&survey);
    return rc < 0 ? rc : has_had;
}

int lgn_bucket_own(struct lgn_bucket *bucket, const struct lgn_membership *own)
{
    int rc = lgn_bucket_look(bucket, own);
    if (rc < 0 || (bucket->changes && bucket->head.member_id == own->member_id))
        return rc < 0 ? rc : 1;
    struct lgn_tier_table table;
    if ((rc = lgn_registry_copy(bucket->disk, &table)) >= 0)
        rc = check_right(bucket, own, &table);
    lgn_tier_table_free(&table);
    const bool inherits = rc > 0;
    if (rc >= 0 && !bucket->is_prepared)
        bucket->is_prepared = (rc = bucket->objects->prepare(bucket->objects)) >= 0;
    /* An empty server of a pair may yet give way to one that has the data. */
    if (rc < 0 || (bucket->head.sequence == 0 && (rc = has_had_recording(bucket->disk)) <= 0))
        return rc;
    if (inherits && (rc = lgn_inherit(bucket->disk, &bucket->table)) < 0)
        return rc;
    if ((rc = write_snapshot(bucket, own)) < 0)
        return rc;
    lgn_log(LGN_LOG_INFO, "archive: it %s %s, at epoch %" PRId64,
            inherits ? "has taken over" : "writes to", bucket->objects->url, own->epoch.number);
    return 1;
}
