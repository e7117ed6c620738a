#include "archive_client/session/refusal.h"

#include <inttypes.h>

#include "archive_client/internal.h"
#include "base/error.h"
#include "base/text.h"

#define QUOTING "the archive says: "

static const struct {
    int code;
    const char *cause, *remedy;
} refusals[] = {
    [LGN_ARC_ERROR_ACTIVE_LISTING] = {-EALREADY, "this session already has a listing under way",
                                      "let it end first"},
    [LGN_ARC_ERROR_ACTIVE_RECORDING] = {-EBUSY, "the recording is being written or replayed",
                                        "stop that first"},
    [LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION] = {-EEXIST,
                                           "the archive already records this channel and stream",
                                           "use that recording, or stop it first"},
    [LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION] = {-ESRCH,
                                            "the archive has no such recording subscription",
                                            "list its subscriptions"},
    [LGN_ARC_ERROR_UNKNOWN_RECORDING] = {-ENOENT, "the archive has no such recording",
                                         "list its recordings to see their ids"},
    [LGN_ARC_ERROR_UNKNOWN_REPLAY] = {-ESRCH, "the archive has no such replay",
                                      "it may have ended"},
    [LGN_ARC_ERROR_MAX_REPLAYS] = {-EMFILE, "the archive is at its limit of replays",
                                   "end one, or raise aeron.archive.max.concurrent.replays"},
    [LGN_ARC_ERROR_MAX_RECORDINGS] = {-EMFILE, "the archive is at its limit of recordings",
                                      "stop one, or raise aeron.archive.max.concurrent.recordings"},
    [LGN_ARC_ERROR_INVALID_EXTENSION] =
        {-EILSEQ, "the stream does not continue the recording",
         "publish from its stop position, with its init-term-id, term-length and mtu"},
    [LGN_ARC_ERROR_AUTHENTICATION_REJECTED] =
        {-EACCES, "the archive rejected the credentials",
         "give a user and secret that it knows, as user:secret"},
    [LGN_ARC_ERROR_STORAGE_SPACE] = {-ENOSPC, "the archive's disk is full",
                                     "purge recordings or add space"},
    [LGN_ARC_ERROR_UNKNOWN_REPLICATION] = {-ESRCH, "the archive has no such replication",
                                           "it may have ended"},
    [LGN_ARC_ERROR_UNAUTHORISED_ACTION] = {-EPERM,
                                           "the archive does not let this user make the request",
                                           "ask its operator for the right"},
    [LGN_ARC_ERROR_REPLICATION_CONNECTION] = {-EHOSTUNREACH,
                                              "the archive cannot connect to the source archive",
                                              "check the source's control channel and credentials"},
    [LGN_ARC_ERROR_EMPTY_RECORDING] = {-ENODATA, "the recording has nothing to replay there",
                                       "follow it, or try later"},
    [LGN_ARC_ERROR_INVALID_POSITION] = {-ERANGE,
                                        "the position is not that of a frame in the recording",
                                        "use its start, or the position of one of its messages"},
};

int lgn_archive_fail_unknown_recording(int64_t recording_id)
{
    return lgn_fail(-ENOENT, "the archive has no recording %" PRId64 "; %s", recording_id,
                    refusals[LGN_ARC_ERROR_UNKNOWN_RECORDING].remedy);
}

int lgn_archive_fail_not_durable(bool is_longeron)
{
    if (is_longeron)
        return lgn_fail(-ENOTSUP, "the archive never syncs, so nothing is known to be durable; "
                                  "wait for LGN_RECORDED, or run it with another --sync");
    return lgn_fail(
        -ENOTSUP, "a stock archive does not say what is durable; wait for LGN_RECORDED, or run it "
                  "at sync level 1 or 2 and record with LGN_RECORD_SYNCED");
}

/* Longeron's own errors say their cause and remedy in full. Returns 0 for any other. */
static int code_of_own(int64_t error)
{
    switch (error) {
    case LGN_ARC_ERROR_NOT_PRIMARY:
        return -EROFS;
    case LGN_ARC_ERROR_NO_STANDBY:
        return -ENOLINK;
    case LGN_ARC_ERROR_NO_HANDOVER:
        return -EHOSTUNREACH;
    case LGN_ARC_ERROR_INCOMPLETE:
        return -ENODATA;
    default:
        return 0;
    }
}

int lgn_archive_refusal(bool is_longeron, const struct lgn_archive_message *response,
                        int64_t recording_id)
{
    if (response->code == LGN_RESPONSE_RECORDING_UNKNOWN)
        return lgn_archive_fail_unknown_recording(recording_id);

    char said[LGN_ERROR_TEXT_MAX * 3 / 4];
    lgn_escape(response->text, said, sizeof said);
    const int64_t error = response->relevant_id;
    if (is_longeron && code_of_own(error) < 0)
        return lgn_fail(code_of_own(error), "%s", said);
    if (error <= LGN_ARC_ERROR_GENERIC || error >= (int64_t)LGN_COUNT_OF(refusals))
        return lgn_fail(-EREMOTEIO, "%s%s", strstr(said, QUOTING) ? "" : QUOTING, said);
    /* Longeron gives a remedy of its own after a semicolon, and it is the more exact. */
    if (is_longeron && strstr(said, "; "))
        return lgn_fail(refusals[error].code, "%s: %s", refusals[error].cause, said);
    return lgn_fail(refusals[error].code, "%s; %s (it says: %s)", refusals[error].cause,
                    refusals[error].remedy, said);
}

int lgn_archive_fail_no_index(void)
{
    return lgn_fail(-ENOTSUP,
                    "a stock archive keeps no index, so it cannot go by time or by count; "
                    "give a position instead");
}

int lgn_archive_fail_no_times(int64_t recording_id)
{
    return lgn_fail(-ENOTSUP,
                    "recording %" PRId64 " has no index of arrival times, as when a stock archive "
                    "wrote it; give a position instead",
                    recording_id);
}

int lgn_fail_diverged(int64_t copy_id, int64_t position, bool may_be_earlier)
{
    return lgn_fail(-EILSEQ,
                    "the copy, recording %" PRId64 ", holds other messages than its source from "
                    "position %" PRId64 " on%s: one of them was cut back or extended by itself; "
                    "save what you need of the copy with `longeron replay`, then run `longeron "
                    "truncate %" PRId64 " %" PRId64 "` on it and replicate again",
                    copy_id, position, may_be_earlier ? ", and perhaps before" : "", copy_id,
                    position);
}
