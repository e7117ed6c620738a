#include "archive/rescue/scan.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

static int32_t term_remaining(const struct lgn_rescue_scan *scan, int64_t position)
{
    return scan->log->terms.length - lgn_term_offset(scan->log->terms, position);
}

static int load(struct lgn_rescue_scan *scan, int64_t position)
{
    const int64_t length = lgn_min(LGN_KEPT_READ_MAX, term_remaining(scan, position));
    const int rc = lgn_kept_log_read(scan->log, position, scan->window,
                                     scan->window + LGN_KEPT_READ_MAX, (size_t)length);
    scan->window_from = position;
    scan->window_to = rc < 0 ? position : position + length;
    return rc;
}

/* Has the window hold `length` bytes from `position`. */
static int look(struct lgn_rescue_scan *scan, int64_t position, int32_t length,
                const struct lgn_frame **frame)
{
    const bool is_held = position >= scan->window_from && position + length <= scan->window_to;
    const int rc = is_held ? 0 : load(scan, position);
    *frame = (const struct lgn_frame *)(void *)(scan->window + (position - scan->window_from));
    return rc;
}

static bool is_in_place(const struct lgn_kept_log *log, const struct lgn_frame *frame,
                        int64_t position)
{
    return frame->term_offset == lgn_term_offset(log->terms, position) &&
           frame->term_id == lgn_term_id(log->terms, position) &&
           frame->stream_id == log->meta.default_header.stream_id;
}

static enum lgn_slot inspect(const struct lgn_rescue_scan *scan, const struct lgn_frame *frame,
                             int64_t position)
{
    const int64_t size = llabs(frame->length);
    if (size == 0)
        return LGN_SLOT_EMPTY;
    if (size < LGN_FRAME_HEADER || size > term_remaining(scan, position))
        return LGN_SLOT_MALFORMED;
    if (frame->length < 0) /* The rest of its header may not have been written. */
        return LGN_SLOT_CLAIMED;
    const bool is_data = frame->type == LGN_FRAME_DATA && size <= LGN_MTU_MAX &&
                         frame->session_id == scan->log->meta.default_header.session_id;
    return is_in_place(scan->log, frame, position) && (is_data || frame->type == LGN_FRAME_PAD)
               ? LGN_SLOT_FRAME
               : LGN_SLOT_MALFORMED;
}

static bool has_flag(const struct lgn_frame *frame, enum lgn_frame_flags flag)
{
    return frame->type == LGN_FRAME_PAD || (frame->flags & flag);
}

static int add_padding(struct lgn_rescue_scan *scan, struct lgn_rescue_scan_padding padding)
{
    struct lgn_rescue_scan_padding *added = lgn_list_push_new(&scan->paddings, sizeof *added);
    if (added)
        *added = padding;
    return added ? 0 : -ENOMEM;
}

/* ---- The walk ---- */

struct walk {
    int64_t position, limit;
    bool has_skipped; /* Something unfinished lies between the scan's end and here. */
    bool may_pad;     /* That can have been a publisher's doing, and it can no longer finish. */
    bool is_damaged;
};

static int take_frame(struct lgn_rescue_scan *scan, struct walk *walk,
                      const struct lgn_frame *frame)
{
    const int64_t next = walk->position + lgn_frame_extent(frame->length);
    int rc = 0;
    if (walk->has_skipped) {
        walk->is_damaged = !walk->may_pad || !has_flag(frame, LGN_FRAME_BEGIN);
        if (walk->is_damaged)
            return 0;
        rc = add_padding(scan, (struct lgn_rescue_scan_padding){scan->end, walk->position, false});
        scan->end = walk->position;
        walk->has_skipped = false;
    }
    if (rc == 0 && frame->type == LGN_FRAME_PAD && frame->reserved_value == LGN_PADDING_FOR_LOSS)
        rc = add_padding(scan, (struct lgn_rescue_scan_padding){walk->position, next, true});
    if (has_flag(frame, LGN_FRAME_END))
        scan->end = next;
    walk->position = next;
    return rc;
}

/* Passes over what a publisher has reserved and not committed. Returns whether to go on. */
static bool skip(const struct lgn_rescue_scan *scan, struct walk *walk,
                 const struct lgn_frame *frame, enum lgn_slot slot)
{
    const struct lgn_kept_log *log = scan->log;
    if (log->meta.type == LGN_LOG_TYPE_IMAGE || (log->tail >= 0 && walk->position >= log->tail))
        return false;
    if (slot == LGN_SLOT_EMPTY && log->meta.type == LGN_LOG_TYPE_EXCLUSIVE) {
        /* A block's first length is stored last. Nothing else of one writer's follows a zero. */
        if (frame->stream_id != 0 && is_in_place(log, frame, walk->position))
            return false;
        walk->may_pad = false;
    }
    walk->is_damaged = slot == LGN_SLOT_MALFORMED;
    if (walk->is_damaged)
        return false;
    walk->has_skipped = true;
    walk->position +=
        slot == LGN_SLOT_CLAIMED ? lgn_frame_extent(-frame->length) : LGN_FRAME_HEADER;
    return true;
}

static int walk_frames(struct lgn_rescue_scan *scan, struct walk *walk)
{
    int rc = 0;
    while (rc == 0 && !walk->is_damaged && walk->position < walk->limit) {
        const struct lgn_frame *frame = NULL;
        if ((rc = look(scan, walk->position, LGN_FRAME_HEADER, &frame)) < 0)
            break;
        const enum lgn_slot slot = inspect(scan, frame, walk->position);
        if (slot == LGN_SLOT_FRAME)
            rc = take_frame(scan, walk, frame);
        else if (!skip(scan, walk, frame, slot))
            break;
    }
    return rc;
}

/* Beyond damage, or a datagram that never came, only a header that is in its place shows a frame.
 * Notes the first message there, and the end of the last frame. */
static int search_beyond(struct lgn_rescue_scan *scan, int64_t position, int64_t limit)
{
    while (position < limit) {
        const struct lgn_frame *frame = NULL;
        const int rc = look(scan, position, LGN_FRAME_HEADER, &frame);
        if (rc < 0)
            return rc;
        if (inspect(scan, frame, position) != LGN_SLOT_FRAME) {
            position += LGN_FRAME_HEADER;
            continue;
        }
        if (scan->resume_position < 0 && position > scan->end && frame->type == LGN_FRAME_DATA &&
            has_flag(frame, LGN_FRAME_BEGIN))
            scan->resume_position = position;
        position += lgn_frame_extent(frame->length);
        scan->lost_to = position;
    }
    return 0;
}

static void believe_end(struct lgn_rescue_scan *scan, int64_t position)
{
    if (position <= lgn_max_position(scan->log->terms) && position % LGN_FRAME_HEADER == 0)
        scan->lost_to = lgn_max(scan->lost_to, position);
}

/* What follows a hole is not taken, since the sender can still give all of it in order. */
static int conclude_image(struct lgn_rescue_scan *scan, const struct walk *walk)
{
    const struct lgn_log_meta *meta = &scan->log->meta;
    const int64_t window = lgn_min(lgn_max(meta->receiver_window, 0), meta->term_length);
    const int rc =
        search_beyond(scan, walk->position, lgn_min(walk->position + window, walk->limit));
    scan->resume_position = -1;
    believe_end(scan, meta->known_end);
    believe_end(scan, meta->end_of_stream_position);
    scan->is_whole = walk->position == meta->end_of_stream_position && !meta->revoked;
    if (scan->is_whole)
        scan->lost_to = scan->end;
    return rc;
}

static int conclude_publication(struct lgn_rescue_scan *scan, const struct walk *walk,
                                bool is_closed)
{
    const struct lgn_kept_log *log = scan->log;
    if (!walk->is_damaged) {
        scan->is_whole = (is_closed || log->meta.end_of_stream_position == log->tail) &&
                         scan->from <= log->tail && !log->meta.is_damaged;
        return 0;
    }
    const int rc = search_beyond(scan, walk->position,
                                 log->tail >= 0 ? lgn_min(log->tail, walk->limit) : walk->limit);
    believe_end(scan, log->tail);
    if (scan->resume_position >= 0)
        scan->lost_to = scan->resume_position;
    return rc;
}

int lgn_rescue_scan_make(struct lgn_rescue_scan *scan, const struct lgn_kept_log *log, int64_t from,
                         bool is_closed)
{
    LGN_ASSERT(from >= log->cleaned && from % LGN_FRAME_HEADER == 0);
    *scan = (struct lgn_rescue_scan){.from = from, .end = from, .resume_position = -1, .log = log};
    scan->window = malloc(2 * (size_t)LGN_KEPT_READ_MAX);
    if (!scan->window)
        return lgn_fail_no_memory();
    const int64_t lap_end = log->cleaned + LGN_PARTITIONS * (int64_t)log->terms.length;
    struct walk walk = {.position = from,
                        .limit = lgn_min(lap_end, lgn_max_position(log->terms)),
                        .may_pad = is_closed};
    const int rc = walk_frames(scan, &walk);
    scan->lost_to = scan->end;
    if (rc < 0)
        return rc;
    return log->meta.type == LGN_LOG_TYPE_IMAGE ? conclude_image(scan, &walk)
                                                : conclude_publication(scan, &walk, is_closed);
}

/* ---- Giving out ---- */

static const struct lgn_rescue_scan_padding *next_unfinished(struct lgn_rescue_scan *scan,
                                                             int64_t position)
{
    const struct lgn_rescue_scan_padding *padding = NULL;
    while ((padding = lgn_list_at(&scan->paddings, scan->next_padding)) &&
           (padding->is_loss || padding->to <= position))
        scan->next_padding++;
    return padding;
}

int32_t lgn_rescue_scan_frames(struct lgn_rescue_scan *scan, int64_t position,
                               const struct lgn_frame **frames)
{
    LGN_ASSERT(position >= scan->from && position < scan->end);
    const struct lgn_kept_log *log = scan->log;
    const struct lgn_rescue_scan_padding *padding = next_unfinished(scan, position);
    if (padding && padding->from <= position) {
        scan->pad = (struct lgn_frame){
            .length = (int32_t)lgn_min(padding->to - position, term_remaining(scan, position)),
            .flags = LGN_FRAME_WHOLE,
            .type = LGN_FRAME_PAD,
            .term_offset = lgn_term_offset(log->terms, position),
            .session_id = log->meta.default_header.session_id,
            .stream_id = log->meta.default_header.stream_id,
            .term_id = lgn_term_id(log->terms, position)};
        *frames = &scan->pad;
        return scan->pad.length;
    }

    const int64_t end = padding ? padding->from : scan->end;
    const int32_t longest = (int32_t)lgn_min(LGN_MTU_MAX, term_remaining(scan, position));
    const int rc = look(scan, position, longest, frames);
    if (rc < 0)
        return rc;
    if (inspect(scan, *frames, position) != LGN_SLOT_FRAME ||
        lgn_frame_extent((*frames)->length) > end - position)
        return lgn_fail(-EAGAIN, "the log buffer has changed while it was being read");
    /* Padding is taken alone, since only its header need lie in the window. */
    return (*frames)->type == LGN_FRAME_PAD ? lgn_frame_extent((*frames)->length)
                                            : (int32_t)(lgn_min(end, scan->window_to) - position);
}

void lgn_rescue_scan_close(struct lgn_rescue_scan *scan)
{
    lgn_list_free_all(&scan->paddings);
    free(scan->window);
    *scan = (struct lgn_rescue_scan){0};
}
