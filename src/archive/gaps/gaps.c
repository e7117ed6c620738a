#include "archive/gaps/gaps.h"

#include "shm/counter_types.h"

enum { RECORDINGS_PER_PASS = 2048 };

/* A session that comes back within this time may yet close the gap. */
enum { HEALING_MS = 10000 };

static bool is_recent(const struct lgn_gap *gap, int64_t now_ms)
{
    if (gap->cause == LGN_GAP_DAMAGE && gap->recording_id >= 0)
        return false; /* The health flags show that, and its times are its recording's. */
    if (gap->until_epoch_ms < 0)
        return now_ms - gap->since_epoch_ms >= HEALING_MS;
    const bool is_final = gap->is_known && gap->next_recording_id >= 0;
    const int64_t age_ms = now_ms - gap->until_epoch_ms;
    return age_ms >= (is_final ? 0 : HEALING_MS) &&
           age_ms < LGN_RECENT_GAP_MINUTES * INT64_C(60000);
}

static void count(struct lgn_archive_gaps *gaps)
{
    struct lgn_archive_context *archive = gaps->catalog->archive;
    int64_t known = 0, recent = 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &gaps->found.gaps) {
        known += gap->is_known;
        recent += is_recent(gap, lgn_epoch_ms(archive->now));
    }
    struct lgn_counter **counters = archive->counters.items;
    lgn_counter_set(counters[LGN_ARC_COUNTER_KNOWN_GAPS], known);
    lgn_counter_set(counters[LGN_ARC_COUNTER_POSSIBLE_GAPS],
                    (int64_t)gaps->found.gaps.count - known);
    lgn_counter_set(counters[LGN_ARC_COUNTER_RECENT_GAPS], recent);
}

static void conclude(struct lgn_job *job)
{
    struct lgn_archive_gaps *gaps = LGN_CONTAINER_OF(job, struct lgn_archive_gaps, job);
    gaps->result = lgn_gap_finder_conclude(&gaps->search.finder);
}

static void on_concluded(struct lgn_job *job)
{
    struct lgn_archive_gaps *gaps = LGN_CONTAINER_OF(job, struct lgn_archive_gaps, job);
    gaps->state = LGN_GAPS_IDLE;
    if (gaps->result < 0) {
        gaps->failures++;
        lgn_gap_finder_free(&gaps->search.finder);
        return;
    }
    lgn_gap_finder_free(&gaps->found);
    gaps->found = gaps->search.finder;
    gaps->search = (struct lgn_gap_search){0};
    gaps->found_version = gaps->search_version;
    lgn_store_watch_gaps(gaps->catalog->store, &gaps->found);
    count(gaps);
}

static int step(struct lgn_task *task)
{
    struct lgn_archive_gaps *gaps = LGN_CONTAINER_OF(task, struct lgn_archive_gaps, task);
    if (!lgn_store_search_gaps(gaps->catalog->store, &gaps->search, RECORDINGS_PER_PASS))
        return 1;
    lgn_task_rest(&gaps->catalog->archive->tasks, task);
    gaps->state = LGN_GAPS_CONCLUDING;
    const struct lgn_gap_finder *finder = &gaps->search.finder;
    if (finder->recordings.count + finder->gaps.count <= RECORDINGS_PER_PASS ||
        lgn_submit_search(gaps->catalog, &gaps->job) < 0) {
        conclude(&gaps->job);
        on_concluded(&gaps->job);
    }
    return 1;
}

bool lgn_archive_gaps_reach(struct lgn_archive_gaps *gaps, int64_t version)
{
    if (gaps->found_version >= version)
        return true;
    if (gaps->state == LGN_GAPS_IDLE) {
        gaps->state = LGN_GAPS_SEARCHING;
        gaps->search = (struct lgn_gap_search){0};
        gaps->search_version = lgn_store_gaps_version(gaps->catalog->store);
        lgn_store_watch_gaps(gaps->catalog->store, NULL);
        lgn_task_wake(&gaps->catalog->archive->tasks, &gaps->task);
    }
    return false;
}

void lgn_archive_gaps_look(struct lgn_archive_gaps *gaps)
{
    if (!gaps->catalog->archive->closing)
        lgn_archive_gaps_reach(gaps, lgn_store_gaps_version(gaps->catalog->store));
    count(gaps);
}

void lgn_archive_gaps_init(struct lgn_archive_gaps *gaps, struct lgn_archive_catalog *catalog)
{
    *gaps = (struct lgn_archive_gaps){.catalog = catalog,
                                      .found_version = -1,
                                      .task.step = step,
                                      .job = {.run = conclude, .done = on_concluded}};
}

void lgn_archive_gaps_close(struct lgn_archive_gaps *gaps)
{
    lgn_task_rest(&gaps->catalog->archive->tasks, &gaps->task);
    if (gaps->catalog->store)
        lgn_store_watch_gaps(gaps->catalog->store, NULL);
    lgn_gap_finder_free(&gaps->found);
    lgn_gap_finder_free(&gaps->search.finder);
}
