#include "archive/conductor.h"

#include <stdarg.h>
#include <stdio.h>

#include "archive/control/token.h"
#include "archive/recording/recording.h"
#include "archive/replay/replay.h"
#include "archive/server.h"

#define HEARTBEAT_NS LGN_SECOND

void lgn_server_report(struct lgn_archive_server *server, const char *format, ...)
{
    char text[LGN_ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    lgn_meters_change(&server->meters, LGN_METER_ERRORS, 1);
    lgn_scribe_error(&server->scribe, text, lgn_epoch_ms(server->now));
}

/* The protocol has no empty command, and this one changes nothing that matters. */
int lgn_server_round_trip(struct lgn_archive_server *server, struct lgn_request **request)
{
    return lgn_next_session_id_async(server->client, 0, &server->unused_session_id, request);
}

void lgn_server_wake(void *server)
{
    struct lgn_doorbell *doorbell = ((struct lgn_archive_server *)server)->doorbell;
    lgn_doorbell_ring(doorbell, lgn_named_topic(doorbell, LGN_TOPIC_ARCHIVE));
}

/* Images come only with the driver's responses, so a quiet driver costs no look at each intake.
 * Any request's poll may take in responses, hence the test of the broadcast itself. */
static int poll_driver(struct lgn_archive_server *server)
{
    const int64_t responses = lgn_acquire(&lgn_client_cnc(server->client)->responses.trailer->tail);
    const int work = lgn_client_poll(server->client);
    if (work < 0) {
        atomic_store(&server->status, -ECONNRESET);
        return 0;
    }
    if (work > 0 || server->images_may_wait || responses != server->responses_seen)
        lgn_intakes_take_images(server);
    server->images_may_wait = work > 0;
    server->responses_seen = responses;
    return work;
}

static void run_timers(struct lgn_archive_server *server)
{
    if (server->now.ns >= server->heartbeat_due_ns) {
        server->heartbeat_due_ns = lgn_server_after(server, HEARTBEAT_NS);
        lgn_health_look(server);
        lgn_tokens_expire(server);
        lgn_audit_summarise(server);
    }
    if (server->now.ns >= server->ping_due_ns) {
        server->ping_due_ns = lgn_server_after(server, server->config.ping_interval_ns);
        lgn_sessions_ping(server);
    }
}

static int work(void *state, struct lgn_time now)
{
    struct lgn_archive_server *server = state;
    server->now = now;
    run_timers(server);

    int done = poll_driver(server);
    if (!server->closing)
        done += lgn_listener_poll(server);
    done += lgn_auth_poll(server->auth);
    done += lgn_guard_poll(server);
    done += server->lookups ? lgn_lookups_collect(server->lookups) : 0;
    done += server->seeks ? lgn_worker_collect(server->seeks) : 0;
    done += lgn_recording_sessions_collect(server);
    done += lgn_replay_sessions_collect(server);
    /* Before the store, so that a replication reports its end ahead of its recording's STOP. */
    done += lgn_tasks_step(&server->tasks);
    const int stored = lgn_store_poll(server->store);
    server->health.store_work += stored;
    done += stored;
    if (done > 0)
        lgn_meters_end_pass(&server->meters, LGN_ARCHIVE_CONDUCTOR, now.ns, 0);
    return done;
}

static void watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    (void)now;
    struct lgn_archive_server *server = state;
    lgn_sleeper_watch(sleeper, lgn_named_topic(server->doorbell, LGN_TOPIC_ARCHIVE));
    lgn_sleeper_watch_descriptor(sleeper, lgn_store_arm(server->store));
    lgn_sleeper_wake_by(sleeper, lgn_min(server->heartbeat_due_ns, server->ping_due_ns));
    lgn_client_watch(server->client, sleeper);
    lgn_listener_watch(server, sleeper);
    lgn_guard_watch(server, sleeper);
    lgn_tasks_watch(&server->tasks, sleeper);
}

struct lgn_agent lgn_archive_conductor_agent(struct lgn_archive_server *server)
{
    return (struct lgn_agent){"archive", server, work, watch};
}
