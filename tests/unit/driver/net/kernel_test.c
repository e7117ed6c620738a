/* Real sockets on loopback. Two system calls are wrapped, to play other kernels and devices. */
#include "support/test.h"

#include <netinet/udp.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/random.h"
#include "driver/net/network.h"
#include "unit/driver/net/loopback.h"

static struct {
    int unknown_option;   /* At the UDP level. */
    int run_failure;      /* An errno for offloaded messages of datagrams above... */
    size_t refused_above; /* ...this length. */
    int failure;          /* An errno for every message after... */
    int room;             /* ...this many. */
    bool counts_headers;  /* Against its limit of 64 segments, as before 2022. */
    int calls, refusals, messages, pieces;
} kernel;

static struct loopback loopback;
static uint8_t source[256 * 1024];
static struct lgn_datagram datagrams[LGN_SEND_BATCH_MAX];

int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    if (level == SOL_UDP && optname == kernel.unknown_option) {
        errno = ENOPROTOOPT;
        return -1;
    }
    return syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

static int failure_of(const struct msghdr *message)
{
    uint16_t segment = 0;
    if (message->msg_controllen > 0)
        memcpy(&segment, CMSG_DATA(CMSG_FIRSTHDR(message)), sizeof segment);
    size_t bytes = 48;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        bytes += message->msg_iov[i].iov_len;
    if (kernel.counts_headers && segment > 0 && bytes > 64U * segment)
        return EINVAL;
    if (kernel.run_failure && segment > kernel.refused_above)
        return kernel.run_failure;
    return kernel.messages >= kernel.room ? kernel.failure : 0;
}

int sendmmsg(int fd, struct mmsghdr *vmessages, unsigned vlen, int flags)
{
    kernel.calls++;
    unsigned count = 0;
    for (; count < vlen && !failure_of(&vmessages[count].msg_hdr); count++) {
        kernel.messages++;
        kernel.pieces += vmessages[count].msg_hdr.msg_iovlen;
    }
    if (count > 0)
        return syscall(SYS_sendmmsg, fd, vmessages, count, flags);
    kernel.refusals++;
    errno = failure_of(&vmessages[0].msg_hdr);
    return -1;
}

static int set_up(void **state)
{
    memset(&kernel, 0, sizeof kernel);
    struct lgn_random random = {1};
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = lgn_random_next(&random);
    return 0;
}

static int tear_down(void **state)
{
    loopback_close(&loopback);
    return 0;
}

static void open_ipv4(void)
{
    loopback_open(&loopback, lgn_system_network(), "127.0.0.1:0");
}

/* Lays `count` datagrams end to end, with lengths that cycle through `lengths`. */
static void lay_out(int count, const size_t *lengths, size_t length_count)
{
    const uint8_t *next = source;
    for (int i = 0; i < count; next += datagrams[i++].length)
        datagrams[i] = (struct lgn_datagram){next, lengths[i % length_count]};
}

#define LAY_OUT(count, ...)                                                                        \
    lay_out(count, (size_t[]){__VA_ARGS__}, LGN_COUNT_OF(((size_t[]){__VA_ARGS__})))

static int send_first(int count)
{
    return loopback.sender->ops->send(loopback.sender, NULL, datagrams, count, LGN_RUN_MAX);
}

static void assert_all_arrive(int count)
{
    const int before = loopback.count;
    assert_int_equal(send_first(count), count);
    assert_eventually(loopback_poll(&loopback) >= before + count);
    assert_int_equal(loopback.count, before + count);
    for (int i = 0; i < count; i++) {
        const struct loopback_datagram *got = &loopback.received[before + i];
        assert_int_equal(got->length, datagrams[i].length);
        assert_memory_equal(got->bytes, datagrams[i].bytes, got->length);
        assert_true(lgn_address_equals(&got->from, &loopback.sender->bound));
        assert_true(got->length % 32 != 0 || got->place % 32 == 0);
    }
}

static bool came_coalesced(void)
{
    return loopback.received[1].place == loopback.received[0].place + loopback.received[0].length;
}

static void equal_datagrams_go_and_come_as_few_messages(void **state)
{
    open_ipv4();
    LAY_OUT(92, 1408);
    assert_all_arrive(92);
    assert_int_equal(kernel.calls, 1);
    assert_int_equal(kernel.messages, 2);
    assert_int_equal(kernel.pieces, 2);
    assert_true(came_coalesced());
}

static void a_kernel_from_before_2022_takes_every_run(void **state)
{
    kernel.counts_headers = true;
    open_ipv4();
    LAY_OUT(92, 256);
    assert_all_arrive(92);
    assert_int_equal(kernel.refusals, 0);
    assert_int_equal(kernel.messages, 2);
}

static void a_run_is_no_longer_than_the_caller_allows(void **state)
{
    open_ipv4();
    LAY_OUT(12, 1408);
    assert_int_equal(loopback.sender->ops->send(loopback.sender, NULL, datagrams, 12, 6000), 12);
    assert_int_equal(kernel.messages, 3);
}

static void a_shorter_datagram_ends_a_run_and_a_longer_one_starts_the_next(void **state)
{
    open_ipv4();
    LAY_OUT(7, 1408, 1408, 96, 64, 1024, 32, 32);
    datagrams[1].bytes = source + 8192;
    assert_all_arrive(7);
    assert_int_equal(kernel.messages, 4);
    assert_int_equal(kernel.pieces, 6);
}

static void a_heartbeat_behind_control_frames_is_aligned(void **state)
{
    open_ipv4();
    LAY_OUT(3, 40, 40, 32);
    assert_all_arrive(3);
    assert_int_equal(kernel.messages, 1);
}

static void the_smallest_the_largest_and_the_most_datagrams_arrive(void **state)
{
    open_ipv4();
    LAY_OUT(4, 65504, 32, 0, 0);
    assert_all_arrive(4);

    LAY_OUT(LGN_SEND_BATCH_MAX, 32);
    assert_int_equal(send_first(LGN_SEND_BATCH_MAX), LGN_SEND_BATCH_MAX);
    assert_int_equal(send_first(LGN_SEND_BATCH_MAX), LGN_SEND_BATCH_MAX);
    assert_eventually(loopback_poll(&loopback) == 4 + 2 * LGN_SEND_BATCH_MAX);
}

static void random_lengths_arrive_unchanged(void **state)
{
    open_ipv4();
    struct lgn_random random = {2};
    for (int round = 0; round < 30; round++) {
        size_t lengths[60];
        for (int i = 0; i < 60; i++)
            lengths[i] = 1408 - 16 * lgn_random_below(&random, round + 1);
        lay_out(60, lengths, 60);
        assert_all_arrive(60);
    }
}

static void without_offload_each_datagram_is_a_message(void **state)
{
    loopback_open(&loopback, lgn_system_network_without_offload(), "127.0.0.1:0");
    LAY_OUT(40, 1408);
    assert_all_arrive(40);
    assert_int_equal(kernel.calls, 1);
    assert_int_equal(kernel.messages, 40);
}

static void one_poll_takes_many_batches_of_small_datagrams(void **state)
{
    loopback_open(&loopback, lgn_system_network_without_offload(), "127.0.0.1:0");
    LAY_OUT(100, 32);
    assert_int_equal(send_first(100), 100);
    /* The kernel may still be delivering, so a few polls could each find a part. */
    int polls = 0;
    for (int before = 0; before < 100; before = loopback.count, polls++)
        assert_eventually(loopback_poll(&loopback) > before);
    assert_in_range(polls, 1, 3);
}

static void a_kernel_without_segmentation_is_never_asked_for_it(void **state)
{
    kernel.unknown_option = UDP_SEGMENT;
    open_ipv4();
    LAY_OUT(40, 1408);
    assert_all_arrive(40);
    assert_int_equal(kernel.messages, 40);
}

static void a_kernel_without_receive_offload_delivers_one_by_one(void **state)
{
    kernel.unknown_option = UDP_GRO;
    open_ipv4();
    LAY_OUT(40, 1408);
    assert_all_arrive(40);
    assert_false(came_coalesced());
}

static void a_device_that_refuses_offload_is_asked_once(void **state)
{
    open_ipv4();
    kernel.run_failure = EIO;
    LAY_OUT(10, 64, 1408, 1408, 1408, 32);
    assert_all_arrive(10);
    assert_all_arrive(10);
    assert_int_equal(kernel.refusals, 1);
}

static void only_datagrams_above_the_routes_mtu_lose_offload(void **state)
{
    open_ipv4();
    kernel.run_failure = EMSGSIZE;
    kernel.refused_above = 1472;
    LAY_OUT(6, 8192, 8192, 4096, 4096, 64, 64);
    assert_all_arrive(6);

    kernel.refusals = kernel.messages = 0;
    assert_all_arrive(6);
    assert_int_equal(kernel.refusals, 0);
    assert_int_equal(kernel.messages, 5);
}

static void a_failure_that_offload_did_not_cause_is_reported_and_leaves_it_on(void **state)
{
    open_ipv4();
    kernel.failure = EINVAL;
    LAY_OUT(10, 1408);
    assert_fails(send_first(10), -EINVAL, "cannot send to 127.0.0.1:");

    kernel.failure = 0;
    assert_all_arrive(10);
    assert_int_equal(kernel.messages, 1);
}

static void a_full_buffer_gives_a_short_count_of_datagrams(void **state)
{
    open_ipv4();
    kernel.failure = EAGAIN;
    kernel.room = 1;
    LAY_OUT(6, 128, 128, 64);
    assert_int_equal(send_first(6), 3);
    assert_int_equal(send_first(6), 0);
}

static void a_closed_port_is_routine_and_costs_no_datagram_once_it_opens(void **state)
{
    open_ipv4();
    struct lgn_socket_spec spec = {.bind = loopback.receiver->bound};
    lgn_address_set_port(&spec.bind, test_free_port());
    assert_ok(loopback.sender->ops->connect(loopback.sender, &spec.bind));
    LAY_OUT(3, 32, 64, 96);
    assert_int_equal(send_first(3), 3);

    struct lgn_socket *late = NULL;
    assert_ok(lgn_system_network()->ops->open_socket(lgn_system_network(), &spec, &late));
    loopback_listen(&loopback, late);
    assert_all_arrive(3);
    loopback.poller->ops->remove(loopback.poller, late);
    late->ops->close(late);
}

static bool is_readable(void)
{
    struct pollfd watch = {loopback.poller->ops->descriptor(loopback.poller), POLLIN, 0};
    return poll(&watch, 1, 0) == 1;
}

static void many_sockets_are_all_read_and_wake_one_descriptor(void **state)
{
    enum { COUNT = 100 };
    open_ipv4();
    LAY_OUT(1, 32);
    const struct lgn_socket_spec spec = {.bind = test_address("127.0.0.1:0")};
    struct lgn_socket *sockets[COUNT];
    for (int i = 0; i < COUNT; i++) {
        assert_ok(lgn_system_network()->ops->open_socket(lgn_system_network(), &spec, &sockets[i]));
        loopback_listen(&loopback, sockets[i]);
    }
    assert_false(is_readable());
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(
            sockets[0]->ops->send(sockets[0], &sockets[i]->bound, datagrams, 1, LGN_RUN_MAX), 1);
    assert_eventually(is_readable());
    assert_eventually(loopback_poll(&loopback) == COUNT);
    assert_false(is_readable());
    assert_int_equal(loopback.poller->ops->poll(loopback.poller), 0);

    for (int i = 0; i < COUNT; i++) {
        loopback.poller->ops->remove(loopback.poller, sockets[i]);
        sockets[i]->ops->close(sockets[i]);
    }
}

static void a_taken_port_is_named(void **state)
{
    open_ipv4();
    const struct lgn_socket_spec spec = {.bind = loopback.receiver->bound};
    struct lgn_socket *socket = NULL;
    char text[LGN_ADDRESS_TEXT_MAX];
    assert_fails(lgn_system_network()->ops->open_socket(lgn_system_network(), &spec, &socket),
                 -EADDRINUSE, lgn_address_format(&spec.bind, text));
}

static void buffer_sizes_are_those_that_the_kernel_granted(void **state)
{
    open_ipv4();
    const struct lgn_socket_spec spec = {
        .bind = test_address("127.0.0.1:0"), .send_buffer = 65536, .receive_buffer = INT32_MAX};
    struct lgn_socket *socket = NULL;
    assert_ok(lgn_system_network()->ops->open_socket(lgn_system_network(), &spec, &socket));
    assert_int_equal(socket->send_buffer, 65536);
    assert_in_range(socket->receive_buffer, 65536, INT32_MAX / 2);
    socket->ops->close(socket);
}

static void a_packet_carries_the_kernels_timestamp(void **state)
{
    open_ipv4();
    LAY_OUT(2, 64);
    const int64_t before_ns = lgn_epoch_ns();
    assert_all_arrive(2);
    assert_in_range(loopback.received[1].received_epoch_ns, before_ns, lgn_epoch_ns());
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(equal_datagrams_go_and_come_as_few_messages),
        TEST(a_kernel_from_before_2022_takes_every_run),
        TEST(a_run_is_no_longer_than_the_caller_allows),
        TEST(a_shorter_datagram_ends_a_run_and_a_longer_one_starts_the_next),
        TEST(a_heartbeat_behind_control_frames_is_aligned),
        TEST(the_smallest_the_largest_and_the_most_datagrams_arrive),
        TEST(random_lengths_arrive_unchanged),
        TEST(without_offload_each_datagram_is_a_message),
        TEST(one_poll_takes_many_batches_of_small_datagrams),
        TEST(a_kernel_without_segmentation_is_never_asked_for_it),
        TEST(a_kernel_without_receive_offload_delivers_one_by_one),
        TEST(a_device_that_refuses_offload_is_asked_once),
        TEST(only_datagrams_above_the_routes_mtu_lose_offload),
        TEST(a_failure_that_offload_did_not_cause_is_reported_and_leaves_it_on),
        TEST(a_full_buffer_gives_a_short_count_of_datagrams),
        TEST(a_closed_port_is_routine_and_costs_no_datagram_once_it_opens),
        TEST(many_sockets_are_all_read_and_wake_one_descriptor),
        TEST(a_taken_port_is_named),
        TEST(buffer_sizes_are_those_that_the_kernel_granted),
        TEST(a_packet_carries_the_kernels_timestamp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
