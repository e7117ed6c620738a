#include "system/driver/traffic.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST = 3000 };

static struct stage *adopt(void **state, struct test_driver *driver)
{
    struct stage *stage = *state = calloc(1, sizeof *stage);
    assert_non_null(stage);
    stage->driver = driver;
    stage->client = test_driver_connect(driver);
    return stage;
}

struct stage *stage_start(void **state, const struct lgn_driver_config *config)
{
    return adopt(state, test_driver_start(config));
}

int stage_set_up(void **state)
{
    stage_start(state, NULL);
    return 0;
}

int stage_set_up_dedicated(void **state)
{
    adopt(state, test_driver_start_dedicated(NULL));
    return 0;
}

int stage_tear_down(void **state)
{
    struct stage *stage = *state;
    if (stage) {
        lgn_disconnect(stage->client);
        test_driver_stop(stage->driver);
        free(stage);
    }
    *state = NULL;
    return 0;
}

const char *stage_text(const char *format, ...)
{
    static char texts[16][TRAFFIC_CHANNEL_MAX];
    static size_t next;
    char *text = texts[next++ % LGN_COUNT_OF(texts)];
    va_list arguments;
    va_start(arguments, format);
    assert_in_range(vsnprintf(text, TRAFFIC_CHANNEL_MAX, format, arguments), 0,
                    TRAFFIC_CHANNEL_MAX - 1);
    va_end(arguments);
    return text;
}

const char *stage_udp_channel(const char *parameters)
{
    return stage_text("aeron:udp?endpoint=127.0.0.1:%d%s", test_free_port(), parameters);
}

void stage_let_time_pass(const struct stage *stage, int64_t duration_ns)
{
    const _Atomic int64_t *heartbeat_ms =
        &test_driver_cnc(stage->driver)->commands.trailer->heartbeat_ms;
    const int64_t until_ms = (lgn_epoch_ns() + duration_ns) / LGN_MS;
    assert_eventually(lgn_acquire(heartbeat_ms) > until_ms);
}

struct lgn_publication *stage_publish(const struct stage *stage, const char *channel)
{
    struct lgn_publication *publication = NULL;
    assert_ok(lgn_add_publication(stage->client, channel, TRAFFIC_STREAM, &publication));
    return publication;
}

struct lgn_publication *stage_publish_exclusive(const struct stage *stage, const char *channel)
{
    struct lgn_publication *publication = NULL;
    assert_ok(lgn_add_exclusive_publication(stage->client, channel, TRAFFIC_STREAM, &publication));
    return publication;
}

struct lgn_subscription *stage_subscribe(const struct stage *stage, const char *channel)
{
    struct lgn_subscription *subscription = NULL;
    assert_ok(lgn_add_subscription(stage->client, channel, TRAFFIC_STREAM, NULL, &subscription));
    return subscription;
}

struct lgn_image *stage_await_image(struct lgn_subscription *subscription)
{
    struct lgn_image *image = NULL;
    assert_eventually((image = lgn_next_image(subscription, NULL)) != NULL);
    return image;
}

int stage_image_count(struct lgn_subscription *subscription)
{
    int count = 0;
    for (const struct lgn_image *image = NULL; (image = lgn_next_image(subscription, image));)
        count++;
    return count;
}

/* Returns how many there are. */
static int find_counters(const struct stage *stage, int32_t type_id, int64_t *first_value)
{
    int count = 0;
    struct lgn_counter_snapshot counter;
    for (int32_t id = 0, rc = 0; (rc = lgn_read_counter(stage->client, id, &counter)) != -ERANGE;
         id++)
        if (rc == 0 && counter.type_id == type_id && count++ == 0)
            *first_value = counter.value;
    return count;
}

int stage_counter_count(const struct stage *stage, int32_t type_id)
{
    return find_counters(stage, type_id, &(int64_t){0});
}

int64_t stage_counter_value(const struct stage *stage, int32_t type_id)
{
    int64_t value = 0;
    assert_true(find_counters(stage, type_id, &value) > 0);
    return value;
}

bool stage_has_logged(const struct stage *stage, const char *words)
{
    struct lgn_error_entry entry;
    for (size_t offset = 0;
         lgn_error_log_next(&test_driver_cnc(stage->driver)->errors, &offset, &entry);)
        if (memmem(entry.text.bytes, entry.text.length, words, strlen(words)))
            return true;
    return false;
}

static int count_logs(const char *dir, const char *folder)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, dir, folder));
    DIR *listing = opendir(path);
    assert_non_null(listing);
    int count = 0;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

int stage_log_file_count(const struct stage *stage)
{
    const char *dir = test_driver_dir(stage->driver);
    return count_logs(dir, "publications") + count_logs(dir, "images");
}

static size_t compose(uint8_t message[LONGEST], int64_t number)
{
    const size_t length = sizeof number + (size_t)(number * 977 % (number % 8 == 0 ? 2900 : 300));
    memset(message, (int)(number % 251 + 1), length);
    lgn_put_i64(message, number);
    return length;
}

int64_t traffic_offer(struct lgn_publication *publication, int64_t number)
{
    uint8_t message[LONGEST];
    return lgn_offer(publication, message, compose(message, number));
}

int64_t traffic_fill(struct lgn_publication *publication, int64_t first)
{
    assert_eventually(traffic_offer(publication, first) > 0);
    while (traffic_offer(publication, ++first) > 0)
        continue;
    return first;
}

static void check(void *context, const struct lgn_message *message)
{
    struct traffic_reader *reader = context;
    assert_true(message->length >= sizeof(int64_t));
    const int64_t number = lgn_get_i64(message->data);
    if (reader->next >= 0)
        assert_int_equal(number, reader->next);
    uint8_t expected[LONGEST];
    assert_int_equal(message->length, compose(expected, number));
    assert_int_equal(memcmp(message->data, expected, message->length), 0);
    reader->next = number + 1;
    reader->count++;
}

int64_t traffic_read(struct traffic_reader *reader)
{
    assert_ok(lgn_poll(reader->subscription, check, reader, 1000));
    return reader->count;
}

static bool pump(struct lgn_publication *publication, int64_t *number, int64_t end,
                 struct traffic_reader *readers, size_t reader_count)
{
    while (*number < end && traffic_offer(publication, *number) > 0)
        ++*number;
    bool done = *number == end;
    for (size_t i = 0; i < reader_count; i++) {
        traffic_read(&readers[i]);
        done = done && readers[i].next == end;
    }
    return done;
}

void traffic_run(struct lgn_publication *publication, int64_t first, int64_t end,
                 struct traffic_reader *readers, size_t reader_count)
{
    /* Only a stall is a failure, so the wait begins again at each step forward. */
    for (bool done = false; !done;) {
        const int64_t before = first;
        assert_eventually((done = pump(publication, &first, end, readers, reader_count)) ||
                          first > before);
    }
}
