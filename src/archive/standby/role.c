#include "archive/standby/role.h"

#include <inttypes.h>

#include "archive/standby/address.h"
#include "archive/standby/lease.h"
#include "archive/standby/status.h"
#include "base/log.h"
#include "base/login.h"
#include "base/text.h"
#include "store/copying.h"

/* How long a starting primary waits to hear whether the other server has taken over. */
#define ASKING_NS LGN_SECOND
#define ELECTING_NS (2 * LGN_SECOND) /* And then for etcd, before it records without a lease. */
#define HANDOVER_NS (10 * LGN_SECOND)
#define LAST_COPY_NS (2 * LGN_SECOND)

static int enter(struct lgn_pair *pair, enum lgn_pair_state state, int64_t patience_ns)
{
    pair->state = state;
    pair->deadline_ns = lgn_archive_deadline(pair->archive, patience_ns);
    pair->has_sent_last = pair->has_noted_takeover = false;
    pair->archive->is_primary = state == LGN_PAIR_PRIMARY;
    lgn_pair_show_status(pair);
    return 1;
}

static bool is_overdue(const struct lgn_pair *pair)
{
    return pair->archive->now.ns >= pair->deadline_ns;
}

static void set_primary(struct lgn_pair *pair, const char *address)
{
    if (*address)
        lgn_format(pair->primary, sizeof pair->primary, "%s", address);
}

/* ---- Beginning and ending its recordings ---- */

static int serve(struct lgn_pair *pair)
{
    enter(pair, LGN_PAIR_PRIMARY, INT64_MAX);
    pair->lease.is_forced &= !pair->lease.state.is_elected;
    atomic_store(&pair->subscriptions->sessions.recorder->resets_clock, true);
    return lgn_standings_open(pair->standings, pair->member.worker);
}

static int begin_serving(struct lgn_pair *pair)
{
    if (serve(pair) < 0)
        lgn_archive_report(pair->archive, "cannot start the standing recordings: %s", lgn_errmsg());
    return 1;
}

static void end_serving(struct lgn_pair *pair, enum lgn_pair_state next, int64_t patience_ns)
{
    enter(pair, next, patience_ns);
    lgn_replications_stop(pair->replications);
    lgn_standings_stop(pair->standings);
    lgn_recording_subscriptions_drain(pair->subscriptions);
}

static bool is_quiet(const struct lgn_pair *pair)
{
    return pair->standings->list.count == 0 && pair->subscriptions->list.count == 0 &&
           pair->replications->by_id.count == 0 && !pair->archive->is_rescuing &&
           lgn_store_is_idle(pair->catalog->store);
}

/* ---- Stepping down ---- */

static void become_standby(struct lgn_pair *pair, uint32_t flags)
{
    struct lgn_membership *own = lgn_pair_membership(pair);
    own->part = LGN_PART_STANDBY;
    own->flags = flags;
    memcpy(own->peer, pair->primary, sizeof own->peer);
    pair->has_rival = pair->was_released = false;
}

static int step_down(struct lgn_pair *pair, const char *address, int64_t epoch)
{
    set_primary(pair, address);
    lgn_log(lgn_lease_is_newcomer(pair) ? LGN_LOG_INFO : LGN_LOG_WARNING,
            "archive: %s%s is the primary, at epoch %" PRId64 ", so this one is its standby",
            *address ? "the server at " : "another server", address, epoch);
    if (!lgn_lease_is_newcomer(pair))
        become_standby(pair, LGN_MEMBER_HAS_OWN_TAIL);
    end_serving(pair, LGN_PAIR_STEPPING_DOWN, INT64_MAX);
    lgn_set_errmsg("this server is no longer the primary");
    lgn_feeds_end(&pair->feeds);
    return 1;
}

static int when_stepping_down(struct lgn_pair *pair)
{
    lgn_upstream_aim(&pair->upstream, "", false);
    return is_quiet(pair) ? enter(pair, LGN_PAIR_STANDBY, INT64_MAX) : 0;
}

void lgn_pair_meet_primary(struct lgn_pair *pair, const struct lgn_greeting *other)
{
    struct lgn_membership *own = lgn_pair_membership(pair);
    const bool claims = pair->state == LGN_PAIR_UNDECIDED || pair->state == LGN_PAIR_PRIMARY ||
                        pair->state == LGN_PAIR_HANDING_OVER;
    if (!claims || other->archive_id != own->archive_id || other->member_id == own->member_id)
        return;
    pair->has_rival = other->epoch.number == own->epoch.number;
    if (other->epoch.number <= own->epoch.number)
        return;
    own->epoch = other->epoch;
    step_down(pair, other->address, other->epoch.number);
}

/* ---- Handing over ---- */

static int when_releasing(struct lgn_pair *pair)
{
    if (pair->feeds.standby && !pair->has_sent_last && lgn_member_is_saved(&pair->member)) {
        /* Unless its standby fails to, it does not take the lease again. */
        pair->lease.stands_ns =
            lgn_archive_deadline(pair->archive, pair->archive->config.etcd_lease_ns);
        return pair->has_sent_last = lgn_feeds_tell_standby(&pair->feeds, LGN_COPY_RELEASED);
    }
    if (pair->feeds.standby && !is_overdue(pair))
        return 0;
    lgn_set_errmsg("this server is no longer the primary");
    lgn_feeds_end(&pair->feeds);
    return enter(pair, LGN_PAIR_STANDBY, INT64_MAX);
}

/* Returns whether the standby has all that there is. */
static bool send_last(struct lgn_pair *pair)
{
    if (!pair->has_sent_last && is_quiet(pair))
        pair->has_sent_last = lgn_feeds_tell_standby(&pair->feeds, LGN_COPY_FINAL);
    return pair->has_sent_last && pair->feeds.standby->is_ready;
}

static int confirm(struct lgn_pair *pair)
{
    pair->confirmation.until_ns = lgn_lease_confirms_until_ns(pair);
    return lgn_confirmation_poll(&pair->confirmation);
}

static int when_handing_over(struct lgn_pair *pair)
{
    struct lgn_feed_session *standby = pair->feeds.standby;
    if (lgn_lease_is_anothers(pair))
        return step_down(pair, pair->lease.state.primary, pair->lease.state.epoch);
    if (standby && send_last(pair)) {
        confirm(pair); /* The last acknowledgements may have come with its word. */
        lgn_log(LGN_LOG_INFO, "archive: %s has everything, and takes over", standby->name);
        pair->primary[0] = '\0';
        set_primary(pair, standby->follower.address);
        become_standby(pair, LGN_MEMBER_IS_COMPLETE | LGN_MEMBER_HAS_HANDED_OVER);
        return enter(pair, LGN_PAIR_RELEASING, HANDOVER_NS);
    }
    if (standby && is_overdue(pair)) {
        lgn_set_errmsg("the handover did not end within %d s", (int)(HANDOVER_NS / LGN_SECOND));
        lgn_feed_session_end(standby);
    }
    if (pair->feeds.standby || !is_quiet(pair))
        return 0;
    lgn_log(LGN_LOG_WARNING, "archive: the handover has broken off, so it goes on as the primary");
    return begin_serving(pair);
}

/* ---- As the primary ---- */

static void raise_epoch(struct lgn_pair *pair, int64_t number)
{
    lgn_pair_membership(pair)->epoch = (struct lgn_epoch){number, lgn_membership_new_id()};
    lgn_member_save(&pair->member);
}

/* Returns whether the other server has answered. */
static bool compare_epochs(struct lgn_pair *pair)
{
    struct lgn_upstream *upstream = &pair->upstream;
    lgn_upstream_aim(upstream, pair->feeds.standby ? "" : pair->primary, true);
    if (!upstream->has_greeting)
        return false;
    upstream->has_greeting = pair->has_rival = false;
    if (upstream->peer.part == LGN_PART_PRIMARY) {
        /* The name by which it has been reached is known to work. */
        memcpy(upstream->peer.address, pair->primary, sizeof upstream->peer.address);
        lgn_pair_meet_primary(pair, &upstream->peer);
    }
    return true;
}

static int when_primary(struct lgn_pair *pair)
{
    const struct lgn_election_state *etcd = &pair->lease.state;
    if (lgn_lease_is_anothers(pair))
        return step_down(pair, etcd->primary, etcd->epoch);
    if (etcd->is_elected && etcd->epoch > lgn_pair_membership(pair)->epoch.number) {
        lgn_log(LGN_LOG_INFO, "archive: it has etcd's lease, at epoch %" PRId64, etcd->epoch);
        pair->lease.is_forced = false;
        raise_epoch(pair, etcd->epoch);
        /* A standby learns an epoch only from a greeting, and must never promote itself to one that
         * has been used. */
        lgn_set_errmsg("its primary has a new epoch, so it is to connect again");
        if (pair->feeds.standby)
            lgn_feed_session_end(pair->feeds.standby);
    }
    if (pair->feeds.standby && pair->feeds.standby->wants_handover) {
        lgn_log(LGN_LOG_INFO, "archive: %s asks to take over", pair->feeds.standby->name);
        end_serving(pair, LGN_PAIR_HANDING_OVER, HANDOVER_NS);
        return 1;
    }
    return compare_epochs(pair);
}

void lgn_pair_meet_standby(struct lgn_pair *pair, const struct lgn_greeting *standby)
{
    struct lgn_membership *own = lgn_pair_membership(pair);
    own->flags |= LGN_MEMBER_HAS_STANDBY;
    own->heard_ms = lgn_max(lgn_epoch_ms(pair->archive->now), 0);
    memcpy(own->peer, standby->address, sizeof own->peer);
    memcpy(pair->primary, standby->address, sizeof pair->primary);
    pair->has_rival = false;
    lgn_pair_show_status(pair);
}

void lgn_pair_drop_standby(struct lgn_pair *pair)
{
    struct lgn_membership *own = lgn_pair_membership(pair);
    own->flags &= ~(uint32_t)LGN_MEMBER_HAS_STANDBY;
    own->heard_ms = pair->archive->role.peer_heard_ms = 0;
    own->peer[0] = pair->primary[0] = '\0';
    pair->has_rival = false;
    lgn_member_save(&pair->member);
    lgn_pair_show_status(pair);
}

/* ---- As the standby ---- */

/* A primary that stopped with all copied cannot have been elected again within the lease. */
static bool has_everything(const struct lgn_pair *pair)
{
    return pair->was_released ||
           (pair->lease.election && pair->final_ns > 0 &&
            pair->archive->now.ns - pair->final_ns < pair->archive->config.etcd_lease_ns);
}

/* Returns true if it has begun to. That is to be durable before the new epoch is. */
static bool note_takeover(struct lgn_pair *pair)
{
    const struct lgn_membership *own = lgn_pair_membership(pair);
    if (own->part == LGN_PART_PRIMARY || pair->has_noted_takeover)
        return false;
    lgn_store_end_listening(pair->catalog->store, own->heard_ms);
    if (!has_everything(pair))
        lgn_store_note_takeover(pair->catalog->store, own->heard_ms,
                                lgn_epoch_ms(pair->archive->now));
    return pair->has_noted_takeover = true;
}

static int when_promoting(struct lgn_pair *pair)
{
    struct lgn_membership *own = lgn_pair_membership(pair);
    lgn_upstream_aim(&pair->upstream, "", false);
    if (pair->upstream.state != LGN_UPSTREAM_IDLE || !is_quiet(pair))
        return 0;
    if (pair->has_sent_last && !lgn_member_is_saved(&pair->member))
        return 0;
    if (pair->has_sent_last) {
        lgn_log(LGN_LOG_INFO, "archive: it is the primary, at epoch %" PRId64, own->epoch.number);
        return begin_serving(pair);
    }
    if (pair->lease.election && !pair->lease.state.is_elected)
        return enter(pair, LGN_PAIR_STANDBY, INT64_MAX);
    if (note_takeover(pair))
        return 1;
    const int64_t next = own->epoch.number + (own->flags & LGN_MEMBER_HAS_HANDED_OVER ? 2 : 1);
    if (own->part != LGN_PART_PRIMARY)
        own->flags = LGN_MEMBER_IS_PROMOTED | LGN_MEMBER_HAS_STANDBY;
    else if (lgn_is_set(pair->archive->config.standby_of))
        own->flags |= LGN_MEMBER_IS_PROMOTED;
    own->part = LGN_PART_PRIMARY;
    raise_epoch(pair, pair->lease.election ? pair->lease.state.epoch : next);
    return pair->has_sent_last = true;
}

void lgn_pair_promote(struct lgn_pair *pair)
{
    enter(pair, LGN_PAIR_PROMOTING, INT64_MAX);
}

static bool has_won(const struct lgn_pair *pair)
{
    return lgn_lease_is_held(pair) &&
           pair->lease.state.epoch > pair->member.membership.epoch.number;
}

static int when_standby(struct lgn_pair *pair)
{
    struct lgn_upstream *upstream = &pair->upstream;
    if (upstream->state == LGN_UPSTREAM_SAVING)
        pair->final_ns = 0;
    if (upstream->is_released || upstream->state == LGN_UPSTREAM_RUNNING)
        pair->was_released = upstream->is_released;
    if (has_won(pair) || (upstream->is_released && !pair->lease.election)) {
        upstream->is_released = false;
        return enter(pair, LGN_PAIR_PROMOTING, INT64_MAX);
    }
    set_primary(pair, pair->lease.state.primary);
    /* A primary that has released it waits for it to go. */
    lgn_upstream_aim(upstream, upstream->is_released ? "" : pair->primary, false);
    upstream->is_released &= upstream->state != LGN_UPSTREAM_IDLE;
    if (!upstream->is_final || !lgn_upstream_is_settled(upstream))
        return 0;
    upstream->is_final = false;
    pair->final_ns = pair->archive->now.ns;
    lgn_upstream_send(upstream, LGN_COPY_READY);
    return 1;
}

/* ---- Starting ---- */

static int when_undecided(struct lgn_pair *pair)
{
    const struct lgn_election_state *etcd = &pair->lease.state;
    if (!pair->lease.election) {
        const bool has_heard = compare_epochs(pair);
        return pair->state == LGN_PAIR_UNDECIDED && (has_heard || is_overdue(pair))
                   ? begin_serving(pair)
                   : has_heard;
    }
    if (has_won(pair))
        return enter(pair, LGN_PAIR_PROMOTING, INT64_MAX);
    if (lgn_lease_is_anothers(pair))
        return step_down(pair, etcd->primary, etcd->epoch);
    if (pair->lease.stands_ns && compare_epochs(pair)) {
        pair->lease.stands_ns = 0;
        return 1;
    }
    if (lgn_lease_is_newcomer(pair))
        return is_overdue(pair) ? enter(pair, LGN_PAIR_STANDBY, INT64_MAX) : 0;
    if (!is_overdue(pair) && !(etcd->is_known && *etcd->problem))
        return 0;
    lgn_log(LGN_LOG_WARNING,
            "archive: it records, but confirms nothing as replicated until it has etcd's lease");
    return begin_serving(pair);
}

static void on_changed(void *context, int64_t id)
{
    struct lgn_pair *pair = context;
    lgn_feeds_note_change(&pair->feeds, id);
    lgn_confirmation_note_change(&pair->confirmation, id);
    lgn_lag_note_change(&pair->lag, id);
}

static void restore(struct lgn_pair *pair)
{
    struct lgn_membership *own = lgn_pair_membership(pair);
    if (own->flags & LGN_MEMBER_IS_COMPLETE)
        lgn_log(LGN_LOG_INFO, "archive: it is restored from the backup of %s",
                lgn_time_text(own->heard_ms).text);
    else
        lgn_log(LGN_LOG_WARNING, "archive: it is restored from a backup that was never finished; "
                                 "`longeron gaps` shows what that is known to lack");
    lgn_store_note_takeover(pair->catalog->store, own->heard_ms, lgn_epoch_ms(pair->archive->now));
    (void)lgn_store_settle(pair->catalog->store); /* On a full disk it is written later. */
    *own = (struct lgn_membership){.archive_id =
                                       own->archive_id ? own->archive_id : lgn_membership_new_id(),
                                   .member_id = own->member_id,
                                   .epoch = {own->epoch.number + 1, lgn_membership_new_id()},
                                   .part = LGN_PART_PRIMARY};
}

/* Returns whether the directory and the settings make it a standby. */
static bool take_part(struct lgn_pair *pair)
{
    const struct lgn_archive_config *config = &pair->archive->config;
    struct lgn_membership *own = lgn_pair_membership(pair);
    const bool is_told = lgn_is_set(config->standby_of);
    if (pair->member.saves == 0 && lgn_store_is_blank(pair->catalog->store)) {
        if (is_told)
            *own = (struct lgn_membership){.member_id = own->member_id, .part = LGN_PART_STANDBY};
        else if (pair->lease.election)
            own->epoch = (struct lgn_epoch){0};
    }
    if (own->part == LGN_PART_BACKUP && !is_told)
        restore(pair);
    set_primary(pair, is_told ? config->standby_of : own->peer);
    if (own->part != LGN_PART_PRIMARY)
        return true;
    /* After a failover, the settings may well be those that it had as the standby. */
    return is_told && !(own->flags & LGN_MEMBER_IS_PROMOTED);
}

static void connect_modules(struct lgn_pair *pair, struct lgn_worker *worker)
{
    struct lgn_replays *replays = pair->subscriptions->sessions.replays;
    pair->confirmation = (struct lgn_confirmation){.catalog = pair->catalog, .replays = replays};
    pair->lag.catalog = pair->catalog;
    pair->feeds = (struct lgn_feeds){.catalog = pair->catalog,
                                     .replays = replays,
                                     .standings = pair->standings,
                                     .confirmation = &pair->confirmation,
                                     .worker = worker};
    pair->upstream = (struct lgn_upstream){.member = &pair->member,
                                           .confirmation = &pair->confirmation,
                                           .recorder = pair->subscriptions->sessions.recorder,
                                           .sessions = pair->sessions,
                                           .worker = worker};
    lgn_store_watch(pair->catalog->store, LGN_WATCHER_COPIES, on_changed, pair);
}

int lgn_pair_open(struct lgn_pair *pair, struct lgn_worker *worker)
{
    const int rc = lgn_member_open(&pair->member, pair->catalog, worker);
    if (rc < 0)
        return rc;
    connect_modules(pair, worker);
    const bool is_standby = take_part(pair);
    lgn_member_save(&pair->member);
    if (!is_standby && !pair->lease.election && !*pair->primary)
        return serve(pair);
    /* It asks the other server first: etcd may have lost its record of a later epoch. */
    const int64_t asking_ns = !is_standby && *pair->primary ? ASKING_NS : 0;
    const int64_t electing_ns =
        pair->lease.election ? lgn_min(pair->archive->config.etcd_lease_ns, ELECTING_NS) : 0;
    pair->lease.stands_ns = asking_ns ? lgn_archive_deadline(pair->archive, asking_ns) : 0;
    enter(pair, is_standby ? LGN_PAIR_STANDBY : LGN_PAIR_UNDECIDED,
          is_standby ? INT64_MAX : asking_ns + electing_ns);
    return lgn_standings_check(&pair->archive->config);
}

static int check_peer(const char *flag, const char *peer)
{
    char channel[LGN_URI_MAX + 1];
    return lgn_is_set(peer) && lgn_peer_channel(channel, peer) < 0
               ? lgn_fail(-EINVAL, "%s: %s", flag, lgn_errmsg())
               : 0;
}

int lgn_pair_prepare(struct lgn_pair *pair, const struct lgn_subscription *control)
{
    const struct lgn_archive_config *config = &pair->archive->config;
    char login[LGN_PEER_LOGIN_MAX];
    int rc = check_peer("--standby-of", config->standby_of);
    if (rc == 0)
        rc = check_peer("--advertise", config->advertise);
    if (rc == 0 && lgn_is_set(config->login_file))
        rc = lgn_login_file_read(config->login_file, login, sizeof login);
    explicit_bzero(login, sizeof login);
    if (rc < 0)
        return rc;
    lgn_own_address(pair->member.address, config, control);
    if (pair->catalog->sync == LGN_SYNC_NEVER &&
        (lgn_is_set(config->standby_of) || lgn_is_set(config->etcd)))
        return lgn_fail(-EINVAL,
                        "a server of a pair must know what is durable; use another --sync");
    if (!lgn_is_set(config->etcd))
        return 0;
    if (!control || !*pair->member.address)
        return lgn_fail(-EINVAL, "with --etcd, the other server must be able to reach this one; "
                                 "give --control-channel aeron:udp?endpoint=HOST:PORT");
    return lgn_election_open(&pair->lease.election, config, lgn_archive_wake, pair->archive);
}

/* ---- Running and closing ---- */

static int when_closing(struct lgn_pair *pair)
{
    const struct lgn_feed_session *standby = pair->feeds.standby;
    lgn_upstream_aim(&pair->upstream, "", false);
    if (standby && pair->state == LGN_PAIR_RELEASING)
        return when_releasing(pair);
    if (standby && pair->deadline_ns == INT64_MAX && is_quiet(pair))
        pair->deadline_ns = lgn_archive_deadline(pair->archive, LAST_COPY_NS);
    if (standby && !send_last(pair) && !is_overdue(pair))
        return 0;
    pair->archive->is_primary &= !standby; /* So that its leaving is no warning. */
    lgn_set_errmsg("the archive is shutting down");
    lgn_feeds_end(&pair->feeds);
    return 0;
}

int lgn_pair_poll(struct lgn_pair *pair)
{
    static int (*const steps[])(struct lgn_pair *) = {
        [LGN_PAIR_UNDECIDED] = when_undecided,         [LGN_PAIR_PRIMARY] = when_primary,
        [LGN_PAIR_HANDING_OVER] = when_handing_over,   [LGN_PAIR_RELEASING] = when_releasing,
        [LGN_PAIR_STEPPING_DOWN] = when_stepping_down, [LGN_PAIR_STANDBY] = when_standby,
        [LGN_PAIR_PROMOTING] = when_promoting,
    };
    const struct lgn_feed_session *standby = pair->feeds.standby;
    int work = lgn_upstream_poll(&pair->upstream);
    lgn_lease_update(pair);
    work += pair->archive->closing ? when_closing(pair) : steps[pair->state](pair);
    work += confirm(pair);
    work += lgn_feeds_poll(&pair->feeds);
    if (standby && !pair->feeds.standby) {
        lgn_pair_membership(pair)->heard_ms = lgn_max(lgn_epoch_ms(pair->archive->now), 0);
        pair->status_ns = 0;
    }
    lgn_member_save(&pair->member);
    if (pair->archive->now.ns >= pair->status_ns)
        lgn_pair_show_status(pair);
    return work;
}

void lgn_pair_watch(const struct lgn_pair *pair, struct lgn_sleeper *sleeper)
{
    if (pair->archive->role.flags & (LGN_ROLE_IS_PAIRED | LGN_ROLE_USES_ETCD))
        lgn_sleeper_wake_by(sleeper, pair->status_ns);
    if (pair->state != LGN_PAIR_PRIMARY && pair->state != LGN_PAIR_STANDBY)
        lgn_sleeper_keep_polling(sleeper);
    lgn_upstream_watch(&pair->upstream, sleeper);
    lgn_confirmation_watch(&pair->confirmation, sleeper);
    lgn_feeds_watch(&pair->feeds, sleeper);
}

bool lgn_pair_is_idle(const struct lgn_pair *pair)
{
    return pair->feeds.sessions.count == 0 && pair->upstream.state == LGN_UPSTREAM_IDLE;
}

void lgn_pair_close(struct lgn_pair *pair)
{
    if (pair->catalog->store)
        lgn_store_watch(pair->catalog->store, LGN_WATCHER_COPIES, NULL, NULL);
    lgn_member_close(&pair->member);
    lgn_election_close(pair->lease.election);
    lgn_upstream_close(&pair->upstream);
    lgn_feeds_close(&pair->feeds);
    lgn_confirmation_close(&pair->confirmation);
    lgn_lag_reset(&pair->lag);
}
