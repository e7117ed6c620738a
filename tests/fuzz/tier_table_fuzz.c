/* The tier file, whose checksum is put right. Whatever loads can be cut, saved and loaded again. */
#include "fuzz/tier_input.h"
#include "store/segments/table.h"

static void cut_each(struct lgn_extents *extents)
{
    struct lgn_extents before, taken = {0};
    fuzz_check(lgn_extents_copy(&before, extents) == 0);
    for (size_t i = 0; i < before.count; i++) {
        const struct lgn_extent *extent = &before.items[i];
        const int64_t base = extent->from + lgn_extent_count(extent) / 2 * extent->segment_length;
        struct lgn_extent named;
        fuzz_check(lgn_extent_of_key(&named, lgn_extent_key(extent, base).text));
        fuzz_check(named.series == extent->series && named.from == base);
        fuzz_check(lgn_extents_cut(extents, extent->id, base, base + 1, &taken) == 0);
        fuzz_check(!lgn_extents_find(extents, extent->id, base));
        fuzz_check(lgn_extents_find(&taken, extent->id, base));
    }
    lgn_extents_free(&before);
    lgn_extents_free(&taken);
}

static bool are_same(const struct lgn_extents *a, const struct lgn_extents *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

void fuzz_one(struct lgn_span input)
{
    struct lgn_memory_disk memory;
    lgn_memory_disk_init(&memory, "fuzz");
    fuzz_check(lgn_memory_disk_put(&memory, LGN_TIER_NAME ".copy", input.bytes, input.length) >= 0);
    tier_input_stamp_table(((struct lgn_memory_file *)memory.files.items[0])->bytes, input.length);
    struct lgn_tier_table table = {0}, again = {0};
    const int rc = lgn_tier_table_load(&table, &memory.disk);
    fuzz_check(rc == 1 || rc == -EBADMSG || rc == -EPROTONOSUPPORT);
    if (rc == 1) {
        cut_each(&table.uploaded);
        cut_each(&table.set_aside);
        fuzz_check(lgn_tier_table_save(&table, &memory.disk) >= 0);
        fuzz_check(lgn_tier_table_load(&again, &memory.disk) == 1);
        fuzz_check(are_same(&table.uploaded, &again.uploaded));
        fuzz_check(are_same(&table.set_aside, &again.set_aside));
    }
    lgn_tier_table_free(&table);
    lgn_tier_table_free(&again);
    lgn_memory_disk_free(&memory);
}

void fuzz_seeds(void)
{
    struct lgn_extent extents[] = {{0, 0, 196608, 1, 0, 0, 9, 65536, 0},
                                   {0, 131072, 393216, 2, 0, 9, 12, 65536, 0},
                                   {3, 65536, 327680, 3, 1, 0, 4, 131072, 0}};
    struct lgn_tier_table table = {
        .url = "s3://example", .uploaded = {extents + 1, 2, 2}, .set_aside = {extents, 3, 3}};
    struct lgn_memory_disk memory;
    lgn_memory_disk_init(&memory, "fuzz");
    fuzz_check(lgn_tier_table_save(&table, &memory.disk) >= 0);
    const struct lgn_memory_file *file = memory.files.items[0];
    fuzz_seed(file->bytes, 1064 + 5 * sizeof *extents);
    lgn_memory_disk_free(&memory);
}
