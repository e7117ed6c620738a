#include "archive/copy/follower.h"

#include <stdlib.h>

#include "archive/copy/decision.h"
#include "archive/copy/receiving.h"
#include "base/assert.h"
#include "base/text.h"

/* So that a large catalog holds up neither the conductor nor the live recordings. */
enum { STEPS_PER_POLL = 1024, CHANGES_MAX = 256 };

/* ---- Listings ---- */

static struct lgn_copy *obtain(struct lgn_follower *follower, int64_t id)
{
    struct lgn_copy *copy = lgn_map_get(&follower->copies, id);
    if (copy)
        return copy;
    copy = malloc(sizeof *copy);
    if (!copy || lgn_map_put(&follower->copies, id, copy) < 0) {
        free(copy);
        return NULL;
    }
    const bool is_first = follower->listings == 0;
    *copy = (struct lgn_copy){.follower = follower,
                              .id = id,
                              .flags = LGN_COPY_UNKNOWN,
                              .first_end = is_first ? 0 : -1,
                              .ack_limit = INT64_MAX,
                              .unsynced = -1};
    follower->first_left += is_first;
    return copy;
}

static void size_up(struct lgn_copy *copy)
{
    struct lgn_follower *follower = copy->follower;
    if (lgn_copy_is_gone(copy))
        return;
    const struct lgn_catalog_entry *local = lgn_store_find(follower->store, copy->id);
    const bool is_related = local && lgn_entries_are_related(local, &copy->wanted);
    const int64_t held =
        lgn_max(is_related ? local->stop_position : 0, copy->wanted.start_position);
    copy->first_end = copy->end;
    follower->wanted_bytes += lgn_max(copy->end - held, 0);
    follower->lacks_confirmed |= copy->replicated > held;
}

/* A snapshot goes no further than it was to, and counts what it can no longer have. */
static void narrow(struct lgn_copy *copy, const struct lgn_catalog_entry *before, int64_t end)
{
    const struct lgn_catalog_entry *local = lgn_store_find(copy->follower->store, copy->id);
    const int64_t start = copy->wanted.start_position;
    const int64_t held = !local ? before->start_position
                         : !lgn_entry_is_active(local)
                             ? local->stop_position
                             : atomic_load(&copy->attempt->incoming.recorded);
    copy->follower->overtaken += lgn_copy_is_gone(copy) || copy->end < end || start > held;
    copy->follower->may_lack_migrated |= copy->end < end && held < end;
    copy->end = lgn_min(copy->end, lgn_max(end, start));
}

static int take_entry(struct lgn_follower *follower, const struct lgn_copy_message *message,
                      struct lgn_span body)
{
    const bool is_update = follower->is_snapshot && follower->listings > 0;
    follower->is_listing = true;
    if (is_update && !lgn_map_get(&follower->copies, message->id))
        return 0;
    struct lgn_catalog_entry wanted = {0};
    struct lgn_span events = {0};
    char *kept = lgn_span_dup(body);
    int rc = kept ? 0 : lgn_fail_no_memory();
    if (rc == 0 && !(message->flags & LGN_COPY_UNKNOWN))
        rc = lgn_copy_entry_decode(&wanted, &events, (struct lgn_span){kept, body.length});
    if (rc == 0 && !(message->flags & LGN_COPY_UNKNOWN))
        rc = lgn_copy_entry_check(&wanted, message);
    struct lgn_copy *copy = rc < 0 ? NULL : obtain(follower, message->id);
    if (!copy) {
        free(kept);
        return rc < 0 ? rc : lgn_fail_no_memory();
    }
    const struct lgn_catalog_entry before = copy->wanted;
    const int64_t end = copy->end;
    free(copy->body);
    copy->body = kept;
    copy->wanted = wanted;
    copy->events = events;
    copy->flags = message->flags & ~(follower->is_snapshot ? (uint32_t)LGN_COPY_CHANGING : 0);
    copy->end = message->end;
    copy->replicated = message->position;
    copy->version++;
    copy->first_end = lgn_min(copy->first_end, copy->end);
    if (follower->listings == 0)
        size_up(copy);
    if (is_update)
        narrow(copy, &before, end);
    lgn_copy_wake(copy);
    return 0;
}

/* What the first listing leaves out, the source does not have. */
static int end_first_listing(struct lgn_follower *follower, int64_t next_id)
{
    const struct lgn_catalog_entry *local = NULL;
    for (int64_t i = 0; follower->prunes && (local = lgn_store_at(follower->store, i)); i++) {
        if (lgn_map_get(&follower->copies, local->id))
            continue;
        struct lgn_copy *copy = obtain(follower, local->id);
        if (!copy)
            return lgn_fail_no_memory();
        lgn_copy_wake(copy);
    }
    if (follower->prunes && lgn_store_next_id(follower->store) > next_id)
        follower->rewind_id = next_id;
    return 0;
}

static int end_listing(struct lgn_follower *follower, const struct lgn_copy_message *message)
{
    const int rc = follower->listings == 0 ? end_first_listing(follower, message->next) : 0;
    if (follower->is_snapshot && follower->listings == 0)
        follower->heard_ms = message->epoch_ms;
    follower->listings++;
    follower->is_listing = false;
    follower->tick_ns = 0; /* Some may have been waiting for it. */
    return rc;
}

/* ---- Other messages ---- */

static void take_answer(struct lgn_follower *follower, const struct lgn_copy_message *message,
                        struct lgn_span body)
{
    struct lgn_copy *copy = lgn_map_get(&follower->copies, message->id);
    struct lgn_copy_attempt *attempt = copy ? copy->attempt : NULL;
    if (!attempt || attempt->incoming.token != message->token ||
        attempt->state != LGN_ATTEMPT_ASKING || copy->is_changing)
        return;
    char text[LGN_ERROR_TEXT_MAX];
    const struct lgn_catalog_entry *local = lgn_store_find(follower->store, copy->id);
    if (message->flags & LGN_COPY_FAILED)
        lgn_outcome_note(&attempt->outcome, lgn_fail(-EREMOTEIO, "at its source: %s",
                                                     lgn_escape(body, text, sizeof text)));
    else if (message->position > local->stop_position)
        lgn_outcome_note(&attempt->outcome,
                         lgn_fail(-EBADMSG, "its source has answered for another position"));
    attempt->answer = *message;
    attempt->state = LGN_ATTEMPT_ANSWERED;
    lgn_copy_wake(copy);
}

static void take_replicated(struct lgn_follower *follower, int64_t id, int64_t position)
{
    struct lgn_copy *copy = lgn_map_get(&follower->copies, id);
    const struct lgn_catalog_entry *local = lgn_store_find(follower->store, id);
    if (copy)
        copy->replicated = lgn_max(copy->replicated, position);
    if (!local || follower->is_snapshot)
        return;
    if (lgn_entry_is_active(local) && copy) {
        position = lgn_min(position, atomic_load(&copy->attempt->incoming.durable));
    } else if (copy) {
        return; /* It may be about to be cut. */
    }
    lgn_store_raise_replicated(follower->store, id,
                               copy ? position : lgn_min(position, local->stop_position));
    if (!copy)
        lgn_store_keep_replicated(follower->store, id);
    if (follower->ops->replicated)
        follower->ops->replicated(follower, id);
}

int lgn_follower_take(struct lgn_follower *follower, const struct lgn_copy_message *message,
                      struct lgn_span body)
{
    switch (message->type) {
    case LGN_COPY_ENTRY:
        return take_entry(follower, message, body);
    case LGN_COPY_LISTED:
        return end_listing(follower, message);
    case LGN_COPY_ANSWER:
        take_answer(follower, message, body);
        return 0;
    case LGN_COPY_REPLICATED:
        take_replicated(follower, message->id, message->position);
        return 0;
    case LGN_COPY_OUTAGES:
        if (!lgn_gap_records_each(body, NULL, NULL))
            return lgn_fail(-EBADMSG, "the source's record of gaps is malformed");
        if (follower->is_snapshot && follower->listings > 0)
            return 0;
        return lgn_store_take_outages(follower->store, body, !follower->prunes);
    default:
        return 0;
    }
}

/* ---- Running ---- */

static void on_rewound(void *context, const struct lgn_change *change, int64_t result)
{
    (void)change;
    struct lgn_follower *follower = context;
    follower->changes--;
    follower->rewind_id = -1;
    follower->tick_ns = 0;
    lgn_outcome_note(&follower->failure, result);
}

static int rewind_ids(struct lgn_follower *follower)
{
    if (follower->rewind_id < 0 || follower->changes > 0 || follower->is_stopping ||
        lgn_store_at_or_after(follower->store, follower->rewind_id))
        return 0;
    const struct lgn_change change = {.kind = LGN_CHANGE_REWIND,
                                      .id = follower->rewind_id,
                                      .is_repeated = true,
                                      .done = on_rewound,
                                      .context = follower};
    follower->changes++;
    const int rc = lgn_store_submit(follower->store, &change);
    if (rc < 0)
        on_rewound(follower, &change, rc);
    return 1;
}

static struct lgn_copy *copy_at(struct lgn_link *link)
{
    return LGN_CONTAINER_OF(link, struct lgn_copy, link);
}

static void resume_paused(struct lgn_follower *follower)
{
    if (follower->now_ns < follower->tick_ns)
        return;
    follower->tick_ns = follower->now_ns + LGN_COPY_TICK_NS;
    for (struct lgn_link *link = follower->paused.next, *next; link != &follower->paused;
         link = next) {
        next = link->next;
        if (copy_at(link)->due_ns <= follower->now_ns || follower->is_stopping)
            lgn_copy_wake(copy_at(link));
    }
}

static struct lgn_link *next_to_step(struct lgn_follower *follower)
{
    if (follower->changes >= CHANGES_MAX || (follower->is_listing && !follower->is_stopping))
        return NULL;
    if (!lgn_link_is_empty(&follower->ready))
        return follower->ready.next;
    return !lgn_link_is_empty(&follower->queued) && lgn_follower_has_place(follower)
               ? follower->queued.next
               : NULL;
}

int lgn_follower_poll(struct lgn_follower *follower, int64_t now_ns)
{
    follower->now_ns = now_ns;
    int work = lgn_copies_collect(follower);
    resume_paused(follower);
    int steps = 0;
    for (struct lgn_link *link; steps < STEPS_PER_POLL && (link = next_to_step(follower));
         steps++) {
        lgn_link_remove(link);
        lgn_copy_step(copy_at(link));
    }
    work += steps + rewind_ids(follower);
    if (atomic_load(&follower->intake.has_failed))
        lgn_outcome_note(&follower->failure, lgn_outcome_raise(&follower->intake.failure));
    if (follower->outbox.has_failed)
        lgn_outcome_note(&follower->failure, lgn_fail_no_memory());
    if (follower->is_complete || follower->listings == 0 || follower->first_left > 0 ||
        follower->rewind_id >= 0 || follower->is_stopping || follower->failure.error)
        return work;
    follower->is_complete = true;
    lgn_copy_queue_add(&follower->outbox, (struct lgn_copy_message){.type = LGN_COPY_COMPLETE},
                       (struct lgn_span){0});
    return work + 1;
}

int64_t lgn_follower_due_ns(const struct lgn_follower *follower)
{
    return lgn_link_is_empty(&follower->paused) ? INT64_MAX : follower->tick_ns;
}

bool lgn_follower_is_settled(const struct lgn_follower *follower)
{
    return follower->copies.count == 0 && follower->changes == 0 &&
           (follower->is_stopping || (follower->is_complete && !follower->is_listing));
}

void lgn_follower_open(struct lgn_follower *follower)
{
    lgn_intake_init(&follower->intake);
    lgn_link_init(&follower->ready);
    lgn_link_init(&follower->paused);
    lgn_link_init(&follower->queued);
    follower->rewind_id = follower->adopted_id = follower->problem_id = -1;
}

void lgn_follower_stop(struct lgn_follower *follower)
{
    if (follower->is_stopping)
        return;
    follower->is_stopping = true;
    follower->tick_ns = 0;
    while (!lgn_link_is_empty(&follower->queued))
        lgn_copy_wake(copy_at(follower->queued.next));
    struct lgn_copy *copy = NULL;
    LGN_MAP_EACH (copy, &follower->copies)
        if (!lgn_link_is_linked(&copy->link))
            lgn_copy_wake(copy);
}

void lgn_follower_close(struct lgn_follower *follower)
{
    LGN_ASSERT(follower->copies.count == 0 && follower->changes == 0);
    lgn_intake_close(&follower->intake);
    lgn_map_free(&follower->copies);
    lgn_copy_queue_free(&follower->outbox);
}
