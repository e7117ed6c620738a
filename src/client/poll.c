/* The subscriber's hot path: walk an image's committed frames, and publish how far that got.
 *
 * Invariant: the position is stored only after the last use of the bytes below it, since the driver
 * may then zero them at once. It may do so sooner, if it has dropped this reader, however that was
 * paused. So a handler only ever gets a copy, which was found intact after it was made.
 * Thread: the image's one reader.
 */
#include "client/image.h"

#define HOT static inline __attribute__((always_inline))

HOT bool is_closed(const struct lgn_image *image)
{
    return atomic_load_explicit(&image->closed, memory_order_relaxed);
}

HOT int64_t position_of(const struct lgn_image *image)
{
    return atomic_load_explicit(&image->position, memory_order_relaxed);
}

HOT int32_t term_remaining_at(const struct lgn_image *image, int64_t position)
{
    return image->log.terms.length - lgn_term_offset(image->log.terms, position);
}

HOT void publish_position(struct lgn_image *image, int64_t position)
{
    if (position == position_of(image))
        return;
    LGN_ASSERT(position > position_of(image));
    atomic_store_explicit(&image->position, position, memory_order_relaxed);
    if (LGN_UNLIKELY(is_closed(image) || lgn_log_has_cleaned(&image->log, position)))
        return; /* The counter may be another image's by now. */
    lgn_release(image->position_counter, position);
    lgn_doorbell_ring(image->doorbell, image->position_topic);
}

/* The length of a committed frame, or 0. A length that no writer could have stored stops the reader
 * too, rather than leading it out of the term. */
HOT int32_t readable_length(const struct lgn_frame *frame, int32_t term_remaining)
{
    const int32_t length = lgn_frame_length(frame);
    return length >= LGN_FRAME_HEADER && length <= term_remaining ? length : 0;
}

HOT void copy_payload(struct lgn_frame *to, const struct lgn_frame *frame, int32_t length)
{
    if (length > LGN_SHORT_FRAME) {
        memcpy(to, frame + 1, (size_t)length - LGN_FRAME_HEADER);
        return;
    }
    for (int32_t at = LGN_FRAME_HEADER; at < length; at += LGN_FRAME_HEADER) {
        *to++ = *++frame;
        __asm__(""); /* Keeps this from being turned into a call. */
    }
}

/* Returns false if the frame is a fragment that completes no message. */
HOT bool read_message(struct lgn_image *image, const struct lgn_frame *frame, int32_t length,
                      struct lgn_message *message)
{
    message->flags = frame->flags;
    if (LGN_LIKELY((message->flags & LGN_FRAME_WHOLE) == LGN_FRAME_WHOLE) ||
        image->delivers_fragments) {
        copy_payload(image->copy, frame, length);
        message->data = image->copy;
        message->length = (size_t)length - LGN_FRAME_HEADER;
        message->reserved_value = frame->reserved_value;
        return true;
    }
    if (!lgn_assembler_add(&image->assembler, frame, length))
        return false;
    message->data = image->assembler.bytes;
    message->length = image->assembler.length;
    message->reserved_value = image->assembler.reserved_value;
    message->flags |= LGN_FRAME_WHOLE;
    return true;
}

struct poll {
    lgn_handler *handler; /* Exactly one of the two is set. */
    lgn_controlled_handler *controlled_handler;
    void *context;
    int limit;
    int64_t limit_position;
    bool stopped;
};

HOT enum lgn_action deliver(const struct poll *poll, const struct lgn_message *message,
                            bool controlled)
{
    if (controlled)
        return poll->controlled_handler(poll->context, message);
    poll->handler(poll->context, message);
    return LGN_CONTINUE;
}

/* `controlled` is a constant, so each caller gets a loop with no branch that it does not need. */
HOT int walk(struct lgn_image *image, struct poll *poll, bool controlled)
{
    if (LGN_UNLIKELY(is_closed(image)))
        return 0;
    struct lgn_message message = {.session_id = image->info.session_id,
                                  .stream_id = image->info.stream_id};
    const struct lgn_frame *frame = NULL;
    int64_t position = position_of(image);
    int32_t term_remaining = 0;
    int count = 0;

    while (count < poll->limit && position < poll->limit_position && !poll->stopped) {
        if (term_remaining == 0) {
            frame = lgn_log_frame(&image->log, position);
            term_remaining = term_remaining_at(image, position);
        }
        const int32_t length = readable_length(frame, term_remaining);
        if (length == 0)
            break;
        const int32_t extent = lgn_frame_extent(length);
        const bool is_data = frame->type != LGN_FRAME_PAD;
        message.position = position + extent;
        if (LGN_UNLIKELY(length > LGN_MTU_MAX && is_data))
            break;
        if (controlled && LGN_UNLIKELY(!is_data) && image->stops_at_loss &&
            frame->reserved_value == LGN_PADDING_FOR_LOSS)
            break;
        const bool has_message =
            LGN_LIKELY(is_data) && read_message(image, frame, length, &message);
        if (LGN_UNLIKELY(!lgn_log_still_holds(&image->log, frame, length, position)))
            break;

        const enum lgn_action action =
            has_message ? deliver(poll, &message, controlled) : LGN_CONTINUE;
        poll->stopped = action == LGN_ABORT || action == LGN_BREAK;
        if (action == LGN_ABORT) {
            if (message.data == image->assembler.bytes)
                lgn_assembler_undo(&image->assembler, frame, length);
            break;
        }
        count += is_data;
        position += extent;
        term_remaining -= extent;
        frame = (const struct lgn_frame *)((const uint8_t *)frame + extent);
        if (action == LGN_COMMIT)
            publish_position(image, position);
    }
    publish_position(image, position);
    return count;
}

int lgn_image_poll(struct lgn_image *image, lgn_handler *handler, void *context, int limit)
{
    struct poll poll = {
        .handler = handler, .context = context, .limit = limit, .limit_position = INT64_MAX};
    return walk(image, &poll, false);
}

static int walk_controlled(struct lgn_image *image, struct poll *poll)
{
    return walk(image, poll, true);
}

int lgn_image_poll_controlled(struct lgn_image *image, lgn_controlled_handler *handler,
                              void *context, int limit, int64_t limit_position)
{
    struct poll poll = {NULL, handler, context, limit, limit_position, false};
    return walk_controlled(image, &poll);
}

int lgn_image_poll_steered(struct lgn_image *image, lgn_controlled_handler *handler, void *context,
                           int limit, bool *stopped)
{
    struct poll poll = {NULL, handler, context, limit, INT64_MAX, false};
    const int count = walk_controlled(image, &poll);
    *stopped = poll.stopped;
    return count;
}

const struct lgn_frame *lgn_image_peek(const struct lgn_image *image, int32_t *term_remaining)
{
    return lgn_image_peek_at(image, position_of(image), term_remaining);
}

const struct lgn_frame *lgn_image_peek_at(const struct lgn_image *image, int64_t position,
                                          int32_t *term_remaining)
{
    *term_remaining = term_remaining_at(image, position);
    const bool is_over = is_closed(image) || lgn_log_has_cleaned(&image->log, position);
    return is_over ? NULL : lgn_log_frame(&image->log, position);
}

const _Atomic int64_t *lgn_image_cleaning_position(const struct lgn_image *image)
{
    return &image->log.meta->cleaning_position;
}

bool lgn_image_stop_at_loss(struct lgn_image *image)
{
    image->stops_at_loss = true;
    int32_t term_remaining = 0;
    const struct lgn_frame *next = lgn_image_peek(image, &term_remaining);
    return next && readable_length(next, term_remaining) > 0 && next->type == LGN_FRAME_PAD &&
           next->reserved_value == LGN_PADDING_FOR_LOSS;
}

void lgn_image_consume(struct lgn_image *image, int32_t length)
{
    publish_position(image, position_of(image) + length);
}

bool lgn_image_has_frame(const struct lgn_image *image)
{
    int32_t term_remaining = 0;
    const struct lgn_frame *frame = lgn_image_peek(image, &term_remaining);
    return frame && lgn_log_inspect(&image->log, position_of(image)) == LGN_SLOT_FRAME;
}

/* A block is a run of data frames within `max_length`, or one padding frame of any length. */
static int32_t block_length(const struct lgn_image *image, const struct lgn_frame *first,
                            int32_t term_remaining, int max_length)
{
    int32_t total = 0;
    while (total < term_remaining) {
        const struct lgn_frame *frame = first + total / LGN_FRAME_HEADER;
        const int32_t extent = lgn_frame_extent(readable_length(frame, term_remaining - total));
        if (extent == 0 || !lgn_log_is_in_place(&image->log, frame, position_of(image) + total))
            break;
        if (frame->type == LGN_FRAME_PAD)
            return total == 0 ? extent : total;
        if (extent > max_length - total)
            break;
        total += extent;
    }
    return total;
}

int lgn_image_poll_block(struct lgn_image *image, lgn_block_handler *handler, void *context,
                         int max_length)
{
    int32_t term_remaining = 0;
    const struct lgn_frame *first = lgn_image_peek(image, &term_remaining);
    const int32_t length = first ? block_length(image, first, term_remaining,
                                                (int)lgn_min(max_length, LGN_IMAGE_COPY_MAX))
                                 : 0;
    if (length == 0)
        return 0;
    /* Only padding can be too long for the copy, and it holds no message. */
    const bool fits = length <= LGN_IMAGE_COPY_MAX;
    memcpy(image->copy, first, fits ? (size_t)length : sizeof *first);
    if (image->copy->length <= 0 ||
        !lgn_log_still_holds(&image->log, first, image->copy->length, position_of(image)))
        return 0;
    handler(context, fits ? image->copy : first, (size_t)length, position_of(image));
    lgn_image_consume(image, length);
    return length;
}
