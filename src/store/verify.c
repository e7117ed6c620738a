#include "store/verify.h"

#include <inttypes.h>

#include "store/check/catalog.h"
#include "store/check/examine.h"
#include "store/check/gaps.h"
#include "store/store.h"
#include "store/store_internal.h"

/* Recovery is what a start would do, and it is only done once the catalog can be trusted. */
static int recover(struct lgn_store *store)
{
    struct lgn_clock *clock = lgn_system_clock();
    int rc = lgn_store_load(store, clock->now(clock));
    if (rc < 0)
        return rc;
    lgn_store_drain(store);
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &store->catalog.slots)
        if (slot->pending_stop.exists)
            return lgn_fail(-EIO,
                            "the stop of recording %" PRId64 " could not be written; the log "
                            "says why",
                            slot->entry.id);
    return lgn_changer_retry(&store->changer);
}

static int check_recording(void *checker, const struct lgn_catalog_slot *slot, bool is_live)
{
    const bool repairs = ((struct lgn_checker *)checker)->options->repair;
    return is_live && lgn_checker_wants(checker, slot->entry.id)
               ? lgn_examine(checker, slot, repairs || slot->is_mended)
               : 0;
}

static int check_recordings(struct lgn_checker *checker)
{
    const struct lgn_verify_options *options = checker->options;
    struct lgn_catalog_cursor cursor = {.disk = checker->disk};
    int rc = lgn_catalog_cursor_open(&cursor);
    checker->sequence = cursor.intent.sequence;
    lgn_catalog_cursor_close(&cursor);
    if ((rc >= 0 || rc == -ENOENT) && (rc = lgn_check_catalog(checker)) == 0 && options->id >= 0)
        return lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; longeron list shows the ids",
                        options->id);
    if (rc < 0 || (rc = lgn_segment_list_make(&checker->segments, checker->disk)) < 0)
        return rc;
    struct lgn_catalog_walk walk = {.disk = checker->disk,
                                    .depth = LGN_WALK_AS_A_REPAIR,
                                    .was_longerons = options->was_longerons,
                                    .visit = check_recording,
                                    .visit_context = checker};
    rc = lgn_catalog_walk(&walk);
    lgn_catalog_walk_free(&walk);
    return rc;
}

int lgn_store_verify(const struct lgn_verify_options *options, struct lgn_verify_totals *totals)
{
    *totals = (struct lgn_verify_totals){0};
    struct lgn_checker checker = {.options = options, .totals = totals};
    const struct lgn_store_config config = {.directory = options->directory, .disk = options->disk};
    struct lgn_store *store = NULL;
    int rc = lgn_store_new(&store, &config, 0);
    if (rc < 0)
        return rc;
    checker.disk = store->config.disk;
    if (options->repair && (rc = lgn_store_lock(store)) >= 0 &&
        (rc = lgn_store_note_last_server(store, options->was_longerons)) >= 0 &&
        (rc = lgn_repair_catalog(&checker, &store->catalog_file)) >= 0 &&
        (rc = lgn_check_gap_log(&checker)) >= 0)
        rc = recover(store);
    if (rc >= 0)
        rc = check_recordings(&checker);
    if (rc >= 0 && !options->repair)
        rc = lgn_check_gap_log(&checker);
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, rc);
    lgn_segment_list_free(&checker.segments);
    lgn_store_close(store);
    return lgn_outcome_raise(&outcome);
}
