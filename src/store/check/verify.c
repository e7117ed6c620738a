#include <inttypes.h>

#include "store/check/checker.h"
#include "store/scan.h"

void lgn_checker_report(struct lgn_checker *checker, struct lgn_finding finding)
{
    checker->totals->findings++;
    checker->totals->repaired += finding.repaired;
    if (checker->options->found)
        checker->options->found(checker->options->context, &finding);
}

void lgn_checker_note(struct lgn_checker *checker, enum lgn_finding_kind kind, int64_t id,
                      const char *file, const char *reason)
{
    lgn_checker_report(
        checker, (struct lgn_finding){kind, id, -1, -1, file, reason, checker->options->repair});
}

static bool is_chosen(const struct lgn_checker *checker, const struct lgn_catalog_slot *slot)
{
    return checker->options->id < 0 || checker->options->id == slot->entry.id;
}

/* Recovery is what a start would do, and it is only done once the catalog can be trusted. */
static int recover(struct lgn_checker *checker)
{
    struct lgn_store *store = checker->store;
    struct lgn_clock *clock = lgn_system_clock();
    int rc = lgn_store_load(store, clock->now(clock));
    if (rc < 0)
        return rc;
    lgn_store_drain(store);
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &store->catalog.slots)
        if (slot->unsettled.is_so)
            return lgn_fail(-EIO,
                            "the stop of recording %" PRId64 " could not be written; the log "
                            "says why",
                            slot->entry.id);
    if ((rc = lgn_batch_retry(&store->changer)) < 0)
        return rc;
    lgn_segment_list_free(&checker->segments);
    return lgn_segment_list_make(&checker->segments, checker->disk);
}

static int check_recording(struct lgn_checker *checker, const struct lgn_catalog_slot *slot)
{
    const struct lgn_catalog_entry *entry = &slot->entry;
    const int64_t end = lgn_store_find_end(checker->store, entry);
    if (end < 0)
        return (int)end;
    checker->totals->recordings++;
    if (lgn_entry_is_active(entry))
        checker->totals->total_bytes += end - entry->start_position;
    int rc = lgn_check_frames(checker, entry, end);
    if (rc >= 0 && !lgn_entry_is_active(entry) && (rc = lgn_check_files(checker, entry)) >= 0)
        rc = lgn_check_index(checker, slot);
    return rc;
}

static int check_recordings(struct lgn_checker *checker)
{
    const struct lgn_catalog *catalog = &checker->store->catalog;
    const int64_t id = checker->options->id;
    if (id >= 0 && !lgn_catalog_find(catalog, id))
        return lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; longeron list shows the ids",
                        id);
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &catalog->slots)
        if (is_chosen(checker, slot) && !lgn_entry_is_active(&slot->entry))
            checker->totals->total_bytes += slot->entry.stop_position - slot->entry.start_position;
    int rc = 0;
    LGN_LIST_EACH (slot, &catalog->slots)
        if (rc >= 0 && is_chosen(checker, slot))
            rc = check_recording(checker, slot);
    return rc;
}

int lgn_store_verify(const struct lgn_verify_options *options, struct lgn_verify_totals *totals)
{
    *totals = (struct lgn_verify_totals){0};
    struct lgn_checker checker = {.options = options, .totals = totals};
    const struct lgn_store_config config = {.directory = options->directory, .disk = options->disk};
    int rc = lgn_store_new(&checker.store, &config, 0);
    if (rc < 0)
        return rc;
    checker.disk = checker.store->config.disk;
    if (options->repair)
        rc = lgn_store_lock(checker.store);
    if (rc >= 0)
        rc = lgn_check_catalog(&checker);
    if (rc >= 0 && options->repair)
        rc = recover(&checker);
    if (rc >= 0)
        rc = check_recordings(&checker);
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, rc);
    lgn_segment_list_free(&checker.segments);
    lgn_store_close(checker.store);
    return lgn_outcome_raise(&outcome);
}
