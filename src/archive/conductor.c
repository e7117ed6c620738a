#include "archive/conductor.h"

#include "archive/recording/subscriber.h"
#include "archive/recording/supervisor.h"
#include "base/random.h"

#define HEARTBEAT_NS LGN_SECOND
#define TIERING_NS (200 * LGN_MS)

/* Images come only with the driver's responses, so a quiet driver costs no search for them. Any
 * request's poll may take in responses, hence the test of the broadcast itself. */
static int poll_driver(struct lgn_archive_conductor *conductor)
{
    const struct lgn_archive_context *archive = &conductor->archive;
    const int64_t responses =
        lgn_acquire(&lgn_client_cnc(archive->client)->responses.trailer->tail);
    const int work = lgn_client_poll(archive->client);
    if (work < 0) {
        atomic_store(&conductor->status, -ECONNRESET);
        return 0;
    }
    if (work > 0 || conductor->subscriptions.images_may_wait ||
        responses != conductor->responses_seen)
        lgn_recording_subscriptions_take_images(&conductor->subscriptions);
    conductor->subscriptions.images_may_wait = work > 0;
    conductor->responses_seen = responses;
    return work;
}

static void run_timers(struct lgn_archive_conductor *conductor)
{
    const struct lgn_archive_context *archive = &conductor->archive;
    if (archive->now.ns >= conductor->heartbeat_due_ns) {
        conductor->heartbeat_due_ns = lgn_archive_deadline(archive, HEARTBEAT_NS);
        lgn_rescue_tick(&conductor->rescue);
        lgn_hold_keeper_tick(&conductor->catalog.hold);
        lgn_health_look(&conductor->health);
        lgn_archive_gaps_look(&conductor->gaps);
        lgn_replay_tokens_expire(&conductor->tokens, archive->now.ns);
        lgn_audit_summarise(&conductor->sessions.audit);
    }
    if (archive->now.ns >= conductor->tiering_due_ns) {
        conductor->tiering_due_ns =
            conductor->tiering.tier ? lgn_archive_deadline(archive, TIERING_NS) : INT64_MAX;
        lgn_tiering_tick(&conductor->tiering);
    }
    if (archive->now.ns >= conductor->ping_due_ns) {
        conductor->ping_due_ns = lgn_archive_deadline(archive, archive->config.ping_interval_ns);
        lgn_control_sessions_ping(&conductor->sessions);
    }
}

static int work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_archive_conductor *conductor = state;
    struct lgn_archive_context *archive = &conductor->archive;
    if (now.ns - archive->now.ns > 2 * HEARTBEAT_NS) {
        archive->stalled_from_ms = lgn_epoch_ms(archive->now);
        archive->stalled_to_ns = now.ns;
    }
    archive->now = now;
    run_timers(conductor);

    int done = poll_driver(conductor);
    archive->is_rescuing = lgn_rescue_is_running(&conductor->rescue);
    if ((!archive->closing || conductor->pair.feeds.standby) && !archive->is_rescuing)
        done += lgn_dispatcher_poll(&conductor->dispatcher);
    done += lgn_auth_poll(conductor->sessions.auth);
    done += lgn_protected_streams_sweep(&conductor->streams, conductor->responses_seen);
    if (conductor->replications.lookups)
        done += lgn_lookups_collect(conductor->replications.lookups);
    done += conductor->catalog.searcher ? lgn_worker_collect(conductor->catalog.searcher) : 0;
    done += lgn_recording_subscriptions_collect(&conductor->subscriptions);
    done += lgn_replay_sessions_collect(&conductor->replays);
    done += lgn_worker_collect(conductor->worker);
    lgn_wall_clock_poll(&conductor->clock);
    done += lgn_pair_poll(&conductor->pair);
    /* Before the store, so that a replication reports its end ahead of its recording's STOP. */
    done += lgn_tasks_step(&archive->tasks);
    const int stored = lgn_store_poll(conductor->catalog.store);
    conductor->health.store_work += stored;
    done += stored;
    if (done > 0)
        lgn_archive_counters_end_pass(&archive->counters, LGN_ARCHIVE_CONDUCTOR, now.ns, 0);
    return done;
}

static void watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    (void)now;
    LGN_RUN_AS(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_archive_conductor *conductor = state;
    struct lgn_archive_context *archive = &conductor->archive;
    lgn_sleeper_watch(sleeper, lgn_named_topic(archive->doorbell, LGN_TOPIC_ARCHIVE));
    lgn_sleeper_watch_descriptor(sleeper, lgn_store_arm(conductor->catalog.store));
    lgn_sleeper_wake_by(sleeper, lgn_min(conductor->heartbeat_due_ns, conductor->ping_due_ns));
    lgn_sleeper_wake_by(sleeper, conductor->tiering_due_ns);
    lgn_client_watch(archive->client, sleeper);
    lgn_dispatcher_watch(&conductor->dispatcher, sleeper);
    lgn_protected_streams_watch(&conductor->streams, conductor->responses_seen, sleeper);
    lgn_pair_watch(&conductor->pair, sleeper);
    lgn_tasks_watch(&archive->tasks, sleeper);
}

struct lgn_agent lgn_archive_conductor_agent(struct lgn_archive_conductor *conductor)
{
    return (struct lgn_agent){"archive", conductor, work, watch};
}

void lgn_archive_conductor_init(struct lgn_archive_conductor *conductor,
                                struct lgn_recorder *recorder, struct lgn_replayer *replayer)
{
    struct lgn_archive_context *archive = &conductor->archive;
    struct lgn_control_sessions *sessions = &conductor->sessions;
    struct lgn_archive_catalog *catalog = &conductor->catalog;
    struct lgn_replays *replays = &conductor->replays;
    struct lgn_recording_subscriptions *subscriptions = &conductor->subscriptions;
    struct lgn_replications *replications = &conductor->replications;

    lgn_tasks_init(&archive->tasks);
    *sessions = (struct lgn_control_sessions){.archive = archive,
                                              .audit.archive = archive,
                                              .next_id = (int64_t)(lgn_random_seed() & INT32_MAX)};
    conductor->tokens.sessions = sessions;
    catalog->archive = archive;
    catalog->clock = &conductor->clock;
    lgn_archive_gaps_init(&conductor->gaps, catalog);
    conductor->rescue.context = (struct lgn_rescue_context){
        .archive = archive, .catalog = catalog, .clock = &conductor->clock};
    *replays = (struct lgn_replays){.archive = archive, .catalog = catalog, .replayer = replayer};
    subscriptions->sessions = (struct lgn_recording_sessions){.archive = archive,
                                                              .catalog = catalog,
                                                              .recorder = recorder,
                                                              .replays = replays,
                                                              .clock = &conductor->clock};
    lgn_link_init(&subscriptions->sessions.starting);
    subscriptions->events = (struct lgn_recording_events){.archive = archive, .catalog = catalog};
    conductor->standings = (struct lgn_standings){
        .archive = archive, .subscriptions = subscriptions, .sessions = sessions};
    *replications = (struct lgn_replications){
        .archive = archive, .catalog = catalog, .subscriptions = subscriptions};
    conductor->pair = (struct lgn_pair){.archive = archive,
                                        .catalog = catalog,
                                        .subscriptions = subscriptions,
                                        .replications = replications,
                                        .standings = &conductor->standings,
                                        .sessions = sessions};
    conductor->promotion.pair = &conductor->pair;
    conductor->streams = (struct lgn_protected_streams){.archive = archive,
                                                        .replays = replays,
                                                        .sessions = sessions,
                                                        .subscriptions = subscriptions,
                                                        .replications = replications};
    conductor->dispatcher = (struct lgn_dispatcher){
        .archive = archive,
        .sessions = sessions,
        .ordering = {.archive = archive,
                     .catalog = catalog,
                     .subscriptions = subscriptions,
                     .replications = replications},
        .tokens = &conductor->tokens,
        .gaps = &conductor->gaps,
        .catalog = catalog,
        .replays = replays,
        .streams = &conductor->streams,
        .subscriptions = subscriptions,
        .standings = &conductor->standings,
        .replications = replications,
        .pair = &conductor->pair,
        .promotion = &conductor->promotion,
    };
    conductor->health = (struct lgn_health){.archive = archive,
                                            .catalog = catalog,
                                            .rescue = &conductor->rescue,
                                            .sessions = sessions,
                                            .subscriptions = subscriptions,
                                            .standings = &conductor->standings,
                                            .replays = replays};
}

void lgn_archive_conductor_stop(struct lgn_archive_conductor *conductor)
{
    conductor->archive.closing = true;
    lgn_tier_stop(conductor->tiering.tier);
    lgn_replications_stop(&conductor->replications);
    lgn_replays_stop(&conductor->replays, -1);
    lgn_standings_stop(&conductor->standings);
    lgn_recording_subscriptions_drain(&conductor->subscriptions);
}

bool lgn_archive_conductor_is_idle(const struct lgn_archive_conductor *conductor)
{
    return conductor->standings.list.count == 0 && conductor->subscriptions.list.count == 0 &&
           conductor->replays.by_serial.count == 0 && conductor->replications.by_id.count == 0 &&
           !lgn_rescue_is_running(&conductor->rescue) && lgn_pair_is_idle(&conductor->pair) &&
           lgn_store_is_idle(conductor->catalog.store);
}

void lgn_archive_conductor_close(struct lgn_archive_conductor *conductor)
{
    LGN_ASSERT(conductor->subscriptions.sessions.places == 0);
    lgn_tier_close(conductor->tiering.tier);
    lgn_worker_stop(conductor->worker);
    lgn_pair_close(&conductor->pair);
    lgn_standings_close(&conductor->standings);
    lgn_retention_close(conductor->retention);
    lgn_wall_clock_close(&conductor->clock);
    lgn_ordering_close(&conductor->dispatcher.ordering);
    lgn_lookups_close(conductor->replications.lookups);
    lgn_map_free(&conductor->replications.by_id);
    lgn_list_free(&conductor->subscriptions.list);
    lgn_replays_close(&conductor->replays);
    lgn_archive_catalog_close(&conductor->catalog);
    lgn_archive_gaps_close(&conductor->gaps);
    lgn_replay_tokens_expire(&conductor->tokens, INT64_MAX);
    lgn_control_sessions_close(&conductor->sessions);
    lgn_audit_summarise(&conductor->sessions.audit);
    lgn_auth_close(conductor->sessions.auth);
}
