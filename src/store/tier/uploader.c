#include "store/tier/uploader.h"

#include "base/file.h"
#include "base/random.h"
#include "store/tier/inherit.h"
#include "store/tier/survey.h"

/* With nothing to do it still looks at the bucket, so that a fault shows before there is. */
#define LOOK_INTERVAL_MAX_NS (30 * LGN_SECOND)
#define RETRY_MIN_NS (250 * LGN_MS)
#define TURN_NS (5 * LGN_SECOND)

enum { DOUBLINGS_MAX = 5, PUBLISHING_SHARE = 10 };

struct round {
    struct lgn_uploader *uploader;
    struct lgn_tier_situation situation;
    struct lgn_survey survey;
    bool has_looked, has_more;
    int64_t cost_ns; /* Of finding out what there is to do. */
};

void lgn_uploader_init(struct lgn_uploader *uploader, struct lgn_tier_state *state,
                       struct lgn_objects *objects)
{
    *uploader = (struct lgn_uploader){
        .state = state,
        .bucket = {.disk = state->disk, .objects = objects, .takes_over = state->config.takes_over},
        .offload = {.state = state, .bucket = &uploader->bucket, .run = lgn_random_seed()},
        .sweeper = {.bucket = &uploader->bucket, .delay_ns = state->config.delete_delay_ns}};
}

void lgn_uploader_free(struct lgn_uploader *uploader)
{
    lgn_sweeper_clear(&uploader->sweeper);
    lgn_extents_free(&uploader->offload.mismatched);
    lgn_bucket_free(&uploader->bucket);
}

/* Once in a round, before its first request. Returns 1 if it can go on, and 0 if not yet. */
static int look(struct round *round)
{
    struct lgn_uploader *uploader = round->uploader;
    const struct lgn_membership *own = &round->situation.membership;
    if (round->has_looked)
        return uploader->is_ready;
    /* A standby has to hear of a deletion well within its delay. */
    const int64_t interval_ns = lgn_min(uploader->sweeper.delay_ns / 4, LOOK_INTERVAL_MAX_NS);
    const int rc = round->situation.is_primary ? lgn_bucket_own(&uploader->bucket, own)
                                               : lgn_bucket_look(&uploader->bucket, own);
    uploader->is_ready = rc > 0 || (rc == 0 && !round->situation.is_primary && own->archive_id);
    uploader->look_ns = rc < 0 ? 0 : lgn_monotonic_ns() + interval_ns;
    round->has_looked = true;
    if (rc < 0) /* The standby, and other readers, may have been kept from the bucket as long. */
        lgn_sweeper_postpone(&uploader->sweeper);
    return rc < 0 ? rc : uploader->is_ready;
}

/* ---- Uploading ---- */

static bool is_unsent(const struct round *round, const struct lgn_listed_segment *listed)
{
    return listed->form == LGN_FORM_COMPRESSED && !listed->is_uploaded &&
           !lgn_registry_is_damaged(round->survey.disk, listed->id, listed->base);
}

static void note_progress(struct lgn_tier_state *state)
{
    pthread_mutex_lock(&state->lock);
    state->status.progress_ns = lgn_monotonic_ns();
    state->status.backlog_segments = lgn_max(state->status.backlog_segments - 1, 0);
    pthread_mutex_unlock(&state->lock);
}

static int send(struct round *round, const struct lgn_listed_segment *listed,
                const struct lgn_extents *offered, const struct lgn_hold *hold)
{
    struct lgn_offload *offload = &round->uploader->offload;
    int rc = lgn_offload_adopt(offload, offered, listed->id, listed->base);
    if (rc == 0 && round->situation.is_primary)
        rc = lgn_offload_upload(offload, hold, listed->id, listed->base);
    if (rc > 0)
        note_progress(offload->state);
    return rc;
}

static int send_all(struct round *round)
{
    const struct lgn_segment_list *segments = &round->survey.segments;
    const bool is_primary = round->situation.is_primary;
    size_t next = 0;
    while (next < segments->count && !is_unsent(round, &segments->items[next]))
        next++;
    int rc = next == segments->count ? 0 : is_primary ? look(round) : round->uploader->is_ready;
    if (rc <= 0)
        return rc;
    const struct lgn_tier_table *table = &round->uploader->bucket.table;
    const int64_t end_ns = lgn_monotonic_ns() + TURN_NS;
    struct lgn_hold hold;
    for (rc = lgn_hold_load(&hold, round->survey.disk); rc >= 0 && next < segments->count; next++) {
        if (is_unsent(round, &segments->items[next]))
            rc = send(round, &segments->items[next],
                      is_primary ? &table->set_aside : &table->uploaded, &hold);
        if (rc > 0 && (round->has_more = lgn_monotonic_ns() >= end_ns))
            break;
    }
    return rc;
}

/* ---- Evicting ---- */

static bool lacks_room(const struct lgn_tier_state *state)
{
    const int64_t free = state->config.min_free ? lgn_free_space(state->disk->path) : -1;
    return free >= 0 && free < state->config.min_free;
}

/* Returns 1 if its local copy is to go now, and 0 if not. */
static int is_due(struct round *round, const struct lgn_listed_segment *listed)
{
    const struct lgn_tier_state *state = round->uploader->state;
    const struct lgn_catalog_slot *slot = NULL;
    if (lacks_room(state))
        return 1;
    const int64_t began_ns = lgn_thread_cpu_ns();
    int rc =
        state->config.tier_after_ms < 0 ? 0 : lgn_survey_find(&round->survey, listed->id, &slot);
    if (rc > 0)
        rc = lgn_segment_is_older(state->disk, &round->situation.history, &slot->entry,
                                  listed->base, state->config.tier_after_ms);
    round->cost_ns += lgn_thread_cpu_ns() - began_ns;
    return rc;
}

/* The oldest recordings first, and each from its start. */
static int evict_all(struct round *round)
{
    struct lgn_uploader *uploader = round->uploader;
    const struct lgn_segment_list *segments = &round->survey.segments;
    const int64_t end_ns = lgn_monotonic_ns() + TURN_NS;
    int64_t young_id = -1;
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < segments->count && !uploader->state->is_closing; i++) {
        const struct lgn_listed_segment *listed = &segments->items[i];
        if (listed->form != LGN_FORM_COMPRESSED || listed->id == young_id ||
            !lgn_extents_find(&uploader->bucket.table.uploaded, listed->id, listed->base) ||
            (!round->situation.is_primary && !listed->is_uploaded) ||
            lgn_registry_is_damaged(round->survey.disk, listed->id, listed->base))
            continue;
        if ((rc = is_due(round, listed)) == 0)
            young_id = listed->id;
        else if (rc > 0 && (rc = look(round)) > 0)
            rc = lgn_offload_evict(&uploader->offload, listed->id, listed->base);
        if (rc > 0 && lgn_monotonic_ns() >= end_ns) {
            round->has_more = true;
            break;
        }
    }
    return rc;
}

/* ---- The primary ---- */

/* Snapshots take at most a tenth of the time, however large the catalog. */
static int publish(struct round *round, bool was_due)
{
    struct lgn_uploader *uploader = round->uploader;
    const int64_t began_ns = lgn_monotonic_ns();
    if (began_ns < uploader->publish_ns || (!was_due && !lgn_bucket_is_behind(&uploader->bucket)))
        return 0;
    int rc = look(round);
    const int64_t used_ns = lgn_thread_cpu_ns();
    if (rc > 0)
        rc = lgn_bucket_publish(&uploader->bucket, &round->situation.membership);
    uploader->publish_ns = lgn_monotonic_ns() + PUBLISHING_SHARE * (lgn_thread_cpu_ns() - used_ns);
    return rc;
}

/* Its failures are a problem of their own: uploads go on without the right to delete. */
static void sweep(struct round *round)
{
    struct lgn_uploader *uploader = round->uploader;
    struct lgn_tier_state *state = uploader->state;
    /* The newest snapshot would still have the garbage, which would then be passed over. */
    if (!uploader->is_ready || lgn_monotonic_ns() < uploader->sweep_ns ||
        lgn_bucket_is_behind(&uploader->bucket))
        return;
    int rc = lgn_sweeper_collect(&uploader->sweeper);
    if (rc >= 0 && (!lgn_sweeper_is_due(&uploader->sweeper) || look(round) <= 0))
        return;
    int64_t deleted = 0;
    if (rc >= 0)
        rc = lgn_sweeper_run(&uploader->sweeper, &round->situation.membership, &deleted);
    lgn_tier_count(state, &state->status.deleted_objects, deleted);
    lgn_tier_note(state, LGN_TIER_DELETING, rc);
    uploader->sweep_ns = rc < 0 ? lgn_monotonic_ns() + (RETRY_MIN_NS << DOUBLINGS_MAX) : 0;
}

static int run_as_primary(struct round *round, bool was_due)
{
    struct lgn_outcome outcome = {0};
    if (!round->situation.is_in_step)
        lgn_sweeper_postpone(&round->uploader->sweeper);
    /* What has been sent is published even if the rest cannot be, or a full disk would stay so. */
    lgn_outcome_note(&outcome, send_all(round));
    if (round->uploader->is_ready) {
        lgn_outcome_note(&outcome, publish(round, was_due));
        lgn_outcome_note(&outcome, evict_all(round));
    }
    if (!outcome.error)
        sweep(round);
    return lgn_outcome_raise(&outcome);
}

/* ---- The standby ---- */

/* An object that has gone already is damage, which a read of it reports. */
static int recall_extent(struct round *round, const struct lgn_extent *extent)
{
    struct lgn_uploader *uploader = round->uploader;
    struct lgn_extents dropped;
    struct lgn_outcome lost = {0};
    int rc = lgn_extent_less(&dropped, extent, &uploader->bucket.table);
    LGN_EXTENTS_EACH (each, &dropped, extent->id)
        for (int64_t base = each->from; rc >= 0 && base < each->to; base += each->segment_length)
            if ((rc = lgn_offload_recall(&uploader->offload, each->id, base)) == -EBADMSG)
                rc = lgn_outcome_note(&lost, rc) ? 0 : rc;
    lgn_extents_free(&dropped);
    return rc < 0 ? rc : lgn_outcome_raise(&lost);
}

/* Until it is in step, what the primary has dropped is mostly what it is about to delete too. */
static int recall_all(struct round *round)
{
    if (!round->has_looked || !round->uploader->is_ready || !round->situation.is_in_step ||
        round->uploader->bucket.head.sequence == 0)
        return 0;
    struct lgn_tier_table table;
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, lgn_registry_copy(round->survey.disk, &table));
    for (size_t i = 0; i < table.uploaded.count && (!outcome.error || outcome.error == -EBADMSG);
         i++)
        lgn_outcome_note(&outcome, recall_extent(round, &table.uploaded.items[i]));
    lgn_tier_table_free(&table);
    return lgn_outcome_raise(&outcome);
}

static int run_as_standby(struct round *round)
{
    struct lgn_uploader *uploader = round->uploader;
    struct lgn_outcome outcome = {0};
    uploader->bucket.changes = 0;
    (void)lgn_sweeper_collect(&uploader->sweeper);
    lgn_sweeper_clear(&uploader->sweeper);
    lgn_tier_note(uploader->state, LGN_TIER_DELETING, 0);
    lgn_outcome_note(&outcome, recall_all(round));
    lgn_outcome_note(&outcome, send_all(round));
    if (uploader->is_ready)
        lgn_outcome_note(&outcome, evict_all(round));
    return lgn_outcome_raise(&outcome);
}

/* ---- Rounds ---- */

static int run_round(struct round *round)
{
    struct lgn_uploader *uploader = round->uploader;
    const bool is_primary = round->situation.is_primary;
    const bool is_look_due = lgn_monotonic_ns() >= uploader->look_ns ||
                             (is_primary && uploader->is_ready && !uploader->bucket.changes);
    int rc = is_look_due ? look(round) : 0;
    const int64_t began_ns = lgn_thread_cpu_ns();
    if (rc < 0 || (rc = lgn_segment_list_make(&round->survey.segments, round->survey.disk)) < 0)
        return rc;
    round->cost_ns = lgn_thread_cpu_ns() - began_ns;
    return is_primary ? run_as_primary(round, is_look_due) : run_as_standby(round);
}

void lgn_uploader_run(struct lgn_uploader *uploader)
{
    struct lgn_tier_state *state = uploader->state;
    for (bool has_more = lgn_monotonic_ns() >= uploader->due_ns; has_more;) {
        struct round round = {.uploader = uploader, .survey.disk = state->disk};
        /* A moved directory has no member id until its new one has been saved. */
        if (!lgn_tier_read_situation(state, &round.situation) ||
            !round.situation.membership.member_id)
            return;
        lgn_tier_note_step(state, LGN_UPLOADER_BEGINS);
        const int rc = run_round(&round);
        /* A fault is over only once the store has been asked again. */
        if (rc < 0 || round.has_looked)
            lgn_tier_note(state, LGN_TIER_UPLOADING, rc);
        lgn_tier_note_step(state, LGN_UPLOADER_RESTS);
        lgn_survey_free(&round.survey);
        uploader->failures = rc < 0 ? uploader->failures + 1 : 0;
        uploader->look_ns = rc < 0 ? 0 : uploader->look_ns;
        uploader->due_ns = lgn_tier_next_look_ns(round.cost_ns);
        if (rc < 0)
            uploader->due_ns += RETRY_MIN_NS << lgn_min(uploader->failures - 1, DOUBLINGS_MAX);
        has_more = rc >= 0 && round.has_more;
    }
    struct lgn_object_cache *cache = NULL;
    if (lgn_registry_connect(state->disk, NULL, &cache) >= 0)
        lgn_object_cache_trim(cache);
}
