/* A network image: a remote publication's stream, rebuilt in a log of our own.
 *
 * Invariant: remote senders can make the driver hold no more images and bytes than its settings
 * say.
 * Thread: the receiver asks for one; from then on it is the conductor's, but for `rx`.
 */
#pragma once

#include "driver/receive/publication_image.h"
#include "driver/stream/stream.h"

enum lgn_driver_image_state {
    LGN_IMAGE_CREATING,
    LGN_IMAGE_ACTIVE,
    LGN_IMAGE_DRAINING,
    LGN_IMAGE_LINGERING,
    LGN_IMAGE_STOPPING,
};

struct lgn_driver_image {
    struct lgn_stream stream;
    enum lgn_driver_image_state state;
    int64_t ended_ns;
    bool is_admitted; /* It counts against the limits. */
    bool is_replaced; /* A newer image has its session. */
    int64_t rung_position;
    int32_t window;
    struct lgn_agent_command requesting;
    struct lgn_pub_image rx;
};
static_assert(offsetof(struct lgn_driver_image, stream) == 0, "freed as its stream");

/* For the receiver. The answer comes as sessions.h says. */
int lgn_driver_image_request(struct lgn_conductor_proxy *proxy, struct lgn_transport *transport,
                             const struct lgn_setup_frame *setup, const struct lgn_join *join,
                             const struct lgn_address *from);

/* By correlation id. It finds only those that subscribers may have. */
struct lgn_driver_image *lgn_driver_image_find(const struct lgn_streams *streams, int64_t id);

void lgn_driver_images_tick(struct lgn_streams *streams, int64_t elapsed_ns);
