/* The operator, who does one thing at a time, while the faults do not wait. All of it excuses the
 * clients' failures. */
#include "sim/system/pair/ledger.h"
#include "sim/system/servers.h"

/* For what must come about unaided, while no fault is under way. */
#define PATIENCE_NS (20 * LGN_SECOND)

struct promotion {
    uint64_t flags;
    int result;
};

static struct sim_site *standby(void)
{
    return sim_other(sim_pair.primary);
}

/* Fails once it has been called for too long with no fault about. */
static void keep_trying(int64_t *since_ns, const char *complaint)
{
    if (sim_world.faults_under_way > 1)
        *since_ns = sim.now_ns;
    *since_ns = lgn_max(*since_ns, sim_world.troubled_until_ns - SIM_RECOVERY_NS);
    sim_require(sim.now_ns - *since_ns < PATIENCE_NS, "%s", complaint);
    sim_sleep(sim_between(LGN_MS, 200 * LGN_MS));
}

static bool has_joined(uint32_t flags)
{
    const struct lgn_membership own = sim_durable_membership(standby());
    return own.part == LGN_PART_STANDBY && own.epoch.number == sim_pair.epoch &&
           (own.flags & flags) == flags;
}

static void await_standby(uint32_t flags)
{
    for (int64_t since_ns = sim.now_ns; !has_joined(flags);)
        keep_trying(&since_ns, flags ? "the standby never catches up"
                                     : "the other server never becomes the standby");
}

void sim_pair_await_whole(void)
{
    await_standby(LGN_MEMBER_IS_COMPLETE);
}

static void point_at_primary(struct sim_site *site)
{
    sim_trace("gives host %d --standby-of", site->host->number);
    lgn_format(site->standby_of, sizeof site->standby_of, "standby-of=%s:%d",
               sim_pair.primary->host->address, SIM_CONTROL_PORT);
}

/* ---- Promoting ---- */

static void note_promotion(struct sim_site *site, int64_t epoch)
{
    sim_trace("is told that host %d is the primary, at epoch %" PRId64, site->host->number, epoch);
    const struct lgn_membership own = sim_durable_membership(site);
    sim_require(epoch > sim_pair.epoch, "the epoch has not risen");
    sim_require(own.part == LGN_PART_PRIMARY && own.epoch.number == epoch,
                "a power cut would undo the promotion");
    sim_pair.deposed_ns[sim_index_of(sim_pair.primary)] = sim.now_ns;
    sim_pair.primary = site;
    sim_pair.epoch = epoch;
    sim_check_disk(site, true);
}

static void promote(void *argument)
{
    struct promotion *promotion = argument;
    struct sim_session session;
    if (sim_session_open(&session, sim_site_here())) {
        int64_t epoch = 0;
        sim_step("promotes it%s", promotion->flags ? ", without a handover if need be" : "");
        promotion->result = lgn_archive_promote(session.archive, promotion->flags, &epoch);
        if (sim_succeeds(&session, promotion->result, true))
            note_promotion(session.site, epoch);
    }
    sim_session_close(&session);
}

/* A try that has broken off may have left no primary, or made one, so there is no going back. */
bool sim_pair_promote(uint64_t flags)
{
    struct sim_site *site = standby();
    const bool had_caught_up = has_joined(LGN_MEMBER_IS_COMPLETE);
    sim_pair.deposed_ns[sim_index_of(site)] = 0;
    for (int64_t since_ns = sim.now_ns; sim_pair.primary != site;
         flags = LGN_PROMOTE_WITHOUT_HANDOVER) {
        struct promotion promotion = {.flags = flags};
        sim_run_on(site, "promote", promote, &promotion);
        sim_require(promotion.result != -ENODATA || !had_caught_up,
                    "a standby that had caught up cannot be promoted");
        if (promotion.result == -ENODATA)
            return false;
        if (sim_pair.primary != site)
            keep_trying(&since_ns, "the promotion never succeeds");
    }
    return true;
}

/* ---- What it does ---- */

static void replace_standby(void)
{
    struct sim_site *site = standby();
    const struct sim_site *backup = sim_one_in(2) ? sim_third_site() : NULL;
    const uint64_t seed = lgn_random_next(&sim.random);
    sim_trace("gives host %d %s", site->host->number, backup ? "the backup" : "an empty disk");
    sim_cut_power(site);
    sim_site_replace_disk(site, backup ? fake_disk_after_power_cut(backup->host->disk, seed)
                                       : fake_disk_new(seed));
    site->is_harmed |= backup && backup->is_harmed;
    sim_note_new_disk(site, backup);
    point_at_primary(site);
    sim_sleep(sim_between(LGN_MS, 2 * LGN_SECOND));
    sim_site_switch_on(site);
}

static void hand_over(void)
{
    sim_trace("hands over to host %d", standby()->host->number);
    if (!sim_pair_promote(0) || sim_one_in(2))
        return;
    point_at_primary(standby());
    if (!standby()->is_asked_to_stop && sim_one_in(2))
        sim_site_stop(standby());
}

/* While the primary is cut off, its own publishers give it a tail that the standby lacks. */
static void fail_over(void)
{
    struct sim_site *old = sim_pair.primary;
    bool *is_isolated = &sim.fabric.hosts[old->host->number].isolated;
    const bool goes_on = sim_one_in(3);
    sim_trace("loses host %d%s", old->host->number, goes_on ? ", which goes on alone" : "");
    if (goes_on || sim_one_in(2)) {
        *is_isolated = true;
        sim_sleep(sim_between(LGN_MS, 2 * LGN_SECOND));
    }
    if (!goes_on)
        sim_cut_power(old);
    const bool is_promoted = sim_pair_promote(LGN_PROMOTE_WITHOUT_HANDOVER);
    sim_sleep(sim_between(10 * LGN_MS, 4 * LGN_SECOND));
    sim_trace("has host %d back", old->host->number);
    *is_isolated = false;
    if (is_promoted && sim_one_in(6)) {
        replace_standby();
        return;
    }
    if (is_promoted && sim_one_in(2))
        point_at_primary(old);
    sim_site_switch_on(old);
}

static void await_activity(int64_t most)
{
    for (int64_t steps = sim_between(1, most); steps > 0; steps--)
        sim_wait(&sim_world.activity, sim.now_ns + 500 * LGN_MS);
    sim_sleep(sim_between(LGN_US, 8 * LGN_MS));
}

/* An impatient one goes on while the standby is still catching up. */
static void end_task(void)
{
    await_standby(sim_one_in(3) ? 0 : LGN_MEMBER_IS_COMPLETE);
    sim_trouble_end();
    if (sim_one_in(4))
        sim_sleep(SIM_RECOVERY_NS);
}

void sim_pair_operate(void *unused)
{
    sim_trouble_begin();
    if (sim_one_in(3))
        await_activity(32);
    point_at_primary(standby());
    sim_site_switch_on(standby());
    end_task();
    for (int64_t tasks = sim_below(4); tasks > 0; tasks--) {
        await_activity(32);
        sim_trouble_begin();
        const int64_t task = sim_below(6);
        (task < 3 ? fail_over : task < 5 ? hand_over : replace_standby)();
        end_task();
    }
    sim_pair.is_operator_done = true;
}
