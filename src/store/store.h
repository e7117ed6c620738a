/* An archive directory: its lock, its catalog, and every change to them.
 *
 * Invariant: a change is in the catalog that callers see only once it is on disk, and after a crash
 * it has happened wholly or not at all.
 * Thread: one, the archive's conductor. Only opening, loading and closing block.
 */
#pragma once

#include "base/clock.h"
#include "store/change.h"
#include "store/config.h"
#include "store/gap_event.h"

struct lgn_store;

/* Makes the directory if need be and takes its lock, or fails with -EBUSY. It reads and changes
 * nothing in it, so the caller can still refuse a directory where stock Aeron is alive. */
int lgn_store_open(struct lgn_store **store, const struct lgn_store_config *config);

/* Says whether the last server in the directory was Longeron, by its mark file. Call it before that
 * is overwritten: stock changes entries in ways that are damage if it has not been there. */
int lgn_store_note_last_server(struct lgn_store *store, bool was_longeron);

/* Says when that server was last known to be alive, before loading. */
void lgn_store_note_last_alive(struct lgn_store *store, int64_t epoch_ms);

/* Reads or creates the catalog, brings it up to the other files if it is older, ends the recordings
 * that a crash left active, and logs what it repaired. The stops reach the disk in the background,
 * as changes do. Fails with -EBADMSG if the catalog is damaged. */
int lgn_store_load(struct lgn_store *store, struct lgn_time now);

/* Opens and loads a directory without locking or changing it, whether or not a server runs there.
 * Active recordings stay active: lgn_store_find_end() in store/scan.h tells how far they reach.
 * It holds every entry in memory; store/view.h does not. */
int lgn_store_open_read_only(struct lgn_store **store, const char *directory);

/* Finishes every submitted change, calling its `done`, and unlocks. Close each lgn_store_io first.
 * NULL is fine. */
void lgn_store_close(struct lgn_store *store);

/* For its io, and for the archive's own files there. It refuses once the directory is another's. */
struct lgn_disk *lgn_store_disk(const struct lgn_store *store);

/* ---- The catalog. An entry is valid until the next lgn_store_poll(). ---- */

/* NULL if the recording is unknown or purged. */
const struct lgn_catalog_entry *lgn_store_find(const struct lgn_store *store, int64_t id);

/* The entry with the lowest id >= `id`, or NULL. */
const struct lgn_catalog_entry *lgn_store_at_or_after(const struct lgn_store *store, int64_t id);

/* The last entry of the purged recording with the lowest id >= `id`, of those that it remembers. */
const struct lgn_catalog_entry *lgn_store_purged_from(const struct lgn_store *store, int64_t id);

/* Whether that one still has its segments, and is only marked in a way that hides it. */
bool lgn_store_is_hidden(const struct lgn_store *store, int64_t id);

/* The highest id of a purged recording of this stream that it no longer remembers, or -1. */
int64_t lgn_store_last_forgotten(const struct lgn_store *store, int32_t stream_id);

/* The entry with `index` others below it, or NULL. */
const struct lgn_catalog_entry *lgn_store_at(const struct lgn_store *store, int64_t index);

int64_t lgn_store_count(const struct lgn_store *store);
int64_t lgn_store_next_id(const struct lgn_store *store);

/* ---- Changes ---- */

/* Copies the change and its strings. Changes to one recording are checked and made in the order of
 * submission, so none is refused because another is under way. The store knows nothing of replays:
 * the caller keeps a change from taking bytes that one may read. Fails only for want of memory, and
 * then `done` is not called; a STOP never fails here. */
int lgn_store_submit(struct lgn_store *store, const struct lgn_change *change);

/* Copies the event. It is in the directory before any change that is submitted later is. It cannot
 * fail: a recording whose events are missing has possible gaps. */
void lgn_store_note(struct lgn_store *store, const struct lgn_gap_event *event);

/* Puts on record damage that a reader has met. The next start looks whether it is still there. */
void lgn_store_note_damage(struct lgn_store *store, int64_t id, int64_t position);

/* Says that nothing can have been missed on this stream since the crash that the load has found,
 * if the driver that it listened on had this first start too. */
void lgn_store_excuse_crash(struct lgn_store *store, int32_t stream_id, struct lgn_span channel,
                            int64_t first_start_ns, int64_t now_ms);

/* Whether the load has found recordings that a crash left active. */
bool lgn_store_has_recovered(const struct lgn_store *store);

/* Whether the events that must outlast a power cut have been synced, or have failed to be. */
bool lgn_store_has_synced_events(const struct lgn_store *store);

/* Ends the outages of the standing recordings that are no more. */
typedef bool lgn_standing_test(void *context, int32_t stream_id, const char *stripped_channel);
void lgn_store_end_outages(struct lgn_store *store, lgn_standing_test *is_standing, void *context,
                           int64_t now_ms);

/* Puts on record that no standing recording has been listening since then, as after a crash. */
void lgn_store_end_listening(struct lgn_store *store, int64_t epoch_ms);

/* False if that is not on record. */
bool lgn_store_starts_where_it_began(const struct lgn_store *store,
                                     const struct lgn_catalog_entry *entry);

/* How the recording ended at its present stop position, or 0 if that is not known. */
enum lgn_ending lgn_store_ending(const struct lgn_store *store, int64_t id);

/* Whether a submitted change to this recording has yet to finish. A replay that starts meanwhile
 * could lose its files, so it should wait. */
bool lgn_store_is_changing(const struct lgn_store *store, int64_t id);

/* Has lgn_store_poll() name each recording that a finished change concerned, whatever its result,
 * once the catalog shows it and before the change's `done`. NULL ends that. The copies' also hears
 * of gaps inside a recording. */
void lgn_store_watch(struct lgn_store *store, enum lgn_store_watcher watcher,
                     void (*changed)(void *context, int64_t id), void *context);

/* Starts and finishes changes. Returns the amount of work done. */
int lgn_store_poll(struct lgn_store *store);

/* Call before each sleep, and poll once more after it. Returns a descriptor, always the same one,
 * that becomes readable when there is something to poll for. */
int lgn_store_arm(struct lgn_store *store);

/* Whether nothing is waiting or under way, the repairs after a crash included. */
bool lgn_store_is_idle(const struct lgn_store *store);
