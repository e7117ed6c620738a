#include "archive/copy/receiving.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/log.h"

enum { EARLIER_FAILURES_MAX = 3, FRUITLESS_MAX = 20 };

static void wake_intake(struct lgn_follower *follower)
{
    if (follower->ops->wake_intake)
        follower->ops->wake_intake(follower);
}

static void hide(struct lgn_copy *copy)
{
    if (copy->follower->ops->hide)
        copy->follower->ops->hide(copy->follower, copy->id);
}

bool lgn_copy_lacks_earlier(const struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    return copy->wanted.start_position < local->start_position &&
           copy->earlier_failures < EARLIER_FAILURES_MAX;
}

/* Of what is deleted on both sides, a standby says what its primary says. As a deposed primary it
 * may have noted gaps in a copy that had none, or in frames that only it had. */
void lgn_copy_take_listed_events(struct lgn_copy *copy)
{
    struct lgn_follower *follower = copy->follower;
    const struct lgn_catalog_entry *local = lgn_store_find(follower->store, copy->id);
    const int64_t kept_start =
        lgn_min(local ? local->start_position : INT64_MAX,
                lgn_copy_is_gone(copy) ? INT64_MAX : copy->wanted.start_position);
    lgn_store_take_events(follower->store, copy->id, copy->events,
                          follower->is_snapshot ? 0 : kept_start);
}

void lgn_copy_take_events(struct lgn_copy *copy, int64_t end)
{
    struct lgn_follower *follower = copy->follower;
    lgn_copy_take_listed_events(copy);
    if (lgn_copy_is_open(copy) || end < copy->end)
        lgn_store_note_unfinished(follower->store, copy->id, end, copy->end, follower->heard_ms);
}

/* Whether the listing is still of the extension that the copy bears the marks of. While a change is
 * under way there, the events may tell of a truncation that the entry does not show yet. */
static bool is_as_listed(const struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_catalog_entry *wanted = &copy->wanted;
    return !lgn_copy_is_gone(copy) && !(copy->flags & LGN_COPY_CHANGING) &&
           lgn_entries_are_related(local, wanted) && local->session_id == wanted->session_id &&
           local->control_session_id == wanted->control_session_id &&
           local->correlation_id == wanted->correlation_id;
}

/* ---- Beginning ---- */

static void acknowledge(struct lgn_copy *copy, int64_t position)
{
    if (copy->attempt->incoming.is_earlier || copy->attempt->incoming.padding_end > 0)
        return;
    if (!copy->follower->is_snapshot)
        lgn_copy_send(copy,
                      (struct lgn_copy_message){.type = LGN_COPY_ACK,
                                                .position = lgn_min(position, copy->ack_limit)});
    lgn_copy_note_held(copy, position);
}

static void on_opened(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_copy *copy = context;
    struct lgn_follower *follower = copy->follower;
    struct lgn_incoming *incoming = &copy->attempt->incoming;
    if (!lgn_copy_end_change(copy, result)) {
        copy->earlier_failures += incoming->is_earlier && result != -ENOSPC;
        if (!incoming->is_earlier)
            hide(copy);
        lgn_copy_end_attempt(copy);
        return;
    }
    incoming->writer = change->writer;
    incoming->recorded = incoming->durable = copy->attempt->from;
    copy->attempt->state = LGN_ATTEMPT_RECEIVING;
    if (incoming->padding_end == 0)
        lgn_copy_send(copy, (struct lgn_copy_message){.type = LGN_COPY_SEND});
    /* That shows no progress yet, so whatever held it up may do so again. */
    const int problem = follower->problem.error;
    acknowledge(copy, copy->attempt->from);
    follower->problem.error = problem;
    lgn_mailbox_post(&follower->intake.arrivals, &incoming->node);
    wake_intake(follower);
}

void lgn_copy_receive(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_follower *follower = copy->follower;
    struct lgn_copy_attempt *attempt = copy->attempt;
    struct lgn_incoming *incoming = &attempt->incoming;
    memcpy(&incoming->entry, local, LGN_ENTRY_FIXED);
    incoming->entry.session_id = copy->wanted.session_id;
    incoming->run_id = attempt->answer.run_id;
    attempt->from = local->stop_position;
    const int rc = follower->ops->show ? follower->ops->show(follower, incoming, attempt->from) : 0;
    if (rc < 0) {
        lgn_copy_end_attempt(copy);
        lgn_copy_fail(copy, rc);
        return;
    }
    lgn_copy_take_events(copy, attempt->from);
    lgn_copy_submit(copy,
                    (struct lgn_change){.kind = LGN_CHANGE_EXTEND,
                                        .position = attempt->from,
                                        .entry = copy->wanted,
                                        .run_id = incoming->run_id},
                    on_opened);
}

void lgn_copy_pad(struct lgn_copy *copy, const struct lgn_catalog_entry *local, int64_t position)
{
    struct lgn_follower *follower = copy->follower;
    lgn_log(LGN_LOG_WARNING,
            "%srecording %" PRId64 " has a gap from position %" PRId64 " to %" PRId64
            ", which its source has %s",
            follower->log_prefix, copy->id, local->stop_position, position,
            position <= copy->wanted.start_position ? "deleted" : "lost to damage");
    follower->missed_bytes += position - local->stop_position;
    lgn_store_note(follower->store, &(struct lgn_gap_event){.kind = LGN_EVENT_MISSED,
                                                            .epoch_ms = follower->heard_ms,
                                                            .recording_id = copy->id,
                                                            .position = local->stop_position,
                                                            .other = position});
    if (lgn_copy_is_live(copy) && position > copy->replicated)
        copy->ack_limit = lgn_min(copy->ack_limit, local->stop_position);
    copy->attempt->incoming.padding_end = position;
    lgn_copy_receive(copy, local);
}

void lgn_copy_receive_earlier(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_copy_attempt *attempt = copy->attempt;
    memcpy(&attempt->incoming.entry, local, LGN_ENTRY_FIXED);
    attempt->incoming.entry.start_position = attempt->from = copy->wanted.start_position;
    lgn_copy_submit(
        copy, (struct lgn_change){.kind = LGN_CHANGE_WRITE_EARLIER, .position = attempt->from},
        on_opened);
}

/* ---- Meanwhile ---- */

void lgn_copy_keep_receiving(struct lgn_copy *copy)
{
    struct lgn_follower *follower = copy->follower;
    struct lgn_incoming *incoming = &copy->attempt->incoming;
    const struct lgn_catalog_entry *local = lgn_store_find(follower->store, copy->id);
    const bool is_related =
        !lgn_copy_is_gone(copy) && lgn_entries_are_related(local, &copy->wanted);
    if (follower->is_stopping || !is_related ||
        (!incoming->is_earlier && lgn_copy_lacks_earlier(copy, local))) {
        atomic_store(&incoming->must_end, true);
        atomic_fetch_add(&follower->intake.orders, 1);
        wake_intake(follower);
        return;
    }
    if (incoming->is_earlier || incoming->padding_end > 0)
        return;
    if (lgn_copy_is_live(copy) && is_as_listed(copy, local) &&
        atomic_load(&incoming->recorded) >= copy->first_end)
        lgn_copy_take_listed_events(copy);
    lgn_copy_tidy(copy, local, atomic_load(&incoming->recorded));
}

int lgn_copies_collect(struct lgn_follower *follower)
{
    struct lgn_intake *intake = &follower->intake;
    struct lgn_mailbox_node *departed =
        lgn_mailbox_is_empty(&intake->departures) ? NULL : lgn_mailbox_take(&intake->departures);
    struct lgn_mailbox_node *node =
        departed || !lgn_mailbox_is_empty(&intake->news) ? lgn_mailbox_take(&intake->news) : NULL;
    int work = 0;
    for (; node; work++) {
        struct lgn_copy_attempt *attempt =
            LGN_CONTAINER_OF(node, struct lgn_copy_attempt, incoming.news_node);
        node = node->next;
        atomic_store(&attempt->incoming.has_news, false);
        const bool was_first = attempt->copy->first_end >= 0;
        acknowledge(attempt->copy, atomic_load(&attempt->incoming.durable));
        if (was_first && attempt->copy->first_end < 0)
            lgn_copy_wake(attempt->copy);
    }
    for (; departed; departed = departed->next, work++) {
        struct lgn_copy_attempt *attempt =
            LGN_CONTAINER_OF(departed, struct lgn_copy_attempt, incoming.node);
        attempt->state = LGN_ATTEMPT_RECEIVED;
        lgn_copy_wake(attempt->copy);
    }
    return work;
}

/* ---- Ending ---- */

static void on_stopped(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_copy *copy = context;
    struct lgn_copy_attempt *attempt = copy->attempt;
    const bool is_fruitless =
        change->position == attempt->from && attempt->version == copy->version;
    hide(copy);
    copy->failures = is_fruitless ? copy->failures + 1 : 0;
    if (lgn_copy_end_change(copy, result) && !copy->follower->is_stopping) {
        if (attempt->outcome.error)
            lgn_copy_fail(copy, lgn_outcome_raise(&attempt->outcome));
        else if (copy->failures >= FRUITLESS_MAX)
            lgn_copy_fail(copy, lgn_fail(-EIO,
                                         "its source sends nothing from position %" PRId64
                                         "; run `longeron verify` there",
                                         attempt->from));
        else if (is_fruitless)
            lgn_copy_pause(copy, 0);
    }
    lgn_copy_end_attempt(copy);
}

static void stop(struct lgn_copy *copy, const struct lgn_writer_progress *progress)
{
    struct lgn_follower *follower = copy->follower;
    const struct lgn_incoming *incoming = &copy->attempt->incoming;
    const struct lgn_catalog_entry *local = lgn_store_find(follower->store, copy->id);
    const int64_t end = progress->recorded;
    if (progress->durable < end)
        copy->unsynced = progress->durable;
    if (lgn_copy_is_live(copy))
        copy->end = lgn_max(copy->end, lgn_max(incoming->reach, end));
    const bool is_listed = is_as_listed(copy, local) && end <= copy->end;
    if (is_listed)
        lgn_copy_take_events(copy, end);
    else
        lgn_store_note_unfinished(follower->store, copy->id, end, end, follower->heard_ms);
    const bool is_whole = is_listed && !lgn_copy_is_open(copy) && end == copy->end;
    lgn_copy_submit(copy,
                    (struct lgn_change){.kind = LGN_CHANGE_STOP,
                                        .writer = incoming->writer,
                                        .timestamp = is_whole ? copy->wanted.stop_timestamp
                                                              : lgn_max(follower->heard_ms,
                                                                        local->start_timestamp)},
                    on_stopped);
}

static void attach_earlier(struct lgn_copy *copy, const struct lgn_writer_progress *progress)
{
    const struct lgn_copy_attempt *attempt = copy->attempt;
    const struct lgn_catalog_entry *local = lgn_store_find(copy->follower->store, copy->id);
    const int64_t from = attempt->from, durable = progress->durable;
    const bool was_overtaken = attempt->version != copy->version || copy->follower->is_stopping;
    int rc = lgn_outcome_raise(&attempt->outcome);
    lgn_store_drop_writer(attempt->incoming.writer);
    lgn_copy_end_attempt(copy);
    if (durable == local->start_position) {
        lgn_copy_submit(
            copy, (struct lgn_change){.kind = LGN_CHANGE_ATTACH_EARLIER, .position = from}, NULL);
        return;
    }
    if (rc == 0 && !was_overtaken) {
        copy->earlier_failures++;
        rc = lgn_fail(-EIO,
                      "its source cannot read position %" PRId64 "; run `longeron verify` there",
                      durable);
    }
    if (rc < 0)
        lgn_copy_fail(copy, rc);
    else
        lgn_copy_wake(copy);
}

void lgn_copy_end_receiving(struct lgn_copy *copy)
{
    struct lgn_copy_attempt *attempt = copy->attempt;
    const struct lgn_incoming *incoming = &attempt->incoming;
    const struct lgn_writer_progress *progress = lgn_writer_progress(incoming->writer);
    /* Parcels can overtake the listing that says why they have ended. */
    if (incoming->listing > copy->follower->listings && !copy->follower->is_stopping) {
        lgn_copy_pause(copy, 0);
        return;
    }
    if (progress->error < 0)
        lgn_outcome_note(&attempt->outcome,
                         lgn_fail(progress->error, "%s", lgn_writer_error(incoming->writer)));
    if (incoming->is_earlier)
        attach_earlier(copy, progress);
    else
        stop(copy, progress);
}
