/* A recording's index: a copy of its catalog entry, and its sealed blocks in numbered slots.
 * docs/storage.md has the layout.
 *
 * Invariant: over slots [first, count), positions rise and times are ordered. A slot may be
 * damaged; its range is then merely unsealed.
 * Thread: any, blocking. While a recording is active its writer owns the checkpoint and the slots
 * from `run_slot` on, and the running batch of changes owns the rest.
 */
#pragma once

#include "store/disk/file.h"
#include "store/format/block_v1.h"
#include "store/format/catalog.h"

enum {
    LGN_INDEX_VERSION = 2,
    LGN_INDEX_CHECKPOINT_OFFSET = 512,
    LGN_INDEX_ENTRY_OFFSET = 1024,
    LGN_INDEX_BLOCKS_OFFSET = 16384,
};

/* The `count` of an index that a writer is appending to, or was when it crashed. */
#define LGN_INDEX_GROWING INT64_MIN
#define LGN_INDEX_SLOT_MAX (INT64_C(1) << 48)

/* A run is one writer's life: from a beginning or an extension to the stop. */
struct lgn_index_state {
    int64_t first, count; /* Slots below zero hold blocks that were migrated in front. */
    int64_t run_position, run_slot;
    uint64_t run_id, run_boot_id;
    int32_t run_checksum;
    uint32_t run_directory_id; /* The disk's, which a copy of the directory lacks; 0 if unknown. */
    /* What its blocks bear: `run_id`, or in a copy that of the source's run. Version 1 lacks it. */
    uint64_t block_run_id;
};
static_assert(sizeof(struct lgn_index_state) == 64, "index layout");
enum { LGN_INDEX_STATE_V1 = offsetof(struct lgn_index_state, block_run_id) };

/* Data up to `position`, and slots below `count`, were durable before this was written. */
struct lgn_index_checkpoint {
    uint32_t crc, unused;
    uint64_t run_id;
    int64_t position, count;
};

enum lgn_index_standing {
    LGN_INDEX_ABSENT,
    LGN_INDEX_DAMAGED,
    LGN_INDEX_UNRELATED, /* It is of another recording that had this id. */
    LGN_INDEX_OUTDATED,  /* The recording has been stopped, cut or extended without it. */
    LGN_INDEX_CURRENT,
};

struct lgn_index {
    struct lgn_file file, earlier; /* The second has the slots below zero. */
    enum lgn_index_standing standing;
    bool is_version_1;
    struct lgn_index_state state; /* Zero unless the index is usable. */
    struct lgn_index_checkpoint checkpoint;
    struct lgn_catalog_entry entry; /* The catalog's, without strings. */
    struct lgn_catalog_entry copy;  /* The index's own, without strings. */
};

static inline bool lgn_index_is_usable(const struct lgn_index *index)
{
    return index->standing >= LGN_INDEX_OUTDATED || index->state.count > 0;
}

static inline int64_t lgn_index_block_size(const struct lgn_index *index)
{
    return index->is_version_1 ? sizeof(struct lgn_block_v1) : sizeof(struct lgn_block);
}

static inline int64_t lgn_index_slot_offset(const struct lgn_index *index, int64_t slot)
{
    return LGN_INDEX_BLOCKS_OFFSET + slot * lgn_index_block_size(index);
}

struct lgn_disk_name lgn_index_name(int64_t id);
struct lgn_disk_name lgn_index_earlier_name(int64_t id);

/* Where an index is written that is then renamed over the old one. */
struct lgn_disk_name lgn_index_new_name(int64_t id);

/* Opens and checks the index of `entry`, with lgn_disk_flags. That it is absent or of no use is no
 * failure. Of an outdated or damaged index, only the blocks that still apply are kept. Fails
 * with -EPROTONOSUPPORT if a later release wrote it. */
int lgn_index_open(struct lgn_index *index, struct lgn_disk *disk,
                   const struct lgn_catalog_entry *entry, int flags);

/* The same, to read, but an outdated one keeps all its blocks if only the object store could show
 * which still apply. */
int lgn_index_open_locally(struct lgn_index *index, struct lgn_disk *disk,
                           const struct lgn_catalog_entry *entry);

void lgn_index_close(struct lgn_index *index);

/* Whether the run that the entry shows as active has a stop in the index's copy. */
bool lgn_index_has_stopped_since(const struct lgn_index *index);

/* `count`, or what the file now holds if it is growing. */
int64_t lgn_index_count(const struct lgn_index *index);

/* Reads up to `capacity` slots, valid or not, and returns how many; 0 at the end. With
 * LGN_DISK_NO_WAIT it may fail with -EAGAIN. */
int lgn_index_read(const struct lgn_index *index, int64_t slot, struct lgn_block *blocks,
                   int capacity, int flags);

/* Returns 1 if the slot is in use and holds a valid block, else 0. */
int lgn_index_get(const struct lgn_index *index, int64_t slot, struct lgn_block *block);

/* Moves `*slot` up to the first valid block below `end`, or down to the last from `first` on.
 * Returns 1, or 0 if there is none. */
int lgn_index_next_valid(const struct lgn_index *index, int64_t *slot, int64_t end,
                         struct lgn_block *block);
int lgn_index_previous_valid(const struct lgn_index *index, int64_t *slot, struct lgn_block *block);

/* Finds the slot after the last valid block that `is_before` holds for; it must hold for a prefix.
 * A failure of `is_before` ends the search. */
int lgn_index_search(const struct lgn_index *index,
                     int (*is_before)(const struct lgn_block *block, const void *context),
                     const void *context, int64_t *slot);

/* The slot of the first block that ends beyond `position`. */
int lgn_index_seek(const struct lgn_index *index, int64_t position, int64_t *slot);

/* Writes consecutive slots, which are all below zero or all not. */
int lgn_index_put(struct lgn_index *index, int64_t slot, const struct lgn_block *blocks, int count);

/* Copies the blocks in slots [from, to) to the target from `slot` on, and adds `steps` to their
 * counts of clock steps so that the target's times stay ordered. */
struct lgn_index_copying {
    int64_t from, to, slot, steps;
};
int lgn_index_copy(const struct lgn_index *source, struct lgn_index *target,
                   struct lgn_index_copying copy);

/* Writes the state, and the copy of the entry, whose image is as in the catalog. */
int lgn_index_write_summary(const struct lgn_index *index, const struct lgn_index_state *state,
                            const uint8_t *image, int32_t size);

/* The first opens an empty file with the new name. The second writes its summary, and syncs it. */
int lgn_index_create(struct lgn_index *index, struct lgn_disk *disk);
int lgn_index_finish(const struct lgn_index *index, const struct lgn_catalog_slot *slot,
                     enum lgn_checksum checksum);

/* Reads the copy of the entry, whatever the catalog says. Its strings point into `buffer`, and are
 * empty if they were too long to keep. Returns 1, or 0 if there is no intact copy. */
int lgn_index_read_entry(struct lgn_disk *disk, int64_t id, struct lgn_catalog_entry *entry,
                         uint8_t buffer[LGN_INDEX_BLOCKS_OFFSET]);
