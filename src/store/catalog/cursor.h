/* Reads archive.catalog entry by entry, as it will be once the intent is applied, in memory that
 * does not grow with it. It checks the file's structure, and nothing beyond the file.
 *
 * Thread: any, blocking. A server may be writing the file.
 */
#pragma once

#include "base/map.h"
#include "store/catalog/intent.h"

/* It and its bytes last until the cursor moves. */
struct lgn_stored_entry {
    struct lgn_catalog_entry entry;
    enum lgn_entry_state state;
    enum lgn_entry_integrity integrity;
    enum lgn_checksum checksum; /* Its kind, or else that of the last entry to show one. */
    const uint8_t *image;
    int64_t offset;
    int32_t size;
    bool has_body;        /* False only for one that is not valid, and makes no sense. */
    bool is_changing;     /* It is the intent's, and its files may be either way. */
    int64_t following_id; /* The next entry's, unchecked; or INT64_MAX. */
};

struct lgn_catalog_cursor {
    /* The caller sets these. After damage, the cursor goes on with what it can make out. */
    struct lgn_disk *disk;
    void (*damaged)(void *context, int64_t id, const char *reason); /* Optional. */
    void *context;

    struct lgn_catalog_header header; /* Usable, even if the file's is not. */
    int64_t offset;                   /* Of the next entry, or where a new one would go. */
    int64_t last_id;
    struct lgn_intent intent;
    struct lgn_list steps, applied;
    struct lgn_map steps_by_offset;

    struct lgn_file file;
    int64_t length;
    bool is_astray; /* Looking for an entry after damage. */
    enum lgn_checksum usual_checksum;
    uint8_t *window, *mended;
    int64_t window_offset, window_length, window_capacity;
};

/* Fails with -ENOENT if the file is missing or empty, and with -EPROTONOSUPPORT if it is of another
 * version. Close it whatever the result. */
int lgn_catalog_cursor_open(struct lgn_catalog_cursor *cursor);
void lgn_catalog_cursor_close(struct lgn_catalog_cursor *cursor);

/* Fails with -ENOENT if a restore has yet to put the catalog in place. */
int lgn_catalog_check_restored(struct lgn_disk *disk);

/* Returns 1, or 0 at the end. */
int lgn_catalog_cursor_next(struct lgn_catalog_cursor *cursor, struct lgn_stored_entry *stored);

/* Returns 1 if any entry has this id, or 0. It is quick if the entry still lies at `offset`. */
int lgn_catalog_cursor_find(struct lgn_catalog_cursor *cursor, int64_t id, int64_t offset,
                            struct lgn_stored_entry *stored);

/* Moves the steps that applied to the entries read so far to `steps`, in the intent's order. */
int lgn_catalog_cursor_take_steps(struct lgn_catalog_cursor *cursor, struct lgn_list *steps);
