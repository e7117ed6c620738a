#include "store/change/changer.h"

#include <stdlib.h>

#include "store/change/apply.h"
#include "store/format/names.h"

void lgn_change_request_unplan(struct lgn_change_request *request)
{
    for (int i = 0; i < request->step_count; i++) {
        free(request->steps[i]);
        free(request->slots[i]);
    }
    request->step_count = 0;
}

void lgn_change_request_free(struct lgn_change_request *request)
{
    lgn_change_request_unplan(request);
    free(request->strings);
    free(request);
}

void lgn_changer_close(struct lgn_changer *changer)
{
    void *kept_from = NULL;
    LGN_MAP_EACH (kept_from, &changer->kept_from)
        free(kept_from);
    lgn_map_free(&changer->kept_from);
    lgn_list_free_all(&changer->unfinished);
}

static int sync_new_names(struct lgn_changer *changer)
{
    struct lgn_disk *disk = changer->config.disk;
    int rc = 0;
    if (changer->intent.syncs && changer->has_new_names)
        rc = lgn_disk_sync_directory(disk, ".", LGN_FOR_NAMES_BEFORE);
    changer->has_new_names = rc < 0;
    if (rc >= 0 && changer->intent.syncs && changer->has_new_own_names)
        rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
    changer->has_new_own_names &= rc < 0;
    return rc;
}

int lgn_changer_reserve_intent(struct lgn_changer *changer)
{
    const int rc = lgn_intent_reserve(&changer->intent);
    changer->has_new_names |= rc > 0;
    changer->has_new_own_names |= rc > 0;
    return rc;
}

/* Puts in the intent just the steps that failed. If that fails, they all count as unfinished, since
 * none may be built upon while a crash could still bring it back. */
static void retire(struct lgn_changer *changer, const struct lgn_list *steps, bool has_intent)
{
    struct lgn_step *step = NULL;
    changer->unfinished.count = 0;
    LGN_LIST_EACH (step, steps)
        if (step->outcome.error)
            lgn_list_push(&changer->unfinished, step);
    const int rc = has_intent && changer->unfinished.count < steps->count
                       ? lgn_intent_write(&changer->intent, &changer->unfinished)
                       : 0;
    if (rc < 0) {
        changer->unfinished.count = 0;
        LGN_LIST_EACH (step, steps) {
            lgn_outcome_note(&step->outcome, rc);
            lgn_list_push(&changer->unfinished, step);
        }
    }
}

/* Commits the unfinished steps, which `steps` begins with, and the rest. Unless it fails, the
 * unfinished list then holds those with a failed outcome. */
static int commit(struct lgn_changer *changer, const struct lgn_list *steps, bool has_intent,
                  const struct lgn_change_request *requests, int64_t catalog_end)
{
    int rc = lgn_list_reserve(&changer->unfinished, steps->count);
    if (rc >= 0 && has_intent && (rc = sync_new_names(changer)) >= 0)
        rc = lgn_intent_write(&changer->intent, steps);
    changer->has_met_full_disk |= rc == -ENOSPC;
    if (rc < 0)
        return rc;
    changer->catalog_end = catalog_end;
    for (const struct lgn_change_request *request = requests; request; request = request->next)
        if (has_intent && request->change.decided && !request->outcome.error)
            *request->change.decided = request->result;
    struct lgn_step *step = NULL;
    const size_t carried = changer->unfinished.count;
    LGN_LIST_EACH (step, steps) {
        step->outcome.error = 0;
        changer->next_id = lgn_max(changer->next_id, step->entry.id + 1);
    }
    lgn_steps_apply(steps, changer->config.disk, changer->intent.syncs,
                    lgn_catalog_header_of(changer->next_id, changer->catalog->alignment,
                                          changer->catalog->is_compressed));
    lgn_guard_remember(&changer->guard, changer->config.disk);
    retire(changer, steps, has_intent);
    LGN_LIST_EACH (step, steps) {
        changer->has_met_full_disk |= step->outcome.error == -ENOSPC;
        step->is_redone = true;
        if (step_index < carried && !step->outcome.error)
            free(step);
    }
    return 0;
}

int lgn_changer_commit(struct lgn_changer *changer, const struct lgn_change_request *requests,
                       int64_t catalog_end, bool has_intent)
{
    struct lgn_list steps = {0};
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < changer->unfinished.count; i++)
        rc = lgn_list_push(&steps, changer->unfinished.items[i]);
    for (const struct lgn_change_request *request = requests; request; request = request->next)
        for (int i = 0; rc >= 0 && !request->outcome.error && i < request->step_count; i++)
            rc = lgn_list_push(&steps, request->steps[i]);
    if (rc >= 0 && (!requests || steps.count > changer->unfinished.count))
        rc = commit(changer, &steps, has_intent, requests, catalog_end);
    lgn_list_free(&steps);
    return rc;
}

int lgn_changer_retry(struct lgn_changer *changer)
{
    if (changer->unfinished.count == 0)
        return changer->intent.may_hold_steps
                   ? lgn_intent_write(&changer->intent, &changer->unfinished)
                   : 0;
    int rc = lgn_changer_reserve_intent(changer);
    if (rc >= 0)
        rc = lgn_changer_commit(changer, NULL, changer->catalog_end, true);
    const struct lgn_step *failed = lgn_list_at(&changer->unfinished, 0);
    return rc < 0 || !failed ? rc : lgn_outcome_raise(&failed->outcome);
}
