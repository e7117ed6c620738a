#include "archive/copy/intake.h"

#include <inttypes.h>

#include "base/assert.h"
#include "shm/log_buffer.h"

/* ---- Times ---- */

static int64_t time_at(struct lgn_copied_times *times, int64_t position,
                       struct lgn_timestamper *timestamper)
{
    struct lgn_intake *intake = LGN_CONTAINER_OF(times, struct lgn_intake, times);
    const int count = intake->parcel ? intake->parcel->block_count : 0;
    const struct lgn_block *blocks = intake->parcel ? lgn_parcel_blocks(intake->parcel) : NULL;
    for (; blocks && intake->block < count && lgn_block_end(&blocks[intake->block]) <= position;
         intake->block++)
        intake->pass_count = 0;
    const struct lgn_block *block = intake->block < count ? &blocks[intake->block] : NULL;
    timestamper->is_copying = timestamper->is_exact = true;
    timestamper->run_id = intake->taker->run_id;
    if (!block || block->position > position) {
        timestamper->copied = (struct lgn_block_time){0};
        timestamper->is_in_milliseconds = false;
        return block ? block->position - position : INT32_MAX;
    }
    if (intake->pass_count == 0) {
        intake->pass_count = lgn_block_passes(block, intake->passes);
        intake->pass = 0;
    }
    while (intake->pass + 1 < intake->pass_count &&
           intake->passes[intake->pass + 1].position <= position)
        intake->pass++;
    const struct lgn_arrival *pass = &intake->passes[intake->pass];
    timestamper->copied =
        (struct lgn_block_time){pass->time_ns, pass->shift_ns, block->time.steps, pass->wait_us};
    timestamper->is_copy_untimed = pass->is_untimed;
    timestamper->is_in_milliseconds = block->flags & LGN_BLOCK_MILLISECONDS;
    if (intake->taker->is_earlier)
        timestamper->run_id = block->run_id;
    return (intake->pass + 1 < intake->pass_count ? pass[1].position : lgn_block_end(block)) -
           position;
}

void lgn_intake_init(struct lgn_intake *intake)
{
    *intake = (struct lgn_intake){.times.at = time_at};
    lgn_link_init(&intake->busy);
}

void lgn_intake_close(struct lgn_intake *intake)
{
    LGN_ASSERT(lgn_intake_is_empty(intake));
    lgn_map_free(&intake->by_token);
}

void lgn_intake_fail(struct lgn_intake *intake, int code)
{
    if (atomic_load(&intake->has_failed))
        return;
    lgn_outcome_note(&intake->failure, code);
    atomic_store(&intake->has_failed, true);
    intake->has_posted = true;
}

/* ---- Runs ---- */

static void make_busy(struct lgn_intake *intake, struct lgn_incoming *incoming)
{
    if (!lgn_link_is_linked(&incoming->busy))
        lgn_link_append(&intake->busy, &incoming->busy);
}

static void end(struct lgn_intake *intake, struct lgn_incoming *incoming)
{
    incoming->is_ending = true;
    lgn_writer_finish(incoming->writer);
    make_busy(intake, incoming);
}

static int take_arrivals(struct lgn_intake *intake, struct lgn_store_io *io)
{
    int count = 0;
    struct lgn_mailbox_node *node =
        lgn_mailbox_is_empty(&intake->arrivals) ? NULL : lgn_mailbox_take(&intake->arrivals);
    for (; node; node = node->next, count++) {
        struct lgn_incoming *incoming = LGN_CONTAINER_OF(node, struct lgn_incoming, node);
        lgn_writer_start(incoming->writer, io);
        lgn_writer_timestamper(incoming->writer)->copied_times = &intake->times;
        make_busy(intake, incoming);
        if (lgn_map_put(&intake->by_token, incoming->token, incoming) < 0 ||
            atomic_load(&incoming->must_end))
            end(intake, incoming);
    }
    return count;
}

static int take_orders(struct lgn_intake *intake)
{
    const int64_t orders = atomic_load(&intake->orders);
    if (orders == intake->orders_seen)
        return 0;
    intake->orders_seen = orders;
    struct lgn_incoming *incoming = NULL;
    LGN_MAP_EACH (incoming, &intake->by_token)
        if (atomic_load(&incoming->must_end))
            end(intake, incoming);
    return 1;
}

static int pad(struct lgn_intake *intake, struct lgn_incoming *incoming, struct lgn_time now)
{
    const int64_t position = lgn_writer_progress(incoming->writer)->accepted;
    const struct lgn_frame_place place = lgn_frame_place_of(&incoming->entry, position);
    const struct lgn_frame padding = {
        .length = (int32_t)lgn_min(incoming->padding_end - position, place.term_remaining),
        .flags = LGN_FRAME_WHOLE,
        .type = LGN_FRAME_PAD,
        .term_offset = place.term_offset,
        .session_id = incoming->entry.session_id,
        .stream_id = place.stream_id,
        .term_id = place.term_id,
        .reserved_value = LGN_PADDING_NOT_COPIED};
    if (padding.length <= 0) {
        end(intake, incoming);
        return 1;
    }
    intake->parcel = NULL;
    intake->taker = incoming;
    return lgn_writer_append(incoming->writer, &padding, padding.length, now) > 0;
}

static int show_progress(struct lgn_intake *intake, struct lgn_incoming *incoming)
{
    const struct lgn_writer_progress *progress = lgn_writer_progress(incoming->writer);
    int work = 0;
    if (progress->recorded > atomic_load_explicit(&incoming->recorded, memory_order_relaxed)) {
        atomic_store(&incoming->recorded, progress->recorded);
        if (incoming->shown_recorded) {
            atomic_store(incoming->shown_written, progress->recorded);
            atomic_store(incoming->shown_recorded, progress->recorded);
        }
        intake->has_shown = true;
        work++;
    }
    if (progress->durable > atomic_load_explicit(&incoming->durable, memory_order_relaxed)) {
        atomic_store(&incoming->durable, progress->durable);
        if (!atomic_exchange(&incoming->has_news, true))
            lgn_mailbox_post(&intake->news, &incoming->news_node);
        intake->has_posted = true;
        work++;
    }
    return work;
}

static int step(struct lgn_intake *intake, struct lgn_incoming *incoming, struct lgn_time now)
{
    const struct lgn_writer_progress *progress = lgn_writer_progress(incoming->writer);
    const bool pads = incoming->padding_end > 0 && !incoming->is_ending;
    int work = pads ? pad(intake, incoming, now) : 0;
    work += show_progress(intake, incoming);
    if (progress->error < 0 && !incoming->is_ending) {
        end(intake, incoming);
        return 1;
    }
    if (progress->finished) {
        lgn_link_remove(&incoming->busy);
        lgn_map_remove(&intake->by_token, incoming->token);
        lgn_mailbox_post(&intake->departures, &incoming->node);
        intake->has_posted = true;
        return 1;
    }
    if (!pads && !incoming->is_ending && progress->ready && progress->durable == progress->accepted)
        lgn_link_remove(&incoming->busy);
    return work;
}

int lgn_intake_poll(struct lgn_intake *intake, struct lgn_store_io *io, struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    int work = take_arrivals(intake, io);
    work += take_orders(intake);
    for (struct lgn_link *link = intake->busy.next, *next; link != &intake->busy; link = next) {
        next = link->next;
        work += step(intake, LGN_CONTAINER_OF(link, struct lgn_incoming, busy), now);
    }
    return work;
}

/* ---- Parcels ---- */

static int check_fit(const struct lgn_incoming *incoming, const struct lgn_parcel *parcel)
{
    const int64_t accepted = lgn_writer_progress(incoming->writer)->accepted;
    bool fits = parcel->position == accepted && incoming->padding_end == 0 &&
                parcel->length <= lgn_frame_place_of(&incoming->entry, accepted).term_remaining;
    for (int i = 0; fits && i < parcel->block_count; i++)
        fits = lgn_block_is_valid(&lgn_parcel_blocks(parcel)[i], &incoming->entry);
    return fits ? 0
                : lgn_fail(-EPIPE,
                           "frames of recording %" PRId64 " came for position %" PRId64
                           ", and do not fit at %" PRId64 "; check the network",
                           incoming->entry.id, parcel->position, accepted);
}

static bool append(struct lgn_intake *intake, struct lgn_incoming *incoming,
                   const struct lgn_parcel *parcel, struct lgn_time now)
{
    const struct lgn_writer_progress *progress = lgn_writer_progress(incoming->writer);
    intake->parcel = parcel;
    intake->taker = incoming;
    make_busy(intake, incoming);
    for (int32_t offset;
         (offset = (int32_t)(progress->accepted - parcel->position)) < parcel->length;) {
        const int32_t taken = lgn_writer_append(
            incoming->writer, lgn_parcel_frames(parcel) + offset / LGN_FRAME_HEADER,
            parcel->length - offset, now);
        if (taken == 0)
            return progress->error < 0;
        atomic_fetch_add_explicit(&intake->bytes, taken, memory_order_relaxed);
    }
    return true;
}

bool lgn_intake_take(struct lgn_intake *intake, const void *bytes, size_t length,
                     struct lgn_store_io *io, struct lgn_time now)
{
    LGN_ASSERT_THREAD(LGN_RECORDER_THREAD);
    const struct lgn_parcel *parcel = bytes;
    const bool is_new = !intake->has_begun_parcel;
    intake->has_begun_parcel = false;
    if (atomic_load_explicit(&intake->has_failed, memory_order_relaxed))
        return true;
    int rc = is_new ? lgn_parcel_check(bytes, length) : 0;
    take_arrivals(intake, io);
    struct lgn_incoming *incoming = rc < 0 ? NULL : lgn_map_get(&intake->by_token, parcel->token);
    /* A sync can fail after the journal has made all durable, when the writer is not watched. */
    if (incoming && !incoming->is_ending && lgn_writer_progress(incoming->writer)->error < 0)
        end(intake, incoming);
    const bool is_wanted = incoming && !incoming->is_ending;
    if (is_wanted && is_new) {
        rc = check_fit(incoming, parcel);
        intake->block = intake->pass_count = 0;
    }
    if (rc < 0)
        lgn_intake_fail(intake, rc);
    if (rc < 0 || !is_wanted)
        return true;
    incoming->reach = lgn_max(incoming->reach, parcel->reach);
    if (parcel->length == 0) {
        incoming->has_had_last = true;
        incoming->listing = parcel->listing;
        end(intake, incoming);
        return true;
    }
    intake->has_begun_parcel = !append(intake, incoming, parcel, now);
    return !intake->has_begun_parcel;
}
