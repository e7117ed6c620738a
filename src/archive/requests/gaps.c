/* The listing of gaps.
 *
 * Invariant: its place is a gap's rank in their order, not an index, so each goes at most once
 * although they may be worked out again meanwhile.
 */
#include <stdlib.h>

#include "archive/requests/handlers.h"

enum { SKIPPED_PER_ITEM = 64 };

struct listing {
    struct lgn_listing base;
    struct lgn_archive_gaps *gaps;
    struct lgn_requester requester;
    struct lgn_gap_options options;
    int64_t version, failures; /* As they were at the request. */

    int64_t indexed_version; /* Of the gaps that `index` is in, or -1. */
    size_t index;
    struct lgn_gap last; /* The one before that. */
};

static size_t index_after(const struct lgn_list *gaps, const struct lgn_gap *last)
{
    size_t low = 0;
    for (size_t high = gaps->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (lgn_gap_compare(gaps->items[middle], last) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void send_gap(const struct listing *listing, const struct lgn_gap *gap)
{
    const struct lgn_control_session *session =
        lgn_session_find(listing->requester.sessions, listing->requester.session_id);
    struct lgn_archive_message message = {.type = LGN_ARC_GAP,
                                          .cause = (int32_t)gap->cause,
                                          .is_known = gap->is_known,
                                          .stream_id = gap->stream_id,
                                          .session_id = gap->session_id,
                                          .recording_id = gap->recording_id,
                                          .destination_id = gap->next_recording_id,
                                          .start_position = gap->from_position,
                                          .stop_position = gap->to_position,
                                          .start_epoch_ms = gap->since_epoch_ms,
                                          .stop_epoch_ms = gap->until_epoch_ms,
                                          .stripped_channel = lgn_span_of(gap->channel)};
    /* A gap without its channel is better than none. */
    if (session &&
        lgn_archive_encoded_length(&message) > lgn_max_message_length(session->publication))
        message.stripped_channel.length = 0;
    lgn_reply(&listing->requester, &message);
}

static bool advance(struct lgn_control_session *session)
{
    struct listing *listing = LGN_CONTAINER_OF(session->listing, struct listing, base);
    struct lgn_archive_gaps *gaps = listing->gaps;
    if (gaps->found_version < listing->version && gaps->failures > listing->failures) {
        (void)lgn_fail_no_memory();
        lgn_reply_error(&listing->requester, LGN_ARC_ERROR_GENERIC);
        return false;
    }
    if (!lgn_archive_gaps_reach(gaps, listing->version))
        return true;
    if (listing->indexed_version >= 0 && listing->indexed_version != gaps->found_version)
        listing->index = index_after(&gaps->found.gaps, &listing->last);
    listing->indexed_version = gaps->found_version;
    for (int i = 0; i < SKIPPED_PER_ITEM; i++) {
        const struct lgn_gap *gap = lgn_list_at(&gaps->found.gaps, listing->index++);
        if (!gap) {
            lgn_reply_ok(&listing->requester, 0);
            return false;
        }
        listing->last = *gap;
        if (lgn_gap_is_selected(gap, &listing->options)) {
            send_gap(listing, gap);
            break;
        }
    }
    return true;
}

int lgn_on_list_gaps(struct lgn_archive_gaps *gaps, struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    const int rc = lgn_listing_check_slot(request);
    if (rc < 0)
        return rc;
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return lgn_fail_no_memory();
    *listing = (struct listing){.base.advance = advance,
                                .gaps = gaps,
                                .requester = request->requester,
                                .options = {.stream_id = message->stream_id,
                                            .since_epoch_ms = message->epoch_ms,
                                            .until_epoch_ms = message->other_epoch_ms},
                                .version = lgn_store_gaps_version(gaps->catalog->store),
                                .failures = gaps->failures,
                                .indexed_version = -1};
    request->session->listing = &listing->base;
    lgn_task_wake(&request->session->archive->tasks, &request->session->task);
    return 0;
}
