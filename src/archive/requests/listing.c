/* Listings of recordings and of recording subscriptions.
 *
 * Invariant: a listing's place is an id, not an index, and it pauses while its session has
 * anything unsent. So each descriptor goes once and in order, whatever changes meanwhile.
 */
#include "archive/requests/handlers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/catalog/view.h"

struct listing {
    struct lgn_listing base;
    const struct lgn_store *store;
    const struct lgn_recording_subscriptions *subscriptions;
    struct lgn_requester requester;
    int64_t next; /* The least recording id, or subscription serial, still to look at. */
    int32_t remaining;
    bool match_stream, with_purged;
    int32_t stream_id;
    size_t text_length;
    char text[];
};

bool lgn_send_descriptor(struct lgn_control_session *session, const struct lgn_requester *requester,
                         struct lgn_archive_message *descriptor)
{
    descriptor->correlation_id = requester->correlation_id;
    const size_t length = lgn_archive_encoded_length(descriptor);
    if (length > lgn_max_message_length(session->publication)) {
        lgn_set_errmsg("a descriptor of %zu bytes does not fit the response channel; connect with "
                       "a greater term-length",
                       length);
        lgn_reply_error(requester, LGN_ARC_ERROR_GENERIC);
        return false;
    }
    lgn_session_send(session, descriptor);
    return true;
}

static bool send_entry(struct lgn_control_session *session, const struct lgn_requester *requester,
                       const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                       bool is_purged)
{
    const int64_t stop = lgn_seen_stop(store, entry, session->replicated_only && !is_purged);
    struct lgn_archive_message descriptor = {
        .type = is_purged ? LGN_ARC_PURGED_DESCRIPTOR : LGN_ARC_DESCRIPTOR,
        .recording_id = entry->id,
        .start_epoch_ms = entry->start_timestamp,
        .stop_epoch_ms = stop == entry->stop_position ? entry->stop_timestamp : -1,
        .start_position = entry->start_position,
        .stop_position = stop,
        .initial_term_id = entry->initial_term_id,
        .segment_length = entry->segment_length,
        .term_length = entry->term_length,
        .mtu = entry->mtu,
        .session_id = entry->session_id,
        .stream_id = entry->stream_id,
        .stripped_channel = entry->stripped_channel,
        .channel = entry->original_channel,
        .source = entry->source_identity,
    };
    return lgn_send_descriptor(session, requester, &descriptor);
}

static bool matches(const struct listing *listing, int32_t stream_id, struct lgn_span channel)
{
    return (!listing->match_stream || stream_id == listing->stream_id) &&
           lgn_channel_contains(channel, (struct lgn_span){listing->text, listing->text_length});
}

static bool advance_recordings(struct lgn_control_session *session)
{
    struct listing *listing = LGN_CONTAINER_OF(session->listing, struct listing, base);
    const struct lgn_store *store = listing->store;
    const struct lgn_catalog_entry *entry = lgn_store_at_or_after(store, listing->next);
    const struct lgn_catalog_entry *purged =
        listing->with_purged ? lgn_store_purged_from(store, listing->next) : NULL;
    if (purged && (!entry || purged->id < entry->id))
        entry = purged;
    if (!entry || listing->remaining <= 0) {
        lgn_reply_code(&listing->requester, LGN_RESPONSE_RECORDING_UNKNOWN, listing->next);
        return false;
    }
    listing->next = entry->id + 1;
    if (!matches(listing, entry->stream_id, entry->original_channel))
        return true;
    /* A reader is owed what is only hidden, so it is to ask for that, and learn that it is gone. */
    const bool is_purged = entry == purged && !lgn_store_is_hidden(store, entry->id);
    return send_entry(session, &listing->requester, store, entry, is_purged) &&
           --listing->remaining > 0;
}

static bool advance_subscriptions(struct lgn_control_session *session)
{
    struct listing *listing = LGN_CONTAINER_OF(session->listing, struct listing, base);
    const struct lgn_recording_subscription *subscription =
        lgn_recording_subscription_listed_from(listing->subscriptions, listing->next);
    if (!subscription || listing->remaining <= 0) {
        lgn_reply_code(&listing->requester, LGN_RESPONSE_SUBSCRIPTION_UNKNOWN, 0);
        return false;
    }
    listing->next = subscription->serial + 1;
    struct lgn_archive_message descriptor = {
        .type = LGN_ARC_SUBSCRIPTION_DESCRIPTOR,
        .subscription_id = subscription->params.subscription_id,
        .stream_id = subscription->stream_id,
        .channel = lgn_span_of(subscription->subscribed_channel),
    };
    if (!matches(listing, descriptor.stream_id, descriptor.channel))
        return true;
    return lgn_send_descriptor(session, &listing->requester, &descriptor) &&
           --listing->remaining > 0;
}

int lgn_listing_check_slot(struct lgn_control_request *request)
{
    if (request->session->listing)
        return lgn_refuse(request, LGN_ARC_ERROR_ACTIVE_LISTING,
                          "this session has a listing under way; read it to its end first");
    return 0;
}

/* The serial at which a listing of subscriptions begins if it skips `index` of them. */
static int64_t serial_at(const struct lgn_recording_subscriptions *subscriptions, int32_t index)
{
    const struct lgn_recording_subscription *subscription =
        index < 0 ? NULL : lgn_recording_subscription_listed_from(subscriptions, 0);
    for (; subscription && index > 0; index--)
        subscription =
            lgn_recording_subscription_listed_from(subscriptions, subscription->serial + 1);
    return subscription ? subscription->serial : INT64_MAX;
}

int lgn_on_list(struct lgn_recording_subscriptions *subscriptions,
                struct lgn_control_request *request)
{
    const struct lgn_archive_message *message = request->message;
    const int rc = lgn_listing_check_slot(request);
    if (rc < 0)
        return rc;
    struct listing *listing = malloc(sizeof *listing + message->channel.length + 1);
    if (!listing)
        return lgn_fail_no_memory();
    const bool of_subscriptions = message->type == LGN_ARC_LIST_SUBSCRIPTIONS;
    *listing = (struct listing){
        .store = subscriptions->sessions.catalog->store,
        .subscriptions = subscriptions,
        .base.advance = of_subscriptions ? advance_subscriptions : advance_recordings,
        .requester = request->requester,
        .next = of_subscriptions ? serial_at(subscriptions, message->index) : message->recording_id,
        .remaining = message->count,
        .match_stream = message->match_stream || message->type == LGN_ARC_LIST_MATCHING,
        .with_purged = message->type == LGN_ARC_LIST_WITH_PURGED,
        .stream_id = message->stream_id,
        .text_length = message->channel.length,
    };
    lgn_span_copy(message->channel, listing->text, message->channel.length + 1);
    request->session->listing = &listing->base;
    lgn_task_wake(&request->session->archive->tasks, &request->session->task);
    return 0;
}

int lgn_on_list_recording(struct lgn_archive_catalog *catalog, struct lgn_control_request *request)
{
    const int rc = lgn_listing_check_slot(request);
    if (rc < 0)
        return rc;
    const int64_t id = request->message->recording_id;
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, id);
    if (!entry)
        return lgn_reply_code(&request->requester, LGN_RESPONSE_RECORDING_UNKNOWN, id);
    send_entry(request->session, &request->requester, catalog->store, entry, false);
    return 0;
}
