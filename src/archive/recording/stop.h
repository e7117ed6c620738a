/* Decides when a recording that was told to stop has all that was offered before that.
 *
 * A local publisher's position can be read, so it is the limit. A remote one's cannot, so its
 * stream is followed until it falls quiet, or has brought more than flow control could have held.
 *
 * Invariant: every stop completes, whatever the publisher does.
 * Thread: the conductor.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lgn_image;

struct lgn_stop {
    int64_t limit; /* Nothing from here on was offered before the stop. */
    bool is_remote;
    int64_t looked_ns, position; /* Of the latest look; the time is 0 before the first. */
    int64_t waited_ns, quiet_ns;
};

/* `position` is how far the recorder has read the image. */
void lgn_stop_begin(struct lgn_stop *stop, const struct lgn_image *image, bool is_remote,
                    int64_t position);

/* True once there is nothing more to wait for: the recorder should take what the log holds below
 * the limit, and finish. */
bool lgn_stop_is_due(struct lgn_stop *stop, const struct lgn_image *image, int64_t position,
                     int64_t now_ns);
