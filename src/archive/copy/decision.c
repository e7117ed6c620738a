#include "archive/copy/decision.h"

#include <inttypes.h>

#include "archive/copy/receiving.h"
#include "base/log.h"

#define MIGRATION_PATIENCE_NS (600 * LGN_SECOND)

/* While it stops, a follower enters no more than this many new recordings in the catalog. */
enum { LAST_ADOPTIONS_MAX = 4096 };

static bool is_empty(const struct lgn_catalog_entry *entry)
{
    return entry->stop_position == entry->start_position;
}

/* ---- Making ---- */

static struct lgn_catalog_entry empty_entry(const struct lgn_copy *copy)
{
    struct lgn_catalog_entry entry = copy->wanted;
    if (lgn_entry_is_active(&entry))
        entry.stop_timestamp = entry.start_timestamp;
    return entry;
}

static void make(struct lgn_copy *copy, enum lgn_change_kind kind)
{
    lgn_store_note_cut(copy->follower->store, copy->id, 0);
    lgn_copy_take_events(copy, copy->wanted.start_position);
    lgn_copy_submit(copy, (struct lgn_change){.kind = kind, .entry = empty_entry(copy)}, NULL);
}

/* Whether the id comes after all that the catalog has, or is about to have. If so, it is taken. */
static bool take_id(struct lgn_copy *copy)
{
    struct lgn_follower *follower = copy->follower;
    if (follower->changes == 0)
        follower->adopted_id = -1;
    if (copy->id < lgn_store_next_id(follower->store) || copy->id <= follower->adopted_id)
        return false;
    follower->adopted_id = copy->id;
    return true;
}

static void create(struct lgn_copy *copy)
{
    make(copy, take_id(copy) ? LGN_CHANGE_ADOPT : LGN_CHANGE_INSERT);
}

/* ---- Taking away ---- */

static bool is_being_read(struct lgn_copy *copy, bool is_patient)
{
    struct lgn_follower *follower = copy->follower;
    if (!follower->ops->is_read || !follower->ops->is_read(follower, copy->id, INT64_MAX, false))
        return false;
    if (!is_patient || !lgn_copy_waits(copy, LGN_COPY_REPLAY_PATIENCE_NS)) {
        follower->ops->is_read(follower, copy->id, INT64_MAX, true);
        lgn_copy_pause(copy, 0);
    }
    return true;
}

/* Whether that copy has yet to get frames that are here now, in `local`. */
static bool is_to_take_over(const struct lgn_copy *other, const struct lgn_catalog_entry *local)
{
    const struct lgn_catalog_entry *wanted = &other->wanted;
    const int64_t from = lgn_max(wanted->start_position, local->start_position);
    const int64_t to = lgn_min(other->end, local->stop_position);
    if (other->id == local->id || lgn_copy_is_gone(other) || from >= to ||
        wanted->stream_id != local->stream_id || wanted->initial_term_id != local->initial_term_id)
        return false;
    const struct lgn_catalog_entry *held = lgn_store_find(other->follower->store, other->id);
    if (!held || held->start_position > from)
        return true;
    if (!lgn_entry_is_active(held))
        return held->stop_position < to;
    return !other->attempt || atomic_load(&other->attempt->incoming.durable) < to;
}

/* A migration empties one recording into another, whose copy must have the frames first. One that
 * is itself waiting is not waited for, so that no two wait for each other. */
static bool awaits_migration(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_copy *other = NULL;
    LGN_MAP_EACH (other, &copy->follower->copies)
        if (!other->awaits_migration && is_to_take_over(other, local))
            return copy->awaits_migration = lgn_copy_waits(copy, MIGRATION_PATIENCE_NS);
    return copy->awaits_migration = false;
}

static void on_cut(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_copy *copy = context;
    struct lgn_follower *follower = copy->follower;
    if (!lgn_copy_end_change(copy, result))
        return;
    copy->unsynced = -1;
    if (change->sets_aside && follower->ops->cut)
        follower->ops->cut(follower);
}

static void truncate_to(struct lgn_copy *copy, const struct lgn_catalog_entry *local,
                        int64_t position, bool sets_aside)
{
    struct lgn_follower *follower = copy->follower;
    lgn_copy_end_attempt(copy);
    if (is_being_read(copy, false))
        return;
    if (sets_aside) {
        follower->set_aside_bytes += local->stop_position - position;
        lgn_log(LGN_LOG_WARNING,
                "%srecording %" PRId64 " parts from its source at position %" PRId64
                ", so the %" PRId64 " bytes that follow here are set aside in %s/%s",
                follower->log_prefix, copy->id, position, local->stop_position - position,
                lgn_store_disk(follower->store)->path, LGN_SET_ASIDE_DIRECTORY);
    } else {
        lgn_log(LGN_LOG_INFO,
                "%sdeleting recording %" PRId64 " from position %" PRId64 " to %" PRId64 ", %s",
                follower->log_prefix, copy->id, position, local->stop_position,
                copy->unsynced < 0 ? "as its source has" : "to copy it again after a failed sync");
    }
    lgn_store_note_cut(follower->store, copy->id, position);
    lgn_copy_submit(copy,
                    (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE,
                                        .position = position,
                                        .sets_aside = sets_aside},
                    on_cut);
}

/* For what the source lacks, where it has not merely grown too old. */
static void cut(struct lgn_copy *copy, const struct lgn_catalog_entry *local, int64_t position)
{
    struct lgn_follower *follower = copy->follower;
    const bool is_explained =
        !lgn_copy_is_gone(copy) && lgn_entries_are_related(local, &copy->wanted) &&
        lgn_store_explains_cut(follower->store, copy->id, copy->events, position);
    const int64_t replicated = lgn_store_replicated(follower->store, local);
    if (is_explained && position == local->start_position && awaits_migration(copy, local)) {
        lgn_copy_end_attempt(copy);
        return;
    }
    if (is_explained || follower->is_snapshot || position >= replicated) {
        truncate_to(copy, local, position,
                    !is_explained || follower->has_own_tail ||
                        !lgn_copy_may_prune(copy, local, position));
        return;
    }
    lgn_outcome_note(&follower->failure,
                     lgn_fail(-ENOTRECOVERABLE,
                              "it lacks positions %" PRId64 " to %" PRId64 " of recording %" PRId64
                              ", which were confirmed as replicated and are here; to keep them, "
                              "stop it and promote this server, or else start this one on an "
                              "empty directory",
                              position, replicated, copy->id));
    lgn_copy_pause(copy, LGN_SECOND);
}

/* Before what the source has deleted goes here too: it cannot have meant what it never had. Returns
 * true if there is any such. */
static bool set_own_tail_aside(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const int64_t replicated = lgn_copy_may_have_own_head(copy, local)
                                   ? local->start_position
                                   : lgn_store_replicated(copy->follower->store, local);
    if (!copy->follower->has_own_tail || replicated >= local->stop_position)
        return false;
    truncate_to(copy, local, replicated, true);
    return true;
}

static void purge(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_follower *follower = copy->follower;
    if (copy->flags & LGN_COPY_PURGED && !lgn_entries_are_related(local, &copy->wanted) &&
        !is_empty(local)) {
        cut(copy, local, local->start_position);
        return;
    }
    if (awaits_migration(copy, local) || set_own_tail_aside(copy, local) ||
        is_being_read(copy, true))
        return;
    follower->deleted_recordings++;
    lgn_log(LGN_LOG_INFO,
            "%sdeleting recording %" PRId64 ", positions %" PRId64 " to %" PRId64
            ", which its source does not have",
            follower->log_prefix, copy->id, local->start_position, local->stop_position);
    lgn_copy_submit(copy,
                    copy->flags & LGN_COPY_PURGED ? (struct lgn_change){.kind = LGN_CHANGE_ADOPT,
                                                                        .entry = copy->wanted,
                                                                        .is_purged = true}
                                                  : (struct lgn_change){.kind = LGN_CHANGE_PURGE},
                    NULL);
}

/* For an id that the source had not yet given out when it was first listed. */
static void disown(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    if (!is_empty(local))
        cut(copy, local, local->start_position);
    else if (!is_being_read(copy, false))
        lgn_copy_submit(copy, (struct lgn_change){.kind = LGN_CHANGE_PURGE}, NULL);
}

/* Both sides of a fork can have purged a recording with the id, each as it had it. */
static bool has_purged_another(const struct lgn_copy *copy)
{
    const struct lgn_catalog_entry *own = lgn_store_purged_from(copy->follower->store, copy->id);
    return own && own->id == copy->id && memcmp(own, &copy->wanted, LGN_ENTRY_FIXED) != 0;
}

static void when_gone(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_follower *follower = copy->follower;
    if (local && lgn_copy_may_prune(copy, local, local->start_position)) {
        purge(copy, local);
        return;
    }
    if (!local && copy->flags & LGN_COPY_PURGED) {
        if (!follower->is_snapshot && has_purged_another(copy)) {
            make(copy, LGN_CHANGE_INSERT); /* Which is then purged as the source's. */
            return;
        }
        lgn_copy_take_listed_events(copy);
        if (take_id(copy)) {
            lgn_copy_submit(copy,
                            (struct lgn_change){
                                .kind = LGN_CHANGE_ADOPT, .entry = copy->wanted, .is_purged = true},
                            NULL);
            return;
        }
    }
    lgn_copy_free(copy);
}

/* ---- Where they agree ---- */

static void ask(struct lgn_copy *copy, int64_t position, int64_t end, uint32_t flags)
{
    struct lgn_copy_attempt *attempt = lgn_copy_begin_attempt(copy);
    if (!attempt)
        return;
    attempt->incoming.is_earlier = flags & LGN_COPY_EARLIER;
    lgn_copy_send(copy,
                  (struct lgn_copy_message){
                      .type = LGN_COPY_ASK, .flags = flags, .position = position, .end = end});
}

static void ask_at(struct lgn_copy *copy, int64_t position, uint32_t flags)
{
    ask(copy, position, copy->follower->is_snapshot ? copy->end : INT64_MAX, flags);
}

/* Returns true if it has begun something. */
static bool match_start(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    if (lgn_copy_lacks_earlier(copy, local)) {
        ask(copy, copy->wanted.start_position, local->start_position, LGN_COPY_EARLIER);
        return true;
    }
    if (!lgn_copy_tidy(copy, local, local->stop_position))
        return false;
    lgn_copy_end_attempt(copy);
    return true;
}

static bool is_same(const struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    return !lgn_copy_is_open(copy) &&
           lgn_copy_entry_digest(local) == lgn_copy_entry_digest(&copy->wanted);
}

static void finish(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_follower *follower = copy->follower;
    if (match_start(copy, local))
        return;
    if (local->stop_position == copy->end)
        lgn_copy_take_events(copy, copy->end);
    if (!lgn_copy_is_open(copy) && local->stop_position == copy->end && !is_same(copy, local)) {
        lgn_copy_end_attempt(copy);
        lgn_copy_submit(
            copy, (struct lgn_change){.kind = LGN_CHANGE_RELABEL, .entry = copy->wanted}, NULL);
        return;
    }
    lgn_copy_note_held(copy, local->stop_position);
    if (!follower->is_snapshot && copy->replicated < local->stop_position)
        lgn_copy_send(copy, (struct lgn_copy_message){.type = LGN_COPY_HAS,
                                                      .run_id = lgn_copy_entry_digest(local)});
    if (!follower->is_snapshot)
        lgn_store_keep_replicated(follower->store, copy->id);
    lgn_copy_free(copy);
}

static void pass_damage(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_follower *follower = copy->follower;
    const int64_t next = copy->attempt->answer.next;
    const int rc =
        follower->ops->confirm_damage ? follower->ops->confirm_damage(follower, &copy->wanted) : 0;
    if (rc < 0) {
        lgn_copy_end_attempt(copy);
        lgn_copy_fail(copy, rc);
    } else {
        lgn_copy_pad(copy, local, follower->is_snapshot ? lgn_min(next, copy->end) : next);
    }
}

static void when_agreed(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_copy_message *answer = &copy->attempt->answer;
    /* What ends before this copy's start could never be joined to it. */
    const bool is_short = copy->flags & LGN_COPY_UNFINISHED && copy->end >= local->start_position;
    const bool may_lag = copy->follower->is_snapshot && answer->position >= copy->end &&
                         (lgn_copy_is_open(copy) || is_short) && !copy->has_parted;
    if (answer->position < local->stop_position && !may_lag)
        cut(copy, local, lgn_max(answer->position, local->start_position));
    else if (local->stop_position >= copy->end && !lgn_copy_is_live(copy))
        finish(copy, local);
    else if (match_start(copy, local))
        return;
    else if (answer->next > answer->position)
        pass_damage(copy, local);
    else
        lgn_copy_receive(copy, local);
}

/* ---- Comparing ---- */

static void probe(struct lgn_job *job)
{
    struct lgn_copy_attempt *attempt = LGN_CONTAINER_OF(job, struct lgn_copy_attempt, job);
    const struct lgn_copy_message *answer = &attempt->answer;
    lgn_outcome_note(&attempt->outcome,
                     lgn_store_probe(attempt->copy->follower->store, &attempt->incoming.entry,
                                     answer->position, answer->probe.run_id == 0, &attempt->probe));
}

static void on_probed(struct lgn_job *job)
{
    struct lgn_copy_attempt *attempt = LGN_CONTAINER_OF(job, struct lgn_copy_attempt, job);
    attempt->state = LGN_ATTEMPT_PROBED;
    lgn_copy_wake(attempt->copy);
}

static void when_answered(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_copy_attempt *attempt = copy->attempt;
    const int64_t position = attempt->answer.position;
    if (attempt->answer.flags & LGN_COPY_UNKNOWN) {
        lgn_copy_end_attempt(copy);
        lgn_copy_pause(copy, 0);
    } else if (attempt->incoming.is_earlier) {
        lgn_copy_receive_earlier(copy, local);
    } else if (position <= local->start_position) {
        when_agreed(copy, local);
    } else if (position <= copy->wanted.start_position) {
        /* Nothing is left to compare, so only what was replicated is known to have been there. */
        if (lgn_store_replicated(copy->follower->store, local) >= position ||
            !set_own_tail_aside(copy, local))
            when_agreed(copy, local);
    } else {
        memcpy(&attempt->incoming.entry, local, LGN_ENTRY_FIXED);
        attempt->job = (struct lgn_job){.run = probe, .done = on_probed};
        attempt->state = LGN_ATTEMPT_PROBING;
        if (lgn_outcome_note(&attempt->outcome,
                             copy->follower->ops->submit(copy->follower, &attempt->job)) < 0)
            on_probed(&attempt->job);
    }
}

/* Damage on either side, or a gap in the copy, is no sign that they are of different messages. */
static bool digests_agree(const struct lgn_copy *copy)
{
    const struct lgn_probe *own = &copy->attempt->probe, *other = &copy->attempt->answer.probe;
    const struct lgn_missed *missed =
        lgn_store_missed_after(copy->follower->store, copy->id, own->from);
    return own->digest < 0 || other->digest < 0 || own->digest == other->digest ||
           (missed && missed->from < copy->attempt->answer.position);
}

static void when_probed(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_copy_message *answer = &copy->attempt->answer;
    const struct lgn_probe *own = &copy->attempt->probe, *other = &answer->probe;
    const bool are_known = own->run_id && other->run_id;
    if (!own->run_id && other->run_id && !(answer->flags & LGN_COPY_DIGEST)) {
        ask_at(copy, answer->position, LGN_COPY_DIGEST);
    } else if (are_known ? own->run_id == other->run_id : digests_agree(copy)) {
        when_agreed(copy, local);
    } else {
        copy->has_parted = true;
        const int64_t from = lgn_max(own->from, other->from);
        ask_at(copy, from < answer->position ? from : own->from, 0);
    }
}

/* ---- From the listing alone ---- */

static void when_left_behind(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    if (lgn_copy_may_prune(copy, local, local->start_position)) {
        if (!set_own_tail_aside(copy, local) && !is_being_read(copy, true))
            truncate_to(copy, local, local->start_position, false);
    } else if (lgn_copy_begin_attempt(copy)) {
        lgn_copy_pad(copy, local, copy->wanted.start_position);
    }
}

static void compare(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_catalog_entry *wanted = &copy->wanted;
    const bool is_related = lgn_entries_are_related(local, wanted);
    copy->has_parted = false;
    if (is_empty(local) && (!is_related || local->start_position != wanted->start_position)) {
        if (!is_being_read(copy, false))
            make(copy, LGN_CHANGE_REPLACE);
    } else if (!is_related) {
        cut(copy, local, local->start_position);
    } else if (is_same(copy, local)) {
        finish(copy, local);
    } else if (local->stop_position < wanted->start_position) {
        when_left_behind(copy, local);
    } else {
        ask_at(copy, local->stop_position, 0);
    }
}

/* So that a server which is promoted now reports what it knows itself to lack. */
static void when_stopping(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    struct lgn_follower *follower = copy->follower;
    const bool is_wanted = !follower->is_snapshot && !lgn_copy_is_gone(copy) &&
                           follower->rewind_id < 0 && !follower->failure.error;
    if (is_wanted && !local && !copy->has_stopped && follower->copies.count <= LAST_ADOPTIONS_MAX) {
        copy->has_stopped = true;
        create(copy);
        return;
    }
    if (is_wanted && local && lgn_entries_are_related(local, &copy->wanted) &&
        local->stop_position < copy->end)
        lgn_store_note_unfinished(follower->store, copy->id, local->stop_position, copy->end,
                                  follower->heard_ms);
    lgn_copy_free(copy);
}

static void decide(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_follower *follower = copy->follower;
    const bool awaits_rewind = follower->rewind_id >= 0 && copy->id >= follower->rewind_id;
    if (local && copy->unsynced >= 0 && !copy->has_stopped) {
        copy->has_stopped = follower->is_stopping;
        truncate_to(copy, local, lgn_max(copy->unsynced, local->start_position), false);
    } else if (follower->is_stopping) {
        when_stopping(copy, local);
    } else if (awaits_rewind && local) {
        disown(copy, local);
    } else if (awaits_rewind && !(copy->flags & LGN_COPY_UNKNOWN)) {
        lgn_copy_pause(copy, 0);
    } else if (lgn_copy_is_gone(copy)) {
        when_gone(copy, local);
    } else if (!local) {
        create(copy);
    } else if (!(copy->flags & LGN_COPY_CHANGING)) { /* Else another listing follows. */
        compare(copy, local);
    }
}

/* Returns false if the attempt is over. */
static bool continue_attempt(struct lgn_copy *copy, const struct lgn_catalog_entry *local)
{
    const struct lgn_copy_attempt *attempt = copy->attempt;
    if (attempt->state == LGN_ATTEMPT_RECEIVING) {
        lgn_copy_keep_receiving(copy);
    } else if (attempt->state == LGN_ATTEMPT_RECEIVED) {
        lgn_copy_end_receiving(copy);
    } else if (attempt->state == LGN_ATTEMPT_PROBING) {
        return true;
    } else if (copy->follower->is_stopping || attempt->version != copy->version) {
        return false;
    } else if (attempt->outcome.error) {
        const int rc = lgn_outcome_raise(&attempt->outcome);
        lgn_copy_end_attempt(copy);
        lgn_copy_fail(copy, rc);
    } else if (attempt->state == LGN_ATTEMPT_ANSWERED) {
        when_answered(copy, local);
    } else if (attempt->state == LGN_ATTEMPT_PROBED) {
        when_probed(copy, local);
    }
    return true;
}

void lgn_copy_step(struct lgn_copy *copy)
{
    const struct lgn_catalog_entry *local = lgn_store_find(copy->follower->store, copy->id);
    if (copy->is_changing || (copy->attempt && continue_attempt(copy, local)))
        return;
    lgn_copy_end_attempt(copy);
    decide(copy, local);
}
