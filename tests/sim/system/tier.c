#include "sim/system/tier.h"

#include <stdlib.h>

#include "archive/retention/retention.h"
#include "sim/system/faults.h"
#include "sim/system/image.h"
#include "sim/system/machine/objects.h"
#include "sim/system/servers.h"
#include "store/segments/forms.h"
#include "store/tier/snapshot.h"

/* The longest wait after a failure, and then the work. */
#define DRAINING_NS (15 * LGN_SECOND)

static char published; /* An event. */

static bool is_snapshot(const struct sim_object *object)
{
    return lgn_snapshot_sequence_of(object->key) > 0;
}

static bool has_damage(const struct sim_site *site)
{
    bool has = site->is_harmed || (sim_world.is_pair && sim_world.sites[0].is_harmed) ||
               (sim_world.is_pair && sim_world.sites[1].is_harmed);
    const struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        has |= recording->site == site && recording->damaged;
    return has || sim_world.has_damage_in_pair;
}

/* ---- What is written to the bucket ---- */

/* It sorts first. NULL if there is none. */
static struct sim_object *newest_snapshot(const struct sim_bucket *bucket)
{
    struct sim_object *object = NULL;
    LGN_LIST_EACH (object, &bucket->objects)
        if (!object->is_deleted && is_snapshot(object))
            break;
    return object;
}

static struct lgn_snapshot_head read_snapshot(const struct sim_object *snapshot,
                                              struct lgn_tier_table *table)
{
    struct lgn_snapshot_head head = {0};
    struct lgn_memory_disk files;
    lgn_memory_disk_init(&files, "snapshot");
    *table = (struct lgn_tier_table){0};
    sim_require(!snapshot || (lgn_snapshot_decode(
                                  (struct lgn_span){(char *)snapshot->bytes, snapshot->length},
                                  &head, &files) == 0 &&
                              lgn_tier_table_load(table, &files.disk) > 0),
                "a snapshot cannot be read");
    lgn_memory_disk_free(&files);
    return head;
}

static bool has_key(const struct lgn_extents *extents, const char *key)
{
    struct lgn_extent found;
    for (size_t i = 0; i < extents->count && lgn_extent_of_key(&found, key); i++)
        if (lgn_extents_has_any(&(struct lgn_extents){&extents->items[i], 1, 1},
                                extents->items[i].id, found.from, found.to) &&
            strcmp(lgn_extent_key(&extents->items[i], found.from).text, key) == 0)
            return true;
    return false;
}

static void mark_published(const struct sim_bucket *bucket, const struct lgn_extent *extent)
{
    for (int64_t base = extent->from; base < extent->to; base += extent->segment_length) {
        struct sim_object *object = sim_object_find(bucket, lgn_extent_key(extent, base).text);
        sim_require(object, "the newest snapshot has %s, which is missing",
                    lgn_extent_key(extent, base).text);
        object->was_published = true;
    }
}

static void check_key(const struct sim_bucket *bucket, const struct sim_object *object)
{
    const struct sim_object *other = NULL;
    LGN_LIST_EACH (other, &bucket->objects)
        sim_require(!other->was_published || strcmp(other->key, object->key) != 0 ||
                        (other->length == object->length &&
                         memcmp(other->bytes, object->bytes, object->length) == 0),
                    "%s is given other bytes", object->key);
}

static void check_write(struct sim_bucket *bucket, struct sim_object *object, bool deletes)
{
    const struct sim_object *newest = newest_snapshot(bucket);
    sim_require(!deletes || object != newest, "the newest snapshot is deleted");
    if (is_snapshot(object) && object != newest)
        return;
    struct lgn_tier_table table;
    read_snapshot(newest, &table);
    sim_require(!deletes || !has_key(&table.uploaded, object->key),
                "%s is deleted, though the newest snapshot has it", object->key);
    if (!deletes)
        check_key(bucket, object);
    for (size_t i = 0; object == newest && i < table.uploaded.count; i++)
        mark_published(bucket, &table.uploaded.items[i]);
    if (object == newest)
        sim_wake_all(&published);
    lgn_tier_table_free(&table);
}

/* A searcher has others to stand in. With a damaged index, opening that reads segments, wherever it
 * is done. */
static void check_thread(void)
{
    static const char *const allowed[] = {"uploader", "retention", "lgn-remote", "lgn-read-ahead",
                                          "archive-seek"};
    const struct sim_site *site = sim_site_here();
    bool may_wait = sim_self() != site->archive || site->is_harmed;
    for (size_t i = 0; i < LGN_COUNT_OF(allowed); i++)
        may_wait |= strcmp(sim_thread_name(), allowed[i]) == 0;
    sim_require(may_wait, "the thread %s waits for the object store", sim_thread_name());
}

/* ---- What leaves the disk ---- */

static struct fake_inode *local_file(const struct sim_site *site, int64_t id, int64_t base,
                                     const char *suffix)
{
    return fake_disk_inode(site->host->disk,
                           lgn_disk_name("%" PRId64 "-%" PRId64 "%s", id, base, suffix).text);
}

/* An object with the same plain bytes as that compressed file, or NULL. */
static const struct sim_object *object_like(const struct sim_site *site,
                                            const struct fake_inode *file, bool is_published)
{
    struct lgn_compressed_head own, head;
    fake_inode_read(file, 0, (uint8_t *)&own, sizeof own);
    const struct sim_object *object = NULL;
    LGN_LIST_EACH (object, &sim_bucket_at(site->tier_url)->objects) {
        memcpy(&head, object->bytes, sizeof head);
        if (!object->is_deleted && !is_snapshot(object) && head.base == own.base &&
            head.digest == own.digest && (object->was_published || !is_published))
            break;
    }
    return object;
}

REPLACE(lgn_segment_evict);
int INSTEAD_OF(lgn_segment_evict)(struct lgn_disk *disk, struct lgn_segment_claim *claim)
{
    const struct sim_site *site = sim_site_here();
    const struct fake_inode *file = local_file(site, claim->id, claim->from, ".recz");
    sim_trace("evicts the segment at %" PRId64 " of recording %" PRId64, claim->from, claim->id);
    sim_require(!file || claim->is_spoiled || has_damage(site) || object_like(site, file, true),
                "a segment is evicted that no snapshot has had");
    return REAL(lgn_segment_evict)(disk, claim);
}

static const void *retentions[SIM_HOSTS_MAX + 1];

REPLACE(lgn_retention_open);
int INSTEAD_OF(lgn_retention_open)(struct lgn_retention **retention,
                                   const struct lgn_archive_catalog *catalog,
                                   const struct lgn_recording_subscriptions *subscriptions,
                                   const struct lgn_replications *replications,
                                   struct lgn_wall_clock *clock, struct lgn_worker *worker)
{
    const int rc =
        REAL(lgn_retention_open)(retention, catalog, subscriptions, replications, clock, worker);
    retentions[sim_here()->number] = *retention;
    return rc;
}

REPLACE(lgn_store_submit);
int INSTEAD_OF(lgn_store_submit)(struct lgn_store *store, const struct lgn_change *change)
{
    const struct sim_site *site = sim_site_here();
    const struct lgn_catalog_entry *entry = lgn_store_find(store, change->id);
    if (!*site->tier_url || !entry || !change->context ||
        change->context != retentions[site->host->number] || has_damage(site))
        return REAL(lgn_store_submit)(store, change);
    const int64_t end = change->kind == LGN_CHANGE_PURGE ? entry->stop_position : change->position;
    for (int64_t base = lgn_segment_base(entry, entry->start_position);
         lgn_max(base, entry->start_position) < end; base += entry->segment_length) {
        const struct fake_inode *file = local_file(site, entry->id, base, ".recz");
        /* A crash can leave a plain file beside its other forms. */
        sim_require(file ? object_like(site, file, false) != NULL
                         : !local_file(site, entry->id, base, ".rec") || site->power_cuts > 0 ||
                               site->memory_losses > 0,
                    "retention takes the segment at %" PRId64 " of recording %" PRId64
                    ", which is unsent",
                    base, entry->id);
    }
    return REAL(lgn_store_submit)(store, change);
}

void sim_judge_hold(const struct sim_recording *recording, const struct sim_message *removed)
{
    sim_require(!removed || recording->is_copy || sim_world.has_clock_steps ||
                    has_damage(recording->site) || recording->site->memory_losses > 0 ||
                    sim.now_ns - removed->offered_ns >= recording->site->hold_ns - 10 * LGN_MS,
                "the message up to %" PRId64 " of recording %" PRId64 " went while it was held",
                removed->end, recording->id);
}

/* ---- What the bucket alone gives ---- */

static const struct sim_stored_message *message_at(const struct sim_stored_recording *stored,
                                                   int64_t end)
{
    const struct sim_stored_message *found = NULL;
    LGN_LIST_EACH (found, &stored->messages)
        if (found->message->end == end)
            break;
    return found;
}

/* For a recording that has not been extended since, and so can only have grown or been cut. */
static void check_prefix(const struct sim_stored_recording *copy,
                         const struct sim_stored_recording *own)
{
    const int64_t id = own->entry.id, stop = copy->entry.stop_position;
    const struct sim_stored_message *copied = NULL;
    LGN_LIST_EACH (copied, &copy->messages) {
        const struct sim_stored_message *local = message_at(own, copied->message->end);
        sim_require(!local || local->message == copied->message,
                    "the bucket has another message up to %" PRId64 " of recording %" PRId64,
                    local->message->end, id);
        /* The object may be of the other server, whose index a power cut has left short. */
        const bool may_lack_time =
            sim_world.is_pair && sim_world.sites[0].power_cuts + sim_world.sites[1].power_cuts > 0;
        sim_require(!local || local->time_ns == copied->time_ns ||
                        (may_lack_time && (!local->time_ns || !copied->time_ns)),
                    "the message up to %" PRId64 " of recording %" PRId64 " has the time %" PRId64
                    ", and %" PRId64 " in the bucket",
                    local->message->end, id, local->time_ns, copied->time_ns);
    }
    /* A replica has its request's ids before it is first extended. */
    sim_require(stop >= own->entry.stop_position ||
                    (stop == copy->entry.start_position && copy->entry.correlation_id) ||
                    copy->not_copied_from == stop,
                "in the bucket, recording %" PRId64 " ends in silence at %" PRId64, id, stop);
}

static int compare_whole(const struct sim_image *bucket, const struct sim_image *disk)
{
    const struct sim_stored_recording *own = NULL;
    LGN_LIST_EACH (own, &disk->recordings) {
        const struct sim_stored_recording *copy = sim_image_find(bucket, own->entry.id);
        if (!copy || memcmp(&copy->entry, &own->entry, LGN_ENTRY_FIXED) != 0 ||
            copy->messages.count != own->messages.count)
            return lgn_fail(-EAGAIN, "it lacks some of recording %" PRId64, own->entry.id);
    }
    return bucket->recordings.count == disk->recordings.count
               ? 0
               : lgn_fail(-EAGAIN, "it has a recording that has been purged");
}

/* Fails, as lgn_fail() does, unless the bucket has all that the site has. */
static int inspect(const struct sim_site *site)
{
    struct lgn_tier_table table;
    const struct lgn_snapshot_head head =
        read_snapshot(newest_snapshot(sim_bucket_at(site->tier_url)), &table);
    struct sim_image disk, bucket = {0};
    sim_image_take(&disk, site, SIM_WITH_TIMES);
    if (head.sequence > 0)
        sim_image_take_bucket(&bucket, site);
    const bool is_own = head.member_id == disk.membership.member_id &&
                        head.epoch.number == disk.membership.epoch.number &&
                        disk.membership.part == LGN_PART_PRIMARY;
    const struct sim_stored_recording *copy = NULL;
    LGN_LIST_EACH (copy, &bucket.recordings) {
        const struct sim_stored_recording *own = sim_image_find(&disk, copy->entry.id);
        /* A segment that is still to be sent, before one that has been, reads as missing. */
        sim_require(copy->damaged_at < 0 ||
                        !lgn_extents_find(&table.uploaded, copy->entry.id,
                                          lgn_segment_base(&copy->entry, copy->damaged_at)),
                    "in the bucket, recording %" PRId64 " is damaged at %" PRId64, copy->entry.id,
                    copy->damaged_at);
        if (is_own && own && own->entry.correlation_id == copy->entry.correlation_id)
            check_prefix(copy, own);
    }
    const int rc = compare_whole(&bucket, &disk);
    lgn_tier_table_free(&table);
    sim_image_free(&disk);
    sim_image_free(&bucket);
    return rc;
}

static void inspect_here(void *unused)
{
    if (!has_damage(sim_site_here()))
        (void)inspect(sim_site_here());
}

static void inspect_now_and_then(void *site)
{
    for (int left = 4; left > 0; left -= sim_one_in(2)) {
        for (int64_t snapshots = sim_between(1, 4); snapshots > 0; snapshots--)
            sim_wait(&published, INT64_MAX);
        sim_run_on(site, "inspector", inspect_here, NULL);
    }
}

/* ---- In the end ---- */

static int find_orphan(const struct sim_site *site)
{
    const struct sim_bucket *bucket = sim_bucket_at(site->tier_url);
    struct lgn_tier_table table;
    const int64_t sequence = read_snapshot(newest_snapshot(bucket), &table).sequence;
    const struct sim_object *object = NULL;
    LGN_LIST_EACH (object, &bucket->objects)
        if (!object->is_deleted &&
            (is_snapshot(object) ? lgn_snapshot_sequence_of(object->key) < sequence - 1
                                 : !has_key(&table.uploaded, object->key) &&
                                       !has_key(&table.set_aside, object->key)))
            break;
    struct sim_image disk;
    sim_image_take(&disk, site, 0);
    int rc = object ? lgn_fail(-EAGAIN, "%s is left over", object->key) : 0;
    for (size_t i = 0; rc == 0 && i < table.uploaded.count; i++) {
        const struct lgn_extent *extent = &table.uploaded.items[i];
        const struct sim_stored_recording *own = sim_image_find(&disk, extent->id);
        if (!own || extent->to - extent->segment_length > own->entry.stop_position)
            rc = lgn_fail(-EAGAIN, "it keeps what recording %" PRId64 " does not", extent->id);
    }
    sim_image_free(&disk);
    lgn_tier_table_free(&table);
    return rc;
}

static void await(int (*check)(const struct sim_site *), const char *complaint)
{
    for (const int64_t deadline_ns = sim.now_ns + DRAINING_NS; check(sim_site_here()) < 0;
         sim_sleep(LGN_SECOND))
        sim_require(sim.now_ns < deadline_ns, "%s: %s", complaint, lgn_errmsg());
}

static void await_draining(void *unused)
{
    await(inspect, "the bucket does not catch up");
    sim_trace("finds all in the bucket");
}

static void await_sweep(void *unused)
{
    await(find_orphan, "the bucket is not swept");
}

void sim_tier_audit(struct sim_site *site)
{
    if (!*site->tier_url || has_damage(site))
        return;
    sim_run_on(site, "audit", await_draining, NULL);
    if (!sim_one_in(3))
        return;
    while (sim_objects.late_writes > 0)
        sim_sleep(100 * LGN_MS);
    /* A start sweeps, and otherwise that takes a day. */
    sim_site_set(site, "tier-delete-delay=200ms");
    sim_trouble_begin();
    sim_site_stop(site);
    sim_site_await_ready(site);
    sim_trouble_end();
    sim_run_on(site, "audit", await_sweep, NULL);
    sim_sleep(sim_world.troubled_until_ns - sim.now_ns);
}

/* ---- Choosing, and striking ---- */

static void set(struct sim_site *site, const char *name, int64_t seconds)
{
    sim_site_set(site, lgn_disk_name("%s=%" PRId64 "%s", name, seconds, seconds ? "s" : "").text);
}

void sim_tier_choose(struct sim_site *site, const struct sim_site *model)
{
    site->compresses = site == sim_world.sites ? getenv("LONGERON_SIM_TIER") || sim_one_in(8)
                                               : sim_world.sites[0].compresses;
    if (!site->compresses)
        return;
    site->host->lists_slowly = sim_one_in(2);
    set(site, "compress-after", SIM_ONE_OF(int64_t, 0, 0, 0, 0, 1));
    if (!sim_world.is_pair && sim_one_in(6)) {
        site->hold_ns = LGN_SECOND;
        set(site, "hold", site->hold_ns / LGN_SECOND);
    }
    if (model ? !*model->tier_url : sim_one_in(6))
        return;
    lgn_format(site->tier_url, sizeof site->tier_url, "s3://bucket/%d",
               (model ? model : site)->host->number);
    sim_site_set(site, lgn_disk_name("tier=%s", site->tier_url).text);
    /* A standby has to hear of a deletion within the delay, whatever the faults. */
    set(site, "tier-delete-delay", sim_world.is_pair ? 12 : 1);
    const bool has_age = !sim_one_in(4);
    if (has_age)
        set(site, "tier-after", SIM_ONE_OF(int64_t, 0, 0, 0, 1));
    sim_world.has_eviction |= has_age || site->keeps_room;
    sim_objects.on_request = check_thread;
    sim_objects.on_write = check_write;
    sim_spawn(NULL, "launcher", inspect_now_and_then, site);
}

void sim_tier_linger(const struct sim_site *site)
{
    if (site->compresses && sim_one_in(2))
        sim_sleep(sim_between(50 * LGN_MS, 800 * LGN_MS));
}

void sim_tier_strike(struct sim_site *site, int64_t duration_ns)
{
    const int way = sim_below(5);
    sim_trace("in way %d", way);
    if (sim_world.has_eviction)
        sim_trouble_begin();
    sim_objects.is_down = way == 0;
    sim_objects.is_stalled = way == 1;
    sim_objects.fail_one_in = way == 2 ? sim_between(1, 8) : 0;
    sim_objects.lose_one_in = way > 2 ? sim_between(1, 4) : 0;
    sim_sleep(duration_ns);
    sim_objects.is_down = sim_objects.is_stalled = false;
    sim_objects.fail_one_in = sim_objects.lose_one_in = 0;
    if (sim_world.has_eviction)
        sim_trouble_end();
}
