/* Compression and the cold tier, as a server runs them: in the background, on two threads that work
 * from the directory's files and never hold up its catalog. docs/tier.md says what they do.
 *
 * Thread: the archive's conductor. Only opening and closing block.
 */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "store/clock/history.h"
#include "store/format/damage.h"
#include "store/membership.h"

struct lgn_tier_config {
    const char *url;           /* NULL for the one that the directory has, if any. */
    int64_t compress_after_ms; /* -1: at once with a tier, and otherwise never. */
    int64_t tier_after_ms;     /* -1: the local copy stays. */
    int64_t min_free;          /* Below this, local copies go whatever their age. */
    int64_t delete_delay_ns;
    bool takes_over, uses_metadata;
    bool syncs; /* The store's writers do. */
};

struct lgn_tier_situation {
    struct lgn_clock_history history;
    struct lgn_membership membership; /* As it has been saved. */
    bool is_primary;
    bool is_in_step; /* With the other server of its pair, or it has none. */
};

enum lgn_tier_job { LGN_TIER_COMPRESSING, LGN_TIER_UPLOADING, LGN_TIER_DELETING, LGN_TIER_JOBS };
enum { LGN_TIER_FOUND_MAX = 32 };

struct lgn_tier_problem {
    int error; /* Or 0. */
    int64_t logged_ns;
    char text[LGN_ERROR_TEXT_MAX];
};

struct lgn_tier_status {
    bool has_tier;
    /* Each segment counts once, in the first of these forms that it has. */
    int64_t plain_segments, compressed_segments, remote_segments;
    int64_t damaged_segments;
    int64_t backlog_segments; /* Compressed, and not yet in the bucket. */
    int64_t progress_ns;      /* When the backlog was last empty, or one of it was sent. */
    int64_t working_ns;       /* When the uploader was last seen to move; 0 between its rounds. */
    int64_t answered_ns; /* When it last began a round or a segment, and so waited for nothing. */
    /* Since the start. The first two are what has been compressed, before and after. */
    int64_t plain_bytes, compressed_bytes, uploaded_bytes, deleted_objects;
    struct lgn_tier_problem problems[LGN_TIER_JOBS];

    /* Damage that has been met since the last update. */
    struct lgn_damage_note found[LGN_TIER_FOUND_MAX];
    int found_count;
};

struct lgn_tier;

/* Before the store is loaded, which would take remote segments for missing ones: makes a lost table
 * anew from the bucket at `config->url`. A bucket that cannot be read is left for the uploader. */
int lgn_tier_find_table(struct lgn_disk *disk, const struct lgn_tier_config *config);

/* For the disk of a store that has been loaded, and before any other thread reads a segment. Gives
 * NULL if there is nothing to do. It contacts the store only if the URL is not the directory's. */
int lgn_tier_open(struct lgn_tier **tier, struct lgn_disk *disk,
                  const struct lgn_tier_config *config);

/* Empty if it only compresses. */
const char *lgn_tier_url(const struct lgn_tier *tier);

/* Work begins with the first. */
void lgn_tier_update(struct lgn_tier *tier, const struct lgn_tier_situation *situation,
                     struct lgn_tier_status *status);

/* Breaks off the work, and makes every read of a remote segment fail. NULL is fine, as for the
 * next. */
void lgn_tier_stop(struct lgn_tier *tier);
void lgn_tier_close(struct lgn_tier *tier);

/* Whether the directory has a tier, whatever the settings. For any program. Returns 1 or 0. */
int lgn_tier_is_kept(struct lgn_disk *disk);

/* The position below which the bucket has all of the recording, but for segments that are damaged.
 */
int64_t lgn_tier_reach(struct lgn_disk *disk, const struct lgn_catalog_entry *entry);
