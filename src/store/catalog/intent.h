/* The intent: the steps that are being applied, written down first so that a crash cannot leave
 * them half done. Two files take turns, so that writing one never endangers the other.
 * A step is all that a change does to one recording, in a form that can be stored and done again.
 *
 * Invariant: applying a step twice, or again after applying part of it, is as applying it once.
 * Thread: whichever runs the batch. It blocks.
 */
#pragma once

#include "base/list.h"
#include "store/index/index.h"

/* Stored in the intent: the values never change. */
enum lgn_step_action {
    LGN_STEP_CUT = 1,            /* Leave zeros from `position` on, and no later segment. */
    LGN_STEP_DELETE = 2,         /* The segments with a base in [from_base, to_base). */
    LGN_STEP_TAKE = 4,           /* The same of `donor_id`, by renaming them. */
    LGN_STEP_WRITE_INDEX = 8,    /* Its summary, and its length unless a writer has it. */
    LGN_STEP_REPLACE_BLOCK = 16, /* The index's last, with `last_block`. */
    LGN_STEP_REMOVE_INDEX = 32,
    LGN_STEP_HAS_WRITER = 64,
    LGN_STEP_INDEX_V1 = 128, /* The index is of version 1, and stays so. */
};

/* The three fields of an entry that share a sector, and so are never torn from each other. */
struct lgn_entry_bounds {
    int64_t stop_timestamp, start_position, stop_position;
};

static inline struct lgn_entry_bounds lgn_entry_bounds_of(const struct lgn_catalog_entry *entry)
{
    return (struct lgn_entry_bounds){entry->stop_timestamp, entry->start_position,
                                     entry->stop_position};
}

/* The entry's new image follows it in the intent. */
struct lgn_step_record {
    uint32_t actions;
    int32_t size;
    int64_t offset;                 /* Of the entry in the catalog. */
    struct lgn_entry_bounds before; /* Zero for a new entry. */
    int64_t position, from_base, to_base;
    int64_t donor_id, donor_spare_base; /* The donor's empty last segment, to delete; or -1. */
    struct lgn_index_state index;
    struct lgn_block last_block;
};
static_assert(sizeof(struct lgn_step_record) == 272, "intent layout");

struct lgn_step {
    struct lgn_step_record record;
    struct lgn_catalog_entry entry; /* Its strings point into the image. */
    enum lgn_entry_state state;

    bool is_redone;     /* An earlier attempt may have left anything. */
    bool needs_listing; /* Its later segments may have gaps between them. */
    /* `outcome` is a failure to try again; a file that will not be deleted is only `trouble`. */
    struct lgn_outcome outcome, trouble;
    uint8_t image[];
};

/* Returns a step to free(), with no actions yet, or NULL. */
struct lgn_step *lgn_step_new(const struct lgn_catalog_entry *entry, enum lgn_entry_state state,
                              enum lgn_checksum checksum, int64_t offset, int32_t size);

/* Whether it has to do with this recording. */
static inline bool lgn_step_touches(const struct lgn_step *step, int64_t id)
{
    return step->entry.id == id ||
           (step->record.actions & LGN_STEP_TAKE && step->record.donor_id == id);
}

struct lgn_intent {
    struct lgn_disk *disk;
    bool syncs;
    int64_t sequence; /* Of the newest that is known to be on disk. */
    bool has_files;
    bool may_hold_steps;
};

/* Appends the newest intent's steps, if any, to `steps`. A damaged file counts as none. */
int lgn_intent_read(struct lgn_intent *intent, struct lgn_list *steps);

/* Returns 1, and its record, if the newest intent has a step with that action for a recording, or
 * with -1 for any. */
int lgn_intent_find(struct lgn_disk *disk, int64_t id, enum lgn_step_action action,
                    struct lgn_step_record *record);

/* Creates the files, with room to spare, so that a full disk does not stop a purge. Returns 1 if
 * they may be new, and so their names not durable. */
int lgn_intent_reserve(struct lgn_intent *intent);

/* Makes `steps`, which may be none, the intent. */
int lgn_intent_write(struct lgn_intent *intent, const struct lgn_list *steps);
