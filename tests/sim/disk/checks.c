/* What must hold after any crash. */
#include <inttypes.h>

#include "base/text.h"
#include "sim/disk/world.h"
#include "store/index/index.h"
#include "store/reader.h"
#include "store/scan.h"
#include "store/segments/name.h"
#include "store/store_internal.h"
#include "store/verify.h"
#include "unit/store/stand.h"

static struct extent extent_under(const struct world *world, const struct doubt *doubt, int64_t id)
{
    for (int i = 0; doubt && i < doubt->count; i++)
        if (doubt->ids[i] == id)
            return doubt->extents[i];
    return world->recordings[id].extent;
}

/* Returns the first recording that is not as the model has it, or -1. */
static int64_t first_mismatch(const struct world *world, const struct doubt *doubt)
{
    for (int64_t id = 0; id < WORLD_RECORDINGS; id++) {
        const struct modelled *recording = &world->recordings[id];
        const struct extent extent = extent_under(world, doubt, id);
        const struct lgn_catalog_entry *entry = lgn_store_find(world->store, id);
        if (!entry != !extent.exists)
            return id;
        const int64_t least =
            extent.is_loose ? lgn_max(recording->recorded, extent.start) : extent.stop;
        const int64_t most = extent.is_loose ? recording->accepted : extent.stop;
        if (entry && (entry->start_position != extent.start || entry->stop_position < least ||
                      entry->stop_position > most))
            return id;
    }
    return -1;
}

static bool fail_mismatched(const struct world *world, int64_t id)
{
    const struct modelled *recording = &world->recordings[id];
    const struct lgn_catalog_entry *entry = lgn_store_find(world->store, id);
    return world_fail(world,
                      "recording %" PRId64 " is %" PRId64 "..%" PRId64 ", but was %" PRId64
                      "..%" PRId64 ", promised to %" PRId64 " and accepted to %" PRId64,
                      id, entry ? entry->start_position : -1, entry ? entry->stop_position : -1,
                      recording->extent.start, recording->extent.stop, recording->recorded,
                      recording->accepted);
}

bool world_check_catalog(struct world *world)
{
    const struct doubt *chosen = NULL;
    const int64_t mismatch = first_mismatch(world, NULL);
    for (int i = 0; mismatch >= 0 && !chosen && i < world->doubt_count; i++)
        if (first_mismatch(world, &world->doubts[i]) < 0)
            chosen = &world->doubts[i];
    if (mismatch >= 0 && !chosen)
        return fail_mismatched(world, mismatch);

    for (int64_t id = 0; id < WORLD_RECORDINGS; id++) {
        struct modelled *recording = &world->recordings[id];
        recording->extent = extent_under(world, chosen, id);
        const struct lgn_catalog_entry *entry = lgn_store_find(world->store, id);
        if (!entry)
            continue;
        recording->extent.stop = entry->stop_position;
        if (!recording->is_harmed &&
            !world_check_frames(world, id, entry->start_position, entry->stop_position))
            return false;
    }
    /* A kill may have left in the cache an intent that a power cut could yet bring back or lose. */
    if (chosen)
        world->doubt_count = 0;
    return true;
}

static bool check_read(struct world *world, int64_t id, int64_t position,
                       const struct lgn_read *read, int32_t length)
{
    read->destination->length = read->first_length;
    for (int32_t offset = 0; offset < length;) {
        const struct lgn_frame *frame = read->destination + offset / LGN_FRAME_HEADER;
        const struct test_stream stream = world_stream(&world->recordings[id], position + offset);
        if (!test_stream_matches(&stream, position + offset, frame))
            return world_fail(world,
                              "recording %" PRId64 " has a frame at %" PRId64
                              " that was never published there",
                              id, position + offset);
        offset += lgn_frame_extent(frame->length);
    }
    return true;
}

static void wait_for_disk(struct world *world)
{
    if (world->simulation->has_mishaps) {
        world->now.ns += LGN_MS;
        world->now.epoch_ns += LGN_MS;
        world->fake->disk.pause(&world->fake->disk, LGN_MS);
    }
    lgn_store_io_poll(world->io, world->now);
}

int64_t world_read_frames(struct world *world, int64_t id, int64_t start, int64_t end)
{
    struct lgn_frame term[64 * 1024 / LGN_FRAME_HEADER];
    const struct lgn_catalog_entry *entry = lgn_store_find(world->store, id);
    struct lgn_store_reader *reader = NULL;
    lgn_store_reader_open(&reader, world->io, entry, start);
    struct lgn_read read = {
        .destination = term, .limit = end, .end = end, .stream_id = entry->stream_id};
    int64_t position = start;
    while (!read.at_limit && !world_has_failed(world)) {
        const int32_t length = lgn_store_reader_read(reader, &read);
        if (length < 0)
            break;
        if (length == 0)
            wait_for_disk(world);
        else if (check_read(world, id, position, &read, length))
            position += length;
    }
    lgn_store_reader_close(reader);
    return position;
}

/* A crash may take a time, but nothing may change one. */
static bool check_time(const struct world *world, int64_t id, int64_t end)
{
    const struct stamp stamp = world->recordings[id].stamp;
    int64_t position = stamp.position - LGN_FRAME_HEADER;
    struct lgn_arrival found;
    return lgn_store_arrivals(world->store, lgn_store_find(world->store, id), end, &position,
                              &found, 1) <= 0 ||
           found.is_untimed || found.position >= stamp.position || found.time_ns == stamp.time_ns ||
           world_fail(world, "recording %" PRId64 " has another time at %" PRId64, id,
                      stamp.position);
}

static bool check_stamp(const struct world *world, int64_t id, int64_t start, int64_t end)
{
    const struct stamp stamp = world->recordings[id].stamp;
    int64_t from = 0, to = 0;
    if (stamp.position <= start || stamp.position > end || world->fake->failures > 0)
        return true;
    if (!check_time(world, id, end))
        return false;
    const int rc =
        lgn_store_seek_range(world->store, lgn_store_find(world->store, id), end,
                             (struct lgn_time_range){stamp.epoch_ms, stamp.epoch_ms}, &from, &to);
    return rc == -ENODATA || (rc == 0 && from < stamp.position && stamp.position <= to) ||
           world_fail(world,
                      "recording %" PRId64 " has %" PRId64 "..%" PRId64 " for the time of %" PRId64,
                      id, from, to, stamp.position);
}

bool world_check_frames(struct world *world, int64_t id, int64_t start, int64_t end)
{
    const int64_t position = world_read_frames(world, id, start, end);
    if (position != end)
        return world_fail(world, "recording %" PRId64 " ends early, at %" PRId64 ": %s", id,
                          position, lgn_errmsg());
    return !world->simulation->has_mishaps || check_stamp(world, id, start, end);
}

/* ---- After a clean stop ---- */

static void on_finding(void *context, const struct lgn_finding *finding)
{
    const struct world *world = context;
    if (finding->id >= 0 && world->recordings[finding->id].is_harmed)
        return;
    if (!world->stray.is_in_place || finding->kind != LGN_FINDING_SEGMENT)
        world_fail(world, "verify finds, in %s at %" PRId64 ": %s", finding->file,
                   finding->position, finding->reason);
}

static bool check_index(const struct world *world, const struct lgn_catalog_entry *entry)
{
    struct lgn_index index;
    int64_t slot = 0;
    int64_t position = entry->start_position;
    struct lgn_block_time time = {.steps = INT32_MIN};
    lgn_index_open(&index, &world->fake->disk, entry, 0);
    lgn_index_seek(&index, position, &slot);
    for (struct lgn_block block;
         lgn_index_get(&index, slot, &block) > 0 && block.position == position &&
         lgn_block_times_are_ordered(&time, &block.time);
         slot++) {
        position = lgn_block_end(&block);
        time = block.time;
    }
    lgn_index_close(&index);
    return (index.standing == LGN_INDEX_CURRENT &&
            (position == entry->stop_position || world->has_been_full)) ||
           world_fail(world,
                      "the index of recording %" PRId64
                      " has standing %d, and is good only to %" PRId64,
                      entry->id, index.standing, position);
}

/* Stock wants every recording stopped, and a file at its stop position. */
static bool check_entries(const struct world *world)
{
    struct lgn_store *store = NULL;
    lgn_store_new(&store, &world->config, 0);
    if (stand_read_catalog(store) < 0 || store->changer.unfinished.count > 0)
        world_fail(world, "a clean stop leaves the catalog unfinished");
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &store->catalog.slots) {
        const struct lgn_catalog_entry *entry = &slot->entry;
        const struct lgn_disk_name last =
            lgn_segment_name(entry->id, lgn_segment_base(entry, entry->stop_position));
        if (world->recordings[entry->id].is_harmed)
            continue;
        if (lgn_entry_is_active(entry) || (entry->stop_position > entry->start_position &&
                                           !lgn_disk_has(&world->fake->disk, last.text)))
            world_fail(world, "recording %" PRId64 " is still active, or lacks %s", entry->id,
                       last.text);
        else
            check_index(world, entry);
    }
    lgn_store_close(store);
    return !world_has_failed(world);
}

static bool holds_stray(struct lgn_disk *disk, const char *name, int64_t offset)
{
    char bytes[sizeof WORLD_STRAY_BYTES] = "";
    struct lgn_file file;
    if (lgn_file_open(&file, disk, name, 0) >= 0)
        lgn_file_read(&file, bytes, sizeof bytes - 1, offset);
    lgn_file_close(&file);
    return strcmp(bytes, WORLD_STRAY_BYTES) == 0;
}

static bool check_stray(const struct world *world)
{
    struct lgn_disk *disk = &world->fake->disk;
    const struct lgn_catalog_entry entry =
        test_stream_entry(world->recordings[world->stray.id].extent.start);
    const int64_t base = lgn_segment_base(&entry, world->stray.position);
    bool is_found =
        !world->stray.exists || holds_stray(disk, lgn_segment_name(world->stray.id, base).text,
                                            world->stray.position - base);
    for (int i = 0; !is_found && i < world->fake->names.count; i++) {
        const char *name = world->fake->names.names[i].text;
        is_found = strstr(name, "set-aside/") && holds_stray(disk, name, 0);
    }
    return is_found || world_fail(world, "bytes beyond a stop position were destroyed");
}

bool world_check_directory(struct world *world)
{
    struct lgn_verify_totals totals;
    const struct lgn_verify_options options = {
        .disk = &world->fake->disk, .id = -1, .found = on_finding, .context = world};
    if (lgn_store_verify(&options, &totals) < 0)
        return world_fail(world, "verify fails: %s", lgn_errmsg());
    return check_entries(world) && check_stray(world) &&
           (fake_disk_open_handles(world->fake) == 0 || world_fail(world, "a file is left open"));
}
