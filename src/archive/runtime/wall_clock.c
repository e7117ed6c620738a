#include "archive/runtime/wall_clock.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "store/clock/history_file.h"

/* A step is placed between two readings. */
#define READING_INTERVAL_NS (100 * LGN_MS)

/* The conductor never sleeps for this long, and is soon awake when it is rung. */
#define STALL_NS (400 * LGN_MS)
#define WAKING_NS (10 * LGN_MS)

/* A power cut takes this much from every age. */
#define SAVE_INTERVAL_NS (60 * LGN_SECOND)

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

static void take_news(struct lgn_wall_clock *clock, struct lgn_clock_news news, const char *when)
{
    clock->read_at = clock->archive->now;
    if (news.step_ms || news.uncounted_ms || news.counted_ms)
        clock->save_due_ns = 0;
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

const struct lgn_clock_history *lgn_wall_clock_history(struct lgn_wall_clock *clock)
{
    take_news(clock, lgn_clock_history_advance(&clock->history, lgn_clock_read(clock->disk)), "");
    return &clock->history;
}

void lgn_wall_clock_adopt(struct lgn_wall_clock *clock, const struct lgn_clock_history *history)
{
    clock->history = *history;
    (void)lgn_clock_history_resume(&clock->history, lgn_clock_read(clock->disk));
    clock->save_due_ns = 0;
}

int64_t lgn_wall_clock_last_look(const struct lgn_wall_clock *clock)
{
    const int64_t now_ns = clock->archive->now.ns;
    return now_ns - clock->read_at.ns > STALL_NS ? clock->read_at.ns : now_ns - WAKING_NS;
}

int64_t lgn_wall_clock_shift_ns(struct lgn_wall_clock *clock)
{
    const int64_t most_ms = INT64_MAX / LGN_MS;
    return lgn_max(lgn_min(lgn_wall_clock_history(clock)->shift_ms, most_ms), -most_ms) * LGN_MS;
}

void lgn_wall_clock_begin_run(struct lgn_wall_clock *clock, struct lgn_timestamper *timestamper)
{
    struct lgn_clock *source = lgn_system_clock();
    const int64_t shift_ns = lgn_wall_clock_shift_ns(clock);
    const struct lgn_time now = source->now(source);
    timestamper->own_clock = (struct lgn_pass_clock){
        .source = source, .is_set = true, .offset_ns = now.epoch_ns - now.ns, .shift_ns = shift_ns};
}

static void save(struct lgn_job *job)
{
    struct lgn_wall_clock *clock = LGN_CONTAINER_OF(job, struct lgn_wall_clock, job);
    clock->outcome = (struct lgn_outcome){0};
    const int rc = lgn_clock_history_save(&clock->saved, clock->disk, clock->saves + 1);
    clock->saves += lgn_outcome_note(&clock->outcome, rc) == 0;
}

static void on_saved(struct lgn_job *job)
{
    struct lgn_wall_clock *clock = LGN_CONTAINER_OF(job, struct lgn_wall_clock, job);
    clock->is_saving = false;
    if (lgn_outcome_raise(&clock->outcome) < 0)
        lgn_log(LGN_LOG_WARNING, "archive: the clock's history is not saved: %s", lgn_errmsg());
}

static void begin_saving(struct lgn_wall_clock *clock)
{
    clock->saved = clock->history;
    clock->is_saving = true;
    clock->save_due_ns = lgn_archive_deadline(clock->archive, SAVE_INTERVAL_NS);
    lgn_worker_submit(clock->worker, &clock->job);
}

void lgn_wall_clock_poll(struct lgn_wall_clock *clock)
{
    const struct lgn_time now = clock->archive->now;
    const int64_t passed_ns = now.ns - clock->read_at.ns;
    if (passed_ns >= READING_INTERVAL_NS ||
        llabs(now.epoch_ns - clock->read_at.epoch_ns - passed_ns) >= LGN_CLOCK_STEP_MS * LGN_MS)
        lgn_wall_clock_history(clock);
    if (!clock->is_saving && now.ns >= clock->save_due_ns)
        begin_saving(clock);
}

int lgn_wall_clock_open(struct lgn_wall_clock *clock, struct lgn_archive_context *archive,
                        struct lgn_disk *disk, struct lgn_worker *worker)
{
    *clock = (struct lgn_wall_clock){
        .archive = archive, .disk = disk, .job = {.run = save, .done = on_saved}};
    const int64_t saves = lgn_clock_history_load(&clock->history, clock->disk);
    if (saves < 0 && saves != -EBADMSG)
        return (int)saves;
    if (saves < 0)
        lgn_log(LGN_LOG_WARNING,
                "archive: %s, so the clock's earlier steps are forgotten, and it is believed as "
                "it reads now",
                lgn_errmsg());
    clock->saves = lgn_max(saves, 0);
    take_news(clock, lgn_clock_history_resume(&clock->history, lgn_clock_read(clock->disk)),
              " since this archive was last served");
    clock->worker = worker;
    begin_saving(clock);
    return 0;
}

void lgn_wall_clock_close(struct lgn_wall_clock *clock)
{
    if (!clock->worker)
        return;
    LGN_ASSERT(!clock->is_saving);
    clock->saved = *lgn_wall_clock_history(clock);
    save(&clock->job);
    on_saved(&clock->job);
}
