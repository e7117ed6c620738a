/* Makes a backup: one follower, on the caller's thread, from an origin to a target. */
#include <longeron/server.h>

#include <inttypes.h>

#include "archive/backup/origin.h"
#include "archive/backup/target.h"
#include "archive/standing/file.h"
#include "base/assert.h"
#include "base/log.h"
#include "base/options.h"
#include "base/text.h"
#include "store/clock/held.h"
#include "store/directory.h"

#define PROGRESS_NS (100 * LGN_MS)
#define LOOK_NS LGN_SECOND

/* Of a directory whose server deletes what is being read. */
enum { PASSES_MAX = 5 };

struct backup {
    struct lgn_backup_options options;
    struct lgn_backup_target target;
    struct lgn_worker *worker;
    struct lgn_origin *origin;
    struct lgn_follower follower;
    bool has_joined, has_logged_hold;
    struct lgn_dated_hold hold;         /* The target's, once its history has a reading. */
    struct lgn_backup_progress earlier; /* Of the passes before this one. */
    int64_t progress_ns, look_ns;
};

static struct lgn_time read_clock(void)
{
    struct lgn_clock *clock = lgn_system_clock();
    return clock->now(clock);
}

static int submit(struct lgn_follower *follower, struct lgn_job *job)
{
    lgn_worker_submit(LGN_CONTAINER_OF(follower, struct backup, follower)->worker, job);
    return 0;
}

static int confirm_damage(struct lgn_follower *follower, const struct lgn_catalog_entry *entry)
{
    struct lgn_origin *origin = LGN_CONTAINER_OF(follower, struct backup, follower)->origin;
    return origin->check ? origin->check(origin, entry) : 0;
}

static int64_t held_from(struct lgn_follower *follower, const struct lgn_catalog_entry *entry,
                         int64_t from, int64_t to)
{
    struct backup *backup = LGN_CONTAINER_OF(follower, struct backup, follower);
    struct lgn_disk *disk = lgn_store_disk(follower->store);
    /* The source's hold and clock come before its first entry. */
    int64_t held = backup->hold.history.count > 0 ? 0 : lgn_dated_hold_load(&backup->hold, disk);
    if (held == 0)
        held = lgn_held_from(&backup->hold, disk, entry, from, to);
    if (lgn_outcome_note(&follower->failure, held) < 0)
        return from;
    if (held < to && !backup->has_logged_hold)
        lgn_log(LGN_LOG_WARNING,
                "backup: the minimum hold keeps some of what the archive no longer has from being "
                "pruned, first in recording %" PRId64,
                entry->id);
    backup->has_logged_hold |= held < to;
    return held;
}

static const struct lgn_follower_ops OPS = {
    .submit = submit, .confirm_damage = confirm_damage, .held_from = held_from};

/* ---- Messages ---- */

static int begin_copying(struct backup *backup)
{
    const struct lgn_follower *follower = &backup->follower;
    const int64_t space = lgn_store_free_space(follower->store);
    lgn_store_end_listening(follower->store, follower->heard_ms);
    if (!follower->prunes && space >= 0 && follower->wanted_bytes > space)
        return lgn_fail(-ENOSPC, "the backup needs %s more, and %s has room for %s; make room",
                        lgn_bytes_text(follower->wanted_bytes).text, backup->target.path,
                        lgn_bytes_text(space).text);
    return 0;
}

static int take(struct backup *backup, const struct lgn_copy_message *message, struct lgn_span body)
{
    struct lgn_greeting greeting;
    if (!backup->has_joined) {
        const int rc = lgn_greeting_decode(&greeting, body);
        backup->has_joined = true;
        return rc < 0 ? rc : lgn_backup_target_join(&backup->target, &greeting);
    }
    if (message->type == LGN_COPY_CLOCK)
        return lgn_backup_target_take_clock(&backup->target, body);
    if (message->type == LGN_COPY_HOLD)
        return lgn_backup_target_take_hold(&backup->target, body);
    if (message->type == LGN_COPY_STANDING)
        return lgn_standing_files_take(lgn_store_disk(backup->target.store), body, NULL, 0);
    const int rc = lgn_follower_take(&backup->follower, message, body);
    return rc >= 0 && message->type == LGN_COPY_LISTED && backup->follower.listings == 1
               ? begin_copying(backup)
               : rc;
}

static int converse(struct backup *backup, struct lgn_time now)
{
    int work = backup->origin->exchange(backup->origin, &backup->follower.outbox, now);
    struct lgn_copy_message message;
    struct lgn_span body;
    int rc = work;
    for (; rc >= 0 && (rc = lgn_copy_queue_take(backup->origin->inbox, &message, &body)) > 0;
         work++)
        rc = take(backup, &message, body);
    return rc < 0 ? rc : work;
}

/* ---- A pass ---- */

static struct lgn_backup_progress progress_of(const struct backup *backup)
{
    const struct lgn_follower *follower = &backup->follower;
    const struct lgn_backup_progress *earlier = &backup->earlier;
    const int64_t copied = atomic_load(&follower->intake.bytes);
    return (struct lgn_backup_progress){
        .epoch_ms = follower->heard_ms,
        .recordings = lgn_store_count(follower->store),
        .copied_bytes = earlier->copied_bytes + copied,
        .wanted_bytes = earlier->copied_bytes + lgn_max(follower->wanted_bytes, copied),
        .missed_bytes = earlier->missed_bytes + follower->missed_bytes,
        .set_aside_bytes = earlier->set_aside_bytes + follower->set_aside_bytes,
        .deleted_recordings = earlier->deleted_recordings + follower->deleted_recordings,
        .changed_recordings = follower->overtaken};
}

static int show_progress(struct backup *backup)
{
    const struct lgn_backup_progress progress = progress_of(backup);
    if (backup->options.on_progress &&
        backup->options.on_progress(backup->options.context, &progress))
        return lgn_fail(-ECANCELED, "the backup was cut off; run it again to finish it");
    return 0;
}

static int write_frames(struct backup *backup, struct lgn_time now)
{
    LGN_RUN_AS(LGN_RECORDER_THREAD);
    struct lgn_intake *intake = &backup->follower.intake;
    const int work = backup->origin->deliver(backup->origin, intake, backup->target.io, now);
    return work + lgn_intake_poll(intake, backup->target.io, now) +
           lgn_store_io_poll(backup->target.io, now);
}

static int step(struct backup *backup)
{
    LGN_RUN_AS(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_follower *follower = &backup->follower;
    const struct lgn_time now = read_clock();
    int work = follower->is_stopping ? 0 : converse(backup, now);
    lgn_outcome_note(&follower->failure, work);
    if (now.ns >= backup->progress_ns && !follower->is_stopping) {
        backup->progress_ns = now.ns + PROGRESS_NS;
        lgn_outcome_note(&follower->failure, show_progress(backup));
    }
    if (now.ns >= backup->look_ns) {
        backup->look_ns = now.ns + LOOK_NS;
        lgn_outcome_note(&follower->failure, lgn_store_check_directory(follower->store));
    }
    if (follower->failure.error)
        lgn_follower_stop(follower);
    work = (work != 0) + lgn_worker_collect(backup->worker) + lgn_follower_poll(follower, now.ns);
    return work + write_frames(backup, now) + lgn_store_poll(follower->store);
}

static int run_pass(struct backup *backup)
{
    const struct lgn_backup_options *options = &backup->options;
    struct lgn_follower *follower = &backup->follower;
    const struct lgn_greeting own =
        lgn_greeting_of(&backup->target.membership, LGN_PART_BACKUP, "");
    *follower = (struct lgn_follower){.ops = &OPS,
                                      .store = backup->target.store,
                                      .log_prefix = "backup: ",
                                      .is_snapshot = true,
                                      .prunes = options->flags & LGN_BACKUP_PRUNE};
    lgn_follower_open(follower);
    backup->has_joined = false;
    backup->hold.history.count = 0;
    backup->origin = NULL;
    int rc = options->archive
                 ? lgn_origin_open_archive(&backup->origin, options->archive, &own)
                 : lgn_origin_open_directory(&backup->origin, options->archive_dir, backup->worker);
    for (int64_t idle = 0; rc >= 0 && !lgn_follower_is_settled(follower);) {
        idle = step(backup) > 0 ? 0 : idle + 1;
        if (idle > 0)
            lgn_sleep_ns(lgn_min(idle * 10 * LGN_US, LGN_MS));
    }
    lgn_outcome_note(&follower->failure, rc);
    if (backup->origin)
        backup->origin->close(backup->origin);
    lgn_follower_close(follower);
    return lgn_outcome_raise(&follower->failure);
}

static int run(struct backup *backup, const char *dir)
{
    int rc = lgn_backup_target_open(&backup->target, dir, read_clock());
    if (rc < 0 || (rc = lgn_worker_start(&backup->worker, "backup", 1, NULL, NULL)) < 0)
        return rc;
    for (int pass = 1;; pass++) {
        rc = run_pass(backup);
        const bool is_outdated = rc == -EAGAIN || (rc == 0 && backup->follower.may_lack_migrated);
        if (!is_outdated || pass == PASSES_MAX)
            break;
        backup->earlier = progress_of(backup);
    }
    if (rc < 0 || (rc = lgn_backup_target_complete(&backup->target, backup->follower.heard_ms)) < 0)
        return rc;
    (void)show_progress(backup);
    return 0;
}

int lgn_backup(const char *dir, const struct lgn_backup_options *options)
{
    struct backup backup = {0};
    int rc = lgn_options_copy(&backup.options, sizeof backup.options, options);
    if (rc < 0 || (rc = lgn_options_check_flags(backup.options.flags, LGN_BACKUP_PRUNE)) < 0)
        return rc;
    if (!dir || !*dir || !backup.options.archive == !backup.options.archive_dir)
        return lgn_fail(-EINVAL,
                        "a backup needs a directory, and either `archive` or `archive_dir`");
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, run(&backup, dir));
    lgn_worker_stop(backup.worker);
    lgn_backup_target_close(&backup.target);
    return lgn_outcome_raise(&outcome);
}
