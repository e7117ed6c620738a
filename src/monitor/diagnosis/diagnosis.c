#include "monitor/diagnosis/diagnosis.h"

#include <inttypes.h>

#include "base/error.h"
#include "monitor/diagnosis/checks.h"
#include "monitor/snapshot.h"

enum { RECENT_ERROR_MS = 60 * 1000 };

/* Parties that disagree on these leave no trace but an error, whose wording is each driver's. */
static const struct {
    const char *kind, *words[3], *problem, *remedy;
} mismatches[] = {
    {"mtu",
     {"mtu"},
     "An MTU does not fit",
     "Give every publisher that shares the stream the same mtu, and keep it no larger than each "
     "receiver's rcv-wnd and so-rcvbuf."},
    {"term-length",
     {"term-length", "term length"},
     "A term length does not fit",
     "Give every publisher that shares the stream the same term-length: a power of two from 64k "
     "to 1g."},
};

/* An error often goes on to quote a channel, so the word that comes first is its subject. */
static void explain_error(struct lgn_diagnosis *diagnosis, const struct lgn_seen_error *error)
{
    const int length = (int)strcspn(error->text, "\n");
    const char *first = error->text + length;
    size_t subject = LGN_COUNT_OF(mismatches);
    for (size_t i = 0; i < LGN_COUNT_OF(mismatches); i++)
        for (size_t word = 0; mismatches[i].words[word]; word++) {
            const char *found = strcasestr(error->text, mismatches[i].words[word]);
            const bool is_quoted = found && found > error->text && strchr("?|", found[-1]);
            if (found && found < first && !is_quoted) {
                first = found;
                subject = i;
            }
        }
    if (subject < LGN_COUNT_OF(mismatches))
        lgn_diagnosis_add(diagnosis, mismatches[subject].kind, mismatches[subject].remedy,
                          "%s. The driver said: %.*s", mismatches[subject].problem, length,
                          error->text);
}

static void check_errors(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    const struct lgn_seen_error *error;
    LGN_LIST_EACH (error, &snapshot->errors)
        if (error->last_epoch_ms > snapshot->taken_epoch_ms - RECENT_ERROR_MS)
            explain_error(diagnosis, error);
}

/* One finding, since one cause often leaves many errors that differ only in an id. */
static void check_archive_errors(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_watch *watch = diagnosis->watch;
    struct lgn_list errors = {0};
    if (*watch->archive_dir && lgn_errors_of_archive(&errors, watch->archive_dir) == -ENOMEM)
        diagnosis->is_incomplete = true;
    struct lgn_seen_error *error, *latest = NULL;
    LGN_LIST_EACH (error, &errors)
        if (!latest || error->last_epoch_ms >= latest->last_epoch_ms)
            latest = error;
    if (latest && latest->last_epoch_ms > watch->now.taken_epoch_ms - RECENT_ERROR_MS)
        lgn_diagnosis_add(diagnosis, "archive-error",
                          "Do what the error says. `longeron errors` shows any others.",
                          "The archive in %s has logged an error in the last minute: %.*s",
                          watch->archive_dir, (int)strcspn(latest->text, "\n"), latest->text);
    lgn_list_free_all(&errors);
}

static void check_gaps(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    const int64_t recent = lgn_snapshot_total(snapshot, LGN_TYPE_RECENT_GAPS);
    if (recent > 0)
        lgn_diagnosis_add(diagnosis, "gap",
                          "`longeron gaps` says what is or may be missing, and why.",
                          "The archive has had %" PRId64 " gap%s in the last %d minutes. In all it "
                          "has %" PRId64 " known and %" PRId64 " possible.",
                          recent, recent == 1 ? "" : "s", LGN_RECENT_GAP_MINUTES,
                          lgn_snapshot_total(snapshot, LGN_TYPE_KNOWN_GAPS),
                          lgn_snapshot_total(snapshot, LGN_TYPE_POSSIBLE_GAPS));
}

int lgn_diagnose(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    lgn_diagnose_outages(diagnosis);
    if (snapshot->is_running) {
        lgn_diagnose_pairs(diagnosis);
        lgn_diagnose_tiers(diagnosis);
        lgn_diagnose_streams(diagnosis);
        check_errors(diagnosis);
        check_archive_errors(diagnosis);
        check_gaps(diagnosis);
        lgn_diagnose_damage(diagnosis, LGN_HEALTH_DAMAGE);
    }
    lgn_diagnose_host(diagnosis);
    return diagnosis->is_incomplete ? lgn_fail_no_memory() : 0;
}
