#include "driver/flow/recorders.h"

#include "base/bits.h"

static struct lgn_known_recorder *find_or_add(struct lgn_recorders *recorders, int64_t id,
                                              const struct lgn_address *from, int64_t now_ns)
{
    struct lgn_known_recorder *place = recorders->known;
    for (int i = 0; i < recorders->count; i++) {
        if (recorders->known[i].id == id)
            return &recorders->known[i];
        if (recorders->known[i].heard_ns < place->heard_ns)
            place = &recorders->known[i];
    }
    if (recorders->count < LGN_RECORDERS_MAX)
        place = &recorders->known[recorders->count++];
    *place = (struct lgn_known_recorder){.id = id, .first_heard_ns = now_ns};
    if (from) {
        place->host = *from;
        lgn_address_set_port(&place->host, 0);
    }
    return place;
}

static bool is_replaced(const struct lgn_recorders *recorders, const struct lgn_known_recorder *old)
{
    for (int i = 0; i < recorders->count; i++) {
        const struct lgn_known_recorder *other = &recorders->known[i];
        if (other->first_heard_ns > old->heard_ns &&
            (!lgn_is_address(&old->host) || lgn_address_equals(&other->host, &old->host)))
            return true;
    }
    return false;
}

struct lgn_recorder_progress lgn_recorders_on_status(struct lgn_recorders *recorders, int64_t id,
                                                     const struct lgn_address *from,
                                                     struct lgn_recorder_progress progress,
                                                     int64_t now_ns)
{
    struct lgn_known_recorder *recorder = find_or_add(recorders, id, from, now_ns);
    recorder->heard_ns = now_ns;
    /* A later message may have overtaken it. */
    if (!recorder->progress.has_seen_end || progress.position >= recorder->progress.position ||
        recorder->progress.position == LGN_RECORDER_RETIRED)
        recorder->progress = progress;

    struct lgn_recorder_progress least = recorder->progress;
    for (int i = 0; i < recorders->count; i++) {
        const struct lgn_known_recorder *other = &recorders->known[i];
        if (other == recorder || is_replaced(recorders, other))
            continue;
        least.position = lgn_min(least.position, other->progress.position);
        least.has_seen_end &= other->progress.has_seen_end;
    }
    return least;
}
