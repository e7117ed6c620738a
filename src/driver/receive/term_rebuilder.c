#include "driver/receive/term_rebuilder.h"

/* Whether all of [start, end) is missing. Gaps may touch one another, and what is not yet known. */
static bool lacks(const struct lgn_gaps *gaps, int64_t start, int64_t end)
{
    if (LGN_LIKELY(start >= gaps->highest))
        return true;
    for (int i = 0; i < gaps->count && gaps->open[i].start <= start; i++)
        start = lgn_max(start, gaps->open[i].end);
    return start >= lgn_min(end, gaps->highest);
}

static bool claim(struct lgn_gaps *gaps, int64_t start, int64_t end, int64_t now_ns)
{
    return lacks(gaps, start, end) &&
           lgn_gaps_admit(gaps, start, end, now_ns) != LGN_ARRIVAL_REFUSED;
}

void lgn_rebuild_store(struct lgn_gaps *gaps, const struct lgn_log_buffer *log, int64_t position,
                       const uint8_t *frames, int32_t length, int32_t span, int64_t now_ns)
{
    if (LGN_LIKELY(lacks(gaps, position, position + span))) {
        if (claim(gaps, position, position + span, now_ns))
            lgn_log_insert(log, position, frames, (size_t)length);
        return;
    }
    if (position + span <= lgn_gaps_contiguous(gaps))
        return;
    for (int32_t offset = 0, extent = 0; offset < length; offset += extent) {
        const int64_t start = position + offset;
        extent = lgn_frame_extent(lgn_get_i32(frames + offset));
        if (claim(gaps, start, start + extent, now_ns))
            lgn_log_insert(log, start, frames + offset, (size_t)lgn_min(extent, length - offset));
    }
}

void lgn_rebuild_pad(struct lgn_gaps *gaps, const struct lgn_log_buffer *log, int64_t position,
                     int32_t length, int64_t now_ns)
{
    const struct lgn_frame padding = {.length = length,
                                      .flags = LGN_FRAME_WHOLE,
                                      .type = LGN_FRAME_PAD,
                                      .term_offset = lgn_term_offset(log->terms, position),
                                      .session_id = log->session_id,
                                      .stream_id = log->stream_id,
                                      .term_id = lgn_term_id(log->terms, position),
                                      .reserved_value = LGN_PADDING_FOR_LOSS};
    if (claim(gaps, position, position + length, now_ns))
        lgn_log_insert(log, position, &padding, sizeof padding);
}
