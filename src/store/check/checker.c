#include "store/check/checker.h"

#include "store/catalog/compare.h"
#include "store/format/checksum.h"

bool lgn_checker_is_served(const struct lgn_checker *checker)
{
    return checker->options->is_served && checker->options->is_served(checker->disk->path);
}

static bool is_news(struct lgn_examination *examination, const struct lgn_finding *finding)
{
    const uint64_t what = (uint64_t)lgn_crc32c(finding->file, strlen(finding->file)) << 32 |
                          lgn_crc32c(finding->reason, strlen(finding->reason));
    const int64_t key = (int64_t)(what ^ (uint64_t)finding->position);
    if (lgn_map_get(&examination->told, key))
        return false;
    (void)lgn_map_put(&examination->told, key, examination); /* At worst it is told twice. */
    return true;
}

static bool stands(struct lgn_checker *checker, const struct lgn_finding *finding)
{
    struct lgn_examination *examination = checker->examination;
    const struct lgn_latest *latest = &examination->latest;
    if (lgn_outcome_note(&examination->outcome,
                         lgn_latest_read(&examination->latest, checker->disk)))
        return false;
    const struct lgn_catalog_entry *entry = &examination->slot->entry;
    const struct lgn_catalog_entry *now = latest->is_live ? &latest->slot->entry : NULL;
    const bool is_same = now && lgn_entry_distance(now, entry) == 0;
    if (is_same && latest->sequence == checker->sequence && !lgn_checker_is_served(checker))
        return true;
    if (is_same && examination->is_settled && (finding->position >= 0 || !latest->is_changing))
        return true;
    /* Retention moves the start all the time, and that touches nothing beyond it. */
    if (now && examination->is_settled && finding->position >= 0 &&
        lgn_entry_has_same_end(now, entry) && now->start_position > entry->start_position &&
        (finding->position >= now->start_position || finding->end <= now->start_position))
        return finding->position >= now->start_position;
    examination->must_retry = true;
    examination->retry_from = finding->position;
    return false;
}

bool lgn_examination_confirms(struct lgn_checker *checker, const struct lgn_finding *finding)
{
    struct lgn_examination *examination = checker->examination;
    if (examination->is_mended)
        return true;
    return !examination->must_retry && stands(checker, finding) && is_news(examination, finding);
}

void lgn_checker_report(struct lgn_checker *checker, struct lgn_finding finding)
{
    if (checker->examination && !lgn_examination_confirms(checker, &finding))
        return;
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
