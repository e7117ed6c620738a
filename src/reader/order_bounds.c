/* Finds when recordings begin and end, in either kind of catalog, so that a merge can open each
 * only when its turn comes. All of it blocks. */
#include "reader/replay.h"

#include <stdlib.h>

#include "archive_client/session/session.h"
#include "store/scan.h"
#include "store/view.h"

static const struct lgn_order_bounds nothing = {LGN_NO_TIME, LGN_NO_TIME, 0, 0};

struct walk {
    const struct lgn_store *store;
    const struct lgn_order_question *question;
    struct lgn_order_bounds *bounds;
    size_t next;
};

static int bound_if_wanted(void *context, const struct lgn_catalog_entry *entry)
{
    struct walk *walk = context;
    const struct lgn_order_question *question = walk->question;
    while (walk->next < question->count && question->ids[walk->next] < entry->id)
        walk->next++;
    if (walk->next == question->count || question->ids[walk->next] != entry->id)
        return 0;
    const int64_t end = lgn_store_find_end(walk->store, entry);
    if (end >= 0)
        lgn_store_order_bounds(walk->store, entry, end, question->since_epoch_ms,
                               question->until_epoch_ms, &walk->bounds[walk->next]);
    return (int)lgn_min(end, 0);
}

static int ask_in_pages(struct lgn_archive *archive, const struct lgn_order_question *question,
                        struct lgn_order_bounds *bounds)
{
    int rc = 0;
    for (size_t done = 0; rc >= 0 && done < question->count; done += LGN_ORDER_BOUNDS_MAX) {
        struct lgn_order_question page = *question;
        page.ids += done;
        page.count = (size_t)lgn_min((int64_t)(question->count - done), LGN_ORDER_BOUNDS_MAX);
        struct lgn_request *request = NULL;
        rc = lgn_request_finish(
            lgn_archive_order_bounds_async(archive, &page, bounds + done, &request), &request);
    }
    return rc;
}

/* Of the whole recording, whatever the range. `page` is room. */
static int ask_released(struct lgn_archive *archive, int64_t id, struct lgn_arrival_page *page,
                        struct lgn_order_bounds *bounds)
{
    struct lgn_order_bounds found = nothing;
    struct lgn_request *request = NULL;
    int rc = lgn_archive_position(archive, id, LGN_POSITION_START, &found.from);
    if (rc >= 0)
        rc = lgn_archive_position(archive, id, LGN_POSITION_RECORDED, &found.to);
    if (rc >= 0)
        rc = lgn_request_finish(lgn_archive_list_arrivals_async(archive, id, -1, page, &request),
                                &request);
    if (rc > 0) {
        found.first_ns = page->arrivals[0].time_ns;
        found.last_ns = INT64_MAX;
    }
    if (rc >= 0)
        *bounds = found;
    return rc == -ENOENT ? 0 : rc;
}

int lgn_catalog_view_order_bounds(const struct lgn_catalog_view *catalog,
                                  const struct lgn_order_question *question,
                                  struct lgn_order_bounds *bounds)
{
    for (size_t i = 0; i < question->count; i++) {
        LGN_ASSERT(i == 0 || question->ids[i - 1] < question->ids[i]);
        bounds[i] = nothing;
    }
    if (catalog->store)
        return lgn_store_walk(catalog->store, bound_if_wanted,
                              &(struct walk){catalog->store, question, bounds, 0});
    struct lgn_archive *archive = catalog->archive;
    if (lgn_archive_knows_order(archive))
        return ask_in_pages(archive, question, bounds);
    if (!archive->is_longeron) {
        for (size_t i = 0; i < question->count; i++)
            bounds[i].to = INT64_MAX;
        return 0;
    }
    struct lgn_arrival_page *page = malloc(sizeof *page);
    int rc = page ? 0 : lgn_fail_no_memory();
    for (size_t i = 0; rc >= 0 && i < question->count; i++)
        rc = ask_released(archive, question->ids[i], page, &bounds[i]);
    free(page);
    return (int)lgn_min(rc, 0);
}
