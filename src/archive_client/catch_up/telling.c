#include "archive_client/catch_up/telling.h"

#include <stdlib.h>

static int await_room(struct lgn_telling *telling)
{
    struct lgn_catch_up_merge *merge = telling->merge;
    if (lgn_message_queue_has_room(merge->outlet.queue))
        return 0;
    const bool was_held = merge->outlet.is_held;
    merge->outlet.is_held = true;
    int rc = 0;
    while (rc == 0 && !lgn_message_queue_has_room(merge->outlet.queue))
        rc = merge->background.work(&merge->background, 0, (struct lgn_awaited){0});
    merge->outlet.is_held = was_held;
    return rc;
}

static int tell_places(struct lgn_telling *telling)
{
    struct lgn_list *untold = &telling->crossing->listing->passed.untold;
    for (; telling->told_count < untold->count; telling->told_count++) {
        const int rc = await_room(telling);
        if (rc < 0)
            return rc;
        lgn_message_queue_pass(telling->merge->outlet.queue, untold->items[telling->told_count]);
    }
    if (telling->told_count > 0)
        lgn_list_free_all(untold);
    telling->told_count = 0;
    return 0;
}

/* The cursor moves with the last of them. */
static int tell_gaps(struct lgn_telling *telling, struct lgn_gap_list *list,
                     struct lgn_cursor after)
{
    struct lgn_message_queue *queue = telling->merge->outlet.queue;
    while (list->gaps.count > 0) {
        const int rc = await_room(telling);
        if (rc < 0)
            return rc;
        struct lgn_gap *gap = list->gaps.items[0];
        lgn_message_queue_stage_gap(queue, list->gaps.count == 1 ? after : (struct lgn_cursor){0},
                                    gap);
        lgn_message_queue_publish(queue);
        lgn_list_remove_at(&list->gaps, 0);
        free(gap);
    }
    return 0;
}

int lgn_tell_untold(struct lgn_telling *telling)
{
    struct lgn_crossing *crossing = telling->crossing;
    int rc = tell_gaps(telling, &crossing->leaving, (struct lgn_cursor){0});
    if (rc == 0)
        rc = tell_places(telling);
    return rc < 0 ? rc : tell_gaps(telling, &crossing->entering, telling->entered);
}

int lgn_tell_outages(struct lgn_telling *telling)
{
    const struct lgn_catch_up_options *options = telling->merge->connection->options;
    if (!telling->may_have_outages || !options->channel || !options->on_missing)
        return 0;
    const int rc = lgn_crossing_note_outages(telling->crossing);
    telling->may_have_outages = rc < 0;
    return rc < 0 ? rc : lgn_tell_untold(telling);
}
