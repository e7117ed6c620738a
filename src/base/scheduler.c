#include "base/scheduler.h"

#include "base/assert.h"

enum { MEMBERS_PER_PHASE = 32, MEMBERS_WITHOUT_REST = 1024 };

static struct lgn_scheduled *member_at(struct lgn_link *link)
{
    return LGN_CONTAINER_OF(link, struct lgn_scheduled, link);
}

void lgn_scheduler_init(struct lgn_scheduler *scheduler, struct lgn_scheduler_policy policy)
{
    *scheduler = (struct lgn_scheduler){.policy = policy};
    lgn_link_init(&scheduler->busy);
    lgn_link_init(&scheduler->quiet);
}

static int first_phase_with_room(const struct lgn_scheduler *scheduler)
{
    const int64_t rounds = scheduler->count / MEMBERS_PER_PHASE / LGN_SCHEDULER_PHASES + 1;
    int phase = 0;
    while (scheduler->phase_counts[phase] >= rounds * MEMBERS_PER_PHASE)
        phase++;
    return phase;
}

void lgn_scheduler_add(struct lgn_scheduler *scheduler, struct lgn_scheduled *member,
                       int64_t now_ns)
{
    LGN_ASSERT(!lgn_link_is_linked(&member->link));
    member->phase = first_phase_with_room(scheduler);
    member->promoted_ns = now_ns;
    member->is_busy = true;
    lgn_link_append(&scheduler->busy, &member->link);
    scheduler->phase_counts[member->phase]++;
    scheduler->count++;
}

void lgn_scheduler_remove(struct lgn_scheduler *scheduler, struct lgn_scheduled *member)
{
    if (!lgn_link_is_linked(&member->link))
        return;
    lgn_link_remove(&member->link);
    scheduler->quiet_count -= !member->is_busy;
    scheduler->phase_counts[member->phase]--;
    scheduler->count--;
    LGN_ASSERT(0 <= scheduler->quiet_count && scheduler->quiet_count <= scheduler->count);
}

static void requeue(struct lgn_scheduler *scheduler, struct lgn_scheduled *member, bool is_busy)
{
    lgn_link_remove(&member->link);
    lgn_link_append(is_busy ? &scheduler->busy : &scheduler->quiet, &member->link);
    scheduler->quiet_count += member->is_busy - is_busy;
    member->is_busy = is_busy;
}

void lgn_scheduler_promote(struct lgn_scheduler *scheduler, struct lgn_scheduled *member,
                           int64_t now_ns)
{
    member->promoted_ns = now_ns;
    if (!member->is_busy && lgn_link_is_linked(&member->link))
        requeue(scheduler, member, true);
}

static int64_t rest_end(const struct lgn_scheduler *scheduler, int64_t count, int64_t now_ns)
{
    const int64_t rest_ns = (count - MEMBERS_WITHOUT_REST) * scheduler->policy.rest_ns;
    return rest_ns > 0 ? now_ns + rest_ns : 0;
}

/* Here and below, a member is not touched after its step, which may have freed it. */
static int run_busy(struct lgn_scheduler *scheduler, struct lgn_time now)
{
    if (now.ns < scheduler->busy_rest_end_ns)
        return 0;
    int work = 0;
    struct lgn_link *link = scheduler->busy.next;
    int64_t left = scheduler->count - scheduler->quiet_count;
    scheduler->busy_rest_end_ns = rest_end(scheduler, left, now.ns);
    for (; left > 0; left--) {
        LGN_ASSERT(link != &scheduler->busy);
        struct lgn_scheduled *member = member_at(link);
        link = link->next;
        if (now.ns - member->promoted_ns > scheduler->policy.quiet_after_ns)
            requeue(scheduler, member, false);
        work += member->step(member, now);
    }
    return work;
}

int lgn_scheduler_run(struct lgn_scheduler *scheduler, struct lgn_time now)
{
    const struct lgn_scheduler_policy *policy = &scheduler->policy;
    int64_t turns = scheduler->quiet_count;
    int work = run_busy(scheduler, now);
    if (scheduler->is_before_sleep && scheduler->watches_quiet) {
        scheduler->quiet_rest_end_ns = rest_end(scheduler, turns, now.ns);
    } else if (turns > policy->quiet_turns_min && (work > 0 || !policy->steps_all_when_idle)) {
        const int64_t earned = (now.ns - scheduler->passed_ns) / policy->quiet_turn_ns;
        turns = lgn_min(turns, lgn_max(earned, policy->quiet_turns_min));
    }
    for (; turns > 0; turns--) {
        LGN_ASSERT(!lgn_link_is_empty(&scheduler->quiet));
        struct lgn_scheduled *member = member_at(scheduler->quiet.next);
        requeue(scheduler, member, false);
        work += member->step(member, now);
    }
    scheduler->passed_ns = now.ns;
    if (work > 0)
        scheduler->is_before_sleep = false;
    return work;
}

static void watch_each(struct lgn_link *list, struct lgn_sleeper *sleeper)
{
    for (struct lgn_link *link = list->next; link != list; link = link->next)
        member_at(link)->watch(member_at(link), sleeper);
}

int64_t lgn_scheduler_watch(struct lgn_scheduler *scheduler, struct lgn_sleeper *sleeper)
{
    scheduler->is_before_sleep = true;
    const bool watches_busy = scheduler->passed_ns >= scheduler->busy_rest_end_ns;
    scheduler->watches_quiet = scheduler->passed_ns >= scheduler->quiet_rest_end_ns;
    if (watches_busy)
        watch_each(&scheduler->busy, sleeper);
    if (scheduler->watches_quiet)
        watch_each(&scheduler->quiet, sleeper);
    return lgn_min(watches_busy ? INT64_MAX : scheduler->busy_rest_end_ns,
                   scheduler->watches_quiet ? INT64_MAX : scheduler->quiet_rest_end_ns);
}

int64_t lgn_scheduled_next_due(const struct lgn_scheduled *member, int64_t now_ns,
                               int64_t period_ns)
{
    const int64_t phase_ns = member->phase * (period_ns / LGN_SCHEDULER_PHASES);
    return now_ns + period_ns - (now_ns + period_ns - phase_ns) % period_ns;
}
