#include "archive/requests/ordering.h"

#include <stdlib.h>

#include "archive/recording/subscriber.h"

/* A little less than clients allow for an answer. With a disk that slow, they get what there is. */
#define PATIENCE_NS (8 * LGN_SECOND)

/* For a datagram that another receiver has had to reach this one too. */
#define ARRIVAL_NS LGN_SECOND

/* What a round trip takes of the driver's command ring. */
enum { ROUND_TRIP_LENGTH = 32 };

struct held_request {
    int64_t since_ns;
    struct lgn_request *round_trip;
    int64_t commands_end; /* The ring's tail, unless another command has come since that began. */
    bool has_asked_driver;
};

static bool is_ending(const struct lgn_ordering *ordering, int64_t recording_id)
{
    const struct lgn_recording_session *recording =
        lgn_writing_session(ordering->catalog, recording_id);
    return (recording && lgn_recording_session_is_stopping(recording)) ||
           lgn_replications_fill(ordering->replications, recording_id, true);
}

/* Whether a change, or a user who is on the way out, is still at work on the recording. */
static bool is_in_flux(const struct lgn_ordering *ordering, int64_t recording_id)
{
    if (lgn_store_is_changing(ordering->catalog->store, recording_id) ||
        is_ending(ordering, recording_id))
        return true;
    const struct lgn_open_recording *open =
        lgn_open_recording_find(ordering->catalog, recording_id);
    if (!open)
        return false;
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &open->replays)
        if (lgn_replay_session_is_over(replay))
            return true;
    return false;
}

/* A request that changes a recording does better to wait for all of that than to fail. */
static bool is_change_early(const struct lgn_ordering *ordering,
                            const struct lgn_archive_message *request, enum lgn_wait_scope scope)
{
    const bool has_destination = request->type == LGN_ARC_MIGRATE_SEGMENTS ||
                                 (scope == LGN_WAIT_DESTINATION && request->destination_id != -1);
    return ((scope == LGN_WAIT_CHANGE || scope == LGN_WAIT_EXTENSION) &&
            is_in_flux(ordering, request->recording_id)) ||
           (has_destination && is_in_flux(ordering, request->destination_id));
}

/* A new subscription would join where this one has got to, and so record its tail again. */
static bool holds_its_stream(const struct lgn_recording_subscription *subscription,
                             const struct lgn_recording_session *recording)
{
    return recording->image || (subscription->auto_stop && subscription->keyed);
}

/* It looks at them all, since a recording's end counts from when it is first noticed. */
static bool is_any_ending(const struct lgn_ordering *ordering,
                          const struct lgn_control_request *request, bool of_all, int64_t since_ns)
{
    bool found = false;
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &ordering->subscriptions->list) {
        if (!of_all && subscription->stream_id != request->message->stream_id)
            continue;
        struct lgn_recording_session *recording;
        LGN_LIST_EACH (recording, &subscription->recordings)
            if (lgn_recording_session_stopping_since(recording) <= since_ns)
                found |= of_all || holds_its_stream(subscription, recording);
    }
    return found;
}

/* A subscriber that falls back from a live stream asks for a replay from where it was, which the
 * recorder may have yet to reach. */
static bool is_start_on_its_way(const struct lgn_archive_catalog *catalog,
                                const struct lgn_control_request *request, int64_t waited_ns)
{
    const struct lgn_archive_message *message = request->message;
    const struct lgn_recording_session *recording =
        lgn_writing_session(catalog, message->recording_id);
    if ((message->type != LGN_ARC_REPLAY && message->type != LGN_ARC_BOUNDED_REPLAY) ||
        !recording || message->position <= lgn_acquire(&recording->open->recorded))
        return false;
    return message->position <= lgn_recording_session_horizon(recording, waited_ns < ARRIVAL_NS);
}

static bool is_early(const struct lgn_ordering *ordering, const struct lgn_control_request *request,
                     enum lgn_wait_scope scope, int64_t since_ns)
{
    const struct lgn_archive_catalog *catalog = ordering->catalog;
    const int64_t id = request->message->recording_id;
    const int64_t waited_ns = ordering->archive->now.ns - since_ns;
    if (is_start_on_its_way(catalog, request, waited_ns))
        return true;
    if (waited_ns >= PATIENCE_NS)
        return false;
    const struct lgn_open_recording *open = lgn_open_recording_find(catalog, id);
    if (request->message->type == LGN_ARC_MIGRATE_SEGMENTS) /* Its replays may be nearly done. */
        return open && !open->recording && open->replays.count > 0 &&
               lgn_store_find(catalog->store, request->message->destination_id);
    switch (scope) {
    case LGN_WAIT_RECORDING:
        return is_ending(ordering, id) ||
               (catalog->early_answers > 0 && lgn_store_is_changing(catalog->store, id));
    case LGN_WAIT_STREAM:
    case LGN_WAIT_EXTENSION:
        return is_any_ending(ordering, request, false, since_ns);
    case LGN_WAIT_ALL:
        return is_any_ending(ordering, request, true, since_ns) || catalog->early_answers > 0;
    default:
        return false;
    }
}

static bool is_busy(const struct lgn_control_request *request, int rc)
{
    return rc < 0 && (rc == -EBUSY || request->error == LGN_ARC_ERROR_ACTIVE_RECORDING ||
                      request->error == LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION ||
                      request->error == LGN_ARC_ERROR_MAX_RECORDINGS ||
                      request->error == LGN_ARC_ERROR_MAX_REPLAYS);
}

static struct held_request *hold(struct lgn_ordering *ordering,
                                 const struct lgn_control_request *request)
{
    struct lgn_map *all = &ordering->held;
    struct held_request *held = lgn_map_get(all, request->image_id);
    if (held)
        return held;
    held = malloc(sizeof *held);
    if (!held || lgn_map_put(all, request->image_id, held) < 0) {
        free(held);
        return NULL;
    }
    *held = (struct held_request){.since_ns = ordering->archive->now.ns};
    return held;
}

static int64_t commands_end(const struct lgn_ordering *ordering)
{
    return lgn_acquire(&lgn_client_cnc(ordering->archive->client)->commands.trailer->tail);
}

/* Once for each request. Returns whether it now waits. */
static bool ask_driver(struct lgn_ordering *ordering, struct held_request *held)
{
    if (!held || held->has_asked_driver)
        return false;
    held->has_asked_driver = true;
    held->commands_end = commands_end(ordering) + ROUND_TRIP_LENGTH;
    return lgn_archive_round_trip(ordering->archive, &held->round_trip) >= 0;
}

/* A command that the driver has yet to act on may have closed a publication that is recorded. */
static bool may_overtake_driver(const struct lgn_ordering *ordering, int64_t recording_id,
                                enum lgn_wait_scope scope)
{
    return (scope == LGN_WAIT_ALL ? ordering->subscriptions->list.count > 0
                                  : scope == LGN_WAIT_RECORDING &&
                                        lgn_writing_session(ordering->catalog, recording_id)) &&
           commands_end(ordering) != ordering->commands_done;
}

static bool is_awaiting_driver(struct lgn_ordering *ordering, struct held_request *held)
{
    if (!held || !held->round_trip)
        return false;
    if (lgn_pending_poll(&held->round_trip) == -EINPROGRESS)
        return true;
    lgn_recording_subscriptions_take_images(ordering->subscriptions);
    held->since_ns = ordering->archive->now.ns;
    ordering->commands_done = held->commands_end;
    return false;
}

bool lgn_ordering_must_wait(struct lgn_ordering *ordering,
                            const struct lgn_control_request *request, enum lgn_wait_scope scope)
{
    struct held_request *held = lgn_map_get(&ordering->held, request->image_id);
    if (!held && may_overtake_driver(ordering, request->message->recording_id, scope))
        ask_driver(ordering, held = hold(ordering, request));
    return is_awaiting_driver(ordering, held) ||
           is_early(ordering, request, scope, held ? held->since_ns : ordering->archive->now.ns) ||
           is_change_early(ordering, request->message, scope);
}

int lgn_ordering_conclude(struct lgn_ordering *ordering, const struct lgn_control_request *request,
                          int rc)
{
    if (rc == LGN_REQUEST_LATER)
        return hold(ordering, request) ? rc : lgn_fail_no_memory();
    return is_busy(request, rc) && ask_driver(ordering, hold(ordering, request)) ? LGN_REQUEST_LATER
                                                                                 : rc;
}

static void release(struct held_request *held)
{
    if (held)
        lgn_request_cancel(held->round_trip);
    free(held);
}

bool lgn_ordering_holds(const struct lgn_ordering *ordering, int64_t image_id)
{
    return lgn_map_get(&ordering->held, image_id) != NULL;
}

void lgn_ordering_forget(struct lgn_ordering *ordering, int64_t image_id)
{
    release(lgn_map_remove(&ordering->held, image_id));
}

void lgn_ordering_close(struct lgn_ordering *ordering)
{
    struct held_request *held;
    LGN_MAP_EACH (held, &ordering->held)
        release(held);
    lgn_map_free(&ordering->held);
}
