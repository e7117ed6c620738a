#include "store/change/upgrade.h"

/* Slots below zero move up into the one file. Others keep their numbers, which show a purge. */
static int upgrade(struct lgn_planning *planning, const struct lgn_catalog_slot *slot,
                   const struct lgn_index *old)
{
    struct lgn_disk *disk = planning->disk;
    const struct lgn_disk_name name = lgn_index_new_name(slot->entry.id);
    planning->changer->has_new_own_names = true;
    const int64_t count = lgn_index_count(old);
    if (count < 0)
        return (int)count;
    const struct lgn_index_copying copy = {
        .from = old->state.first, .to = count, .slot = lgn_max(old->state.first, 0)};
    struct lgn_index index = {
        .entry = old->entry, .state = {.first = copy.slot, .count = copy.slot + count - copy.from}};
    int rc = lgn_index_create(&index, disk);
    if (rc >= 0 && (rc = lgn_index_copy(old, &index, copy)) >= 0)
        rc = lgn_index_finish(&index, slot, planning->changer->config.checksum);
    lgn_index_close(&index);
    if (rc >= 0)
        rc = lgn_disk_rename(disk, name.text, old->file.name.text);
    if (rc < 0) {
        lgn_disk_discard(disk, name.text);
        return rc;
    }
    /* Until the rename is durable the old index can come back, and it needs its earlier file. */
    rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
    return rc < 0 ? rc : lgn_disk_remove(disk, lgn_index_earlier_name(slot->entry.id).text);
}

int lgn_index_open_upgraded(struct lgn_index *index, struct lgn_planning *planning,
                            const struct lgn_catalog_slot *slot, int flags)
{
    int rc = lgn_index_open(index, planning->disk, &slot->entry, flags);
    if (rc < 0 || !index->is_version_1)
        return rc;
    rc = upgrade(planning, slot, index);
    lgn_index_close(index);
    return rc < 0 ? rc : lgn_index_open(index, planning->disk, &slot->entry, flags);
}
