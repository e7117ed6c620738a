#include "archive/recording/stop.h"

#include "base/clock.h"
#include "client/image.h"

/* Long enough for the heartbeat that reveals a lost last datagram, and for its repair. */
#define QUIET_NS (150 * LGN_MS)

/* For a publisher that carries on, or that has left a message half written. */
#define WAIT_MAX_NS LGN_SECOND

/* A pause of this process says nothing about the stream, so it counts for no more than this. */
#define STEP_MAX_NS (10 * LGN_MS)

void lgn_stop_begin(struct lgn_stop *stop, const struct lgn_image *image, bool is_remote,
                    int64_t position)
{
    const struct lgn_image_info *info = lgn_image_info(image);
    /* The sender's window and the receiver's are half a term each, at most. */
    const int64_t furthest = lgn_add_saturating(position, 2 * (int64_t)info->term_length);
    *stop = (struct lgn_stop){.limit = furthest, .is_remote = is_remote, .position = position};
    if (!is_remote)
        stop->limit = lgn_max(position, lgn_min(lgn_log_producer_position(&image->log), furthest));
}

bool lgn_stop_is_due(struct lgn_stop *stop, const struct lgn_image *image, int64_t position,
                     int64_t now_ns)
{
    const int64_t step_ns = stop->looked_ns ? lgn_min(now_ns - stop->looked_ns, STEP_MAX_NS) : 0;
    const bool is_flowing =
        position != stop->position || lgn_frame_length(lgn_log_frame(&image->log, position)) > 0;
    stop->looked_ns = now_ns;
    stop->position = position;
    stop->waited_ns += step_ns;
    stop->quiet_ns = is_flowing ? 0 : stop->quiet_ns + step_ns;
    return position >= stop->limit || stop->waited_ns >= WAIT_MAX_NS ||
           (stop->is_remote && stop->quiet_ns >= QUIET_NS);
}
