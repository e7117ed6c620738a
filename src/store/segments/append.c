#include "store/segments/append.h"

#include "store/segments/name.h"

int lgn_segment_begin(struct lgn_segment *segment, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t base)
{
    int rc = lgn_segment_create(segment, disk, entry, base);
    if (rc >= 0 && (rc = lgn_file_pin(&segment->plain_file, entry->segment_length)) < 0)
        lgn_segment_close(segment);
    return rc;
}

struct lgn_sealed_segment lgn_segment_seal(struct lgn_segment *segment)
{
    struct lgn_file *file = &segment->plain_file;
    file->disk = NULL;
    return (struct lgn_sealed_segment){segment->base, file->handle, file->pin};
}

struct lgn_segment lgn_segment_of_sealed(const struct lgn_sealed_segment *sealed,
                                         struct lgn_disk *disk, int64_t id)
{
    return (struct lgn_segment){
        sealed->base, {disk, sealed->handle, lgn_segment_name(id, sealed->base), sealed->pin}};
}
