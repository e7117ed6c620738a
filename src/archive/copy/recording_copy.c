#include "archive/copy/recording_copy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/log.h"

/* For recordings that have stopped. Each takes descriptors at both ends. */
enum { PLACES_MAX = 64 };

static void move(struct lgn_copy *copy, struct lgn_link *queue)
{
    if (lgn_link_is_linked(&copy->link))
        lgn_link_remove(&copy->link);
    lgn_link_append(queue, &copy->link);
}

void lgn_copy_wake(struct lgn_copy *copy)
{
    move(copy, &copy->follower->ready);
}

void lgn_copy_pause(struct lgn_copy *copy, int64_t delay_ns)
{
    copy->due_ns = copy->follower->now_ns + delay_ns;
    move(copy, &copy->follower->paused);
}

bool lgn_copy_waits(struct lgn_copy *copy, int64_t patience_ns)
{
    if (copy->waiting_ns == 0)
        copy->waiting_ns = copy->follower->now_ns;
    if (copy->follower->now_ns - copy->waiting_ns >= patience_ns)
        return false;
    lgn_copy_pause(copy, 0);
    return true;
}

void lgn_copy_fail(struct lgn_copy *copy, int code)
{
    struct lgn_follower *follower = copy->follower;
    lgn_set_errmsg("cannot copy recording %" PRId64 ": %s", copy->id, lgn_errmsg());
    if (!follower->is_snapshot && !follower->problem.error)
        lgn_log(LGN_LOG_WARNING, "%s%s", follower->log_prefix, lgn_errmsg());
    if (!follower->problem.error)
        follower->problem_id = copy->id;
    lgn_outcome_note(follower->is_snapshot ? &follower->failure : &follower->problem, code);
    lgn_copy_pause(copy, LGN_SECOND);
}

/* ---- Changes ---- */

bool lgn_copy_end_change(struct lgn_copy *copy, int64_t result)
{
    copy->is_changing = false;
    copy->waiting_ns = 0;
    copy->follower->changes--;
    if (result < 0)
        lgn_copy_fail(copy, (int)result);
    else
        lgn_copy_wake(copy);
    return result >= 0;
}

static void on_changed(void *copy, const struct lgn_change *change, int64_t result)
{
    (void)change;
    lgn_copy_end_change(copy, result);
}

void lgn_copy_submit(struct lgn_copy *copy, struct lgn_change change, lgn_copy_handler *done)
{
    LGN_ASSERT(!copy->is_changing);
    change.id = copy->id;
    change.is_repeated = true;
    change.done = done ? done : on_changed;
    change.context = copy;
    copy->is_changing = true;
    copy->follower->changes++;
    const int rc = lgn_store_submit(copy->follower->store, &change);
    if (rc < 0)
        change.done(copy, &change, rc);
}

static int64_t held_from(struct lgn_follower *follower, const struct lgn_catalog_entry *local,
                         int64_t from, int64_t to)
{
    return follower->ops->held_from ? follower->ops->held_from(follower, local, from, to) : to;
}

bool lgn_copy_may_prune(const struct lgn_copy *copy, const struct lgn_catalog_entry *local,
                        int64_t from)
{
    return copy->follower->prunes &&
           held_from(copy->follower, local, from, local->stop_position) == local->stop_position;
}

static bool trim(struct lgn_copy *copy, const struct lgn_catalog_entry *local, int64_t recorded)
{
    struct lgn_follower *follower = copy->follower;
    if (copy->wanted.start_position > recorded) {
        lgn_copy_pause(copy, 0);
        return true;
    }
    const int64_t start =
        held_from(follower, local, local->start_position, copy->wanted.start_position);
    if (start == local->start_position)
        return false;
    if (follower->ops->is_read && follower->ops->is_read(follower, copy->id, start, false)) {
        if (!lgn_copy_waits(copy, LGN_COPY_REPLAY_PATIENCE_NS)) {
            follower->ops->is_read(follower, copy->id, start, true);
            lgn_copy_pause(copy, 0);
        }
        return true;
    }
    const bool sets_aside = lgn_copy_may_have_own_head(copy, local);
    lgn_log(sets_aside ? LGN_LOG_WARNING : LGN_LOG_INFO,
            "%s%s recording %" PRId64 " from position %" PRId64 " to %" PRId64 ", %s",
            follower->log_prefix, sets_aside ? "setting aside" : "deleting", copy->id,
            local->start_position, start,
            sets_aside ? "which its source may never have had" : "as its source has");
    lgn_copy_submit(copy,
                    (struct lgn_change){.kind = LGN_CHANGE_PURGE_SEGMENTS,
                                        .position = start,
                                        .recorded = recorded,
                                        .sets_aside = sets_aside},
                    NULL);
    return true;
}

bool lgn_copy_tidy(struct lgn_copy *copy, const struct lgn_catalog_entry *local, int64_t recorded)
{
    const struct lgn_catalog_entry *wanted = &copy->wanted;
    if (!lgn_span_equals(local->original_channel, wanted->original_channel) ||
        !lgn_span_equals(local->stripped_channel, wanted->stripped_channel)) {
        lgn_copy_submit(
            copy, (struct lgn_change){.kind = LGN_CHANGE_UPDATE_CHANNEL, .entry = *wanted}, NULL);
        return true;
    }
    return copy->follower->prunes && wanted->start_position > local->start_position &&
           trim(copy, local, recorded);
}

/* ---- Attempts ---- */

void lgn_copy_send(struct lgn_copy *copy, struct lgn_copy_message message)
{
    message.id = copy->id;
    message.token = copy->attempt ? copy->attempt->incoming.token : 0;
    lgn_copy_queue_add(&copy->follower->outbox, message, (struct lgn_span){0});
}

struct lgn_copy_attempt *lgn_copy_begin_attempt(struct lgn_copy *copy)
{
    struct lgn_follower *follower = copy->follower;
    struct lgn_copy_attempt *attempt = copy->attempt;
    const bool needs_place = attempt ? attempt->has_place : !lgn_copy_is_live(copy);
    if (!attempt && needs_place && follower->places >= PLACES_MAX) {
        move(copy, &follower->queued);
        return NULL;
    }
    if (!attempt && !(attempt = malloc(sizeof *attempt))) {
        lgn_copy_fail(copy, lgn_fail_no_memory());
        return NULL;
    }
    follower->places += needs_place && !copy->attempt;
    *attempt = (struct lgn_copy_attempt){.copy = copy,
                                         .version = copy->version,
                                         .has_place = needs_place,
                                         .incoming.token = ++follower->next_token};
    return copy->attempt = attempt;
}

void lgn_copy_end_attempt(struct lgn_copy *copy)
{
    struct lgn_copy_attempt *attempt = copy->attempt;
    if (!attempt)
        return;
    LGN_ASSERT(attempt->state != LGN_ATTEMPT_PROBING && attempt->state != LGN_ATTEMPT_RECEIVING);
    lgn_copy_send(copy, (struct lgn_copy_message){.type = LGN_COPY_DONE});
    copy->follower->places -= attempt->has_place;
    free(attempt);
    copy->attempt = NULL;
}

bool lgn_follower_has_place(const struct lgn_follower *follower)
{
    return follower->places < PLACES_MAX;
}

/* ---- Progress ---- */

void lgn_copy_note_held(struct lgn_copy *copy, int64_t position)
{
    struct lgn_follower *follower = copy->follower;
    if (copy->first_end >= 0 && position >= copy->first_end) {
        copy->first_end = -1;
        follower->first_left--;
    }
    if (follower->problem_id == copy->id && position > 0)
        follower->problem.error = 0;
    if (follower->is_snapshot)
        return;
    lgn_store_raise_replicated(follower->store, copy->id, lgn_min(copy->replicated, position));
    if (follower->ops->replicated)
        follower->ops->replicated(follower, copy->id);
}

void lgn_copy_free(struct lgn_copy *copy)
{
    struct lgn_follower *follower = copy->follower;
    LGN_ASSERT(!copy->is_changing);
    lgn_copy_end_attempt(copy);
    if (lgn_link_is_linked(&copy->link))
        lgn_link_remove(&copy->link);
    if (follower->problem_id == copy->id)
        follower->problem.error = 0;
    follower->first_left -= copy->first_end >= 0 && !follower->is_stopping;
    lgn_map_remove(&follower->copies, copy->id);
    free(copy->body);
    free(copy);
}
