#include "archive/election/election.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "archive/election/campaign.h"
#include "archive/election/etcd.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"

#define LEASE_MAX_NS (600 * LGN_SECOND)
#define LOOK_INTERVAL_NS (200 * LGN_MS)
#define REFUSED_INTERVAL_NS LGN_SECOND /* Logins and handshakes cost etcd time. */
#define CLOSE_TIMEOUT_NS (900 * LGN_MS)
enum { RENEWALS_PER_LEASE = 4, CLOCK_MARGIN_DIVISOR = 50, ACTIONS_PER_ROUND_MAX = 8 };

struct lgn_election {
    struct lgn_etcd *etcd;
    int64_t lease_ns;
    void (*wake)(void *context);
    void *context;
    pthread_t thread;

    /* The thread's own. */
    int64_t renewed_ns;
    bool has_warned_of_lease;

    /* Under the lock, which is never held during a call. Only the thread writes the first two, so
     * it reads them freely. */
    struct lgn_campaign campaign;
    char failure[LGN_ELECTION_PROBLEM_MAX];
    struct lgn_candidacy candidacy;
    struct lgn_election_state state;
    bool has_new_candidacy, is_closing;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    atomic_bool has_changed;
};

/* The state is worked out with every change of either side, so it never suits an older candidacy.
 */
static void publish_and_unlock(struct lgn_election *election)
{
    struct lgn_election_state state;
    lgn_campaign_describe(&election->campaign, &election->candidacy,
                          lgn_etcd_prefix(election->etcd), &state);
    state.is_out_of_reach = *election->failure;
    if (state.is_out_of_reach)
        memcpy(state.problem, election->failure, sizeof state.problem);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): the padding is zeroed. */
    const bool has_changed = memcmp(&state, &election->state, sizeof state) != 0;
    if (has_changed) {
        memcpy(&election->state, &state, sizeof state);
        atomic_store_explicit(&election->has_changed, true, memory_order_relaxed);
    }
    const bool wakes = has_changed && !election->is_closing;
    pthread_mutex_unlock(&election->lock);
    if (wakes)
        election->wake(election->context);
}

static void end_lease(struct lgn_election *election)
{
    pthread_mutex_lock(&election->lock);
    lgn_campaign_on_lease_ended(&election->campaign);
    publish_and_unlock(election);
}

/* `until_ns` counts only once the keys have been read, which takes a quorum: a member of etcd that
 * has been deposed, and does not know, still renews leases. */
static int transact(struct lgn_election *election, json_t *request, int64_t until_ns)
{
    json_t *answer;
    struct lgn_election_keys keys;
    int rc = lgn_etcd_call(election->etcd, "kv/txn", request, &answer);
    if (rc == 0)
        rc = lgn_election_keys_decode(&keys, answer);
    json_decref(answer);
    if (rc == -ENOENT) {
        end_lease(election);
        return 0;
    }
    if (rc < 0)
        return rc;
    pthread_mutex_lock(&election->lock);
    lgn_campaign_on_keys(&election->campaign, &keys);
    election->campaign.lease_until_ns = lgn_max(election->campaign.lease_until_ns, until_ns);
    publish_and_unlock(election);
    return 0;
}

/* By an answer to a grant or a renewal. Returns 0 if the lease has ended. */
static int64_t lease_until_ns(const json_t *answer, int64_t asked_ns)
{
    const int64_t seconds = lgn_min(lgn_etcd_integer(answer, "TTL"), LEASE_MAX_NS / LGN_SECOND);
    if (seconds <= 0)
        return 0;
    return asked_ns + seconds * (LGN_SECOND - LGN_SECOND / CLOCK_MARGIN_DIVISOR);
}

static int grant(struct lgn_election *election)
{
    const int64_t asked_ns = lgn_time_since_boot().ns, seconds = election->lease_ns / LGN_SECOND;
    json_t *answer;
    const int rc =
        lgn_etcd_call(election->etcd, "lease/grant",
                      json_pack("{s:o}", "TTL", lgn_etcd_integer_json(seconds)), &answer);
    if (rc < 0)
        return rc;
    const int64_t granted = lgn_etcd_integer(answer, "TTL");
    if (granted > seconds && !election->has_warned_of_lease) {
        election->has_warned_of_lease = true;
        lgn_log(LGN_LOG_WARNING,
                "etcd grants no lease under %" PRId64 " s, so a failover takes that long; raise "
                "--etcd-lease, or lower etcd's --election-timeout",
                granted);
    }
    election->renewed_ns = asked_ns;
    pthread_mutex_lock(&election->lock);
    election->campaign.lease_id = lgn_etcd_integer(answer, "ID");
    election->campaign.lease_until_ns = lease_until_ns(answer, asked_ns);
    pthread_mutex_unlock(&election->lock);
    json_decref(answer);
    return 0;
}

static json_t *lease_request(const struct lgn_election *election)
{
    return json_pack("{s:o}", "ID", lgn_etcd_integer_json(election->campaign.lease_id));
}

static int revoke_lease(struct lgn_election *election)
{
    json_t *answer;
    const int rc = lgn_etcd_call(election->etcd, "lease/revoke", lease_request(election), &answer);
    json_decref(answer);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    end_lease(election);
    return 0;
}

/* Renews any lease that is due, and reads the keys. */
static int look(struct lgn_election *election)
{
    const int64_t now_ns = lgn_time_since_boot().ns;
    int64_t until_ns = 0;
    if (election->campaign.lease_id && !election->campaign.is_resigning &&
        now_ns - election->renewed_ns >=
            election->lease_ns / RENEWALS_PER_LEASE - LOOK_INTERVAL_NS) {
        json_t *answer;
        const int rc =
            lgn_etcd_call(election->etcd, "lease/keepalive", lease_request(election), &answer);
        if (rc < 0 && rc != -ENOENT)
            return rc;
        until_ns = lease_until_ns(answer, now_ns);
        json_decref(answer);
        if (until_ns == 0)
            end_lease(election);
    }
    const int rc =
        transact(election, lgn_election_keys_read(lgn_etcd_prefix(election->etcd)), until_ns);
    if (rc == 0 && until_ns)
        election->renewed_ns = now_ns;
    return rc;
}

static int run_round(struct lgn_election *election)
{
    int rc = look(election);
    for (int i = 0; rc == 0 && i < ACTIONS_PER_ROUND_MAX; i++) {
        struct lgn_election_keys wanted;
        pthread_mutex_lock(&election->lock);
        const enum lgn_campaign_action action =
            lgn_campaign_step(&election->campaign, &election->candidacy, &wanted);
        publish_and_unlock(election);
        switch (action) {
        case LGN_CAMPAIGN_WAIT:
            return 0;
        case LGN_CAMPAIGN_GRANT:
            rc = grant(election);
            break;
        case LGN_CAMPAIGN_WRITE:
            rc = transact(election,
                          lgn_election_keys_write(lgn_etcd_prefix(election->etcd),
                                                  &election->campaign.keys, &wanted),
                          0);
            break;
        case LGN_CAMPAIGN_REVOKE:
            if ((rc = revoke_lease(election)) == 0)
                rc = look(election);
            break;
        }
    }
    return rc;
}

/* Returns false once the election is closing. */
static bool rest(struct lgn_election *election, int64_t due_ns)
{
    const struct timespec due = lgn_timespec(due_ns);
    pthread_mutex_lock(&election->lock);
    int rc = 0;
    while (!election->is_closing && !election->has_new_candidacy && rc == 0)
        rc = election->candidacy.member_id == 0
                 ? pthread_cond_wait(&election->has_work, &election->lock)
                 : pthread_cond_clockwait(&election->has_work, &election->lock, CLOCK_MONOTONIC,
                                          &due);
    election->has_new_candidacy = false;
    const bool goes_on = !election->is_closing;
    pthread_mutex_unlock(&election->lock);
    return goes_on;
}

static void *run(void *argument)
{
    struct lgn_election *election = argument;
    /* Two members of etcd can be silent, and a third still renew the lease in time. */
    const int64_t usual_timeout_ns = lgn_min(election->lease_ns / 5, LGN_SECOND);
    int64_t timeout_ns = usual_timeout_ns, due_ns = 0;
    while (rest(election, due_ns)) {
        const int64_t began_ns = lgn_monotonic_ns();
        lgn_etcd_set_timeout(election->etcd, timeout_ns);
        const int rc = run_round(election);
        const bool backs_off = (rc == -EACCES || rc == -EPROTO) && !election->campaign.lease_id;
        due_ns = began_ns + (backs_off ? REFUSED_INTERVAL_NS : LOOK_INTERVAL_NS);
        /* An etcd that is only slow must get through in the end. */
        if (rc == -ETIMEDOUT)
            timeout_ns = lgn_min(2 * timeout_ns, 4 * usual_timeout_ns);
        else if (rc == 0)
            timeout_ns = usual_timeout_ns;

        pthread_mutex_lock(&election->lock);
        memset(election->failure, 0, sizeof election->failure);
        if (rc < 0)
            lgn_format(election->failure, sizeof election->failure, "%s", lgn_errmsg());
        publish_and_unlock(election);
    }

    lgn_etcd_set_timeout(election->etcd, CLOSE_TIMEOUT_NS / 3);
    lgn_etcd_set_deadline(election->etcd, lgn_monotonic_ns() + CLOSE_TIMEOUT_NS);
    /* The interruption that was meant for a round may fall on this. */
    if (election->campaign.lease_id && revoke_lease(election) == -EINTR)
        (void)revoke_lease(election);
    return NULL;
}

static void destroy(struct lgn_election *election)
{
    lgn_etcd_close(election->etcd);
    pthread_cond_destroy(&election->has_work);
    pthread_mutex_destroy(&election->lock);
    free(election);
}

int lgn_election_open(struct lgn_election **opened, const struct lgn_archive_config *config,
                      void (*wake)(void *context), void *context)
{
    const int64_t lease_ns = config->etcd_lease_ns;
    if (lease_ns < LGN_SECOND || lease_ns > LEASE_MAX_NS || lease_ns % LGN_SECOND != 0)
        return lgn_fail(
            -EINVAL, "--etcd-lease is %g s, and etcd counts whole seconds; use 1s to %" PRId64 "s",
            (double)lease_ns / (double)LGN_SECOND, LEASE_MAX_NS / LGN_SECOND);
    struct lgn_election *election = calloc(1, sizeof *election);
    if (!election)
        return lgn_fail_no_memory();
    election->lease_ns = lease_ns;
    election->wake = wake;
    election->context = context;
    pthread_mutex_init(&election->lock, NULL);
    pthread_cond_init(&election->has_work, NULL);
    int rc = lgn_etcd_open(&election->etcd, config);
    if (rc == 0)
        rc = lgn_thread_start(&election->thread, "election", run, election);
    if (rc < 0)
        destroy(election);
    else
        *opened = election;
    return rc;
}

static bool is_same(const struct lgn_candidacy *a, const struct lgn_candidacy *b)
{
    return a->archive_id == b->archive_id && a->member_id == b->member_id && a->epoch == b->epoch &&
           strcmp(a->address, b->address) == 0 && a->is_blank == b->is_blank &&
           a->stands == b->stands && a->defers == b->defers && a->may_found == b->may_found &&
           a->is_forced == b->is_forced && a->standby_id == b->standby_id &&
           a->is_standby_complete == b->is_standby_complete && a->drops_standby == b->drops_standby;
}

void lgn_election_set_candidacy(struct lgn_election *election,
                                const struct lgn_candidacy *candidacy)
{
    /* Only this thread writes it. */
    if (is_same(&election->candidacy, candidacy))
        return;
    pthread_mutex_lock(&election->lock);
    election->candidacy = *candidacy;
    election->has_new_candidacy = true;
    pthread_cond_signal(&election->has_work);
    publish_and_unlock(election);
}

bool lgn_election_poll(struct lgn_election *election, struct lgn_election_state *state)
{
    /* The lock orders the state. */
    if (!atomic_load_explicit(&election->has_changed, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&election->lock);
    *state = election->state;
    atomic_store_explicit(&election->has_changed, false, memory_order_relaxed);
    pthread_mutex_unlock(&election->lock);
    return true;
}

void lgn_election_close(struct lgn_election *election)
{
    if (!election)
        return;
    pthread_mutex_lock(&election->lock);
    election->is_closing = true;
    lgn_etcd_interrupt(election->etcd);
    pthread_cond_signal(&election->has_work);
    pthread_mutex_unlock(&election->lock);
    pthread_join(election->thread, NULL);
    destroy(election);
}
