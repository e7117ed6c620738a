#include "store/tier/reach.h"

#include "store/segments/registry.h"

int64_t lgn_tier_reach(struct lgn_disk *disk, const struct lgn_catalog_entry *entry)
{
    return lgn_max(lgn_registry_unsent_from(disk, entry->id,
                                            lgn_segment_base(entry, entry->start_position),
                                            entry->segment_length),
                   entry->start_position);
}
