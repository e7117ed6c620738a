#include "store/check/gaps.h"

#include "store/gaps/log.h"

int lgn_check_gap_log(struct lgn_checker *checker)
{
    struct lgn_gap_log log = {.disk = checker->disk};
    struct lgn_gap_history history = {0};
    const int rc = checker->options->id < 0 ? lgn_gap_log_read(&log, &history, -1) : 0;
    lgn_gap_history_free(&history);
    if (rc >= 0 && (log.is_missing || log.is_damaged))
        lgn_checker_note(checker, LGN_FINDING_GAPS, -1, LGN_GAP_LOG_NAME,
                         log.is_missing ? "it is missing, so gaps may have gone unreported"
                                        : "some of its records are lost; longeron gaps shows when");
    return rc;
}
