/* The directory that a backup is made in. Everything here blocks.
 *
 * Invariant: nothing in it is changed unless it is empty, or a backup that no server has run on.
 */
#pragma once

#include "archive/copy/identity.h"
#include "store/io.h"

struct lgn_backup_target {
    const char *path;
    struct lgn_store *store;
    struct lgn_store_io *io;
    struct lgn_membership membership;
    int64_t saves;
};

/* Takes its lock, and repairs what a backup that was cut off has left. Close it in any case. */
int lgn_backup_target_open(struct lgn_backup_target *target, const char *path, struct lgn_time now);

/* Makes it a backup of that source, unless it is another's. */
int lgn_backup_target_join(struct lgn_backup_target *target, const struct lgn_greeting *source);

int lgn_backup_target_take_clock(struct lgn_backup_target *target, struct lgn_span body);
int lgn_backup_target_take_hold(struct lgn_backup_target *target, struct lgn_span body);

/* Says that it is whole, as of that moment, once all that has been noted is durable. */
int lgn_backup_target_complete(struct lgn_backup_target *target, int64_t moment_ms);

void lgn_backup_target_close(struct lgn_backup_target *target);
