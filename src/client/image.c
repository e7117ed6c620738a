/* An image's life, from the driver's announcement to its unmapping. poll.c reads from it. */
#include "client/image.h"

#include <stdlib.h>

#include "client/call.h"

static int64_t key_of(const struct lgn_image *image)
{
    return (int64_t)(intptr_t)image;
}

void lgn_image_free(struct lgn_image *image)
{
    lgn_assembler_free(&image->assembler);
    if (image->copy != image->client->shared_copy)
        free(image->copy);
    lgn_log_buffer_close(&image->log);
    free(image);
}

int lgn_client_share_copy(struct lgn_client *client)
{
    client->shared_copy = aligned_alloc(LGN_CACHE_LINE, LGN_IMAGE_COPY_MAX);
    return client->shared_copy ? 0 : lgn_fail_no_memory();
}

static int map_log(struct lgn_image *image, const struct lgn_response *announcement)
{
    char path[PATH_MAX];
    lgn_span_copy(announcement->text, path, sizeof path);
    const int rc = lgn_log_buffer_open(&image->log, path, lgn_client_mapping_flags(image->client));
    if (rc < 0)
        return rc;
    struct lgn_frame *shared = image->delivers_fragments ? image->client->shared_copy : NULL;
    image->copy = shared ? shared : aligned_alloc(LGN_CACHE_LINE, LGN_IMAGE_COPY_MAX);
    if (!image->copy)
        return lgn_fail_no_memory();
    if (image->delivers_fragments)
        return 0;
    return lgn_assembler_init(&image->assembler, (size_t)lgn_max_message(image->log.terms.length));
}

static int join(struct lgn_image *image, const struct lgn_response *announcement)
{
    struct lgn_client *client = image->client;
    image->position_counter = lgn_counters_value(&client->cnc.counters, announcement->counter_id);
    const int64_t position = lgn_acquire(image->position_counter);
    if (position == lgn_log_parked_position(&image->log, position))
        return lgn_fail(-ESTALE, "the driver dropped this reader before it began; read sooner");
    if (position < 0 || position % LGN_FRAME_HEADER != 0)
        return lgn_fail(-EPROTO, "the driver gave an image an impossible position; restart it");

    atomic_init(&image->position, position);
    image->doorbell = &client->doorbell;
    image->position_topic = lgn_counter_topic(&client->doorbell, announcement->counter_id);
    lgn_span_copy(announcement->source, image->source, announcement->source.length + 1);
    image->info = (struct lgn_image_info){.correlation_id = announcement->correlation_id,
                                          .subscription_id = announcement->registration_id,
                                          .join_position = position,
                                          .source = image->source,
                                          .session_id = announcement->session_id,
                                          .stream_id = announcement->stream_id,
                                          .initial_term_id = image->log.terms.initial_id,
                                          .term_length = image->log.terms.length,
                                          .mtu = image->log.mtu};
    return 0;
}

int lgn_image_open(struct lgn_image **opened, struct lgn_client *client,
                   const struct lgn_response *announcement, bool delivers_fragments)
{
    LGN_ASSERT_LOCKED(client);
    struct lgn_image *image = calloc(1, sizeof *image + announcement->source.length + 1);
    if (!image)
        return lgn_fail_no_memory();
    image->client = client;
    image->delivers_fragments = delivers_fragments;
    image->arrival.image = image->departure.image = image;
    atomic_init(&image->references, 1);

    int rc = lgn_client_check_counter(client, announcement->counter_id);
    if (rc == 0)
        rc = map_log(image, announcement);
    if (rc == 0)
        rc = join(image, announcement);
    if (rc == 0)
        rc = lgn_map_put(&client->images, key_of(image), image);
    if (rc < 0)
        lgn_image_free(image);
    else
        *opened = image;
    return rc;
}

static struct lgn_topic *log_topic(const struct lgn_image *image)
{
    return lgn_log_topic(image->doorbell, image->info.correlation_id);
}

void lgn_image_close(struct lgn_image *image)
{
    atomic_store(&image->closed, true);
    lgn_doorbell_ring(image->doorbell, log_topic(image));
}

void lgn_image_watch(const struct lgn_image *image, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, log_topic(image));
}

void lgn_image_retain(struct lgn_image *image)
{
    atomic_fetch_add(&image->references, 1);
}

void lgn_image_release(struct lgn_image *image)
{
    /* Unmapping is slow, so it is left to the conductor. */
    if (image && atomic_fetch_sub(&image->references, 1) == 1)
        lgn_mailbox_post(&image->client->released_images, &image->release);
}

int lgn_images_collect(struct lgn_client *client)
{
    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&client->released_images); node;
         count++) {
        struct lgn_image *image = LGN_CONTAINER_OF(node, struct lgn_image, release);
        node = node->next;
        LGN_ASSERT(image->references == 0 && image->closed);
        lgn_map_remove(&client->images, key_of(image));
        lgn_image_free(image);
    }
    return count;
}

const struct lgn_image_info *lgn_image_info(const struct lgn_image *image)
{
    return &image->info;
}

int64_t lgn_image_position(const struct lgn_image *image)
{
    return atomic_load_explicit(&image->position, memory_order_relaxed);
}

bool lgn_image_is_closed(const struct lgn_image *image)
{
    return atomic_load(&image->closed);
}

bool lgn_image_is_at_end(const struct lgn_image *image)
{
    return lgn_image_position(image) >= lgn_acquire(&image->log.meta->end_of_stream_position);
}

bool lgn_image_is_revoked(const struct lgn_image *image)
{
    return atomic_load(&image->log.meta->revoked) == 1;
}

const char *lgn_image_loss(const struct lgn_image *image)
{
    return lgn_image_loss_at(image, lgn_image_position(image));
}

const char *lgn_image_loss_at(const struct lgn_image *image, int64_t position)
{
    const struct lgn_log_buffer *log = &image->log;
    const int64_t end = lgn_acquire(&log->meta->end_of_stream_position);
    if (atomic_load(&log->meta->is_damaged) || (position > end && !lgn_image_is_revoked(image)))
        return "a client damaged the stream's log buffer; fix its publisher";
    if (position >= end)
        return NULL;
    const enum lgn_slot slot = lgn_log_inspect(log, position);
    if (lgn_log_has_cleaned(log, position))
        return "the driver dropped this reader, and has reused the memory of what it had not read; "
               "read faster, or replay that from an archive";
    if (slot == LGN_SLOT_MALFORMED)
        return "the next frame is malformed or overwritten; fix the publisher, or read faster";
    if (!lgn_image_is_closed(image) || (slot != LGN_SLOT_FRAME && end == INT64_MAX))
        return NULL;
    return lgn_image_is_revoked(image)
               ? "its publisher revoked the stream before all of it was read"
               : "the image was taken away before all of it was read; see `longeron errors`";
}

int lgn_image_transport_count(const struct lgn_image *image)
{
    return lgn_image_is_closed(image) ? 0 : atomic_load(&image->log.meta->active_transport_count);
}

int lgn_image_reject_async(struct lgn_image *image, const char *reason,
                           struct lgn_request **request)
{
    const struct lgn_call call = {.command = {.type = LGN_REJECT_IMAGE,
                                              .registration_id = image->info.correlation_id,
                                              .position = lgn_image_position(image),
                                              .text = lgn_span_of(reason)}};
    return lgn_call_start(image->client, &call, request);
}
