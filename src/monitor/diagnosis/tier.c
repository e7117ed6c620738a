/* Finds what holds up compression or the cold tier. None of it keeps the archive from recording. */
#include "monitor/tier.h"

#include <errno.h>
#include <inttypes.h>

#include "monitor/diagnosis/checks.h"

static const char CHECK_STORE[] = "Check the store and the network. Recording goes on, nothing "
                                  "unsent is deleted, and uploads resume by themselves.";

/* A label may be too short for the remedy that ends an error's own text. */
static const char *remedy_for(int error)
{
    switch (error) {
    case EACCES:
        return "Put good credentials in the credentials file, or give them the permission. That "
               "needs no restart, unless they are in the server's variables.";
    case ENOSPC:
        return "Make room, and it goes on by itself.";
    case ETIMEDOUT:
    case EHOSTUNREACH:
        return CHECK_STORE;
    case EPERM:
        return "Wait until the object's lock ends, or have it lifted. It is tried again.";
    default:
        return "Do what the error says; the server's log has all of it. It is tried again.";
    }
}

static void check_uploads(struct lgn_diagnosis *diagnosis, const struct lgn_seen_tier *tier)
{
    const struct lgn_seen_tier_problem *problem =
        &tier->problems[LGN_TIER_UPLOAD_ERROR - LGN_TIER_COMPRESSION_ERROR];
    char backlog[LGN_TIER_TEXT_MAX];
    lgn_seen_backlog_text(tier, backlog);
    if (problem->error == EBUSY)
        lgn_diagnosis_add(diagnosis, "tier-owner",
                          "Give each archive a prefix of its own in --tier. If this directory "
                          "replaces another copy of the same archive, stop that one, and start "
                          "this once with --tier-take-over.",
                          "The tier is another's, and %s: %s.", backlog, problem->text);
    else if (problem->error)
        lgn_diagnosis_add(diagnosis, "tier-upload", remedy_for(problem->error),
                          "The tier is held up, and %s: %s.", backlog, problem->text);
    else if (lgn_seen_tier_is_held_up(tier))
        lgn_diagnosis_add(diagnosis, "tier-upload", CHECK_STORE,
                          "A request to %s has made no progress for %d s, and %s.", tier->url,
                          LGN_STUCK_SECONDS, backlog);
    if (lgn_seen_tier_is_held_up(tier) && tier->values[LGN_TIER_BACKLOG] > 0 &&
        tier->values[LGN_TIER_FLAGS] & LGN_TIER_HAS_LIMITS)
        lgn_diagnosis_add(diagnosis, "tier-retention",
                          "Put the tier right before the disk fills. Meanwhile only `longeron "
                          "purge` deletes what has not been uploaded.",
                          "Retention waits for uploads, even past its limits.");
}

static void check_tier(struct lgn_diagnosis *diagnosis, const struct lgn_seen_tier *tier)
{
    const struct lgn_seen_tier_problem *compression = &tier->problems[0];
    const struct lgn_seen_tier_problem *deletion =
        &tier->problems[LGN_TIER_DELETION_ERROR - LGN_TIER_COMPRESSION_ERROR];
    const int64_t damaged = tier->values[LGN_TIER_DAMAGED];
    if (compression->error)
        lgn_diagnosis_add(diagnosis, "compression",
                          "Check that the archive's disk has room and can be written. It goes on "
                          "by itself.",
                          "Compression is held up%s: %s.", *tier->url ? ", and so are uploads" : "",
                          compression->text);
    check_uploads(diagnosis, tier);
    if (deletion->error)
        lgn_diagnosis_add(diagnosis, "tier-deletion", remedy_for(deletion->error),
                          "Objects that the archive has dropped stay in the tier: %s.",
                          deletion->text);
    if (damaged > 0)
        lgn_diagnosis_add(diagnosis, "damaged-segment",
                          "`longeron verify` shows where. Restore it from a copy and restart the "
                          "server, or purge it.",
                          "%" PRId64 " segment%s damaged, and so not %s.", damaged,
                          damaged == 1 ? " is" : "s are", *tier->url ? "uploaded" : "compressed");
}

void lgn_diagnose_tiers(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    const struct lgn_seen_counter *counter;
    struct lgn_seen_tier tier;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_tier_read(snapshot, counter, &tier))
            check_tier(diagnosis, &tier);
}
