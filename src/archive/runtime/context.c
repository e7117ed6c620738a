#include "archive/runtime/context.h"

#include "base/log.h"
#include "base/text.h"

void lgn_archive_report(struct lgn_archive_context *archive, const char *format, ...)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (!archive->error_log)
        return;
    char text[LGN_ERROR_TEXT_MAX];
    LGN_FORMAT_ARGUMENTS(text, format);

    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_ERRORS, 1);
    const size_t mark = strlen(LGN_WARNING_MARK);
    if (lgn_mark_file_record(archive->error_log, text, lgn_epoch_ms(archive->now)))
        lgn_log(LGN_LOG_WARNING, "archive: %s",
                text + (strncmp(text, LGN_WARNING_MARK, mark) == 0 ? mark : 0));
}

void lgn_archive_show_role(struct lgn_archive_context *archive)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    const struct lgn_role_status *role = &archive->role;
    struct lgn_archive_counters *counters = &archive->counters;
    lgn_archive_counters_set_text(counters, LGN_ARC_COUNTER_PEER, archive->client, role->peer);
    lgn_archive_counters_set_text(counters, LGN_ARC_COUNTER_PAIR_PROBLEM, archive->client,
                                  role->problem);
    lgn_counter_set(counters->items[LGN_ARC_COUNTER_PEER], role->peer_heard_ms);
    lgn_counter_set(counters->items[LGN_ARC_COUNTER_PAIR_PROBLEM], role->problem_kind);
    lgn_counter_set(counters->items[LGN_ARC_COUNTER_EPOCH], role->epoch);
    lgn_counter_set(counters->items[LGN_ARC_COUNTER_LAG_BYTES], role->lag_bytes);
    lgn_counter_set(counters->items[LGN_ARC_COUNTER_LAG_NS], role->lag_ns);
    lgn_counter_set(counters->items[LGN_ARC_COUNTER_ROLE],
                    role->kind + (int64_t)role->flags * LGN_ROLE_KINDS);
}

/* The protocol has no empty command, and this one changes nothing that matters. */
int lgn_archive_round_trip(struct lgn_archive_context *archive, struct lgn_request **request)
{
    return lgn_next_session_id_async(archive->client, 0, &archive->unused_session_id, request);
}

void lgn_archive_wake(void *archive)
{
    struct lgn_doorbell *doorbell = ((struct lgn_archive_context *)archive)->doorbell;
    lgn_doorbell_ring(doorbell, lgn_named_topic(doorbell, LGN_TOPIC_ARCHIVE));
}
