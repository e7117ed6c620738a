/* A network image: a remote publication's stream, rebuilt in a log of our own.
 *
 * Invariant: remote senders can make the driver hold no more images and bytes than its settings
 * say. Thread: the receiver asks for one; from then on it is the conductor's, but for its
 * reception.
 */
#pragma once

#include "driver/receive/reception.h"
#include "driver/stream/stream.h"

enum lgn_remote_image_state {
    LGN_REMOTE_IMAGE_CREATING,
    LGN_REMOTE_IMAGE_ACTIVE,
    LGN_REMOTE_IMAGE_DRAINING,
    LGN_REMOTE_IMAGE_LINGERING,
    LGN_REMOTE_IMAGE_STOPPING,
};

struct lgn_remote_image {
    struct lgn_stream stream;
    enum lgn_remote_image_state state;
    int64_t ended_ns;
    bool is_admitted; /* It counts against the limits. */
    bool is_replaced; /* A newer image has its session. */
    int64_t rung_position;
    int32_t window;
    struct lgn_errand requesting;
    struct lgn_reception reception;
};

/* For the receiver. The answer comes through the reception. */
int lgn_remote_image_request(struct lgn_transport *transport, const struct lgn_setup_frame *setup,
                             const struct lgn_address *from);

/* By correlation id. It finds only those that subscribers may have. */
struct lgn_remote_image *lgn_remote_image_find(const struct lgn_driver *driver, int64_t id);

void lgn_remote_images_tick(struct lgn_driver *driver, int64_t elapsed_ns);
