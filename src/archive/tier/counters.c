#include "archive/tier/counters.h"

#include <inttypes.h>

#include "base/text.h"

static_assert(LGN_TIER_COMPRESSION_ERROR + LGN_TIER_JOBS == LGN_TIER_COUNTERS, "one for each job");

static const char *const labels[LGN_TIER_COUNTERS] = {
    [LGN_TIER_FLAGS] = "flags",
    [LGN_TIER_PLAIN] = "plain segments",
    [LGN_TIER_COMPRESSED] = "compressed segments",
    [LGN_TIER_REMOTE] = "remote segments",
    [LGN_TIER_DAMAGED] = "damaged segments",
    [LGN_TIER_BACKLOG] = "segments to upload",
    [LGN_TIER_STILL_SECONDS] = "seconds without an upload",
    [LGN_TIER_BYTES_IN] = "bytes before compression",
    [LGN_TIER_BYTES_OUT] = "bytes after compression",
    [LGN_TIER_UPLOADED_BYTES] = "bytes uploaded",
    [LGN_TIER_DELETED_OBJECTS] = "objects deleted",
    [LGN_TIER_COMPRESSION_ERROR] = "compression error",
    [LGN_TIER_UPLOAD_ERROR] = "upload error",
    [LGN_TIER_DELETION_ERROR] = "deletion error",
};

int lgn_tier_counters_add(struct lgn_tier_counters *counters, struct lgn_archive_context *archive,
                          const char *url)
{
    const struct lgn_archive_counters_key *key = &archive->counters.key;
    struct lgn_request *requests[LGN_TIER_COUNTERS] = {0};
    int rc = 0;
    for (int i = 0; i < LGN_TIER_COUNTERS && rc == 0; i++) {
        char label[LGN_COUNTER_LABEL_MAX];
        const bool has_url = i == LGN_TIER_FLAGS && *url;
        lgn_format(label, sizeof label, "archive-tier %s - archiveId=%" PRId64 "%s%s", labels[i],
                   key->archive_id, has_url ? ": " : "", has_url ? url : "");
        rc = lgn_add_counter_async(archive->client,
                                   LGN_COUNTER_OPTIONS(.type_id = LGN_TYPE_TIER + i, .label = label,
                                                       .key = key, .key_length = sizeof *key),
                                   &counters->items[i], &requests[i]);
    }
    for (int i = 0; i < LGN_TIER_COUNTERS; i++) {
        if (rc < 0)
            lgn_request_cancel(requests[i]);
        else
            while ((rc = lgn_request_poll(requests[i])) == -EINPROGRESS)
                lgn_sleep_ns(100 * LGN_US);
    }
    return rc;
}

/* A second try reads the file again, which is no progress, so only an answer ends it. */
static bool is_unanswered(struct lgn_tier_counters *counters, const struct lgn_tier_status *status,
                          int64_t now_ns)
{
    if (status->working_ns > 0 && now_ns - status->working_ns >= LGN_STUCK_SECONDS * LGN_SECOND)
        counters->unanswered_ns = now_ns;
    return status->working_ns > 0 && counters->unanswered_ns > status->answered_ns;
}

void lgn_tier_counters_show(struct lgn_tier_counters *counters, struct lgn_archive_context *archive,
                            const struct lgn_tier_status *status)
{
    const int64_t now_ns = archive->now.ns;
    int64_t values[LGN_TIER_COUNTERS] = {
        [LGN_TIER_FLAGS] = LGN_TIER_IS_SHOWN |
                           (is_unanswered(counters, status, now_ns) ? LGN_TIER_IS_UNANSWERED : 0) |
                           (counters->has_limits ? LGN_TIER_HAS_LIMITS : 0),
        [LGN_TIER_PLAIN] = status->plain_segments,
        [LGN_TIER_COMPRESSED] = status->compressed_segments,
        [LGN_TIER_REMOTE] = status->remote_segments,
        [LGN_TIER_DAMAGED] = status->damaged_segments,
        [LGN_TIER_BACKLOG] = status->backlog_segments,
        [LGN_TIER_STILL_SECONDS] =
            status->backlog_segments > 0 ? (now_ns - status->progress_ns) / LGN_SECOND : 0,
        [LGN_TIER_BYTES_IN] = status->plain_bytes,
        [LGN_TIER_BYTES_OUT] = status->compressed_bytes,
        [LGN_TIER_UPLOADED_BYTES] = status->uploaded_bytes,
        [LGN_TIER_DELETED_OBJECTS] = status->deleted_objects};
    for (int job = 0; job < LGN_TIER_JOBS; job++) {
        const struct lgn_tier_problem *problem = &status->problems[job];
        values[LGN_TIER_COMPRESSION_ERROR + job] = -problem->error;
        if (problem->error)
            lgn_archive_counter_set_text(counters->items[LGN_TIER_COMPRESSION_ERROR + job],
                                         archive->client, problem->text);
    }
    for (int i = LGN_TIER_COUNTERS - 1; i >= 0; i--) {
        const bool has_ended = i >= LGN_TIER_COMPRESSION_ERROR && values[i] == 0 &&
                               lgn_counter_get(counters->items[i]) != 0;
        lgn_counter_set(counters->items[i], values[i]);
        if (has_ended)
            lgn_archive_counter_set_text(counters->items[i], archive->client, "");
    }
}
