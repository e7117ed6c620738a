#include "driver/send/backlog.h"

bool lgn_backlog_has_frame_at(const struct lgn_log_buffer *log, int64_t position)
{
    const struct lgn_frame *frame = lgn_log_frame(log, position);
    return lgn_frame_length(frame) > 0 && lgn_log_is_in_place(log, frame, position) &&
           frame->session_id == log->session_id;
}

/* Only padding is longer than the MTU, and that nearly always runs to the end of its term. */
int64_t lgn_backlog_first_frame(const struct lgn_log_buffer *log, int64_t from, int64_t end)
{
    for (int64_t at = from; at < lgn_min(from + log->mtu, end); at += LGN_FRAME_HEADER)
        if (lgn_backlog_has_frame_at(log, at))
            return at;
    return lgn_min(lgn_align_up(from, log->terms.length), end);
}
