#include "store/segments/registry.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct lgn_segment_registry {
    int users;
    struct lgn_objects_options options;
    atomic_bool is_all_plain;

    /* For whoever reads or writes the file, or changes the table. It is taken before `lock`. */
    pthread_mutex_t editing;
    bool is_owner;
    atomic_bool is_current, has_unsaved;

    pthread_mutex_t lock; /* Never held during I/O. */
    pthread_cond_t has_released;
    struct lgn_tier_table table;
    struct lgn_extents garbage, damaged;
    int64_t changes;
    struct lgn_segment_claim *claims;
    int listings;
    struct lgn_objects *objects;
    struct lgn_object_cache *cache;
    bool is_interrupted, has_stopped_claims;
};

int lgn_registry_attach(struct lgn_disk *disk, const struct lgn_objects_options *options)
{
    if (!disk->registry) {
        if (!(disk->registry = calloc(1, sizeof *disk->registry)))
            return lgn_fail_no_memory();
        disk->registry->options = *options;
        pthread_mutex_init(&disk->registry->editing, NULL);
        pthread_mutex_init(&disk->registry->lock, NULL);
        pthread_cond_init(&disk->registry->has_released, NULL);
    }
    disk->registry->users++;
    return 0;
}

void lgn_registry_detach(struct lgn_disk *disk)
{
    struct lgn_segment_registry *registry = disk->registry;
    if (!registry || --registry->users > 0)
        return;
    lgn_registry_interrupt(disk);
    lgn_object_cache_free(registry->cache);
    if (registry->objects)
        registry->objects->close(registry->objects);
    lgn_tier_table_free(&registry->table);
    lgn_extents_free(&registry->garbage);
    lgn_extents_free(&registry->damaged);
    pthread_cond_destroy(&registry->has_released);
    pthread_mutex_destroy(&registry->lock);
    pthread_mutex_destroy(&registry->editing);
    free(registry);
    disk->registry = NULL;
}

void lgn_registry_own(struct lgn_disk *disk)
{
    disk->registry->is_owner = true;
    disk->registry->is_current = disk->registry->is_all_plain = false;
}

void lgn_registry_set_all_plain(struct lgn_disk *disk, bool is_all_plain)
{
    disk->registry->is_all_plain = is_all_plain;
}

bool lgn_registry_is_all_plain(const struct lgn_disk *disk)
{
    return disk->registry && disk->registry->is_all_plain;
}

/* ---- The table ---- */

static void replace_table(struct lgn_segment_registry *registry, struct lgn_tier_table *table)
{
    pthread_mutex_lock(&registry->lock);
    const struct lgn_tier_table old = registry->table;
    registry->table = *table;
    registry->changes++;
    pthread_mutex_unlock(&registry->lock);
    *table = old;
}

static int refresh(struct lgn_disk *disk)
{
    struct lgn_segment_registry *registry = disk->registry;
    if (registry->is_current)
        return 0;
    pthread_mutex_lock(&registry->editing);
    struct lgn_tier_table table = {.stamp = registry->table.stamp};
    const int rc = registry->is_current ? 0 : lgn_tier_table_load(&table, disk);
    if (rc > 0)
        replace_table(registry, &table);
    registry->is_current = rc >= 0 && registry->is_owner;
    pthread_mutex_unlock(&registry->editing);
    lgn_tier_table_free(&table);
    return (int)lgn_min(rc, 0);
}

int lgn_registry_find(struct lgn_disk *disk, int64_t id, int64_t base, struct lgn_extent *extent)
{
    const int rc = disk->registry ? refresh(disk) : 0;
    if (rc < 0 || !disk->registry)
        return rc;
    pthread_mutex_lock(&disk->registry->lock);
    const struct lgn_extent *found = lgn_extents_find(&disk->registry->table.uploaded, id, base);
    if (found)
        *extent = *found;
    pthread_mutex_unlock(&disk->registry->lock);
    return found != NULL;
}

int lgn_registry_has_any(struct lgn_disk *disk, int64_t id, int64_t from, int64_t to)
{
    int rc = disk->registry ? refresh(disk) : 0;
    if (rc < 0 || !disk->registry)
        return rc;
    const struct lgn_tier_table *table = &disk->registry->table;
    pthread_mutex_lock(&disk->registry->lock);
    rc = lgn_extents_has_any(&table->uploaded, id, from, to) ||
         lgn_extents_has_any(&table->set_aside, id, from, to);
    pthread_mutex_unlock(&disk->registry->lock);
    return rc;
}

int lgn_registry_has_extended(struct lgn_disk *disk, int64_t id, int64_t position)
{
    int rc = disk->registry ? refresh(disk) : 0;
    if (rc < 0 || !disk->registry)
        return rc;
    pthread_mutex_lock(&disk->registry->lock);
    rc = !!lgn_extents_find_extended(&disk->registry->table.set_aside, id, position, INT64_MAX);
    pthread_mutex_unlock(&disk->registry->lock);
    return rc;
}

int lgn_registry_copy(struct lgn_disk *disk, struct lgn_tier_table *copy)
{
    *copy = (struct lgn_tier_table){0};
    int rc = disk->registry ? refresh(disk) : 0;
    if (rc < 0 || !disk->registry)
        return rc;
    pthread_mutex_lock(&disk->registry->lock);
    rc = lgn_tier_table_copy(copy, &disk->registry->table);
    pthread_mutex_unlock(&disk->registry->lock);
    return rc;
}

int64_t lgn_registry_changes(const struct lgn_disk *disk)
{
    pthread_mutex_lock(&disk->registry->lock);
    const int64_t changes = disk->registry->changes;
    pthread_mutex_unlock(&disk->registry->lock);
    return changes;
}

int64_t lgn_registry_unsent_from(const struct lgn_disk *disk, int64_t id, int64_t base,
                                 int32_t segment_length)
{
    struct lgn_segment_registry *registry = disk->registry;
    pthread_mutex_lock(&registry->lock);
    for (const struct lgn_extent *found;
         (found = lgn_extents_find(&registry->table.uploaded, id, base)) ||
         (found = lgn_extents_find(&registry->damaged, id, base));)
        base = lgn_max(found->to, base + segment_length); /* Damage may hide the length. */
    pthread_mutex_unlock(&registry->lock);
    return base;
}

int lgn_registry_add(struct lgn_disk *disk, const struct lgn_extent *extent)
{
    struct lgn_segment_registry *registry = disk->registry;
    struct lgn_tier_table *table = &registry->table;
    pthread_mutex_lock(&registry->editing);
    pthread_mutex_lock(&registry->lock);
    const struct lgn_extent *aside = lgn_extents_find(&table->set_aside, extent->id, extent->from);
    const bool was_aside = aside && aside->series == extent->series;
    int rc = lgn_extents_add(&table->uploaded, extent);
    if (rc == 0) /* The sweeper passes over any garbage that is still needed. */
        rc = lgn_extents_cut_extended(&table->set_aside, extent->id, extent->from, extent->to,
                                      &registry->garbage);
    if (rc == 0 && was_aside)
        rc = lgn_extents_cut(&table->set_aside, extent->id, extent->from, extent->to, NULL);
    registry->changes++;
    registry->has_unsaved = true;
    pthread_mutex_unlock(&registry->lock);
    pthread_mutex_unlock(&registry->editing);
    return rc;
}

int lgn_registry_edit(struct lgn_disk *disk, lgn_table_edit *edit, void *context)
{
    struct lgn_segment_registry *registry = disk->registry;
    struct lgn_tier_table table = {0};
    struct lgn_extents garbage = {0};
    int rc = refresh(disk);
    pthread_mutex_lock(&registry->editing);
    if (rc >= 0 && (rc = lgn_tier_table_copy(&table, &registry->table)) >= 0 &&
        (!edit || (rc = edit(&table, &garbage, context)) >= 0) &&
        (rc = lgn_tier_table_save(&table, disk)) >= 0) {
        replace_table(registry, &table);
        registry->has_unsaved = false;
        pthread_mutex_lock(&registry->lock);
        for (size_t i = 0; i < garbage.count; i++) /* A sweep finds any that are left out. */
            (void)lgn_extents_add(&registry->garbage, &garbage.items[i]);
        pthread_mutex_unlock(&registry->lock);
    }
    pthread_mutex_unlock(&registry->editing);
    lgn_tier_table_free(&table);
    lgn_extents_free(&garbage);
    return rc;
}

int lgn_registry_save(struct lgn_disk *disk)
{
    return disk->registry->has_unsaved ? lgn_registry_edit(disk, NULL, NULL) : 0;
}

struct lgn_extents lgn_registry_take_garbage(struct lgn_disk *disk)
{
    pthread_mutex_lock(&disk->registry->lock);
    const struct lgn_extents garbage = disk->registry->garbage;
    disk->registry->garbage = (struct lgn_extents){0};
    pthread_mutex_unlock(&disk->registry->lock);
    return garbage;
}

/* ---- Damage ---- */

int lgn_registry_note_damage(struct lgn_disk *disk, int64_t id, int64_t base, int32_t length)
{
    const struct lgn_extent extent = {
        .id = id, .from = base, .to = base + length, .segment_length = length};
    pthread_mutex_lock(&disk->registry->lock);
    const int rc = lgn_extents_find(&disk->registry->damaged, id, base)
                       ? 0
                       : lgn_extents_add(&disk->registry->damaged, &extent);
    pthread_mutex_unlock(&disk->registry->lock);
    return rc;
}

bool lgn_registry_is_damaged(const struct lgn_disk *disk, int64_t id, int64_t base)
{
    pthread_mutex_lock(&disk->registry->lock);
    const bool is_damaged = lgn_extents_find(&disk->registry->damaged, id, base);
    pthread_mutex_unlock(&disk->registry->lock);
    return is_damaged;
}

int64_t lgn_registry_damaged_count(const struct lgn_disk *disk)
{
    int64_t count = 0;
    pthread_mutex_lock(&disk->registry->lock);
    for (size_t i = 0; i < disk->registry->damaged.count; i++)
        count += lgn_extent_count(&disk->registry->damaged.items[i]);
    pthread_mutex_unlock(&disk->registry->lock);
    return count;
}

/* ---- The object store ---- */

static int use(struct lgn_segment_registry *registry, struct lgn_objects *objects)
{
    if (!(registry->cache = lgn_object_cache_new(objects))) {
        objects->close(objects);
        return lgn_fail_no_memory();
    }
    registry->objects = objects;
    if (registry->is_interrupted)
        objects->interrupt(objects);
    return 0;
}

int lgn_registry_use(struct lgn_disk *disk, struct lgn_objects *objects)
{
    struct lgn_segment_registry *registry = disk->registry;
    /* A start may have had to read a segment already. No other thread has yet. */
    lgn_object_cache_free(registry->cache);
    if (registry->objects)
        registry->objects->close(registry->objects);
    registry->objects = NULL;
    return use(registry, objects);
}

int lgn_registry_connect(struct lgn_disk *disk, struct lgn_objects **objects,
                         struct lgn_object_cache **cache)
{
    struct lgn_segment_registry *registry = disk->registry;
    struct lgn_objects *opened = NULL;
    pthread_mutex_lock(&registry->lock);
    int rc =
        registry->objects ? 0 : lgn_objects_open(&opened, registry->table.url, &registry->options);
    if (rc == 0 && opened)
        rc = use(registry, opened);
    if (objects)
        *objects = registry->objects;
    if (cache)
        *cache = registry->cache;
    pthread_mutex_unlock(&registry->lock);
    return rc;
}

void lgn_registry_interrupt(struct lgn_disk *disk)
{
    pthread_mutex_lock(&disk->registry->lock);
    disk->registry->is_interrupted = true;
    if (disk->registry->objects)
        disk->registry->objects->interrupt(disk->registry->objects);
    pthread_mutex_unlock(&disk->registry->lock);
}

/* ---- Listings ---- */

void lgn_registry_count_listing(struct lgn_disk *disk, int change)
{
    struct lgn_segment_registry *registry = disk->registry;
    if (!registry)
        return;
    pthread_mutex_lock(&registry->lock);
    if ((registry->listings += change) == 0)
        pthread_cond_broadcast(&registry->has_released);
    pthread_mutex_unlock(&registry->lock);
}

void lgn_registry_await_listings(struct lgn_disk *disk)
{
    struct lgn_segment_registry *registry = disk->registry;
    if (!registry)
        return;
    pthread_mutex_lock(&registry->lock);
    while (registry->listings > 0)
        pthread_cond_wait(&registry->has_released, &registry->lock);
    pthread_mutex_unlock(&registry->lock);
}

/* ---- Claims ---- */

static bool overlap(const struct lgn_segment_claim *a, const struct lgn_segment_claim *b)
{
    return a->id == b->id && a->from < b->to && b->from < a->to;
}

/* Spoils those in its way that yield. */
static bool must_wait(const struct lgn_segment_registry *registry,
                      const struct lgn_segment_claim *claim)
{
    bool waits = false;
    for (struct lgn_segment_claim *other = registry->claims; other; other = other->next) {
        if (overlap(other, claim) && other->yields)
            other->is_spoiled = true;
        else if (overlap(other, claim) && !other->reserves)
            waits = true;
    }
    return waits;
}

void lgn_segments_claim(struct lgn_disk *disk, struct lgn_segment_claim *claim, int64_t id,
                        int64_t from, int64_t to)
{
    struct lgn_segment_registry *registry = disk->registry;
    *claim = (struct lgn_segment_claim){.id = id, .from = from, .to = to};
    if (!registry)
        return;
    pthread_mutex_lock(&registry->lock);
    while (must_wait(registry, claim))
        pthread_cond_wait(&registry->has_released, &registry->lock);
    claim->next = registry->claims;
    registry->claims = claim;
    (void)lgn_extents_cut(&registry->damaged, id, from, to, NULL);
    pthread_mutex_unlock(&registry->lock);
}

void lgn_segments_reserve(struct lgn_disk *disk, struct lgn_segment_claim *claim, int64_t id,
                          int64_t from, int64_t to)
{
    struct lgn_segment_registry *registry = disk->registry;
    pthread_mutex_lock(&registry->lock);
    *claim = (struct lgn_segment_claim){
        .id = id, .from = from, .to = to, .reserves = true, .next = registry->claims};
    registry->claims = claim;
    pthread_mutex_unlock(&registry->lock);
}

bool lgn_segment_try_claim(struct lgn_disk *disk, struct lgn_segment_claim *claim, int64_t id,
                           int64_t base)
{
    struct lgn_segment_registry *registry = disk->registry;
    *claim = (struct lgn_segment_claim){.id = id, .from = base, .to = base + 1, .yields = true};
    pthread_mutex_lock(&registry->lock);
    bool is_free = !registry->has_stopped_claims;
    for (const struct lgn_segment_claim *other = registry->claims; other; other = other->next)
        is_free &= !overlap(other, claim);
    if (is_free) {
        claim->next = registry->claims;
        registry->claims = claim;
    }
    pthread_mutex_unlock(&registry->lock);
    return is_free;
}

bool lgn_claim_commit(struct lgn_disk *disk, struct lgn_segment_claim *claim)
{
    pthread_mutex_lock(&disk->registry->lock);
    const bool holds = !claim->is_spoiled;
    claim->yields = !holds;
    pthread_mutex_unlock(&disk->registry->lock);
    return holds;
}

void lgn_claim_release(struct lgn_disk *disk, struct lgn_segment_claim *claim)
{
    struct lgn_segment_registry *registry = disk->registry;
    if (!registry)
        return;
    pthread_mutex_lock(&registry->lock);
    struct lgn_segment_claim **link = &registry->claims;
    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    pthread_cond_broadcast(&registry->has_released);
    pthread_mutex_unlock(&registry->lock);
}

void lgn_claims_stop(struct lgn_disk *disk)
{
    struct lgn_segment_registry *registry = disk->registry;
    pthread_mutex_lock(&registry->lock);
    registry->has_stopped_claims = true;
    for (struct lgn_segment_claim *claim = registry->claims; claim; claim = claim->next)
        if (claim->yields)
            claim->is_spoiled = true;
    pthread_mutex_unlock(&registry->lock);
}
