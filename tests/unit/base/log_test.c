#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_writer.h"
#include "base/thread.h"
#include "support/test.h"

enum { LINES = 20000 }; /* Of a kilobyte each: more than the queue holds. */

struct reading {
    FILE *log;
    long next, dropped;
    bool is_in_order;
};

static void *read_log(void *argument)
{
    struct reading *reading = argument;
    char line[2048];
    while (fgets(line, sizeof line, reading->log)) {
        const char *dropped = strstr(line, "warning: dropped "), *number = strstr(line, "line ");
        if (dropped) {
            const long count = strtol(dropped + strlen("warning: dropped "), NULL, 10);
            reading->dropped += count;
            reading->next += count;
        } else if (!number || strtol(number + strlen("line "), NULL, 10) != reading->next++) {
            reading->is_in_order = false;
        }
    }
    return NULL;
}

static void lines_beyond_the_queue_are_counted_where_they_are_missing(void **state)
{
    int ends[2];
    const int saved = dup(STDERR_FILENO);
    assert_ok(pipe2(ends, O_CLOEXEC));
    assert_ok(lgn_log_writer_start(lgn_log_dropped));
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);

    for (int i = 0; i < LINES; i++)
        lgn_log(LGN_LOG_INFO, "line %d%1000s", i, "");
    struct reading reading = {.log = fdopen(ends[0], "r"), .is_in_order = true};
    pthread_t reader;
    const int rc = lgn_thread_start(&reader, "reader", read_log, &reading);
    lgn_log_writer_stop();
    dup2(saved, STDERR_FILENO);
    assert_ok(rc);
    pthread_join(reader, NULL);

    assert_true(reading.is_in_order);
    assert_int_equal(reading.next, LINES);
    assert_in_range(reading.dropped, 1, LINES - 5000);
    (void)fclose(reading.log);
    close(saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_beyond_the_queue_are_counted_where_they_are_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
