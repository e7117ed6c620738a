/* What the compressor and the uploader are told, and what they report. */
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
