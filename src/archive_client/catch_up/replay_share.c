#include "archive_client/catch_up/replay_share.h"

/* Each has a log buffer. Stock does not say how many it has to spare, and allows 20 by default. */
enum { MOST = 128, MOST_IF_UNKNOWN = 4 };

/* How long one that is joining the live stream may keep its replay. */
#define JOIN_NS (20 * LGN_MS)

static int64_t count_held(const struct lgn_catch_up_merge *merge)
{
    int64_t count = 0;
    const struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &merge->open)
        count += open->following.replay != NULL;
    return count;
}

int lgn_replay_share_has_spare(struct lgn_replay_share *share)
{
    struct lgn_catch_up_connection *connection = share->merge->connection;
    const int64_t held = count_held(share->merge);
    if (held == 0 || held >= MOST)
        return held == 0;
    if (!lgn_archive_knows_order(connection->archive))
        return held < (share->refused_at ? share->refused_at / 2 : MOST_IF_UNKNOWN);
    int64_t spare = 0;
    const int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_spare_replays_async, &spare);
    return rc < 0 ? rc : spare > held + 1;
}

/* One with nothing to read loses least, and next the one that has had its replay longest. */
static bool is_better_to_take(const struct lgn_following *a, const struct lgn_following *b)
{
    const bool is_behind = lgn_following_is_behind(a);
    return is_behind != lgn_following_is_behind(b) ? !is_behind : a->started_ns < b->started_ns;
}

static int give_one_back(struct lgn_catch_up_merge *merge)
{
    struct lgn_following *chosen = NULL;
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &merge->open)
        if (open->following.replay && (!chosen || is_better_to_take(&open->following, chosen)))
            chosen = &open->following;
    if (!chosen)
        return 0;
    if (chosen->way == LGN_FOLLOW_ALONE) { /* It has no read-ahead, and nobody to lose time for. */
        merge->background.stop(&merge->background);
        return 1;
    }
    chosen->yields_by_ns = lgn_monotonic_ns() + JOIN_NS;
    int rc = 0;
    for (int work_count = 1; rc == 0 && chosen->replay; work_count = 0)
        rc = merge->background.work(&merge->background, work_count, (struct lgn_awaited){0});
    chosen->yields_by_ns = 0;
    return rc < 0 ? rc : 1;
}

int lgn_replay_share_make_room(struct lgn_replay_share *share)
{
    int rc = 0;
    while ((rc = lgn_replay_share_has_spare(share)) == 0)
        if ((rc = give_one_back(share->merge)) < 0)
            return rc;
    return (int)lgn_min(rc, 0);
}

int lgn_replay_share_shrink(struct lgn_replay_share *share)
{
    share->refused_at = lgn_max(count_held(share->merge), 1);
    return give_one_back(share->merge);
}
