/* Numbered messages through a real driver, checked byte for byte where they arrive. */
#pragma once

#include "support/driver_fixture.h"
#include "support/test.h"

enum { TRAFFIC_STREAM = 1001, TRAFFIC_CHANNEL_MAX = 256 };

/* A driver with one client. */
struct stage {
    struct test_driver *driver;
    struct lgn_client *client;
};

/* For cmocka: `*state` is a struct stage. Tearing down also suits a test that called stage_start().
 */
int stage_set_up(void **state);
int stage_set_up_dedicated(void **state);
int stage_tear_down(void **state);
struct stage *stage_start(void **state, const struct lgn_driver_config *config);

#define stage_test(test) cmocka_unit_test_setup_teardown(test, stage_set_up, stage_tear_down)
#define stage_test_dedicated(test)                                                                 \
    {                                                                                              \
#test " (three threads)", test, stage_set_up_dedicated, stage_tear_down, NULL              \
    }
#define stage_test_configured(test) cmocka_unit_test_teardown(test, stage_tear_down)

/* Lets the driver's timers run for at least this long, to show that something does not happen. */
void stage_let_time_pass(const struct stage *stage, int64_t duration_ns);

/* The text is valid for this and the next fifteen calls. */
const char *stage_text(const char *format, ...) LGN_PRINTF(1, 2);

/* A unicast channel on a free port. `parameters` is empty, or begins with a bar. */
const char *stage_udp_channel(const char *parameters);

struct lgn_publication *stage_publish(const struct stage *stage, const char *channel);
struct lgn_publication *stage_publish_exclusive(const struct stage *stage, const char *channel);
struct lgn_subscription *stage_subscribe(const struct stage *stage, const char *channel);

/* Waits for the subscription's first image. */
struct lgn_image *stage_await_image(struct lgn_subscription *subscription);
int stage_image_count(struct lgn_subscription *subscription);

/* Of one type. The value is that of the first. */
int stage_counter_count(const struct stage *stage, int32_t type_id);
int64_t stage_counter_value(const struct stage *stage, int32_t type_id);

/* Whether the driver's error log mentions `words`. */
bool stage_has_logged(const struct stage *stage, const char *words);
int stage_log_file_count(const struct stage *stage);

struct traffic_reader {
    struct lgn_subscription *subscription;
    int64_t next; /* The number expected, or -1 for any. */
    int64_t count;
};

/* Message `number` has its own length, up to three fragments. Returns as lgn_offer(). */
int64_t traffic_offer(struct lgn_publication *publication, int64_t number);

/* Fails the test at a message that is damaged or out of order. Returns the count so far. */
int64_t traffic_read(struct traffic_reader *reader);

/* Offers from `first` on until the publication is back pressured, and returns the next number. */
int64_t traffic_fill(struct lgn_publication *publication, int64_t first);

/* Offers the numbers [first, end), reading meanwhile, until every reader has had the last. */
void traffic_run(struct lgn_publication *publication, int64_t first, int64_t end,
                 struct traffic_reader *readers, size_t reader_count);
