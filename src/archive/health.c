#include "archive/health.h"

#include <fcntl.h>
#include <unistd.h>

#include "client/image.h"
#include "shm/counter_types.h"
#include "store/directory.h"

/* Often enough for doctor, which goes by the last minute's errors. */
#define REPORT_INTERVAL_NS (10 * LGN_SECOND)

enum { STALL_LOOKS = LGN_STUCK_SECONDS };

/* ---- Threads ---- */

/* An agent with nothing to do sleeps, so one that has made no pass is woken to show that it can. */
static bool is_stuck(struct lgn_stall *stall, struct lgn_session_worker *worker)
{
    const int64_t passed_ns = atomic_load_explicit(&worker->passed_ns, memory_order_relaxed);
    const int64_t looks = lgn_stall_count(stall, passed_ns, true);
    if (looks > 0)
        lgn_session_worker_ring(worker);
    return looks >= STALL_LOOKS;
}

/* A replication's frames also wait for their times, which come from its source. */
static bool has_frames_waiting(const struct lgn_recording_session *recording, int64_t accepted)
{
    const struct lgn_image *image = recording->image;
    if (!image || recording->params->timeline || atomic_load(&recording->input.image_done))
        return false;
    return (recording->input.is_remote || lgn_log_producer_position(&image->log) > accepted) &&
           lgn_frame_length(lgn_log_frame(&image->log, accepted)) > 0;
}

static bool is_write_stuck(struct lgn_recording_session *recording)
{
    const int64_t accepted = lgn_acquire(&recording->input.accepted);
    const int64_t recorded = lgn_acquire(&recording->open->recorded);
    const int64_t durable =
        recording->input.durable_counter ? lgn_recording_session_durable(recording) : recorded;
    const int64_t unwritten =
        lgn_stall_count(&recording->writing, recorded,
                        accepted > recorded || has_frames_waiting(recording, accepted));
    const int64_t unsynced = lgn_stall_count(&recording->syncing, durable, recorded > durable);
    return unwritten >= STALL_LOOKS ||
           unsynced >= STALL_LOOKS + recording->archive->config.sync_interval_ns / LGN_SECOND;
}

static bool is_disk_stuck(struct lgn_health *health)
{
    /* Each look gives the store's thread something to do. */
    bool stuck = lgn_stall_count(&health->store, health->store_work, true) >= STALL_LOOKS;
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &health->subscriptions->list) {
        struct lgn_recording_session *recording;
        LGN_LIST_EACH (recording, &subscription->recordings)
            if (recording->state == LGN_RECORDING_RUNNING)
                stuck |= is_write_stuck(recording);
    }
    return stuck;
}

/* ---- What it needs ---- */

static int64_t directory_trouble(struct lgn_health *health)
{
    if (lgn_store_check_directory(health->catalog->store) == 0) {
        health->report_due_ns = 0;
        const int64_t space = lgn_store_free_space(health->catalog->store);
        return space >= 0 && space <= health->archive->config.low_space_threshold
                   ? LGN_HEALTH_DISK_FULL
                   : 0;
    }
    if (health->archive->now.ns >= health->report_due_ns) {
        health->report_due_ns = lgn_archive_deadline(health->archive, REPORT_INTERVAL_NS);
        lgn_archive_report(health->archive, "%s", lgn_errmsg());
    }
    return LGN_HEALTH_DIRECTORY;
}

static bool lacks_descriptors(void)
{
    const int probe = open("/", O_PATH | O_CLOEXEC);
    if (probe < 0)
        return errno == EMFILE || errno == ENFILE;
    close(probe);
    return false;
}

/* ---- Failures ---- */

/* Its publisher waits for it, or publishes unrecorded. An extension fails by its client's fault. */
static bool has_unrecorded_image(const struct lgn_recording_subscription *subscription)
{
    if (!subscription->failed || !subscription->keyed || !subscription->handle ||
        subscription->params.extended_id != -1)
        return false;
    size_t images = 0;
    for (struct lgn_image *image = NULL; (image = lgn_next_image(subscription->handle, image));)
        images++;
    return images > subscription->recordings.count + subscription->unwanted.count;
}

static bool has_failed_recording(const struct lgn_health *health)
{
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &health->subscriptions->list)
        if (has_unrecorded_image(subscription))
            return true;
    /* A recording that has begun since shows that the cause has gone. */
    return health->archive->now.ns < health->subscriptions->failure_until_ns &&
           lgn_store_next_id(health->catalog->store) == health->subscriptions->next_id_at_failure;
}

/* ---- The whole ---- */

void lgn_health_look(struct lgn_health *health)
{
    const struct lgn_archive_config *config = &health->archive->config;
    int64_t flags = LGN_HEALTH_OPEN | directory_trouble(health) | lgn_damage_flags(health->catalog);
    flags |= lgn_standings_look(health->standings);
    if (is_stuck(&health->recorder, &health->subscriptions->sessions.recorder->worker))
        flags |= LGN_HEALTH_STUCK_RECORDER;
    if (is_stuck(&health->replayer, &health->replays->replayer->worker))
        flags |= LGN_HEALTH_STUCK_REPLAYER;
    if (is_disk_stuck(health))
        flags |= LGN_HEALTH_STUCK_DISK;
    if (has_failed_recording(health))
        flags |= LGN_HEALTH_FAILED_RECORDING;
    if (health->rescue->is_waiting)
        flags |= LGN_HEALTH_RESCUE_WAITS;
    if (lacks_descriptors())
        flags |= LGN_HEALTH_NO_DESCRIPTORS;
    if (health->sessions->places >= config->max_sessions)
        flags |= LGN_HEALTH_NO_SESSIONS;
    if (health->subscriptions->sessions.places >= config->max_recordings)
        flags |= LGN_HEALTH_NO_RECORDINGS;
    if (!lgn_auth_look(health->sessions->auth))
        flags |= LGN_HEALTH_NO_CREDENTIALS;
    lgn_counter_set(health->archive->counters.items[LGN_ARC_COUNTER_HEALTH], flags);
}
