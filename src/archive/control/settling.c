#include "archive/control/settling.h"

#include <stdlib.h>

#include "archive/recording/recording.h"
#include "archive/server.h"

/* A little less than clients allow for an answer. With a disk that slow, they get things as they
 * are.
 */
#define PATIENCE_NS (8 * LGN_SECOND)

/* For a datagram that another receiver has had to reach this one too. */
#define ARRIVAL_NS LGN_SECOND

struct held_request {
    int64_t since_ns;
    struct lgn_request *round_trip;
    bool has_asked_driver;
};

/* Which ending recordings a request must wait for. */
enum scope { SCOPE_NONE, SCOPE_RECORDING, SCOPE_STREAM, SCOPE_ALL };

/* Requests that change a recording are not here: their handlers wait for all that is settling. */
static enum scope scope_of(enum lgn_archive_template type)
{
    switch (type) {
    case LGN_ARC_RECORDING_POSITION:
    case LGN_ARC_STOP_POSITION:
    case LGN_ARC_MAX_RECORDED_POSITION:
    case LGN_ARC_DURABLE_POSITION:
    case LGN_ARC_LIST_RECORDING:
    case LGN_ARC_SEEK_SINCE:
    case LGN_ARC_SEEK_UNTIL:
    case LGN_ARC_SEEK_LAST:
    case LGN_ARC_LIST_ARRIVALS:
    case LGN_ARC_REPLAY:
    case LGN_ARC_BOUNDED_REPLAY:
        return SCOPE_RECORDING;
    case LGN_ARC_OLD_START_RECORDING:
    case LGN_ARC_START_RECORDING:
    case LGN_ARC_OLD_EXTEND_RECORDING:
    case LGN_ARC_EXTEND_RECORDING:
        return SCOPE_STREAM;
    case LGN_ARC_FIND_LAST:
    case LGN_ARC_LIST_RECORDINGS:
    case LGN_ARC_LIST_MATCHING:
    case LGN_ARC_LIST_WITH_PURGED:
        return SCOPE_ALL;
    default:
        return SCOPE_NONE;
    }
}

/* A new subscription would join where this one has got to, and so record its tail again. */
static bool holds_its_stream(const struct lgn_recording_session *recording)
{
    return recording->image || (recording->intake->auto_stop && recording->intake->keyed);
}

/* It looks at them all, since a recording's end counts from when it is first noticed. */
static bool is_any_ending(const struct lgn_call *call, enum scope scope, int64_t since_ns)
{
    bool found = false;
    const struct lgn_intake *intake;
    LGN_LIST_EACH (intake, &call->server->intakes) {
        if (scope == SCOPE_STREAM && intake->stream_id != call->request->stream_id)
            continue;
        struct lgn_recording_session *recording;
        LGN_LIST_EACH (recording, &intake->recordings)
            if (lgn_recording_session_stopping_since(recording) <= since_ns)
                found |= scope == SCOPE_ALL || holds_its_stream(recording);
    }
    return found;
}

/* A subscriber that falls back from a live stream asks for a replay from where it was, which the
 * recorder may have yet to reach. */
static bool is_start_on_its_way(const struct lgn_call *call, int64_t waited_ns)
{
    const struct lgn_archive_message *request = call->request;
    const struct lgn_recording_session *recording =
        lgn_activity_recording(call->server, request->recording_id);
    if ((request->type != LGN_ARC_REPLAY && request->type != LGN_ARC_BOUNDED_REPLAY) ||
        !recording || request->position <= lgn_acquire(&recording->activity->recorded))
        return false;
    return request->position <= lgn_recording_session_horizon(recording, waited_ns < ARRIVAL_NS);
}

static bool must_wait(const struct lgn_call *call, int64_t since_ns)
{
    const struct lgn_archive_server *server = call->server;
    const int64_t id = call->request->recording_id, waited_ns = server->now.ns - since_ns;
    if (is_start_on_its_way(call, waited_ns))
        return true;
    if (waited_ns >= PATIENCE_NS)
        return false;
    const struct lgn_activity *activity = lgn_activity_find(server, id);
    if (call->request->type == LGN_ARC_MIGRATE_SEGMENTS) /* Its replays may be nearly done. */
        return activity && !activity->recording;
    const enum scope scope = scope_of(call->request->type);
    if (scope == SCOPE_RECORDING)
        return lgn_activity_is_ending(server, id) ||
               (server->early_answers > 0 && lgn_store_is_changing(server->store, id));
    return scope != SCOPE_NONE && (is_any_ending(call, scope, since_ns) ||
                                   (scope == SCOPE_ALL && server->early_answers > 0));
}

static bool is_busy(const struct lgn_call *call, int rc)
{
    return rc < 0 && (rc == -EBUSY || call->error == LGN_ARC_ERROR_ACTIVE_RECORDING ||
                      call->error == LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION ||
                      call->error == LGN_ARC_ERROR_MAX_RECORDINGS ||
                      call->error == LGN_ARC_ERROR_MAX_REPLAYS);
}

static struct held_request *hold(const struct lgn_call *call)
{
    struct lgn_map *all = &call->server->listener.held;
    struct held_request *held = lgn_map_get(all, call->image_id);
    if (held)
        return held;
    held = malloc(sizeof *held);
    if (!held || lgn_map_put(all, call->image_id, held) < 0) {
        free(held);
        return NULL;
    }
    *held = (struct held_request){.since_ns = call->server->now.ns};
    return held;
}

static bool is_awaiting_driver(struct lgn_archive_server *server, struct held_request *held)
{
    if (!held || !held->round_trip)
        return false;
    if (lgn_pending_poll(&held->round_trip) == -EINPROGRESS)
        return true;
    lgn_intakes_take_images(server);
    held->since_ns = server->now.ns;
    return false;
}

int lgn_settling_run(struct lgn_call *call, lgn_call_handler *handler)
{
    struct lgn_archive_server *server = call->server;
    struct held_request *held = lgn_map_get(&server->listener.held, call->image_id);
    if (is_awaiting_driver(server, held))
        return LGN_CALL_LATER;
    if (must_wait(call, held ? held->since_ns : server->now.ns))
        return hold(call) ? LGN_CALL_LATER : lgn_fail_no_memory();

    const int rc = handler(call);
    if (rc == LGN_CALL_LATER)
        return hold(call) ? rc : lgn_fail_no_memory();
    if (!is_busy(call, rc) || !(held = hold(call)) || held->has_asked_driver)
        return rc;
    held->has_asked_driver = true;
    return lgn_server_round_trip(server, &held->round_trip) < 0 ? rc : LGN_CALL_LATER;
}

static void release(struct held_request *held)
{
    if (held)
        lgn_request_cancel(held->round_trip);
    free(held);
}

bool lgn_settling_holds(const struct lgn_archive_server *server, int64_t image_id)
{
    return lgn_map_get(&server->listener.held, image_id) != NULL;
}

void lgn_settling_forget(struct lgn_archive_server *server, int64_t image_id)
{
    release(lgn_map_remove(&server->listener.held, image_id));
}

void lgn_settling_close(struct lgn_archive_server *server)
{
    struct held_request *held;
    LGN_MAP_EACH (held, &server->listener.held)
        release(held);
    lgn_map_free(&server->listener.held);
}
