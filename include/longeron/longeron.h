/**
 * The Longeron client: publish and subscribe through a Longeron or a stock Aeron media driver.
 *
 * Results. A call returns zero or more on success and a negated errno value on failure, after
 * which lgn_errmsg() gives the cause and the remedy. The routine results of offering and claiming
 * (-EAGAIN, -ENOTCONN) set no text.
 *
 * Options. Each options struct begins with its own size, so build it with the macro beside it.
 * A zero field means the default, and so does a NULL pointer for the whole struct.
 *
 * Waiting. A call that talks to the driver blocks for at most the client's timeout. Its `_async`
 * twin returns at once with a request for lgn_request_poll().
 *
 * Threads. A client and a concurrent publication may be used from any thread. An exclusive
 * publication, a subscription and an image each belong to one thread at a time.
 */
#ifndef LONGERON_LONGERON_H
#define LONGERON_LONGERON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LGN_VERSION "0.1.0"
#define LGN_API __attribute__((visibility("default")))

/** Builds a pointer to a sized options struct that lives until the end of the enclosing block. */
#define LGN_OPTIONS(type, ...) (&(struct type){.size = sizeof(struct type), __VA_ARGS__})

struct lgn_client;
struct lgn_request;
struct lgn_publication;
struct lgn_subscription;
struct lgn_image;
struct lgn_counter;

/** The version of the library in use, such as "0.1.0". */
LGN_API const char *lgn_version(void);

/** Describes this thread's latest failure. The text is valid until the thread's next call. */
LGN_API const char *lgn_errmsg(void);

/* ---- Clients ---- */

/** A receiver refused a publication's stream. The strings are valid during the callback. */
struct lgn_publication_error {
    int64_t stream_registration_id; /**< As in struct lgn_publication_info. */
    int64_t destination_id;         /**< -1 if the receiver is no added destination. */
    int64_t receiver_id, group_tag;
    int32_t session_id, stream_id;
    int32_t code;       /**< Aeron's error code; 13 is a rejected image. */
    const char *source; /**< The receiver's address and port. */
    const char *reason;
};

enum lgn_client_flags {
    /** Start no thread. The program calls lgn_client_poll() at least twice a second instead. */
    LGN_CLIENT_MANUAL = 1,
    /** Fault in each log buffer when mapping it, so the first lap is as fast as the rest. */
    LGN_CLIENT_PRE_TOUCH = 2,
};

/** The callbacks run on whichever thread is driving the client, and must not call into it. */
struct lgn_client_options {
    size_t size;
    const char *dir;    /**< Default: $AERON_DIR, or else /dev/shm/aeron-<user>. */
    const char *name;   /**< Shown by monitoring tools. Default: $AERON_CLIENT_NAME. */
    int64_t timeout_ns; /**< For replies and the driver's heartbeat. Default: 10 s. */
    uint64_t flags;     /**< enum lgn_client_flags. */
    void *context;      /**< Passed to the callbacks. */
    /** A failure that no call can return, such as the death of the driver. */
    void (*on_error)(void *context, int code, const char *text);
    void (*on_publication_error)(void *context, const struct lgn_publication_error *error);
    /** Any client's counter was added or removed. */
    void (*on_counter)(void *context, int64_t registration_id, int32_t id, bool available);
};
#define LGN_CLIENT_OPTIONS(...) LGN_OPTIONS(lgn_client_options, __VA_ARGS__)

/**
 * Attaches to the media driver. It waits for a driver that is starting, not for one that is absent.
 *
 * @return 0, or:
 *   -ENOENT        No driver has run in the directory. Start one, or check `dir`.
 *   -ECONNREFUSED  The driver there has stopped or died. Start it again.
 *   -EPROTO        The directory holds files of an unknown version.
 */
LGN_API int lgn_connect(struct lgn_client **client, const struct lgn_client_options *options);

/** Frees the client and every handle made from it, which no thread may still use. NULL is fine. */
LGN_API void lgn_disconnect(struct lgn_client *client);

/** Does a manual client's housekeeping. Returns the work done, or as lgn_client_status(). */
LGN_API int lgn_client_poll(struct lgn_client *client);

/**
 * Returns 0 while the client works, or -ECONNRESET once the driver has stopped, restarted or timed
 * it out. That is final: its handles stay valid but have ended. Disconnect and connect again.
 */
LGN_API int lgn_client_status(struct lgn_client *client);

LGN_API int64_t lgn_client_id(const struct lgn_client *client);

/** Draws a number that is unique in this driver, for channel tags and correlation ids. */
LGN_API int64_t lgn_next_id(struct lgn_client *client);

/** Asks the driver in `dir` (NULL: the default) to stop. It obeys only if configured to. */
LGN_API int lgn_terminate_driver(const char *dir, const void *token, size_t token_length);

/* ---- Requests: the polled form of every blocking call ---- */

/**
 * Advances a request without blocking. The result pointers given to the `_async` call are written
 * only here, so they must stay valid until the request ends.
 *
 * @return -EINPROGRESS to be called again. Anything else is what the blocking call would have
 *   returned, and the request has been freed.
 */
LGN_API int lgn_request_poll(struct lgn_request *request);

/** Blocks until the request ends or times out, frees it and returns its result. */
LGN_API int lgn_request_await(struct lgn_request *request);

/** Frees an unfinished request, and gives back a handle that it would have made. NULL is fine. */
LGN_API void lgn_request_cancel(struct lgn_request *request);

/* ---- Publications ---- */

/**
 * Adds a concurrent publication. All those of one channel and stream, in any process, share one
 * log buffer and session id, and any number of threads may offer to each.
 *
 * @return 0, or:
 *   -EINVAL     The driver refused the channel. lgn_errmsg() says why.
 *   -ENOSPC     Shared memory is full. Lower term-length.
 *   -ETIMEDOUT  The driver did not answer.
 */
LGN_API int lgn_add_publication(struct lgn_client *client, const char *channel, int32_t stream_id,
                                struct lgn_publication **publication);
LGN_API int lgn_add_publication_async(struct lgn_client *client, const char *channel,
                                      int32_t stream_id, struct lgn_publication **publication,
                                      struct lgn_request **request);

/** Adds a publication with its own log buffer and session id, for one thread. It is faster. */
LGN_API int lgn_add_exclusive_publication(struct lgn_client *client, const char *channel,
                                          int32_t stream_id, struct lgn_publication **publication);
LGN_API int lgn_add_exclusive_publication_async(struct lgn_client *client, const char *channel,
                                                int32_t stream_id,
                                                struct lgn_publication **publication,
                                                struct lgn_request **request);

/** Frees the handle without blocking. What was offered is still delivered. NULL is fine. */
LGN_API void lgn_publication_close(struct lgn_publication *publication);

/** Closes an exclusive publication and ends its stream at once, dropping what is undelivered. */
LGN_API void lgn_publication_revoke(struct lgn_publication *publication);

/**
 * Appends one message to a publication, without blocking or allocating.
 *
 * The bytes are copied, so `message` is yours again on return. Success means the message is in the
 * log, not that a subscriber has read it.
 *
 * @return The stream position just past the message, or:
 *   -EAGAIN     There is no room yet. Offer it again, perhaps after lgn_publication_wait().
 *   -ENOTCONN   Nobody subscribes. Offer it later, or drop it.
 *   -EMSGSIZE   It exceeds lgn_max_message_length(). Split it, or raise term-length.
 *   -EPIPE      The publication has ended. Add a new one.
 *   -EOVERFLOW  The stream has reached its last position, 2^31 terms. Add a new one.
 */
LGN_API int64_t lgn_offer(struct lgn_publication *publication, const void *message, size_t length);

/** As lgn_offer(), gathering one message from parts. `reserved_value` travels in its header. */
LGN_API int64_t lgn_offerv(struct lgn_publication *publication, const struct iovec *parts,
                           size_t count, int64_t reserved_value);

/** Space in the log that the program fills in place. */
struct lgn_claim {
    void *data;
    size_t length;
    struct lgn_publication *publication;
};

/**
 * Reserves `length` bytes, at most one frame's payload, to be written without a copy. Every reader
 * waits at the claim until it is committed or aborted, so do either promptly.
 *
 * @return As lgn_offer().
 */
LGN_API int64_t lgn_claim(struct lgn_publication *publication, size_t length,
                          struct lgn_claim *claim);
/**
 * @return 0, or -EAGAIN or -EPIPE as lgn_offer() if the claim stayed open for so long that the
 *   driver passed over it. The message is then not published.
 */
LGN_API int lgn_commit(const struct lgn_claim *claim);
LGN_API void lgn_abort(const struct lgn_claim *claim);

/**
 * Appends ready-made frames to an exclusive publication. They must be whole, fit the current term
 * and carry the publication's own session id, stream id, term id and term offsets.
 *
 * @return As lgn_offer(), or -EINVAL if a header does not continue the stream.
 */
LGN_API int64_t lgn_offer_block(struct lgn_publication *publication, const void *frames,
                                size_t length);

/** Skips `length` bytes, at most a quarter of a term, plus a header in an exclusive publication.
 *  Returns as lgn_offer(). */
LGN_API int64_t lgn_offer_padding(struct lgn_publication *publication, size_t length);

/** Sleeps until an offer would be admitted. Returns 0, -ETIMEDOUT or -EPIPE. */
LGN_API int lgn_publication_wait(struct lgn_publication *publication, int64_t timeout_ns);

struct lgn_publication_info {
    int64_t registration_id;        /**< Of this handle. */
    int64_t stream_registration_id; /**< Of the handle that created the log buffer. */
    const char *channel;
    int32_t session_id, stream_id, initial_term_id, term_length, mtu;
    bool exclusive;
};

/** Facts that never change. They live as long as the handle. */
LGN_API const struct lgn_publication_info *
lgn_publication_info(const struct lgn_publication *publication);
LGN_API size_t lgn_max_message_length(const struct lgn_publication *publication);
LGN_API bool lgn_publication_is_connected(const struct lgn_publication *publication);
LGN_API int64_t lgn_publication_position(const struct lgn_publication *publication);

/**
 * Copies the socket's bound `host:port`. Returns -EAGAIN until bound, -ENOTSOCK for IPC, or as
 * lgn_client_status().
 */
LGN_API int lgn_publication_address(const struct lgn_publication *publication, char *address,
                                    size_t capacity);

/* ---- Subscriptions and images ---- */

/** A message, or a fragment of one. It and its bytes are valid until the handler returns. */
struct lgn_message {
    const void *data;
    size_t length;
    int64_t position; /**< Just past the message. */
    int64_t reserved_value;
    int32_t session_id, stream_id;
    uint8_t flags; /**< LGN_FRAGMENT_BEGIN and LGN_FRAGMENT_END; a whole message has both. */
};
enum { LGN_FRAGMENT_BEGIN = 0x80, LGN_FRAGMENT_END = 0x40 };

enum lgn_action {
    LGN_ABORT = 1,    /**< Stop, and deliver this message again next time. */
    LGN_BREAK = 2,    /**< Stop after this message. */
    LGN_COMMIT = 3,   /**< Go on, and tell the publisher now that this message is consumed. */
    LGN_CONTINUE = 4, /**< Go on. */
};

typedef void lgn_handler(void *context, const struct lgn_message *message);
typedef enum lgn_action lgn_controlled_handler(void *context, const struct lgn_message *message);
/** Gets whole frames with their headers, from stream position `position`, or one padding frame. */
typedef void lgn_block_handler(void *context, const void *frames, size_t length, int64_t position);

enum lgn_subscription_flags {
    /** Deliver each fragment as it comes, rather than whole messages. */
    LGN_SUBSCRIPTION_FRAGMENTS = 1,
};

/**
 * An image is one publication's stream as this subscription sees it. The callbacks run on the
 * subscription's own thread, inside lgn_poll(), lgn_poll_controlled() and lgn_next_image(). An
 * image is valid until on_image_unavailable returns or the subscription is closed, unless retained.
 * Callbacks and handlers may walk the images, but must not poll or close the subscription.
 */
struct lgn_subscription_options {
    size_t size;
    uint64_t flags; /**< enum lgn_subscription_flags. */
    void *context;  /**< Passed to the callbacks. */
    void (*on_image_available)(void *context, struct lgn_image *image);
    void (*on_image_unavailable)(void *context, struct lgn_image *image);
};
#define LGN_SUBSCRIPTION_OPTIONS(...) LGN_OPTIONS(lgn_subscription_options, __VA_ARGS__)

/** Subscribes to a channel and stream. Returns as lgn_add_publication(). */
LGN_API int lgn_add_subscription(struct lgn_client *client, const char *channel, int32_t stream_id,
                                 const struct lgn_subscription_options *options,
                                 struct lgn_subscription **subscription);
LGN_API int lgn_add_subscription_async(struct lgn_client *client, const char *channel,
                                       int32_t stream_id,
                                       const struct lgn_subscription_options *options,
                                       struct lgn_subscription **subscription,
                                       struct lgn_request **request);

/** Frees the handle and closes its images, without blocking or calling back. NULL is fine. */
LGN_API void lgn_subscription_close(struct lgn_subscription *subscription);

/**
 * Delivers waiting messages from each image in turn, without blocking, locking or allocating.
 * A message whose first fragment was missed is dropped.
 *
 * @return The number of fragments read, at most `limit`, or -ECONNRESET as lgn_client_status().
 */
LGN_API int lgn_poll(struct lgn_subscription *subscription, lgn_handler *handler, void *context,
                     int limit);
/** As lgn_poll(), steered by the handler. LGN_ABORT and LGN_BREAK end the whole call. */
LGN_API int lgn_poll_controlled(struct lgn_subscription *subscription,
                                lgn_controlled_handler *handler, void *context, int limit);

/** Sleeps until a poll has something to do. Returns 0, -ETIMEDOUT or -ECONNRESET. */
LGN_API int lgn_subscription_wait(struct lgn_subscription *subscription, int64_t timeout_ns);

/** Walks the images. NULL takes in arrivals and departures and gives the first; NULL ends. */
LGN_API struct lgn_image *lgn_next_image(struct lgn_subscription *subscription,
                                         const struct lgn_image *previous);

LGN_API int64_t lgn_subscription_id(const struct lgn_subscription *subscription);

/** As lgn_publication_address(). This is how to learn the port chosen for port 0. */
LGN_API int lgn_subscription_address(const struct lgn_subscription *subscription, char *address,
                                     size_t capacity);

struct lgn_image_info {
    int64_t correlation_id;
    int64_t subscription_id;
    int64_t join_position;
    const char *source; /**< The sender's `host:port`, or "aeron:ipc". */
    int32_t session_id, stream_id, initial_term_id, term_length, mtu;
    /** If the subscription lost this session and now rejoins it: the bytes of the stream that it
     * missed, which end at `join_position`. Otherwise 0. */
    int64_t missed_length;
};

/** Facts that never change. They live as long as the image. */
LGN_API const struct lgn_image_info *lgn_image_info(const struct lgn_image *image);

/** As lgn_poll() and lgn_poll_controlled(), for one image. A closed image gives 0. */
LGN_API int lgn_image_poll(struct lgn_image *image, lgn_handler *handler, void *context, int limit);
/** Only fragments that begin below `limit_position` are read; pass INT64_MAX for no bound. */
LGN_API int lgn_image_poll_controlled(struct lgn_image *image, lgn_controlled_handler *handler,
                                      void *context, int limit, int64_t limit_position);
/** Delivers one block of at most `max_length` bytes, and 64 KiB. Returns how far the position
 * moved. */
LGN_API int lgn_image_poll_block(struct lgn_image *image, lgn_block_handler *handler, void *context,
                                 int max_length);

LGN_API int64_t lgn_image_position(const struct lgn_image *image);
LGN_API bool lgn_image_is_closed(const struct lgn_image *image);
/** True once everything up to the publisher's orderly end has been read. */
LGN_API bool lgn_image_is_at_end(const struct lgn_image *image);
LGN_API bool lgn_image_is_revoked(const struct lgn_image *image);
/**
 * Why messages from lgn_image_position() on will never be delivered, or NULL if none is known to be
 * lost. Ask in on_image_unavailable, or on the thread that polls. The text is a constant.
 */
LGN_API const char *lgn_image_loss(const struct lgn_image *image);
/** How many of a multi-destination subscription's destinations are feeding the image. */
LGN_API int lgn_image_transport_count(const struct lgn_image *image);

/** Keeps an image valid until the matching release, so that another thread can poll it. */
LGN_API void lgn_image_retain(struct lgn_image *image);
LGN_API void lgn_image_release(struct lgn_image *image);

/** Refuses the stream for every subscriber in this driver, and tells its publisher why. */
LGN_API int lgn_image_reject(struct lgn_image *image, const char *reason);
LGN_API int lgn_image_reject_async(struct lgn_image *image, const char *reason,
                                   struct lgn_request **request);

/* ---- Destinations, for channels with control-mode=manual ---- */

/** Adds or removes a place to send to. `destination_id` may be NULL. */
LGN_API int lgn_publication_add_destination(struct lgn_publication *publication,
                                            const char *channel, int64_t *destination_id);
LGN_API int lgn_publication_add_destination_async(struct lgn_publication *publication,
                                                  const char *channel, int64_t *destination_id,
                                                  struct lgn_request **request);
/** With a NULL `channel`, the destination is named by `destination_id` instead. */
LGN_API int lgn_publication_remove_destination(struct lgn_publication *publication,
                                               const char *channel, int64_t destination_id);
LGN_API int lgn_publication_remove_destination_async(struct lgn_publication *publication,
                                                     const char *channel, int64_t destination_id,
                                                     struct lgn_request **request);

/** Adds or removes a place to receive from: a UDP, IPC or spy channel. */
LGN_API int lgn_subscription_add_destination(struct lgn_subscription *subscription,
                                             const char *channel);
LGN_API int lgn_subscription_add_destination_async(struct lgn_subscription *subscription,
                                                   const char *channel,
                                                   struct lgn_request **request);
LGN_API int lgn_subscription_remove_destination(struct lgn_subscription *subscription,
                                                const char *channel);
LGN_API int lgn_subscription_remove_destination_async(struct lgn_subscription *subscription,
                                                      const char *channel,
                                                      struct lgn_request **request);

/* ---- Counters ---- */

enum lgn_counter_flags {
    /** The counter outlives the client, and adding its type and registration id again finds it. */
    LGN_COUNTER_STATIC = 1,
};

struct lgn_counter_options {
    size_t size;
    int64_t type_id;   /**< Use 1000 or above; Aeron reserves the rest. */
    const char *label; /**< At most 380 bytes. */
    const void *key;
    size_t key_length;       /**< At most 112. */
    uint64_t flags;          /**< enum lgn_counter_flags. */
    int64_t registration_id; /**< Of a static counter. */
};
#define LGN_COUNTER_OPTIONS(...) LGN_OPTIONS(lgn_counter_options, __VA_ARGS__)

/** Adds a 64-bit value in the driver's directory that other processes and tools can read. */
LGN_API int lgn_add_counter(struct lgn_client *client, const struct lgn_counter_options *options,
                            struct lgn_counter **counter);
LGN_API int lgn_add_counter_async(struct lgn_client *client,
                                  const struct lgn_counter_options *options,
                                  struct lgn_counter **counter, struct lgn_request **request);
/** Frees the handle, and the counter unless it is static. NULL is fine. */
LGN_API void lgn_counter_close(struct lgn_counter *counter);

/** These may be called from any thread. lgn_counter_add() returns the new value. */
LGN_API int32_t lgn_counter_id(const struct lgn_counter *counter);
LGN_API int64_t lgn_counter_get(const struct lgn_counter *counter);
LGN_API void lgn_counter_set(struct lgn_counter *counter, int64_t value);
LGN_API int64_t lgn_counter_add(struct lgn_counter *counter, int64_t amount);

/** A copy of one counter, in the layout that Aeron fixes. */
struct lgn_counter_snapshot {
    int64_t value, registration_id, owner_id, reference_id;
    int32_t type_id;
    uint8_t key[112];
    char label[381];
};

/**
 * Reads any counter in the driver. To see them all, count `id` up from 0.
 *
 * @return 0, -ENOENT for a free slot, or -ERANGE past the last slot in use.
 */
LGN_API int lgn_read_counter(struct lgn_client *client, int32_t id,
                             struct lgn_counter_snapshot *snapshot);

#ifdef __cplusplus
}
#endif

#endif
