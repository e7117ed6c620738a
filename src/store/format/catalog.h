/* archive.catalog: its layout, and one entry in memory. Pure: no I/O. */
#pragma once

#include "store/entry.h"

enum { LGN_CATALOG_VERSION = 0x00030100, LGN_CATALOG_ALIGNMENT = 64 };
/* The same layout. Stock refuses it, and so cannot take compressed segments for missing ones. */
enum { LGN_CATALOG_VERSION_COMPRESSED = 0x00080100 };
/* Where a new catalog is written, to be renamed over the old one. */
#define LGN_NEW_CATALOG_NAME "archive.catalog.new"

enum lgn_entry_state { LGN_ENTRY_INVALID, LGN_ENTRY_VALID, LGN_ENTRY_DELETED };

struct lgn_catalog_header {
    int32_t version, header_length;
    int64_t next_id;
    int32_t alignment, unused[3];
};
static_assert(sizeof(struct lgn_catalog_header) == 32, "catalog header layout");

/* It comes before each entry's body. */
struct lgn_entry_header {
    int32_t length, state, checksum, unused[5];
};
static_assert(sizeof(struct lgn_entry_header) == 32, "catalog entry layout");

enum {
    LGN_ENTRY_HEADER = sizeof(struct lgn_entry_header),
    LGN_ENTRY_MIN = LGN_ENTRY_HEADER + LGN_ENTRY_FIXED + 3 * 4,
    LGN_ENTRY_STRINGS_MAX = 1024 * 1024,
    LGN_CATALOG_ALIGNMENT_MAX = 64 * 1024,
    LGN_ENTRY_MAX = LGN_ENTRY_STRINGS_MAX + LGN_CATALOG_ALIGNMENT_MAX,
};

struct lgn_catalog_header lgn_catalog_header_of(int64_t next_id, int32_t alignment,
                                                bool is_compressed);

/* Fails with -EINVAL and a message unless the lengths and positions can be a recording's. */
int lgn_entry_check(const struct lgn_catalog_entry *entry);

/* The least room that an entry needs, header included. */
int32_t lgn_entry_size(const struct lgn_catalog_entry *entry, int32_t alignment);

/* An entry always gets a checksum, whatever its frames do. Aeron's leaves the state out, so a
 * deleted entry's, which stock never tests, is inverted. */
void lgn_entry_encode(const struct lgn_catalog_entry *entry, enum lgn_entry_state state,
                      enum lgn_checksum checksum, uint8_t *image, int32_t size);

/* Returns whether `image` holds a sound entry. Its strings then point into it. */
bool lgn_entry_decode(struct lgn_catalog_entry *entry, enum lgn_entry_state *state,
                      const uint8_t *image, int32_t size);

/* Decodes and checks the `length` bytes after an entry's header, whatever that says. */
int lgn_entry_decode_body(struct lgn_catalog_entry *entry, const uint8_t *image, int64_t length);

enum lgn_entry_integrity {
    LGN_CHECKSUM_HOLDS,
    LGN_CHECKSUM_INVERTED,
    LGN_CHECKSUM_UNSET,
    LGN_CHECKSUM_STALE,
};

/* Tests the checksum of an entry that lies whole in `image`, and gives its kind if it is right. */
enum lgn_entry_integrity lgn_entry_integrity(const uint8_t *image, enum lgn_checksum *kind);

enum lgn_correction_flags { LGN_CORRECT_BYTE = 1, LGN_CORRECT_INVERTED = 2 };

/* Changes the one bit, or byte, of the body or the checksum that makes the two agree, if there is
 * one. By chance there is for 1 in a million other changes, or for 1 in 40,000. */
bool lgn_entry_correct(uint8_t *image, int flags);

/* A catalog's digest is the sum of its valid entries'. */
uint64_t lgn_entry_digest(const struct lgn_catalog_entry *entry);

/* A stop that memory has, but the disk does not yet. */
struct lgn_pending_stop {
    bool exists;
    bool has_crashed; /* Its tail is to be set aside, and its data synced. */
    bool has_failed;  /* A sync of that data may have, in this process. */
    int64_t synced_position;
};

struct lgn_catalog_slot {
    struct lgn_catalog_entry entry;
    bool has_crc32; /* The file has that checksum for it, not CRC-32C. */
    bool is_mended; /* A walk gives it otherwise than the file has it. */
    /* Of one that is not live. Stock's state for it hides a recording that is still there. */
    bool has_segments, is_hidden;
    uint8_t hidden_state;
    /* The rest belongs to the running batch, if there is one. */
    int64_t offset;
    int32_t size;
    struct lgn_pending_stop pending_stop;
    char strings[];
};

/* Returns a slot to free(), with its own copy of the strings, or NULL. */
struct lgn_catalog_slot *lgn_catalog_slot_new(const struct lgn_catalog_entry *entry, int64_t offset,
                                              int32_t size);

/* As that, with all that a slot says. */
struct lgn_catalog_slot *lgn_catalog_slot_copy(const struct lgn_catalog_slot *slot);
