/* Keeps the archive's minimum hold: takes it from the file, the setting and a standby's primary,
 * shows it, and saves it.
 *
 * Invariant: a hold is in force from when it is known, whether or not it could be saved.
 * Thread: the conductor. Opening blocks, and later saves happen on a worker.
 */
#pragma once

#include "archive/runtime/context.h"
#include "base/worker.h"
#include "store/clock/hold.h"

struct lgn_hold_keeper {
    struct lgn_archive_context *archive;
    struct lgn_disk *disk;
    struct lgn_hold hold;
    int64_t asked_ms; /* By the setting, or -1. */
    bool is_unsaved, is_saving, has_reported_damage, has_reported_failure;

    struct lgn_worker *worker;
    struct lgn_job job;
    /* The worker's, meanwhile. */
    struct lgn_hold saving;
    struct lgn_outcome outcome;
};

/* Reads the file and applies the setting. It changes nothing in the directory. */
int lgn_hold_keeper_load(struct lgn_hold_keeper *keeper, struct lgn_archive_context *archive,
                         struct lgn_disk *disk, int64_t asked_ms);

/* Saves it, if it has changed, and shows it. */
void lgn_hold_keeper_start(struct lgn_hold_keeper *keeper, struct lgn_worker *worker);

/* Call it about once a second. It tries a failed save again. */
void lgn_hold_keeper_tick(struct lgn_hold_keeper *keeper);

/* For a standby. */
void lgn_hold_keeper_follow(struct lgn_hold_keeper *keeper, const struct lgn_hold *source);
