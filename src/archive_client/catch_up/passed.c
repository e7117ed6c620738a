/* Remembers where the reader left each of its channel's recordings, and takes one up again once it
 * has changed.
 *
 * Invariant: the reader is told of each such place in order with its messages, before any that come
 * after.
 */
#include <stdlib.h>

#include "archive_client/catch_up/catch_up.h"

enum { REVISITED_AT_ONCE = 64 };

static int64_t session_key(const struct lgn_chapter *chapter)
{
    return lgn_map_key(chapter->session_id, chapter->initial_term_id);
}

static int64_t end_of(const struct lgn_chapter *chapter)
{
    return lgn_max(chapter->left.cursor.position, chapter->left.stop_position);
}

static int note_session(struct lgn_passed *passed, struct lgn_chapter *chapter)
{
    const struct lgn_chapter *other = lgn_map_get(&passed->by_session, session_key(chapter));
    return other && end_of(other) > end_of(chapter)
               ? 0
               : lgn_map_put(&passed->by_session, session_key(chapter), chapter);
}

static int keep(struct lgn_passed *passed, const struct lgn_chapter *chapter)
{
    struct lgn_chapter *kept = malloc(sizeof *kept);
    if (!kept || lgn_map_put(&passed->by_id, chapter->id, kept) < 0) {
        free(kept);
        return lgn_fail_no_memory();
    }
    *kept = *chapter;
    return kept->start_epoch_ms ? note_session(passed, kept) : 0;
}

void lgn_passed_remove(struct lgn_passed *passed, int64_t id)
{
    struct lgn_chapter *chapter = lgn_map_remove(&passed->by_id, id);
    if (chapter && lgn_map_get(&passed->by_session, session_key(chapter)) == chapter)
        lgn_map_remove(&passed->by_session, session_key(chapter));
    free(chapter);
}

int lgn_passed_load(struct lgn_passed *passed, const struct lgn_passed_recording *places,
                    size_t count)
{
    int rc = 0;
    for (const struct lgn_passed_recording *place = places; rc == 0 && count-- > 0; place++) {
        const int64_t id = place->cursor.recording_id;
        lgn_passed_remove(passed, id);
        if (id < 0 || place->cursor.position < -1 ||
            (place->cursor.position > 0 && place->cursor.position % LGN_FRAME_HEADER != 0))
            rc = lgn_fail(-EINVAL, "a passed recording's id or position is impossible; give what "
                                   "on_pass was given");
        else if (place->cursor.position >= 0)
            rc = keep(passed, &(struct lgn_chapter){.id = id, .left = *place});
        passed->highest_id = lgn_max(passed->highest_id, id);
    }
    return rc;
}

static void free_untold(struct lgn_passed *passed)
{
    void *item = NULL;
    LGN_LIST_EACH (item, &passed->untold)
        free(item);
    lgn_list_free(&passed->untold);
    passed->told_count = 0;
}

void lgn_passed_free(struct lgn_passed *passed)
{
    void *item = NULL;
    LGN_MAP_EACH (item, &passed->by_id)
        free(item);
    lgn_map_free(&passed->by_id);
    lgn_map_free(&passed->by_session);
    free(passed->round);
    free_untold(passed);
}

/* ---- Leaving ---- */

static int tell_later(struct lgn_catch_up *catch_up, struct lgn_passed_recording place)
{
    if (!catch_up->options.on_pass)
        return 0;
    struct lgn_passed_recording *copy = malloc(sizeof *copy);
    if (!copy || lgn_list_push(&catch_up->passed.untold, copy) < 0) {
        free(copy);
        return lgn_fail_no_memory();
    }
    *copy = place;
    return 0;
}

int lgn_catch_up_pass(struct lgn_catch_up *catch_up, const struct lgn_chapter *chapter)
{
    const int rc = tell_later(catch_up, chapter->left);
    lgn_passed_remove(&catch_up->passed, chapter->id);
    return rc < 0 ? rc : keep(&catch_up->passed, chapter);
}

int lgn_catch_up_tell_passed(struct lgn_catch_up *catch_up)
{
    struct lgn_passed *passed = &catch_up->passed;
    for (; passed->told_count < passed->untold.count; passed->told_count++) {
        const int rc = lgn_catch_up_await_reader(catch_up);
        if (rc < 0)
            return rc;
        lgn_handoff_pass(&catch_up->handoff, passed->untold.items[passed->told_count]);
    }
    free_untold(passed);
    return 0;
}

int64_t lgn_passed_overlap(const struct lgn_passed *passed, const struct lgn_chapter *next)
{
    const struct lgn_chapter *other = lgn_map_get(&passed->by_session, session_key(next));
    return other && next->start_epoch_ms < other->left.stop_epoch_ms ? end_of(other) : 0;
}

/* ---- Coming back ---- */

int lgn_catch_up_review(struct lgn_catch_up *catch_up, const struct lgn_recording_info *info)
{
    struct lgn_chapter *chapter = lgn_map_get(&catch_up->passed.by_id, info->recording_id);
    if (!chapter)
        return 0;
    int rc = 0;
    if (!chapter->start_epoch_ms) { /* The options gave only its place. */
        const struct lgn_passed_recording left = chapter->left;
        *chapter = lgn_chapter_of(info);
        chapter->left = left;
        rc = note_session(&catch_up->passed, chapter);
    }
    if (rc == 0 && (info->stop_position != chapter->left.stop_position ||
                    info->stop_epoch_ms != chapter->left.stop_epoch_ms)) {
        struct lgn_chapter changed = *chapter;
        changed.is_owed = true;
        if ((rc = lgn_upcoming_add(&catch_up->upcoming, &changed)) == 0)
            lgn_passed_remove(&catch_up->passed, changed.id);
    }
    return rc < 0 ? rc : 1;
}

struct page {
    struct lgn_catch_up *catch_up;
    int failure;
};

/* What a listing steps over, the archive no longer knows. */
static void forget_below(struct page *page, int64_t id)
{
    struct lgn_passed *passed = &page->catch_up->passed;
    for (; page->failure >= 0 && passed->revisited < passed->round_count &&
           passed->round[passed->revisited] <= id;
         passed->revisited++) {
        const int64_t gone = passed->round[passed->revisited];
        if (gone == id || !lgn_map_get(&passed->by_id, gone))
            continue;
        page->failure = tell_later(
            page->catch_up,
            (struct lgn_passed_recording){.cursor = {.recording_id = gone, .position = -1}});
        lgn_passed_remove(passed, gone);
    }
}

static void take_listed(void *context, const struct lgn_recording_info *info)
{
    struct page *page = context;
    forget_below(page, info->recording_id);
    if (page->failure >= 0)
        page->failure = lgn_catch_up_review(page->catch_up, info);
}

static int ascending(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int begin_round(struct lgn_passed *passed)
{
    free(passed->round);
    passed->round_count = passed->revisited = 0;
    if (!(passed->round = malloc(passed->by_id.count * sizeof *passed->round)))
        return lgn_fail_no_memory();
    const struct lgn_chapter *chapter = NULL;
    LGN_MAP_EACH (chapter, &passed->by_id)
        passed->round[passed->round_count++] = chapter->id;
    qsort(passed->round, passed->round_count, sizeof *passed->round, ascending);
    return 0;
}

int lgn_catch_up_revisit(struct lgn_catch_up *catch_up)
{
    struct lgn_passed *passed = &catch_up->passed;
    if (passed->by_id.count == 0)
        return 0;
    int rc = passed->revisited == passed->round_count ? begin_round(passed) : 0;
    if (rc < 0)
        return rc;
    const int64_t from = passed->round[passed->revisited];
    int32_t count = 1;
    for (size_t i = passed->revisited;
         i < passed->round_count && passed->round[i] - from < REVISITED_AT_ONCE; i++)
        count = (int32_t)(passed->round[i] - from) + 1;

    struct page page = {.catch_up = catch_up};
    struct lgn_request *request = NULL;
    rc = lgn_catch_up_finish(catch_up,
                             lgn_archive_list_with_purged_async(
                                 catch_up->archive, LGN_LIST_OPTIONS(.from = from, .count = count),
                                 take_listed, take_listed, &page, &request),
                             &request);
    if (rc >= 0 && rc < count)
        forget_below(&page, INT64_MAX);
    return (int)lgn_min(lgn_min(rc, page.failure), 0);
}
