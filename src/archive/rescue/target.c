#include "archive/rescue/target.h"

#include "base/error.h"
#include "wire/uri.h"

#define SPY_PREFIX "aeron-spy:"

static bool is_position(const struct lgn_kept_log *log, int64_t position)
{
    return position >= 0 && position <= lgn_max_position(log->terms) &&
           position % LGN_FRAME_HEADER == 0;
}

int lgn_mark_check(const struct lgn_log_mark *mark, const struct lgn_kept_log *log)
{
    struct lgn_uri uri;
    if (!is_position(log, mark->join_position) || !is_position(log, mark->read_position) ||
        mark->read_position < mark->join_position ||
        !memchr(mark->source, '\0', sizeof mark->source) ||
        !memchr(mark->channel, '\0', sizeof mark->channel) ||
        lgn_uri_parse(&uri, lgn_span_of(mark->channel)) < 0)
        return lgn_fail(-EBADMSG, "its mark is damaged");
    return 0;
}

const char *lgn_mark_channel(const struct lgn_log_mark *mark)
{
    const bool is_spy = strncmp(mark->channel, SPY_PREFIX, strlen(SPY_PREFIX)) == 0;
    return mark->channel + (is_spy ? strlen(SPY_PREFIX) : 0);
}

static bool is_of_log(const struct lgn_catalog_entry *entry, const struct lgn_kept_log *log,
                      const struct lgn_log_mark *mark)
{
    const struct lgn_log_meta *meta = &log->meta;
    return entry->session_id == meta->default_header.session_id &&
           entry->stream_id == meta->default_header.stream_id &&
           entry->initial_term_id == meta->initial_term_id &&
           entry->term_length == meta->term_length && entry->mtu == meta->mtu &&
           entry->start_position <= mark->read_position &&
           (lgn_entry_is_active(entry) || entry->stop_position >= mark->join_position);
}

static bool has_channel(const struct lgn_catalog_entry *entry, const struct lgn_log_mark *mark)
{
    const char *channel = lgn_mark_channel(mark);
    const size_t length = strlen(channel) + !(mark->flags & LGN_LOG_MARK_CHANNEL_CUT);
    return strncmp(entry->stripped_channel.bytes, channel, length) == 0;
}

static bool was_interrupted(enum lgn_ending ending)
{
    return ending == LGN_ENDED_CRASH || ending == LGN_ENDED_SHUTDOWN || ending == LGN_ENDED_DISK;
}

/* The mark shows that the subscription was still there. So a recording with another ending, or none
 * on record, was not asked to stop, and it has not been cut if it has all that was read. */
static bool may_grow(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                     const struct lgn_log_mark *mark)
{
    const enum lgn_ending ending = lgn_store_ending(store, entry->id);
    return was_interrupted(ending) ||
           (ending != LGN_ENDED_ASKED && entry->stop_position >= mark->read_position);
}

/* A request to extend, which a replication makes too, leaves its id in the entry. It may have had
 * another channel than the entry's, and any entry's channel may have been updated. */
enum likeness { UNLIKE, OTHER_CHANNEL, EXTENDED, SAME };

static enum likeness likeness_of(const struct lgn_store *store,
                                 const struct lgn_catalog_entry *entry,
                                 const struct lgn_log_mark *mark)
{
    const bool was_extended = entry->correlation_id != 0;
    if (has_channel(entry, mark))
        return was_extended ? EXTENDED : SAME;
    const bool has_read = mark->read_position > mark->join_position;
    return (was_extended || has_read) && may_grow(store, entry, mark) ? OTHER_CHANNEL : UNLIKE;
}

static const struct lgn_catalog_entry *find(const struct lgn_store *store,
                                            const struct lgn_kept_log *log,
                                            const struct lgn_log_mark *mark, enum likeness *best)
{
    const struct lgn_catalog_entry *found = NULL;
    for (int64_t i = lgn_store_count(store); i-- > 0 && *best != SAME;) {
        const struct lgn_catalog_entry *entry = lgn_store_at(store, i);
        const enum likeness likeness =
            is_of_log(entry, log, mark) ? likeness_of(store, entry, mark) : UNLIKE;
        if (likeness > *best) {
            *best = likeness;
            found = entry;
        }
    }
    return found;
}

/* A spy that matches by tag gets every session, whichever its channel names. */
static bool wants_session(const struct lgn_kept_log *log, const struct lgn_log_mark *mark)
{
    int64_t wanted = log->meta.default_header.session_id;
    struct lgn_uri uri;
    return lgn_uri_parse(&uri, lgn_span_of(mark->channel)) < 0 ||
           lgn_uri_get_integer(&uri, "session-id", INT32_MIN, INT32_MAX, &wanted) < 0 ||
           wanted == log->meta.default_header.session_id;
}

struct lgn_rescue_target lgn_rescue_target_of(const struct lgn_store *store,
                                              const struct lgn_kept_log *log,
                                              const struct lgn_log_mark *mark, bool is_ours)
{
    enum likeness likeness = UNLIKE;
    const struct lgn_catalog_entry *entry = find(store, log, mark, &likeness);
    const struct lgn_rescue_target none = {LGN_TARGET_NONE, NULL, mark->read_position};
    if (!is_ours && (likeness != SAME || !was_interrupted(lgn_store_ending(store, entry->id))))
        return none;
    if (entry && lgn_entry_is_active(entry))
        return (struct lgn_rescue_target){LGN_TARGET_ACTIVE, entry, mark->read_position};

    const bool grows = entry && may_grow(store, entry, mark);
    if (grows && entry->stop_position >= log->cleaned)
        return (struct lgn_rescue_target){LGN_TARGET_EXTEND, entry, entry->stop_position};
    /* A recorder reads only once it has a recording, so if that has gone it was purged. */
    const bool goes_on =
        mark->read_position == mark->join_position || mark->flags & LGN_LOG_MARK_STANDING;
    const int64_t from = lgn_max(mark->read_position, entry ? entry->stop_position : 0);
    return is_ours && (grows || (goes_on && wants_session(log, mark)))
               ? (struct lgn_rescue_target){LGN_TARGET_BEGIN, NULL, from}
               : none;
}
