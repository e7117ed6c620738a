#include "archive/recording/padding.h"

#include <stdlib.h>

#include "client/image.h"

enum { QUEUED_MAX = 16 };

int lgn_padding_open(struct lgn_padding **result, const struct lgn_image *image)
{
    if (image->log.meta->reliable)
        return 0;
    struct lgn_padding *padding = calloc(1, sizeof *padding);
    if (!padding || lgn_queue_init(&padding->ranges, sizeof padding->unsent, QUEUED_MAX) < 0) {
        free(padding);
        return lgn_fail_no_memory();
    }
    padding->term_length = image->info.term_length;
    padding->is_marked = image->doorbell->shared;
    *result = padding;
    return 0;
}

void lgn_padding_close(struct lgn_padding *padding)
{
    if (padding)
        lgn_queue_free(&padding->ranges);
    free(padding);
}

static bool send(struct lgn_padding *padding)
{
    if (padding->unsent.to == 0 || !lgn_queue_push(&padding->ranges, &padding->unsent))
        return false;
    padding->unsent.to = 0;
    return true;
}

bool lgn_padding_scan(struct lgn_padding *padding, const struct lgn_frame *frames, int64_t position,
                      int32_t length)
{
    bool has_sent = send(padding);
    for (int32_t offset = 0, extent = 1; offset < length && extent > 0; offset += extent) {
        const struct lgn_frame *frame = frames + offset / LGN_FRAME_HEADER;
        extent = lgn_frame_extent((int32_t)lgn_min(frame->length, length - offset));
        const int64_t end = position + offset + extent;
        if (frame->type != LGN_FRAME_PAD ||
            (padding->is_marked ? frame->reserved_value != LGN_PADDING_FOR_LOSS
                                : end % padding->term_length == 0))
            continue;
        if (padding->unsent.to == 0)
            padding->unsent.from = position + offset;
        padding->unsent.to = end;
        has_sent |= send(padding);
    }
    return has_sent;
}

bool lgn_padding_take(struct lgn_padding *padding, bool has_finished,
                      struct lgn_padded_range *range)
{
    return lgn_queue_pop(&padding->ranges, range) ||
           (has_finished && send(padding) && lgn_queue_pop(&padding->ranges, range));
}
