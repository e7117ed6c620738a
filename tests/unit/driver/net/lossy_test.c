#include <stdlib.h>

#include "driver/net/lossy.h"
#include "support/test.h"
#include "unit/driver/net/loopback.h"
#include "wire/frame.h"

enum { COUNT = 200, TERM_ID = -5, LENGTH = 64 };

static struct loopback loopback;
static struct lgn_network *network;

static void open_with(const struct lgn_loss_config *config)
{
    assert_true(lgn_loss_is_enabled(config));
    assert_ok(lgn_lossy_network_open(&network, lgn_system_network(), config));
    loopback_open(&loopback, network, "127.0.0.1:0");
}

static void open_intercepted(struct lgn_loss_interceptors interceptors)
{
    struct lgn_loss_config config = {0};
    assert_ok(lgn_loss_parse_interceptors(&config, &interceptors));
    open_with(&config);
}

static void close_all(void)
{
    loopback_close(&loopback);
    free(network);
}

/* Sends `count` frames from offset 0 on, and gives '+' for each that came and '-' for the rest. */
static const char *fates(int count, uint16_t type, int32_t session_id)
{
    static char result[COUNT + 1];
    struct lgn_frame frames[COUNT][LENGTH / sizeof(struct lgn_frame)] = {0};
    struct lgn_datagram datagrams[COUNT];
    for (int i = 0; i < count; i++) {
        frames[i][0] = (struct lgn_frame){LENGTH, .type = type, .term_offset = i * LENGTH,
                                          .session_id = session_id, .term_id = TERM_ID};
        datagrams[i] = (struct lgn_datagram){frames[i], LENGTH};
    }
    const int first = loopback.count;
    const int64_t total = first + lgn_lossy_network_dropped(network) + count;
    assert_int_equal(
        loopback.sender->ops->send(loopback.sender, NULL, datagrams, count, LGN_RUN_MAX), count);
    assert_eventually(loopback_poll(&loopback) + lgn_lossy_network_dropped(network) >= total);

    memset(result, '-', count);
    result[count] = '\0';
    for (int i = first; i < loopback.count; i++)
        result[((struct lgn_frame *)loopback.received[i].bytes)->term_offset / LENGTH] = '+';
    return result;
}

static void lose_on(enum lgn_loss_path path, uint64_t seed, char result[COUNT + 1])
{
    struct lgn_loss_config config = {0};
    config.random[path] = (struct lgn_random_loss){.rate = 0.25, .seed = seed};
    open_with(&config);
    memcpy(result, fates(COUNT, LGN_FRAME_DATA, 1), COUNT + 1);
    if (path == LGN_LOSS_RECEIVE_DATA || path == LGN_LOSS_SEND_DATA)
        assert_in_range(lgn_lossy_network_dropped(network), 30, 70);
    else
        assert_int_equal(lgn_lossy_network_dropped(network), 0);
    close_all();
}

static void a_seed_repeats_the_same_single_losses_on_its_own_path(void **state)
{
    char first[COUNT + 1], again[COUNT + 1], other[COUNT + 1];
    for (int path = 0; path < LGN_LOSS_PATH_COUNT; path++) {
        lose_on(path, 1, first);
        lose_on(path, 1, again);
        lose_on(path, 2, other);
        assert_string_equal(first, again);
        if (strchr(first, '-')) {
            assert_string_not_equal(first, other);
            assert_mentions(first, "+-+");
        }
    }
}

static void the_mask_picks_the_frame_types_to_lose(void **state)
{
    open_intercepted(
        (struct lgn_loss_interceptors){"loss", .loss = "rate=1|seed=3|recv-msg-mask=0x9"});
    assert_string_equal(fates(3, LGN_FRAME_STATUS, 1), "---");
    assert_string_equal(fates(3, LGN_FRAME_DATA, 1), "+++");
    close_all();
}

static void fixed_loss_strikes_each_session_once(void **state)
{
    open_intercepted((struct lgn_loss_interceptors){
        "fixed-loss", .fixed = "term-id=-5|term-offset=64|length=65"});
    assert_string_equal(fates(5, LGN_FRAME_DATA, 1), "---++");
    assert_string_equal(fates(5, LGN_FRAME_DATA, 1), "+++++");
    assert_string_equal(fates(5, LGN_FRAME_DATA, 2), "---++");
    close_all();
}

static void multi_gap_loss_strikes_at_multiples_of_the_radix(void **state)
{
    open_intercepted((struct lgn_loss_interceptors){
        "loss,multi-gap-loss", .multi_gap = "term-id=-5|gap-radix=200|gap-length=65|total-gaps=2"});
    assert_string_equal(fates(14, LGN_FRAME_DATA, 1), "++++--++--++++");
    assert_string_equal(fates(14, LGN_FRAME_DATA, 1), "++++++++++++++");
    close_all();
}

static void a_bad_setting_is_named(void **state)
{
    const char *const cases[][3] = {
        {"lose", "", "fixed-loss"},     {"loss", "rate=1.5", "0 to 1"},
        {"loss", "rate=nan", "0 to 1"}, {"loss", "rate", "key=value"},
        {"loss", "rat=1", "\"rat\""},   {"loss", "recv-msg-mask=g", "hexadecimal"},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(cases); i++) {
        struct lgn_loss_config config = {0};
        const struct lgn_loss_interceptors given = {cases[i][0], .loss = cases[i][1]};
        assert_fails(lgn_loss_parse_interceptors(&config, &given), -EINVAL, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_repeats_the_same_single_losses_on_its_own_path),
        cmocka_unit_test(the_mask_picks_the_frame_types_to_lose),
        cmocka_unit_test(fixed_loss_strikes_each_session_once),
        cmocka_unit_test(multi_gap_loss_strikes_at_multiples_of_the_radix),
        cmocka_unit_test(a_bad_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
