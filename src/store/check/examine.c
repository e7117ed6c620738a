#include "store/check/examine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "store/check/recording.h"
#include "store/read/tail.h"

enum { ATTEMPTS_MAX = 1000 };
#define CHANGE_PATIENCE_NS (600 * LGN_SECOND)
#define CHEAP_TO_READ_AGAIN LGN_MIB

/* Takes the entry as it is once no change is under way. Returns 0 if it has been purged. */
static int await_change(struct lgn_checker *checker)
{
    struct lgn_examination *examination = checker->examination;
    struct lgn_latest *latest = &examination->latest;
    const int64_t deadline_ns = lgn_monotonic_ns() + CHANGE_PATIENCE_NS;
    int rc = 0;
    while ((rc = lgn_latest_read(latest, checker->disk)) >= 0 && latest->is_live &&
           latest->is_changing && lgn_checker_is_served(checker)) {
        if (lgn_monotonic_ns() > deadline_ns)
            return lgn_fail(-ETIMEDOUT,
                            "the server has not finished a change to recording %" PRId64
                            " in ten minutes; its log says why",
                            latest->id);
        if (checker->options->progress)
            checker->options->progress(checker->options->context, checker->totals);
        nanosleep(&(struct timespec){.tv_nsec = LGN_MS}, NULL);
    }
    if (rc < 0 || !latest->is_live)
        return rc;
    free(examination->own);
    examination->slot = examination->own = latest->slot;
    latest->slot = NULL;
    examination->is_settled = true;
    examination->is_mended = latest->is_changing; /* With no server, that is how it stays. */
    return 1;
}

/* From the segment that holds `from`. */
static int check_frames(struct lgn_checker *checker, int64_t from)
{
    const struct lgn_catalog_entry *whole = &checker->examination->slot->entry;
    const int64_t end = lgn_tail_stop(checker->disk, whole);
    if (end < 0)
        return (int)end;
    if (lgn_entry_is_active(whole))
        checker->totals->total_bytes += end - whole->start_position;
    struct lgn_catalog_entry rest = *whole;
    rest.start_position =
        lgn_max(lgn_segment_base(whole, lgn_min(from, end)), whole->start_position);
    checker->totals->bytes += rest.start_position - whole->start_position;
    const int rc = lgn_check_frames(checker, &rest, end);
    /* With no frame to read, it reports what is known to be lost. */
    return rc < 0 || rest.start_position == whole->start_position
               ? rc
               : lgn_check_frames(checker, whole, whole->start_position);
}

static int check_the_rest(struct lgn_checker *checker, int64_t from)
{
    (void)from;
    struct lgn_examination *examination = checker->examination;
    if (lgn_entry_is_active(&examination->slot->entry))
        return 0;
    int rc = 0;
    if (examination->is_settled) { /* This is a second look. */
        lgn_segment_list_free(&checker->segments);
        rc = lgn_segment_list_make(&checker->segments, checker->disk);
    }
    if (rc >= 0)
        rc = lgn_check_files(checker, &examination->slot->entry);
    return rc < 0 ? rc : lgn_check_index(checker, examination->slot);
}

/* Returns 1, or 0 if the recording has been purged. */
static int until_it_holds(struct lgn_checker *checker,
                          int (*check)(struct lgn_checker *checker, int64_t from))
{
    struct lgn_examination *examination = checker->examination;
    struct lgn_verify_totals *totals = checker->totals;
    const struct lgn_verify_totals before = *totals;
    for (int64_t attempt = 0, from = 0; attempt < ATTEMPTS_MAX; attempt++) {
        examination->must_retry = false;
        struct lgn_outcome result = {0};
        /* A file that was deleted under a check can fail it outright. */
        if (lgn_outcome_note(&result, check(checker, from)) == -ENOENT)
            lgn_examination_confirms(
                checker, &(struct lgn_finding){.position = -1, .file = "", .reason = ""});
        if (examination->outcome.error)
            return lgn_outcome_raise(&examination->outcome);
        if (!examination->must_retry)
            return result.error ? lgn_outcome_raise(&result) : 1;
        from = lgn_max(from, examination->retry_from);
        const int rc = await_change(checker);
        if (rc <= 0)
            return rc;
        totals->bytes = before.bytes;
        totals->total_bytes = before.total_bytes;
        totals->unchecked_bytes = before.unchecked_bytes;
    }
    return lgn_fail(-EAGAIN, "recording %" PRId64 " changes too often to be checked; try again",
                    examination->latest.id);
}

int lgn_examine(struct lgn_checker *checker, const struct lgn_catalog_slot *slot, bool is_mended)
{
    const struct lgn_catalog_entry *entry = &slot->entry;
    struct lgn_examination examination = {
        .slot = slot, .latest = {.id = entry->id, .offset = slot->offset}, .is_mended = is_mended};
    checker->examination = &examination;
    int rc = 1;
    if (!is_mended && (lgn_entry_is_active(entry) ||
                       entry->stop_position - entry->start_position > CHEAP_TO_READ_AGAIN))
        rc = await_change(checker);
    if (rc > 0)
        rc = until_it_holds(checker, check_frames);
    examination.is_settled = false; /* The listing of segments may be old. */
    if (rc > 0)
        rc = until_it_holds(checker, check_the_rest);
    checker->totals->recordings += rc > 0;
    checker->examination = NULL;
    free(examination.own);
    free(examination.latest.slot);
    lgn_map_free(&examination.told);
    return (int)lgn_min(rc, 0);
}
