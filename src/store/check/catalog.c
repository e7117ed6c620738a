#include "store/check/catalog.h"

#include "store/change/rewrite.h"
#include "store/format/names.h"
#include "store/format/set_aside.h"

static void note(void *checker, enum lgn_catalog_fault fault, int64_t id, const char *reason)
{
    (void)fault;
    lgn_checker_note(checker, LGN_FINDING_CATALOG, id, LGN_CATALOG_NAME, reason);
}

/* The intent names offsets in the old file, so it is finished, or failing that dropped, first. */
static int install(struct lgn_changer *changer)
{
    int64_t rc = lgn_set_aside_copy(changer->config.disk, LGN_CATALOG_NAME, 0, true);
    if (rc >= 0 && lgn_changer_retry(changer) < 0)
        lgn_list_free_all(&changer->unfinished);
    return rc < 0 ? (int)rc : lgn_catalog_rewrite(changer);
}

int lgn_repair_catalog(struct lgn_checker *checker, struct lgn_catalog_file *file)
{
    struct lgn_catalog_walk walk = {
        .depth = LGN_WALK_AS_A_REPAIR, .is_locked = true, .found = note, .found_context = checker};
    const int64_t findings = checker->totals->findings;
    const int rc = lgn_catalog_file_read(file, &walk);
    lgn_catalog_walk_free(&walk);
    return rc < 0 || checker->totals->findings == findings ? rc : install(file->changer);
}

static int count(void *context, const struct lgn_catalog_slot *slot, bool is_live)
{
    struct lgn_checker *checker = context;
    const struct lgn_catalog_entry *entry = &slot->entry;
    if (!is_live || !lgn_checker_wants(checker, entry->id))
        return 0;
    checker->has_chosen = true;
    if (!lgn_entry_is_active(entry))
        checker->totals->total_bytes += entry->stop_position - entry->start_position;
    return 0;
}

int lgn_check_catalog(struct lgn_checker *checker)
{
    struct lgn_catalog_walk walk = {.disk = checker->disk,
                                    .depth = LGN_WALK_AS_A_REPAIR,
                                    .was_longerons = checker->options->was_longerons,
                                    .visit = count,
                                    .found = checker->options->repair ? NULL : note,
                                    .visit_context = checker,
                                    .found_context = checker};
    const int rc = lgn_catalog_walk(&walk);
    lgn_catalog_walk_free(&walk);
    return rc < 0 ? rc : checker->has_chosen;
}
