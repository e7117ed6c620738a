/* One publication's stream, as one subscription reads it.
 *
 * Invariant: the log stays mapped while anyone holds a reference. The subscription's thread holds
 * one from the image's arrival to its departure; the conductor unmaps it after the last has gone.
 */
#pragma once

#include "client/client.h"
#include "shm/log_buffer.h"
#include "wire/assembler.h"

/* News of an image, from the conductor to the subscription's thread. */
struct lgn_image_event {
    struct lgn_mailbox_node node;
    struct lgn_image *image;
};

/* Holds any data frame, and stays in the cache. */
enum { LGN_IMAGE_COPY_MAX = 64 * 1024 };

struct lgn_image {
    /* Our own copy of sub-pos, whose counter the driver may hand on once the image is closed. */
    _Atomic int64_t position;
    _Atomic bool closed;
    bool delivers_fragments, stops_at_loss;
    struct lgn_log_buffer log;
    _Atomic int64_t *position_counter;
    struct lgn_doorbell *doorbell;
    struct lgn_topic *position_topic;
    struct lgn_assembler assembler;
    struct lgn_frame *copy; /* What a handler reads: LGN_IMAGE_COPY_MAX bytes. */
    struct lgn_image *next; /* In the subscription's thread's list. */

    struct lgn_image_event arrival, departure;
    struct lgn_mailbox_node release;
    _Atomic int references;
    struct lgn_client *client;
    struct lgn_image_info info;
    char source[];
};

/* True if a poll would move the position. */
bool lgn_image_has_frame(const struct lgn_image *image);

/* The polls, for a subscription: `*stopped` is set if the handler ended the poll. */
int lgn_image_poll_steered(struct lgn_image *image, lgn_controlled_handler *handler, void *context,
                           int limit, bool *stopped);

/* These need the client's mutex. */
int lgn_image_open(struct lgn_image **image, struct lgn_client *client,
                   const struct lgn_response *announcement, bool delivers_fragments);
void lgn_image_close(struct lgn_image *image);
int lgn_images_collect(struct lgn_client *client); /* Frees the released; returns how many. */
void lgn_image_free(struct lgn_image *image);
