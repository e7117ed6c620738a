#include "store/tier/state.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "store/segments/registry.h"

#define LOOK_INTERVAL_MAX_NS (60 * LGN_SECOND)
#define REPEAT_NS (60 * LGN_SECOND)

bool lgn_tier_read_situation(struct lgn_tier_state *state, struct lgn_tier_situation *situation)
{
    pthread_mutex_lock(&state->lock);
    const bool has_one = state->has_situation;
    *situation = state->situation;
    pthread_mutex_unlock(&state->lock);
    return has_one && !state->is_closing;
}

void lgn_tier_count(struct lgn_tier_state *state, int64_t *total, int64_t amount)
{
    pthread_mutex_lock(&state->lock);
    *total += amount;
    pthread_mutex_unlock(&state->lock);
}

void lgn_tier_note_step(struct lgn_tier_state *state, enum lgn_uploader_step step)
{
    const int64_t now_ns = lgn_monotonic_ns();
    pthread_mutex_lock(&state->lock);
    state->status.working_ns = step == LGN_UPLOADER_RESTS ? 0 : now_ns;
    if (step == LGN_UPLOADER_BEGINS)
        state->status.answered_ns = now_ns;
    pthread_mutex_unlock(&state->lock);
}

void lgn_tier_note(struct lgn_tier_state *state, enum lgn_tier_job job, int result)
{
    static const char *const names[] = {"compression", "the tier", "deleting from the tier"};
    if (state->is_closing || result == -ECANCELED)
        return;
    const int64_t now_ns = lgn_monotonic_ns();
    struct lgn_tier_problem *problem = &state->status.problems[job];
    pthread_mutex_lock(&state->lock);
    const int before = problem->error;
    /* The text may name another segment each time. */
    const bool is_news =
        result < 0 && (result != before || now_ns - problem->logged_ns > REPEAT_NS);
    problem->error = (int)lgn_min(result, 0);
    problem->logged_ns = is_news ? now_ns : problem->logged_ns;
    lgn_format(problem->text, sizeof problem->text, "%s", result < 0 ? lgn_errmsg() : "");
    pthread_mutex_unlock(&state->lock);
    if (is_news)
        lgn_log(LGN_LOG_WARNING, "archive: %s is held up: %s", names[job], lgn_errmsg());
    else if (result >= 0 && before)
        lgn_log(LGN_LOG_INFO, "archive: %s goes on", names[job]);
}

int lgn_tier_note_damage(struct lgn_tier_state *state, int64_t id, int64_t base, int32_t length,
                         int64_t position)
{
    lgn_log(LGN_LOG_WARNING,
            "archive: the segment at %" PRId64 " of recording %" PRId64 " is left as it is: %s",
            base, id, lgn_errmsg());
    struct lgn_tier_status *status = &state->status;
    pthread_mutex_lock(&state->lock);
    if (position >= 0 && status->found_count < LGN_TIER_FOUND_MAX)
        status->found[status->found_count++] = (struct lgn_damage_note){id, position, -1};
    pthread_mutex_unlock(&state->lock);
    return lgn_registry_note_damage(state->disk, id, base, length);
}

int64_t lgn_thread_cpu_ns(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * LGN_SECOND + time.tv_nsec;
}

int64_t lgn_tier_next_look_ns(int64_t cost_ns)
{
    return lgn_monotonic_ns() + lgn_min(50 * cost_ns, LOOK_INTERVAL_MAX_NS);
}
