/* When streams begin and end, where stock programs rely on stock's timing. */
#include "sim/network/peer.h"
#include "sim/network/traffic.h"

#define CHANNEL "aeron:udp?endpoint=192.0.2.2:4000"
#define FIXED_STREAM "|session-id=5|init-term-id=0|term-id=0|term-offset=0"

static bool has_heard_the_end(const struct peer *peer)
{
    return peer->latest.type == LGN_FRAME_DATA && (peer->latest.flags & LGN_FRAME_END_OF_STREAM);
}

static void a_stock_receiver_hears_of_the_end_with_the_next_heartbeat(struct world *world)
{
    struct node *sender = world_add_node(world);
    struct peer *peer = add_peer(world);
    struct writer *writer = add_writer(sender, "aeron:udp?endpoint=192.0.2.7:4000" FIXED_STREAM);
    run_until(world, peer->heard > 0);
    const int32_t status[9] = {sizeof status, LGN_FRAME_STATUS << 16, 5, TRAFFIC_STREAM, 0, 0,
                               32768};
    peer_say(peer, status, sizeof status);
    writer->goal = 1;
    run_until(world, node_gauge(sender, LGN_TYPE_SND_POSITION) > 0);

    const int64_t sent_ns = world_now(world);
    writer_close(writer);
    run_until(world, has_heard_the_end(peer));
    assert_in_range(world_now(world) - sent_ns, 99 * LGN_MS, 210 * LGN_MS);
}

static void longeron_hears_of_the_end_at_once_and_keeps_the_image_a_while(struct world *world)
{
    struct writer *writer = add_writer(world_add_node(world), CHANNEL);
    struct reader *reader = add_reader(world_add_node(world), CHANNEL);
    deliver(writer, 10, reader);
    writer_close(writer);
    run_until_within(world, 20 * LGN_MS,
                     lgn_image_is_at_end(lgn_next_image(reader->subscription, NULL)));
    world_run_for(world, LGN_SECOND);
    assert_int_equal(reader->images_lost, 0);
    run_until_within(world, 2 * LGN_SECOND, reader->images_lost == 1);
}

static void a_kept_image_makes_no_session_id_wait(struct world *world)
{
    static const char *const channels[] = {CHANNEL "|session-id=5|linger=0",
                                           "aeron:ipc?session-id=5|linger=0"};
    struct node *sender = world_add_node(world), *receiver = world_add_node(world);
    for (size_t i = 0; i < LGN_COUNT_OF(channels); i++) {
        struct reader *reader = add_reader(i == 0 ? receiver : sender, channels[i]);
        struct writer *writer = add_writer(sender, channels[i]);
        writer->goal = 1;
        run_until(world, reader->received == 1);
        writer_close(writer);
        world_run_for(world, 600 * LGN_MS);
        writer = add_writer(sender, channels[i]);
        writer->sent = 1;
        writer->goal = 2;
        run_until_within(world, 300 * LGN_MS, reader->received == 2);
    }
}

static void the_first_receiver_gets_nothing_that_a_spy_has_had(struct world *world)
{
    struct node *sender = world_add_node(world), *receiver = world_add_node(world);
    struct reader *spy = add_reader(sender, "aeron-spy:" CHANNEL);
    struct writer *writer = add_writer(sender, CHANNEL "|ssc=true");
    for (int i = 0; i < 20; i++) {
        deliver(writer, 1, spy);
        run_until_within(world, 5 * LGN_MS,
                         node_gauge(sender, LGN_TYPE_SND_POSITION) ==
                             lgn_publication_position(writer->publication));
    }
    struct reader *late = add_reader(receiver, CHANNEL);
    late->may_join_late = true;
    connect_all(writer, late);
    deliver(writer, 5, spy, late);
    assert_int_equal(late->received, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_stock_receiver_hears_of_the_end_with_the_next_heartbeat),
        SCENARIO(longeron_hears_of_the_end_at_once_and_keeps_the_image_a_while),
        SCENARIO(a_kept_image_makes_no_session_id_wait),
        SCENARIO(the_first_receiver_gets_nothing_that_a_spy_has_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
