/* What the layers above may use of the client, beyond its public API. */
#pragma once

#include <stdatomic.h>

#include <longeron/longeron.h>

#include "shm/cnc.h"
#include "shm/sleeper.h"
#include "wire/frame.h"

/* Anything that lgn_request_poll() can advance. Embed it in the request's own state. */
struct lgn_request {
    const struct lgn_request_ops *ops;
    struct lgn_client *client;
};

struct lgn_request_ops {
    /* Returns -EINPROGRESS or the result. It enforces its own timeout. */
    int (*step)(struct lgn_request *request);
    /* Says what could let `step` advance. The driver's responses are watched already. May be NULL.
     */
    void (*watch)(struct lgn_request *request, struct lgn_sleeper *sleeper);
    /* Called once: after the result, or on cancelling. */
    void (*destroy)(struct lgn_request *request);
};

/* Turns an `_async` call into its blocking twin:
 *     struct lgn_request *request;
 *     return lgn_request_finish(lgn_thing_async(..., &request), &request); */
int lgn_request_finish(int started, struct lgn_request **request);

/* The longest that a cancellable wait sleeps, and so takes to notice. */
#define LGN_CANCEL_CHECK_NS (50 * LGN_MS)

/* As lgn_request_finish(), but fails with -ECANCELED once `*is_cancelled`, which another thread or
 * a signal handler may set. The request is gone either way, and `*request` is NULL. */
int lgn_request_finish_unless(const atomic_bool *is_cancelled, int started,
                              struct lgn_request **request);

const struct lgn_cnc *lgn_client_cnc(const struct lgn_client *client);
struct lgn_doorbell *lgn_client_doorbell(struct lgn_client *client);
const char *lgn_client_dir(const struct lgn_client *client);

/* As lgn_cnc_check_driver(), now rather than at the client's next keep-alive. */
int lgn_client_check_driver(struct lgn_client *client);

/* Asks the driver for a session id that is free on a stream; with an older driver it is random. */
int lgn_next_session_id_async(struct lgn_client *client, int32_t stream_id, int32_t *session_id,
                              struct lgn_request **request);

/* Each wakes a sleeper: for a manual client's next duty, when a poll would find something, or when
 * the publication's limit or connection changes. */
void lgn_client_watch(struct lgn_client *client, struct lgn_sleeper *sleeper);
void lgn_subscription_watch(const struct lgn_subscription *subscription,
                            struct lgn_sleeper *sleeper);
void lgn_image_watch(const struct lgn_image *image, struct lgn_sleeper *sleeper);
void lgn_publication_watch(const struct lgn_publication *publication, struct lgn_sleeper *sleeper);

/* In-place reading, for a reader that walks the frames itself and so touches each once. Gives the
 * log at the image's position and the bytes left in that term, or NULL if the image is closed.
 * A frame there is readable once lgn_frame_length() is positive. */
const struct lgn_frame *lgn_image_peek(const struct lgn_image *image, int32_t *term_remaining);

/* These two are for a reader that has got beyond the image's position, which it holds back. */
const struct lgn_frame *lgn_image_peek_at(const struct lgn_image *image, int64_t position,
                                          int32_t *term_remaining);
const char *lgn_image_loss_at(const struct lgn_image *image, int64_t position);

/* The driver may drop such a reader at any moment. What that has copied is the stream's only if,
 * after an acquire fence, this is still no higher than the image's position and the first header is
 * unchanged. It lives as long as the image. */
const _Atomic int64_t *lgn_image_cleaning_position(const struct lgn_image *image);

/* From now on, a controlled poll goes no further than padding that stands for lost data. Returns
 * whether that is what comes next. */
bool lgn_image_stop_at_loss(struct lgn_image *image);

/* Gives up `length` bytes of whole frames from the image's position on. */
void lgn_image_consume(struct lgn_image *image, int32_t length);

/* Makes later images that deliver fragments share the buffer that a handler reads, which saves a
 * page for each. They must then be polled by one thread, and none from another's handler. */
int lgn_client_share_copy(struct lgn_client *client);

/* Whether an exclusive publication can take a block now, which may fill the rest of its term.
 * Returns the position, or fails like lgn_offer(). */
int64_t lgn_admit_block(struct lgn_publication *publication, int32_t *term_remaining);

/* Publishes `length` bytes of sound frames, once admitted, and spoils `frames`. */
void lgn_append_block(struct lgn_publication *publication, struct lgn_frame *frames,
                      int32_t length);
