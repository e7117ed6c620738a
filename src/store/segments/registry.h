/* What the threads that use one directory's segments share: the tier's table, the way to the object
 * store, and who is changing which segment's form. It hangs on the disk. A disk without one has
 * only local segments, and one user.
 *
 * Invariant: the table in memory has all that the file has. Only uploads may be missing from that.
 * Thread: any. Only the calls that take an `edit`, or may read the file, wait for the disk.
 */
#pragma once

#include "store/segments/cache.h"
#include "store/segments/table.h"

/* Gives the disk one, or another user of the one that it has. */
int lgn_registry_attach(struct lgn_disk *disk, const struct lgn_objects_options *options);
void lgn_registry_detach(struct lgn_disk *disk);

/* Says that this process has the directory's lock, so the file is read only once more. */
void lgn_registry_own(struct lgn_disk *disk);

/* Says that there are only plain segments, and will be, which spares looking for others. */
void lgn_registry_set_all_plain(struct lgn_disk *disk, bool is_all_plain);
bool lgn_registry_is_all_plain(const struct lgn_disk *disk);

/* ---- The table ---- */

/* Returns 1, and its extent, if the segment is uploaded; or 0. */
int lgn_registry_find(struct lgn_disk *disk, int64_t id, int64_t base, struct lgn_extent *extent);

/* Whether any base in [from, to) is uploaded or set aside. Returns 1 or 0. */
int lgn_registry_has_any(struct lgn_disk *disk, int64_t id, int64_t from, int64_t to);

/* Whether an object is set aside from before an extension beyond `position`. Returns 1 or 0. */
int lgn_registry_has_extended(struct lgn_disk *disk, int64_t id, int64_t position);

/* The copy is to be freed whatever the result. */
int lgn_registry_copy(struct lgn_disk *disk, struct lgn_tier_table *copy);

/* For the owner, once the table has been read. It rises with each change. */
int64_t lgn_registry_changes(const struct lgn_disk *disk);

/* The first base from `base` on that is neither uploaded nor known to be damaged. For the owner. */
int64_t lgn_registry_unsent_from(const struct lgn_disk *disk, int64_t id, int64_t base,
                                 int32_t segment_length);

/* In memory alone. It takes the same object out of what is set aside, and one from before an
 * extension becomes garbage. */
int lgn_registry_add(struct lgn_disk *disk, const struct lgn_extent *extent);

/* Has `edit` change a copy, and saves that. Only then does it count. What `edit` adds to `garbage`
 * is objects that are no longer needed. */
typedef int lgn_table_edit(struct lgn_tier_table *table, struct lgn_extents *garbage,
                           void *context);
int lgn_registry_edit(struct lgn_disk *disk, lgn_table_edit *edit, void *context);

/* Saves it, if anything has been added since it last was. */
int lgn_registry_save(struct lgn_disk *disk);

/* Hands over the garbage of all edits so far. */
struct lgn_extents lgn_registry_take_garbage(struct lgn_disk *disk);

/* ---- Damage that keeps a segment from being compressed or uploaded, until it is next changed ----
 */

int lgn_registry_note_damage(struct lgn_disk *disk, int64_t id, int64_t base, int32_t length);
bool lgn_registry_is_damaged(const struct lgn_disk *disk, int64_t id, int64_t base);
int64_t lgn_registry_damaged_count(const struct lgn_disk *disk);

/* ---- The object store ---- */

/* Has the disk use this one, whatever its table says. It then closes it. */
int lgn_registry_use(struct lgn_disk *disk, struct lgn_objects *objects);

/* Opens the table's, if none is in use. Either result may be NULL. They last as the registry does.
 */
int lgn_registry_connect(struct lgn_disk *disk, struct lgn_objects **objects,
                         struct lgn_object_cache **cache);

/* Makes every request fail from now on, so that nothing waits for the store. */
void lgn_registry_interrupt(struct lgn_disk *disk);

/* ---- Listings. One may miss both a name that comes and a name that goes meanwhile. ---- */

/* With 1 before one, and -1 after it. */
void lgn_registry_count_listing(struct lgn_disk *disk, int change);

/* Between making a segment's new file and deleting its old form. */
void lgn_registry_await_listings(struct lgn_disk *disk);

/* ---- Claims ---- */

/* On one recording's bases in [from, to). It stays where it is until it is released. */
struct lgn_segment_claim {
    int64_t id, from, to;
    bool yields;   /* To any other, which spoils it. Once it is committed, it no longer does. */
    bool reserves; /* It keeps off only work in the background. */
    _Atomic bool is_spoiled;
    struct lgn_segment_claim *next;
};

/* For a change that has been asked for. It waits for those that do not yield. */
void lgn_segments_claim(struct lgn_disk *disk, struct lgn_segment_claim *claim, int64_t id,
                        int64_t from, int64_t to);

/* For a change that is being prepared. It never waits, and other such claims do not wait for it. */
void lgn_segments_reserve(struct lgn_disk *disk, struct lgn_segment_claim *claim, int64_t id,
                          int64_t from, int64_t to);

/* For work in the background. False if the segment has a claim on it. */
bool lgn_segment_try_claim(struct lgn_disk *disk, struct lgn_segment_claim *claim, int64_t id,
                           int64_t base);

/* False if it has been spoiled. Otherwise the segment is as it was when it was claimed. */
bool lgn_claim_commit(struct lgn_disk *disk, struct lgn_segment_claim *claim);

void lgn_claim_release(struct lgn_disk *disk, struct lgn_segment_claim *claim);

/* Spoils every claim that yields, and lets no more be made. */
void lgn_claims_stop(struct lgn_disk *disk);
