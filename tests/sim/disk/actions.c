/* What a simulated server is asked to do, and what the model then expects. */
#include <inttypes.h>

#include "base/text.h"
#include "sim/disk/world.h"
#include "store/clock/history.h"
#include "store/segments/name.h"
#include "store/store_internal.h"
#include "store/write/state.h"

enum { TERM = 64 * 1024, SEGMENT = 2 * TERM, POLLS_MAX = 100000 };

static void poll_io(struct world *world)
{
    const int64_t elapsed_ns =
        world_below(world, world_below(world, 6) ? 3 * LGN_MS : 1500 * LGN_MS);
    world->now.ns += elapsed_ns;
    world->now.epoch_ns += elapsed_ns;
    world->fake->disk.pause(&world->fake->disk, elapsed_ns);
    if (world->simulation->has_mishaps && world_below(world, 40) == 0)
        world->now.epoch_ns +=
            (world_below(world, 2001) - 1000) * (LGN_MS << world_below(world, 16));
    if (world->simulation->has_mishaps && world_below(world, 40) == 0)
        world->fake->shortage_ns = world_below(world, 2 * LGN_SECOND);
    lgn_store_io_poll(world->io, world->now);
    world_note_progress(world);
}

static bool is_healthy(const struct world *world)
{
    return world->fake->fail_one_in == 0 && !world->fake->is_full;
}

/* ---- Changes ---- */

struct reply {
    bool has_come;
    int64_t result;
    struct lgn_change change;
    char message[512];
};

static void on_done(void *context, const struct lgn_change *change, int64_t result)
{
    struct reply *reply = context;
    *reply = (struct reply){true, result, *change, ""};
    lgn_format(reply->message, sizeof reply->message, "%s", lgn_errmsg());
}

static bool catalog_shows(const struct world *world, const struct doubt *doubt)
{
    for (int i = 0; i < doubt->count; i++) {
        const struct lgn_catalog_entry *entry = lgn_store_find(world->store, doubt->ids[i]);
        const struct extent *extent = &doubt->extents[i];
        if (!entry != !extent->exists)
            return false;
        if (entry && (entry->start_position != extent->start ||
                      (!lgn_entry_is_active(entry) && entry->stop_position != extent->stop)))
            return false;
    }
    return true;
}

static bool is_a_change(const struct world *world, const struct doubt *doubt)
{
    return doubt->count > 0 && !catalog_shows(world, doubt);
}

static void note_unfinished(struct world *world)
{
    memset(world->is_unfinished, 0, sizeof world->is_unfinished);
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &world->store->changer.unfinished)
        for (int id = 0; id < WORLD_RECORDINGS; id++)
            world->is_unfinished[id] |= lgn_step_touches(step, id);
}

/* Makes a change that is valid, and that leaves things as `doubt` says. */
static struct reply change(struct world *world, struct lgn_change change, struct doubt doubt)
{
    struct reply reply = {0};
    const bool changes = is_a_change(world, &doubt);
    const int64_t failures = world->fake->failures;
    world->doubts[world->doubt_count++] = doubt;
    /* On a full disk, what is to be deleted may go before the catalog says so. */
    if (world->fake->is_full &&
        (change.kind == LGN_CHANGE_PURGE || change.kind == LGN_CHANGE_PURGE_SEGMENTS))
        world->recordings[change.id].is_harmed = true;
    /* After a stop or a recovery, an extension looks like stock's to an index from before. */
    for (int i = 0; i < doubt.count; i++)
        world->copying.is_rewritten[doubt.ids[i]] |= change.kind == LGN_CHANGE_EXTEND
                                                         ? !world->copying.is_steady[doubt.ids[i]]
                                                         : change.kind != LGN_CHANGE_BEGIN;
    change.done = on_done;
    change.context = &reply;
    lgn_store_submit(world->store, &change);
    while (!reply.has_come) {
        lgn_store_poll(world->store);
        if (!reply.has_come && world_below(world, 2))
            poll_io(world);
    }
    const bool has_happened = reply.result >= 0 || (changes && catalog_shows(world, &doubt));
    if (reply.result < 0 && failures == world->fake->failures && !world->is_losing_files)
        world_fail(world, "change %d fails on a sound disk: %s", change.kind, reply.message);
    if (reply.result >= 0 && !catalog_shows(world, &doubt))
        world_fail(world, "change %d succeeds, but the catalog does not show it", change.kind);
    for (int i = 0; has_happened && i < doubt.count; i++)
        world->recordings[doubt.ids[i]].extent = doubt.extents[i];
    if (has_happened)
        world->doubt_count = 0;
    note_unfinished(world);
    return reply;
}

static struct doubt doubt_of(int64_t id, struct extent extent)
{
    return (struct doubt){1, {id}, {extent}};
}

static struct extent exactly(int64_t start, int64_t stop)
{
    return (struct extent){.exists = true, .start = start, .stop = stop};
}

static void add_piece(struct modelled *recording, struct piece piece)
{
    recording->pieces[recording->piece_count++] = piece;
}

/* ---- Recording ---- */

static void start_writer(struct world *world, const struct reply *reply)
{
    if (reply->result < 0)
        return;
    struct modelled *recording = &world->recordings[reply->change.id];
    recording->extent.is_loose = true;
    recording->boot_id = world->fake->disk.boot_id;
    if (recording->stamp.position > reply->change.position)
        recording->stamp = (struct stamp){0};
    add_piece(recording,
              (struct piece){reply->change.position, INT64_MAX, lgn_random_next(&world->random)});
    lgn_writer_start(recording->writer = reply->change.writer, world->io);
    world_note_progress(world);
}

static int64_t begin_at(struct world *world, int64_t start)
{
    const int64_t id = lgn_store_next_id(world->store);
    if (id >= WORLD_RECORDINGS)
        return -1;
    struct lgn_change begin = {.kind = LGN_CHANGE_BEGIN, .entry = test_stream_entry(start)};
    begin.entry.start_timestamp = lgn_epoch_ms(world->now);
    const struct reply reply = change(world, begin, doubt_of(id, exactly(start, start)));
    start_writer(world, &reply);
    return reply.result < 0 ? -1 : id;
}

/* Starts just below 4 GiB as often as near zero, and inside a term as often as not. */
static void begin(struct world *world, int64_t unused)
{
    const int64_t base =
        (world_below(world, 2) ? 4 * LGN_GIB - 2 * SEGMENT : 0) + world_below(world, 3) * TERM;
    begin_at(world, base + world_below(world, 2) * world_below(world, TERM / 32) * 32);
}

/* Times wait for a clock that has gone back by less than a step, and are sought as they are given.
 */
static struct stamp stamp_of(const struct world *world, const struct modelled *recording,
                             int64_t end)
{
    const int64_t given_ns = recording->writer->indexing.time.time_ns;
    const int64_t ahead_ns = given_ns - world->now.epoch_ns;
    const bool waits = ahead_ns > 0 && ahead_ns < LGN_CLOCK_STEP_MS * LGN_MS;
    return (struct stamp){end, waits ? given_ns / LGN_MS : lgn_epoch_ms(world->now), given_ns};
}

/* Offers up to `count` frames, but none beyond `limit`. */
static void offer(struct world *world, struct modelled *recording, int count, int64_t limit)
{
    struct lgn_frame log[TERM / LGN_FRAME_HEADER];
    const struct lgn_writer_progress *progress = lgn_writer_progress(recording->writer);
    const int64_t from = progress->accepted;
    const struct test_stream stream = world_stream(recording, from);
    const int64_t to = lgn_min(test_stream_skip(&stream, from, count),
                               lgn_min(lgn_align_down(from, TERM) + TERM, limit));
    test_stream_fill(&stream, from, to, log);
    for (int polls = 0; progress->accepted < to && !progress->error; polls++) {
        const struct lgn_frame *next = log + (progress->accepted - from) / LGN_FRAME_HEADER;
        const bool is_message = next->type != LGN_FRAME_PAD;
        const int64_t end = progress->accepted + lgn_frame_extent(next->length);
        if (lgn_writer_append(recording->writer, next, to - progress->accepted, world->now) > 0 &&
            is_message && (recording->stamp.position == 0 || world->now.ns % 4 == 0))
            recording->stamp = stamp_of(world, recording, end);
        if (world_below(world, 4))
            poll_io(world);
        if (polls == POLLS_MAX &&
            !world_fail(world, "the writer is stuck at %" PRId64, progress->accepted))
            break;
    }
    world_note_progress(world);
}

static void stop(struct world *world, int64_t id)
{
    struct modelled *recording = &world->recordings[id];
    struct lgn_writer *writer = recording->writer;
    lgn_writer_finish(writer);
    while (!lgn_writer_progress(writer)->finished)
        poll_io(world);
    world->copying.is_steady[id] = false; /* Only now: a copy may have begun meanwhile. */
    world_note_progress(world);
    const struct lgn_writer_progress last = *lgn_writer_progress(writer);
    recording->writer = NULL;
    const struct reply reply = change(world,
                                      (struct lgn_change){.kind = LGN_CHANGE_STOP,
                                                          .writer = writer,
                                                          .timestamp = lgn_epoch_ms(world->now)},
                                      (struct doubt){0});
    recording->extent.stop = reply.change.position;
    recording->extent.is_loose = reply.result < 0;
    recording->has_frames_beyond = reply.change.position < last.accepted;
    if (reply.change.position < last.recorded ||
        (!last.error && reply.change.position != last.accepted))
        world_fail(world, "recording %" PRId64 " stops short, at %" PRId64, id,
                   reply.change.position);
}

static void write_some(struct world *world, int64_t id)
{
    for (int bursts = 1 + world_below(world, 8); bursts > 0; bursts--) {
        offer(world, &world->recordings[id], 1 + world_below(world, 6), INT64_MAX);
        const int64_t other = world_below(world, WORLD_RECORDINGS);
        if (world->recordings[other].writer)
            offer(world, &world->recordings[other], 1, INT64_MAX);
    }
}

static void replay_live(struct world *world, int64_t id)
{
    const struct modelled *recording = &world->recordings[id];
    if (world->fake->failures == 0 && is_healthy(world))
        world_check_frames(world, id, recording->extent.start, recording->recorded);
}

/* As stock can, leaves bytes beyond the stop position. */
static void leave_stray(struct world *world, int64_t id)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(world->store, id);
    const int64_t base = lgn_segment_base(entry, entry->stop_position);
    struct lgn_file file;
    if (lgn_file_open(&file, &world->fake->disk, lgn_segment_name(id, base).text,
                      LGN_DISK_WRITABLE) < 0)
        return;
    world->copying.is_steady[id] = false;
    world->stray = (struct stray){false, true, id, entry->stop_position};
    lgn_file_write(&file, WORLD_STRAY_BYTES, sizeof WORLD_STRAY_BYTES, entry->stop_position - base);
    lgn_file_sync(&file, LGN_SYNC_PURPOSES);
    lgn_file_close(&file);
    world->stray.exists = true;
}

static void extend(struct world *world, int64_t id)
{
    const struct extent extent = world->recordings[id].extent;
    if (world->fake->failures == 0 && is_healthy(world) && !world->stray.is_in_place &&
        !world->stray.exists && world_below(world, 3) == 0)
        leave_stray(world, id);
    struct lgn_change extension = {.kind = LGN_CHANGE_EXTEND,
                                   .id = id,
                                   .position = extent.stop,
                                   .entry = test_stream_entry(0)};
    extension.entry.correlation_id = world->now.ns;
    /* A failed writer has left frames beyond the stop, which a copy may have taken already. */
    world->copying.is_rewritten[id] |= world->recordings[id].has_frames_beyond;
    const struct reply reply =
        change(world, extension, doubt_of(id, exactly(extent.start, extent.stop)));
    if (reply.result >= 0 && id == world->stray.id)
        world->stray.is_in_place = false;
    start_writer(world, &reply);
}

/* ---- Maintenance ---- */

/* A user who cuts or purges a recording gives up what lies beyond it too. */
static void give_up_stray(struct world *world, int64_t id)
{
    if (world->stray.is_in_place && world->stray.id == id)
        world->stray.exists = false;
}

static void truncate_somewhere(struct world *world, int64_t id)
{
    const struct modelled *recording = &world->recordings[id];
    const int64_t start = recording->extent.start;
    const int64_t goal = start + world_below(world, recording->extent.stop - start + 1);
    int64_t position = lgn_max(lgn_align_down(goal, TERM), start);
    for (int frames = world_below(world, 5); frames > 0 && position < recording->extent.stop;
         frames--) {
        const struct test_stream stream = world_stream(recording, position);
        position = test_stream_skip(&stream, position, 1);
    }
    give_up_stray(world, id);
    world->recordings[id].stamp = (struct stamp){0};
    change(world, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .id = id, .position = position},
           doubt_of(id, exactly(start, position)));
}

static void purge(struct world *world, int64_t id)
{
    give_up_stray(world, id);
    change(world, (struct lgn_change){.kind = LGN_CHANGE_PURGE, .id = id},
           doubt_of(id, (struct extent){0}));
}

/* Detaches the first segment; then deletes it in one of two ways, or attaches it again. */
static void drop_front(struct world *world, int64_t id)
{
    const struct modelled *recording = &world->recordings[id];
    struct extent extent = recording->extent;
    const int64_t old_start = extent.start;
    const int64_t end = recording->writer ? recording->recorded : extent.stop;
    extent.start = lgn_align_down(old_start, TERM) + SEGMENT;
    extent.is_loose = recording->writer;
    const int way = world_below(world, 3);
    struct lgn_change drop = {.kind = way ? LGN_CHANGE_DETACH : LGN_CHANGE_PURGE_SEGMENTS,
                              .id = id,
                              .position = extent.start,
                              .recorded = end};
    if (extent.start > end || change(world, drop, doubt_of(id, extent)).result < 0 || way == 0)
        return;
    drop.kind = way == 1 && world->fake->failures == 0 && world->depth == 0
                    ? LGN_CHANGE_ATTACH
                    : LGN_CHANGE_DELETE_DETACHED;
    if (drop.kind == LGN_CHANGE_ATTACH)
        extent.start = old_start;
    change(world, drop, doubt_of(id, extent));
}

static void update_channel(struct world *world, int64_t id)
{
    char channel[300];
    lgn_format(channel, sizeof channel, "aeron:ipc?alias=%0*d", (int)world_below(world, 250), 1);
    struct lgn_change update = {.kind = LGN_CHANGE_UPDATE_CHANNEL, .id = id};
    update.entry.original_channel = update.entry.stripped_channel = lgn_span_of(channel);
    change(world, update, (struct doubt){0});
}

static void join(struct world *world, int64_t from, int64_t to)
{
    struct modelled *source = &world->recordings[from];
    struct modelled *target = &world->recordings[to];
    if (source->piece_count + target->piece_count > WORLD_PIECES - 2)
        return;
    for (int i = 0; i < source->piece_count; i++)
        add_piece(target, (struct piece){lgn_max(source->pieces[i].from, source->extent.start),
                                         lgn_min(source->pieces[i].to, source->extent.stop),
                                         source->pieces[i].seed});
    source->stamp = target->stamp = (struct stamp){0};
    struct extent joined = exactly(lgn_min(source->extent.start, target->extent.start),
                                   lgn_max(source->extent.stop, target->extent.stop));
    joined.is_loose = target->writer;
    const struct doubt doubt = {
        2, {from, to}, {exactly(source->extent.start, source->extent.start), joined}};
    change(world, (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = from, .destination_id = to},
           doubt);
}

/* Fills the segment, goes on in a new recording, and joins the two at one end or the other. */
static void migrate(struct world *world, int64_t id)
{
    struct modelled *first = &world->recordings[id];
    const int64_t boundary =
        lgn_segment_base(lgn_store_find(world->store, id), first->accepted) + SEGMENT;
    while (first->accepted < boundary && !lgn_writer_progress(first->writer)->error &&
           !world_has_failed(world))
        offer(world, first, 20, boundary);
    stop(world, id);
    const int64_t second = first->extent.stop == boundary ? begin_at(world, boundary) : -1;
    if (second < 0)
        return;
    write_some(world, second);
    const int way = world_below(world, 3);
    if (way > 0)
        stop(world, second);
    if (way == 2)
        join(world, second, id);
    else
        join(world, id, second);
}

static void change_health(struct world *world, int64_t unused)
{
    const bool was_healthy = is_healthy(world);
    const bool has_faults = world->simulation->seed % 3 == 0;
    const int fault = was_healthy && has_faults ? 1 + world_below(world, 3) : 0;
    world->fake->is_full = fault == 1;
    world->fake->fail_one_in = fault == 2 ? 60 : fault == 3 ? 8 : 0;
    world->has_been_full |= world->fake->is_full;
}

void world_act(struct world *world)
{
    typedef void action(struct world * world, int64_t id);
    static action *const on_missing[] = {begin, begin, change_health};
    static action *const on_active[] = {write_some,  write_some,     write_some,   write_some,
                                        replay_live, stop,           stop,         drop_front,
                                        migrate,     update_channel, change_health};
    static action *const on_stopped[] = {
        extend,     extend, extend,         truncate_somewhere, truncate_somewhere,
        drop_front, purge,  update_channel, change_health};
    const int64_t id =
        world_below(world, lgn_min(lgn_store_next_id(world->store) + 1, WORLD_RECORDINGS));
    const struct modelled *recording = &world->recordings[id];
    if (recording->is_harmed || world->doubt_count > WORLD_DOUBTS / 2 ||
        recording->piece_count > WORLD_PIECES / 2)
        return;
    if (!recording->extent.exists && (id == 0 || world_below(world, 2)))
        on_missing[world_below(world, LGN_COUNT_OF(on_missing))](world, id);
    else if (recording->writer)
        on_active[world_below(world, LGN_COUNT_OF(on_active))](world, id);
    else if (recording->extent.exists)
        on_stopped[world_below(world, LGN_COUNT_OF(on_stopped))](world, id);
}

void world_stop_all(struct world *world)
{
    for (int64_t id = 0; id < WORLD_RECORDINGS; id++)
        if (world->recordings[id].writer)
            stop(world, id);
}

void world_write_to_all(struct world *world)
{
    for (int64_t id = 0; id < WORLD_RECORDINGS; id++)
        if (world->recordings[id].writer)
            write_some(world, id);
}
