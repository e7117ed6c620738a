#include "sim/network/traffic.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/image.h"

enum { MESSAGE_MAX = 4000, BURST_MAX = 16 };

/* Mostly short, with some that take several fragments. Returns the length. */
static size_t compose(int64_t number, uint8_t message[MESSAGE_MAX + 16])
{
    struct lgn_random random = {(uint64_t)number};
    const int64_t longest = lgn_random_below(&random, 8) == 0 ? MESSAGE_MAX : 400;
    const size_t length = sizeof number + lgn_random_below(&random, longest);
    lgn_put_i64(message, number);
    for (size_t i = sizeof number; i < length; i += sizeof number)
        lgn_put_i64(message + i, (int64_t)lgn_random_next(&random));
    return length;
}

static int step_writer(struct actor *actor)
{
    struct writer *writer = (struct writer *)actor;
    const int64_t now_ns = world_now(writer->world);
    const int burst = 1 + lgn_random_below(&writer->world->random, BURST_MAX);
    int work = 0;
    for (; work < burst && writer->sent < writer->goal && now_ns >= actor->wake_ns; work++) {
        uint8_t message[MESSAGE_MAX + 16];
        const int64_t result =
            lgn_offer(writer->publication, message, compose(writer->sent, message));
        if (result == -EAGAIN || result == -ENOTCONN)
            break;
        assert_ok(result);
        writer->sent++;
        actor->wake_ns = now_ns + writer->pause_ns;
    }
    return work;
}

struct writer *add_writer(struct node *node, const char *channel)
{
    struct writer *writer = malloc(sizeof *writer);
    assert_non_null(writer);
    *writer = (struct writer){.actor.step = step_writer, .world = node->world};
    world_add_actor(node->world, &writer->actor);

    struct lgn_request *request = NULL;
    assert_ok(lgn_add_exclusive_publication_async(node->client, channel, TRAFFIC_STREAM,
                                                  &writer->publication, &request));
    world_await(node->world, request);
    return writer;
}

void writer_close(struct writer *writer)
{
    writer->goal = writer->sent;
    lgn_publication_close(writer->publication);
    writer->publication = NULL;
}

static void check_message(void *context, const struct lgn_message *message)
{
    struct reader *reader = context;
    if (reader->checks_nothing)
        return;
    assert_true(message->length >= sizeof(int64_t));
    const int64_t number = lgn_get_i64(message->data);
    const bool may_jump = reader->may_skip || (reader->may_join_late && reader->is_at_image_start);
    /* Two images may each have part of a message. A recorder joins them, but a poll does not. */
    const bool is_split =
        reader->is_at_image_start && reader->is_carrying_on && number == reader->next + 1;
    if (number < reader->next || (number > reader->next && !may_jump && !is_split))
        fail_msg("message %" PRId64 " came in place of %" PRId64, number, reader->next);

    uint8_t expected[MESSAGE_MAX + 16];
    assert_int_equal(message->length, compose(number, expected));
    assert_true(memcmp(message->data, expected, message->length) == 0);
    reader->next = number + 1;
    reader->received++;
    reader->is_at_image_start = false;
}

static void on_image_available(void *context, struct lgn_image *image)
{
    struct reader *reader = context;
    const int64_t joined = lgn_image_info(image)->join_position;
    reader->is_carrying_on =
        reader->images_lost > 0 && joined == reader->left_position && reader->left_in_message;
    reader->images_gained++;
    reader->is_at_image_start = true;
}

static void on_image_unavailable(void *context, struct lgn_image *image)
{
    struct reader *reader = context;
    reader->images_lost++;
    reader->left_position = lgn_image_position(image);
    reader->left_in_message = image->assembler.next_offset >= 0;
    reader->known_end = image->log.meta->known_end;
    reader->end_position = lgn_image_is_at_end(image) ? lgn_image_position(image) : -1;
}

static int step_reader(struct actor *actor)
{
    struct reader *reader = (struct reader *)actor;
    const int64_t now_ns = world_now(reader->world);
    if (!reader->subscription)
        return 0;
    if (reader->stalled || now_ns < actor->wake_ns) {
        lgn_next_image(reader->subscription, NULL); /* Images still come and go. */
        return 0;
    }
    const int limit = 1 + lgn_random_below(&reader->world->random, BURST_MAX);
    const int fragments = lgn_poll(reader->subscription, check_message, reader, limit);
    assert_ok(fragments);
    actor->wake_ns = now_ns + fragments * reader->pause_ns;
    return fragments;
}

struct reader *add_reader(struct node *node, const char *channel)
{
    struct reader *reader = malloc(sizeof *reader);
    assert_non_null(reader);
    *reader = (struct reader){.actor.step = step_reader, .world = node->world, .end_position = -1};
    world_add_actor(node->world, &reader->actor);

    struct lgn_request *request = NULL;
    assert_ok(lgn_add_subscription_async(
        node->client, channel, TRAFFIC_STREAM,
        LGN_SUBSCRIPTION_OPTIONS(.context = reader, .on_image_available = on_image_available,
                                 .on_image_unavailable = on_image_unavailable),
        &reader->subscription, &request));
    world_await(node->world, request);
    return reader;
}

void reader_close(struct reader *reader)
{
    lgn_subscription_close(reader->subscription);
    reader->subscription = NULL;
}

bool reader_has_image(const struct reader *reader)
{
    return reader->images_gained > reader->images_lost;
}

void traffic_connect(struct writer *writer, struct reader **readers)
{
    for (; *readers; readers++)
        run_until(writer->world, reader_has_image(*readers));
    run_until(writer->world, lgn_publication_is_connected(writer->publication));
}

void traffic_deliver(struct writer *writer, int64_t count, struct reader **readers)
{
    writer->goal += count;
    for (; *readers; readers++)
        run_until(writer->world, (*readers)->next == writer->goal);
}
