#include "support/archive_fixture.h"

#include "base/text.h"
#include "base/thread.h"

static void *run(void *argument)
{
    struct archive_thread *thread = argument;
    const struct lgn_agent *agent = &thread->agent;
    struct lgn_clock *clock = lgn_system_clock();
    while (!atomic_load(&thread->stopping)) {
        const struct lgn_time now = clock->now(clock);
        if (lgn_sleeper_idle(&thread->sleeper, agent->work(agent->state, now), now.ns))
            agent->watch(agent->state, &thread->sleeper, now);
    }
    return NULL;
}

void archive_fixture_resume(struct archive_fixture *fixture)
{
    for (int i = 0; i < LGN_ARCHIVE_AGENTS; i++) {
        struct archive_thread *thread = &fixture->threads[i];
        thread->agent = lgn_archive_server_agent(fixture->archive, i);
        atomic_store(&thread->stopping, false);
        assert_ok(
            lgn_sleeper_open(&thread->sleeper, lgn_archive_server_doorbell(fixture->archive)));
        assert_ok(lgn_thread_start(&thread->thread, thread->agent.name, run, thread));
    }
    fixture->running = true;
}

void archive_fixture_pause(struct archive_fixture *fixture)
{
    for (int i = 0; i < LGN_ARCHIVE_AGENTS && fixture->running; i++) {
        struct archive_thread *thread = &fixture->threads[i];
        atomic_store(&thread->stopping, true);
        lgn_sleeper_interrupt(&thread->sleeper);
        pthread_join(thread->thread, NULL);
        lgn_sleeper_close(&thread->sleeper);
    }
    fixture->running = false;
}

void archive_fixture_init(struct archive_fixture *fixture)
{
    *fixture = (struct archive_fixture){.driver_config = test_driver_config()};
    lgn_format(fixture->control_channel, sizeof fixture->control_channel,
               "aeron:udp?endpoint=127.0.0.1:%d", test_free_port());
    struct lgn_archive_config *config = &fixture->config;
    lgn_archive_config_init(config);
    config->dir = test_disk_directory();
    config->control_channel = fixture->control_channel;
    config->segment_length = LGN_MIB;
    config->low_space_threshold = 0;
}

int archive_fixture_start_archive(struct archive_fixture *fixture)
{
    const int rc = lgn_archive_server_open(&fixture->archive, &fixture->config);
    if (rc == 0)
        archive_fixture_resume(fixture);
    return rc;
}

void archive_fixture_stop_archive(struct archive_fixture *fixture)
{
    struct lgn_archive_server *archive = fixture->archive;
    archive_fixture_pause(fixture);
    fixture->archive = NULL;
    assert_ok(lgn_archive_server_close(archive));
}

void archive_fixture_start(struct archive_fixture *fixture)
{
    fixture->driver = test_driver_start(&fixture->driver_config);
    fixture->config.aeron_dir = test_driver_dir(fixture->driver);
    assert_ok(archive_fixture_start_archive(fixture));
}

void archive_fixture_stop(struct archive_fixture *fixture)
{
    archive_fixture_stop_archive(fixture);
    test_driver_stop(fixture->driver);
    fixture->driver = NULL;
}

struct lgn_client *archive_fixture_connect(const struct archive_fixture *fixture)
{
    return test_driver_connect(fixture->driver);
}
