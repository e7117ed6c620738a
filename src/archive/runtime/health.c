#include "archive/runtime/health.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive/recording/recording.h"
#include "archive/server.h"
#include "client/image.h"
#include "shm/counter_types.h"
#include "store/directory.h"

/* Often enough for doctor, which goes by the last minute's errors. */
#define REPORT_INTERVAL_NS (10 * LGN_SECOND)
/* Long enough for any monitor to see something that happened once. */
#define NEWS_NS (60 * LGN_SECOND)

enum { STALL_LOOKS = LGN_STUCK_SECONDS };

static void add_trouble(struct lgn_archive_server *server, enum lgn_health_flag trouble)
{
    struct lgn_counter *counter = server->meters.counters[LGN_METER_HEALTH];
    lgn_counter_set(counter, lgn_counter_get(counter) | trouble);
}

/* Returns for how many looks `mark` has stood still while it should have moved. */
static int64_t count_stall(struct lgn_stall *stall, int64_t mark, bool should_move)
{
    stall->looks = should_move && mark == stall->mark ? stall->looks + 1 : 0;
    stall->mark = mark;
    return stall->looks;
}

/* ---- Threads ---- */

/* An agent with nothing to do sleeps, so one that has made no pass is woken to show that it can. */
static bool is_stuck(struct lgn_stall *stall, struct lgn_roster *roster)
{
    const int64_t passed_ns = atomic_load_explicit(&roster->passed_ns, memory_order_relaxed);
    const int64_t looks = count_stall(stall, passed_ns, true);
    if (looks > 0)
        lgn_roster_ring(roster);
    return looks >= STALL_LOOKS;
}

/* A replication's frames also wait for their times, which come from its source. */
static bool has_frames_waiting(const struct lgn_recording_session *recording, int64_t accepted)
{
    const struct lgn_image *image = recording->image;
    if (!image || recording->intake->timeline || atomic_load(&recording->feed.image_done))
        return false;
    const bool is_local = strcmp(lgn_image_info(image)->source, "aeron:ipc") == 0;
    return (!is_local || lgn_log_producer_position(&image->log) > accepted) &&
           lgn_frame_length(lgn_log_frame(&image->log, accepted)) > 0;
}

static bool is_write_stuck(const struct lgn_recording_session *recording, struct lgn_stall *writing,
                           struct lgn_stall *syncing)
{
    const int64_t accepted = lgn_acquire(&recording->feed.accepted);
    const int64_t recorded = lgn_acquire(&recording->activity->recorded);
    const int64_t durable =
        recording->feed.durable_counter ? lgn_recording_session_durable(recording) : recorded;
    const int64_t unwritten = count_stall(
        writing, recorded, accepted > recorded || has_frames_waiting(recording, accepted));
    const int64_t unsynced = count_stall(syncing, durable, recorded > durable);
    return unwritten >= STALL_LOOKS ||
           unsynced >= STALL_LOOKS + recording->server->config.sync_interval_ns / LGN_SECOND;
}

static bool is_disk_stuck(struct lgn_archive_server *server)
{
    struct lgn_health *health = &server->health;
    /* Each look gives the store's thread something to do. */
    bool stuck = count_stall(&health->store, health->store_work, true) >= STALL_LOOKS;
    const struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes) {
        struct lgn_recording_session *recording;
        LGN_LIST_EACH (recording, &intake->recordings)
            if (recording->state == LGN_RECORDING_RUNNING)
                stuck |= is_write_stuck(recording, &recording->writing, &recording->syncing);
    }
    return stuck;
}

/* ---- What it needs ---- */

static int64_t directory_trouble(struct lgn_archive_server *server)
{
    struct lgn_health *health = &server->health;
    if (lgn_store_check_directory(server->store) == 0) {
        health->report_due_ns = 0;
        const int64_t space = lgn_store_free_space(server->store);
        return space >= 0 && space <= server->config.low_space_threshold ? LGN_HEALTH_DISK_FULL : 0;
    }
    if (server->now.ns >= health->report_due_ns) {
        health->report_due_ns = lgn_server_after(server, REPORT_INTERVAL_NS);
        lgn_server_report(server, "%s", lgn_errmsg());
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

void lgn_health_note_failure(struct lgn_archive_server *server)
{
    server->health.failure_until_ns = lgn_server_after(server, NEWS_NS);
    server->health.next_id_at_failure = lgn_store_next_id(server->store);
    add_trouble(server, LGN_HEALTH_FAILED_RECORDING);
}

/* Its publisher waits for it, or publishes unrecorded. An extension fails by its client's fault. */
static bool has_unrecorded_image(const struct lgn_intake *intake)
{
    if (!intake->failed || !intake->keyed || !intake->subscription || intake->extended_id != -1)
        return false;
    size_t images = 0;
    for (struct lgn_image *image = NULL; (image = lgn_next_image(intake->subscription, image));)
        images++;
    return images > intake->recordings.count + intake->strays.count;
}

static bool has_failed_recording(const struct lgn_archive_server *server)
{
    const struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &server->intakes)
        if (has_unrecorded_image(intake))
            return true;
    /* A recording that has begun since shows that the cause has gone. */
    return server->now.ns < server->health.failure_until_ns &&
           lgn_store_next_id(server->store) == server->health.next_id_at_failure;
}

struct damage {
    int64_t recording_id, position;
};

void lgn_health_note_damage(struct lgn_archive_server *server, int64_t recording_id,
                            int64_t position)
{
    struct lgn_health *health = &server->health;
    struct damage *damage = lgn_map_get(&health->damage, recording_id);
    if (damage) {
        damage->position = position;
        return;
    }
    health->new_damage_until_ns = lgn_server_after(server, NEWS_NS);
    add_trouble(server, LGN_HEALTH_DAMAGE | LGN_HEALTH_NEW_DAMAGE);
    damage = malloc(sizeof *damage);
    if (damage && lgn_map_put(&health->damage, recording_id, damage) == 0)
        *damage = (struct damage){recording_id, position};
    else
        free(damage);
}

/* Damage counts until a purge or a truncation has taken it out. */
static int64_t damage_trouble(const struct lgn_archive_server *server)
{
    const struct damage *damage;
    LGN_MAP_EACH (damage, &server->health.damage) {
        const struct lgn_catalog_entry *entry = lgn_store_find(server->store, damage->recording_id);
        if (entry && damage->position >= entry->start_position &&
            (lgn_entry_is_active(entry) || damage->position < entry->stop_position))
            return LGN_HEALTH_DAMAGE |
                   (server->now.ns < server->health.new_damage_until_ns ? LGN_HEALTH_NEW_DAMAGE
                                                                        : 0);
    }
    return 0;
}

/* ---- The whole ---- */

void lgn_health_look(struct lgn_archive_server *server)
{
    struct lgn_health *health = &server->health;
    int64_t flags = LGN_HEALTH_OPEN | directory_trouble(server) | damage_trouble(server);
    if (is_stuck(&health->recorder, &server->recorder.roster))
        flags |= LGN_HEALTH_STUCK_RECORDER;
    if (is_stuck(&health->replayer, &server->replayer.roster))
        flags |= LGN_HEALTH_STUCK_REPLAYER;
    if (is_disk_stuck(server))
        flags |= LGN_HEALTH_STUCK_DISK;
    if (has_failed_recording(server))
        flags |= LGN_HEALTH_FAILED_RECORDING;
    if (lacks_descriptors())
        flags |= LGN_HEALTH_NO_DESCRIPTORS;
    if (server->sessions.places >= server->config.max_sessions)
        flags |= LGN_HEALTH_NO_SESSIONS;
    if (server->recording_places >= server->config.max_recordings)
        flags |= LGN_HEALTH_NO_RECORDINGS;
    if (!lgn_auth_look(server->auth))
        flags |= LGN_HEALTH_NO_CREDENTIALS;
    lgn_counter_set(server->meters.counters[LGN_METER_HEALTH], flags);
}

void lgn_health_close(struct lgn_health *health)
{
    struct damage *damage;
    LGN_MAP_EACH (damage, &health->damage)
        free(damage);
    lgn_map_free(&health->damage);
}
