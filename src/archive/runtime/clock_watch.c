#include "archive/runtime/clock_watch.h"

#include <stdlib.h>

#include "archive/server.h"
#include "base/log.h"
#include "base/text.h"
#include "store/clock/history_file.h"
#include "store/directory.h"

/* A step is placed between two readings. */
#define READING_INTERVAL_NS (100 * LGN_MS)

/* The conductor never sleeps for this long, and is soon awake when it is rung. */
#define STALL_NS (400 * LGN_MS)
#define WAKING_NS (10 * LGN_MS)

/* A power cut takes this much from every age. */
#define SAVE_INTERVAL_NS (60 * LGN_SECOND)

struct lgn_clock_watch {
    struct lgn_archive_server *server;
    struct lgn_task task;
    struct lgn_disk *disk;
    struct lgn_clock_history history;
    struct lgn_time read_at;
    int64_t save_due_ns;

    struct lgn_worker *worker;
    struct lgn_job job;
    bool is_saving;
    /* The worker's, meanwhile. */
    struct lgn_clock_history saved;
    int64_t saves;
    struct lgn_outcome outcome;
};

struct duration {
    char text[32];
};

static struct duration duration_of(int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{86400000, "days"}, {3600000, "hours"}, {60000, "minutes"}, {1000, "seconds"}};
    size_t unit = 0;
    while (unit + 1 < LGN_COUNT_OF(units) && llabs(ms) < 2 * units[unit].ms)
        unit++;
    struct duration duration;
    lgn_format(duration.text, sizeof duration.text, "%.*f %s", llabs(ms) < 2000 ? 3 : 1,
               (double)llabs(ms) / (double)units[unit].ms, units[unit].name);
    return duration;
}

static void take_news(struct lgn_clock_watch *watch, struct lgn_clock_news news, const char *when)
{
    watch->read_at = watch->server->now;
    if (news.step_ms || news.uncounted_ms || news.counted_ms)
        watch->save_due_ns = 0;
    if (news.step_ms)
        lgn_log(llabs(news.step_ms) < 1000 ? LGN_LOG_INFO : LGN_LOG_WARNING,
                "archive: the clock stepped %s by %s%s. That does not change the age of recorded "
                "data, and a range of time finds messages by either setting",
                news.step_ms > 0 ? "forward" : "back", duration_of(news.step_ms).text, when);
    if (news.uncounted_ms)
        lgn_log(LGN_LOG_INFO,
                "archive: by the clock, %s have passed since this archive was last served, before "
                "a reboot or on another host. That adds to the age of recorded data only if the "
                "clock was synchronised then, and once it has been for 10 minutes now",
                duration_of(news.uncounted_ms).text);
    if (news.counted_ms)
        lgn_log(LGN_LOG_INFO,
                "archive: the clock is synchronised and has held, so %s of downtime now add to the "
                "age of recorded data",
                duration_of(news.counted_ms).text);
}

const struct lgn_clock_history *lgn_clock_watch_history(struct lgn_clock_watch *watch)
{
    take_news(watch, lgn_clock_history_advance(&watch->history, lgn_clock_read(watch->disk)), "");
    return &watch->history;
}

int64_t lgn_clock_watch_last_look(const struct lgn_clock_watch *watch)
{
    const int64_t now_ns = watch->server->now.ns;
    return now_ns - watch->read_at.ns > STALL_NS ? watch->read_at.ns : now_ns - WAKING_NS;
}

void lgn_clock_watch_begin_run(struct lgn_clock_watch *watch, struct lgn_timestamper *timestamper)
{
    if (timestamper->earlier_run_ns)
        timestamper->first_step_ns =
            LGN_MS * lgn_clock_history_steps_since(lgn_clock_watch_history(watch),
                                                   timestamper->earlier_run_ns / LGN_MS);
}

static void save(struct lgn_job *job)
{
    struct lgn_clock_watch *watch = LGN_CONTAINER_OF(job, struct lgn_clock_watch, job);
    watch->outcome = (struct lgn_outcome){0};
    const int rc = lgn_clock_history_save(&watch->saved, watch->disk, watch->saves + 1);
    watch->saves += lgn_outcome_note(&watch->outcome, rc) == 0;
}

static void on_saved(struct lgn_job *job)
{
    struct lgn_clock_watch *watch = LGN_CONTAINER_OF(job, struct lgn_clock_watch, job);
    watch->is_saving = false;
    if (lgn_outcome_raise(&watch->outcome) < 0)
        lgn_log(LGN_LOG_WARNING, "archive: the clock's history is not saved: %s", lgn_errmsg());
}

static void begin_saving(struct lgn_clock_watch *watch)
{
    watch->saved = watch->history;
    watch->is_saving = true;
    watch->save_due_ns = lgn_server_after(watch->server, SAVE_INTERVAL_NS);
    lgn_worker_submit(watch->worker, &watch->job);
}

/* It never asks to be woken: the conductor makes a pass several times a second anyway. */
static int step(struct lgn_task *task)
{
    struct lgn_clock_watch *watch = LGN_CONTAINER_OF(task, struct lgn_clock_watch, task);
    const struct lgn_time now = watch->server->now;
    const int64_t passed_ns = now.ns - watch->read_at.ns;
    if (passed_ns >= READING_INTERVAL_NS ||
        llabs(now.epoch_ns - watch->read_at.epoch_ns - passed_ns) >= LGN_CLOCK_STEP_MS * LGN_MS)
        lgn_clock_watch_history(watch);
    if (watch->is_saving)
        lgn_worker_collect(watch->worker);
    if (!watch->is_saving && now.ns >= watch->save_due_ns)
        begin_saving(watch);
    return 0;
}

static void watch_nothing(struct lgn_task *task, struct lgn_sleeper *sleeper)
{
    (void)task;
    (void)sleeper;
}

static int load(struct lgn_clock_watch *watch)
{
    const int64_t saves = lgn_clock_history_load(&watch->history, watch->disk);
    if (saves < 0 && saves != -EBADMSG)
        return (int)saves;
    if (saves < 0)
        lgn_log(LGN_LOG_WARNING,
                "archive: %s, so the clock's earlier steps are forgotten, and it is believed as "
                "it reads now",
                lgn_errmsg());
    watch->saves = lgn_max(saves, 0);
    take_news(watch, lgn_clock_history_resume(&watch->history, lgn_clock_read(watch->disk)),
              " since this archive was last served");
    return 0;
}

int lgn_clock_watch_open(struct lgn_clock_watch **result, struct lgn_archive_server *server)
{
    struct lgn_clock_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return lgn_fail_no_memory();
    watch->server = server;
    watch->task = (struct lgn_task){.step = step, .watch = watch_nothing};
    watch->job = (struct lgn_job){.run = save, .done = on_saved};
    watch->disk = lgn_store_disk(server->store);
    int rc = load(watch);
    if (rc < 0 || (rc = lgn_worker_start(&watch->worker, "archive-clock", 1, NULL, NULL)) < 0) {
        free(watch);
        return rc;
    }
    begin_saving(watch);
    lgn_task_wake(&server->tasks, &watch->task);
    *result = watch;
    return 0;
}

void lgn_clock_watch_close(struct lgn_clock_watch *watch)
{
    if (!watch)
        return;
    lgn_task_rest(&watch->server->tasks, &watch->task);
    lgn_worker_stop(watch->worker);
    watch->saved = *lgn_clock_watch_history(watch);
    save(&watch->job);
    on_saved(&watch->job);
    free(watch);
}
