/* A backup's origin in a directory, where a server may be running. It is a feed in this process. */
#include <inttypes.h>
#include <stdlib.h>

#include "archive/backup/origin.h"
#include "archive/copy/feed.h"
#include "archive/copy/identity.h"
#include "archive/mark_file.h"
#include "archive/standing/file.h"
#include "base/assert.h"
#include "store/clock/history_file.h"
#include "store/scan.h"

enum { PARCELS_PER_POLL = 4 };

struct local {
    struct lgn_origin origin;
    const char *path;
    struct lgn_store *store;
    struct lgn_store_io *io;
    struct lgn_worker *worker;
    struct lgn_feed feed;
    struct lgn_outcome failure;
};

static struct local *local_of(struct lgn_origin *origin)
{
    return LGN_CONTAINER_OF(origin, struct local, origin);
}

static int64_t reach(struct lgn_feed *feed, const struct lgn_catalog_entry *entry)
{
    const int64_t end = lgn_store_find_end(feed->store, entry);
    lgn_outcome_note(&LGN_CONTAINER_OF(feed, struct local, feed)->failure, end);
    return lgn_max(end, -1);
}

static int submit(struct lgn_feed *feed, struct lgn_job *job)
{
    lgn_worker_submit(LGN_CONTAINER_OF(feed, struct local, feed)->worker, job);
    return 0;
}

static const struct lgn_feed_ops OPS = {.reach = reach, .submit = submit};

static int exchange(struct lgn_origin *origin, struct lgn_copy_queue *outbox, struct lgn_time now)
{
    struct local *local = local_of(origin);
    struct lgn_copy_message message;
    struct lgn_span body;
    int rc = 0, work = 0;
    for (; rc >= 0 && (rc = lgn_copy_queue_take(outbox, &message, &body)) > 0; work++)
        rc = lgn_feed_take(&local->feed, &message);
    if (rc < 0)
        return rc;
    work += lgn_feed_poll(&local->feed, lgn_epoch_ms(now));
    return local->failure.error ? lgn_outcome_raise(&local->failure) : work;
}

static void fill(struct local *local, int64_t now_ns)
{
    LGN_RUN_AS(LGN_REPLAYER_THREAD);
    lgn_outlet_fill(&local->feed.outlet, local->io, now_ns);
}

static int deliver(struct lgn_origin *origin, struct lgn_intake *intake, struct lgn_store_io *io,
                   struct lgn_time now)
{
    struct local *local = local_of(origin);
    struct lgn_span *parcel = &local->feed.outlet.parcel;
    int count = 0;
    for (; count < PARCELS_PER_POLL; count++) {
        fill(local, now.ns);
        if (parcel->length == 0 || !lgn_intake_take(intake, parcel->bytes, parcel->length, io, now))
            break;
        parcel->length = 0;
    }
    return count;
}

static int check(struct lgn_origin *origin, const struct lgn_catalog_entry *entry)
{
    struct lgn_store *store = NULL;
    const int rc = lgn_store_open_read_only(&store, local_of(origin)->path);
    if (rc < 0)
        return rc;
    const struct lgn_catalog_entry *now = lgn_store_find(store, entry->id);
    const bool is_same = now && now->start_position == entry->start_position &&
                         lgn_copy_entry_digest(now) == lgn_copy_entry_digest(entry);
    lgn_store_close(store);
    return is_same ? 0
                   : lgn_fail(-EAGAIN, "its server keeps changing it; back up through that server, "
                                       "without --archive-dir");
}

static void close_origin(struct lgn_origin *origin)
{
    struct local *local = local_of(origin);
    lgn_feed_stop(&local->feed);
    if (local->feed.outlet.buffer)
        lgn_outlet_abandon(&local->feed.outlet);
    while (lgn_feed_poll(&local->feed, 0) > 0 || !lgn_feed_is_idle(&local->feed))
        if (lgn_worker_collect(local->worker) == 0)
            lgn_sleep_ns(100 * LGN_US);
    lgn_feed_close(&local->feed);
    lgn_store_io_close(local->io);
    lgn_store_close(local->store);
    free(local);
}

static int list(struct local *local, const struct lgn_membership *membership, int64_t moment_ms)
{
    struct lgn_disk *disk = lgn_store_disk(local->store);
    const struct lgn_greeting greeting = lgn_greeting_of(membership, membership->part, "");
    struct lgn_clock_history history;
    struct lgn_hold hold;
    struct lgn_copy_queue texts = {0};
    int64_t rc = lgn_feed_open(&local->feed, &greeting);
    if (rc >= 0 && (rc = lgn_standing_files_give(disk, lgn_copy_queue_append, &texts)) >= 0 &&
        (rc = lgn_hold_load(&hold, disk)) >= 0 &&
        ((rc = lgn_clock_history_load(&history, disk)) >= 0 || rc == -EBADMSG)) {
        lgn_feed_send_standing(&local->feed, lgn_copy_queue_bytes(&texts));
        lgn_feed_send_clock(&local->feed, &history);
        lgn_feed_send_hold(&local->feed, &hold);
        lgn_feed_send_outages(&local->feed);
        lgn_feed_list(&local->feed, moment_ms);
        rc = lgn_outcome_raise(&local->failure);
    }
    lgn_copy_queue_free(&texts);
    return (int)lgn_min(rc, 0);
}

int lgn_origin_open_directory(struct lgn_origin **origin, const char *path,
                              struct lgn_worker *worker)
{
    struct local *local = calloc(1, sizeof *local);
    if (!local)
        return lgn_fail_no_memory();
    local->origin =
        (struct lgn_origin){&local->feed.outbox, exchange, deliver, check, close_origin};
    local->path = path;
    local->worker = worker;
    *origin = &local->origin;
    const int64_t now_ms = lgn_epoch_ns() / LGN_MS, alive_ms = lgn_mark_file_last_alive_ms(path);
    struct lgn_membership membership;
    int64_t rc = lgn_store_open_source(&local->store, path, lgn_mark_file_is_longerons(path));
    if (rc < 0 || (rc = lgn_identity_load(&membership, local->store)) < 0 ||
        (rc = lgn_store_io_open(&local->io, lgn_store_disk(local->store), LGN_IO_BLOCKING)) < 0)
        return (int)rc;
    if (membership.part != LGN_PART_PRIMARY && !(membership.flags & LGN_MEMBER_IS_COMPLETE))
        return lgn_fail(-ENODATA, "%s is a copy that has yet to catch up; back up its source",
                        path);
    local->feed = (struct lgn_feed){.ops = &OPS, .store = local->store, .is_for_backup = true};
    /* Nothing has been listening there since its last server stopped. */
    return list(local, &membership,
                membership.part == LGN_PART_BACKUP                      ? membership.heard_ms
                : alive_ms > 0 && !lgn_mark_file_is_alive(path, now_ms) ? alive_ms
                                                                        : now_ms);
}
