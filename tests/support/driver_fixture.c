#include "support/driver_fixture.h"

#include <stdlib.h>

#include "base/thread.h"
#include "shm/sleeper.h"
#include "support/test.h"

struct runner {
    struct test_driver *owner;
    int first_role, end_role;
    struct lgn_sleeper sleeper;
    pthread_t thread;
};

struct test_driver {
    struct lgn_driver *driver;
    struct runner runners[LGN_DRIVER_ROLES];
    int runner_count;
    _Atomic bool stopping, asked_to_terminate;
    _Atomic int64_t passes;
};

struct lgn_driver_config test_driver_config(void)
{
    struct lgn_driver_config config;
    lgn_driver_config_init(&config);
    config.dir = test_memory_directory();
    config.term_length = config.ipc_term_length = 64 * LGN_KIB;
    config.counter_values_length = 256 * LGN_KIB;
    config.timer_interval_ns = 20 * LGN_MS;
    config.status_period_ns = 20 * LGN_MS;
    return config;
}

static struct lgn_time now(void)
{
    return lgn_system_clock()->now(lgn_system_clock());
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    struct test_driver *owner = runner->owner;
    while (!owner->stopping) {
        const struct lgn_time time = now();
        int work = 0;
        for (int role = runner->first_role; role < runner->end_role; role++) {
            const struct lgn_agent *agent = lgn_driver_agent(owner->driver, role);
            work += agent->work(agent->state, time);
        }
        atomic_fetch_add_explicit(&owner->passes, 1, memory_order_relaxed);
        if (!lgn_sleeper_idle(&runner->sleeper, work, time.ns))
            continue;
        for (int role = runner->first_role; role < runner->end_role; role++) {
            const struct lgn_agent *agent = lgn_driver_agent(owner->driver, role);
            agent->watch(agent->state, &runner->sleeper, time);
        }
    }
    return NULL;
}

static void note_terminate(void *context)
{
    ((struct test_driver *)context)->asked_to_terminate = true;
}

static struct test_driver *start(const struct lgn_driver_config *given, int threads)
{
    const struct lgn_driver_config config = given ? *given : test_driver_config();
    struct test_driver *driver = calloc(1, sizeof *driver);
    assert_non_null(driver);
    assert_ok(lgn_driver_open(&driver->driver, &config, now()));
    lgn_driver_on_terminate(driver->driver, note_terminate, driver);
    driver->runner_count = threads;
    for (int i = 0; i < threads; i++) {
        struct runner *runner = &driver->runners[i];
        runner->owner = driver;
        runner->first_role = i;
        runner->end_role = i == threads - 1 ? LGN_DRIVER_ROLES : i + 1;
        assert_ok(lgn_sleeper_open(&runner->sleeper, lgn_driver_doorbell(driver->driver)));
        assert_ok(lgn_thread_start(&runner->thread, "test-driver", run, runner));
    }
    return driver;
}

struct test_driver *test_driver_start(const struct lgn_driver_config *config)
{
    return start(config, 1);
}

struct test_driver *test_driver_start_dedicated(const struct lgn_driver_config *config)
{
    return start(config, LGN_DRIVER_ROLES);
}

void test_driver_stop(struct test_driver *driver)
{
    if (!driver)
        return;
    driver->stopping = true;
    for (int i = 0; i < driver->runner_count; i++) {
        lgn_sleeper_interrupt(&driver->runners[i].sleeper);
        pthread_join(driver->runners[i].thread, NULL);
    }
    for (int i = 0; i < driver->runner_count; i++)
        lgn_sleeper_close(&driver->runners[i].sleeper);
    lgn_driver_close(driver->driver);
    free(driver);
}

const char *test_driver_dir(const struct test_driver *driver)
{
    return lgn_driver_settings(driver->driver)->dir;
}

struct lgn_driver *test_driver_itself(const struct test_driver *driver)
{
    return driver->driver;
}

struct lgn_cnc *test_driver_cnc(const struct test_driver *driver)
{
    return lgn_driver_cnc(driver->driver);
}

int64_t test_driver_counter(const struct test_driver *driver, enum lgn_system_counter id)
{
    return lgn_acquire(lgn_counters_value(&test_driver_cnc(driver)->counters, id));
}

bool test_driver_was_asked_to_terminate(const struct test_driver *driver)
{
    return driver->asked_to_terminate;
}

int64_t test_driver_passes(const struct test_driver *driver)
{
    return driver->passes;
}

struct lgn_client *test_driver_connect(const struct test_driver *driver)
{
    struct lgn_client *client = NULL;
    assert_ok(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = test_driver_dir(driver),
                                                      .timeout_ns = TEST_TIMEOUT_NS)));
    return client;
}
