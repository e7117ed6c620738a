#include "archive/runtime/hold_keeper.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/parse.h"
#include "base/text.h"

/* As the setting would have it. */
static struct lgn_words age_text(int64_t age_ms)
{
    static const struct {
        int64_t ms;
        char letter;
    } units[] = {
        {INT64_C(365) * 86400000, 'y'}, {86400000, 'd'}, {3600000, 'h'}, {60000, 'm'}, {1000, 's'}};
    struct lgn_words words;
    int64_t parsed_ms = -1;
    for (size_t i = 0; i < LGN_COUNT_OF(units) && parsed_ms != age_ms; i++) {
        lgn_format(words.text, sizeof words.text, "%" PRId64 "%c", age_ms / units[i].ms,
                   units[i].letter);
        if (age_ms >= units[i].ms)
            (void)lgn_parse_age(words.text, &parsed_ms);
    }
    return words;
}

static void describe(const struct lgn_hold *hold, char *text, size_t capacity)
{
    if (hold->is_unknown) {
        lgn_format(text, capacity, "everything, because " LGN_HOLD_NAME " is damaged");
        return;
    }
    lgn_format(text, capacity, "%s", age_text(hold->age_ms).text);
    for (uint32_t i = 0; i < hold->count; i++)
        lgn_format(
            text + strlen(text), capacity - strlen(text), ", and %s for what was recorded up to %s",
            age_text(hold->earlier[i].age_ms).text, lgn_time_text(hold->earlier[i].ended_ms).text);
}

static void show(const struct lgn_hold_keeper *keeper)
{
    const struct lgn_hold *hold = &keeper->hold;
    struct lgn_archive_context *archive = keeper->archive;
    char text[2048];
    describe(hold, text, sizeof text);
    lgn_counter_set(archive->counters.items[LGN_ARC_COUNTER_HOLD],
                    hold->is_unknown ? -1 : hold->age_ms / 1000);
    lgn_archive_counters_set_text(&archive->counters, LGN_ARC_COUNTER_HOLD, archive->client, text);
    lgn_log(LGN_LOG_INFO, "archive: minimum hold: %s", text);
}

static void save(struct lgn_job *job)
{
    struct lgn_hold_keeper *keeper = LGN_CONTAINER_OF(job, struct lgn_hold_keeper, job);
    keeper->outcome = (struct lgn_outcome){0};
    lgn_outcome_note(&keeper->outcome, lgn_hold_save(&keeper->saving, keeper->disk));
}

static void on_saved(struct lgn_job *job)
{
    struct lgn_hold_keeper *keeper = LGN_CONTAINER_OF(job, struct lgn_hold_keeper, job);
    keeper->is_saving = false;
    keeper->is_unsaved =
        keeper->outcome.error || memcmp(&keeper->saving, &keeper->hold, sizeof keeper->hold) != 0;
    if (lgn_outcome_raise(&keeper->outcome) < 0 && !keeper->has_reported_failure)
        lgn_archive_report(keeper->archive,
                           "the minimum hold is in force, but a restart would forget it: %s",
                           lgn_errmsg());
    keeper->has_reported_failure = keeper->outcome.error;
}

void lgn_hold_keeper_tick(struct lgn_hold_keeper *keeper)
{
    if (keeper->hold.is_unknown && !keeper->has_reported_damage) {
        keeper->has_reported_damage = true;
        lgn_archive_report(keeper->archive,
                           "%s/" LGN_HOLD_NAME " is damaged, so nothing will be deleted; put back "
                           "a copy of that file, or delete it, and restart with --hold",
                           keeper->disk->path);
    }
    if (!keeper->is_unsaved || keeper->is_saving)
        return;
    keeper->saving = keeper->hold;
    keeper->is_saving = true;
    lgn_worker_submit(keeper->worker, &keeper->job);
}

int lgn_hold_keeper_load(struct lgn_hold_keeper *keeper, struct lgn_archive_context *archive,
                         struct lgn_disk *disk, int64_t asked_ms)
{
    *keeper = (struct lgn_hold_keeper){.archive = archive,
                                       .disk = disk,
                                       .asked_ms = asked_ms,
                                       .job = {.run = save, .done = on_saved}};
    const int rc = lgn_hold_load(&keeper->hold, disk);
    keeper->is_unsaved =
        rc == 0 && asked_ms >= 0 && asked_ms != keeper->hold.age_ms && !keeper->hold.is_unknown;
    if (keeper->is_unsaved)
        lgn_hold_set_age(&keeper->hold, asked_ms, lgn_epoch_ms(archive->now));
    return rc;
}

void lgn_hold_keeper_start(struct lgn_hold_keeper *keeper, struct lgn_worker *worker)
{
    keeper->worker = worker;
    if (keeper->is_unsaved) { /* A failure is left to the first tick, which can report it. */
        keeper->saving = keeper->hold;
        save(&keeper->job);
        keeper->is_unsaved = keeper->outcome.error;
    }
    if (lgn_hold_is_set(&keeper->hold))
        show(keeper);
}

void lgn_hold_keeper_follow(struct lgn_hold_keeper *keeper, const struct lgn_hold *source)
{
    const struct lgn_hold before = keeper->hold;
    lgn_hold_follow(&keeper->hold, source, keeper->asked_ms, lgn_epoch_ms(keeper->archive->now));
    if (memcmp(&before, &keeper->hold, sizeof before) == 0)
        return;
    keeper->is_unsaved = true;
    show(keeper);
    lgn_hold_keeper_tick(keeper);
}
