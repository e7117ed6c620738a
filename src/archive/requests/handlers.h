/* The handlers of an open session's requests. Each is handed the one module that it works on.
 *
 * A handler returns 0 once it has answered or arranged to, or LGN_REQUEST_LATER. On failure, the
 * dispatcher answers with lgn_errmsg() and the request's `error`, which starts as GENERIC.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/gaps/gaps.h"
#include "archive/requests/protected_streams.h"
#include "archive/standby/promotion.h"

/* query.c */
int lgn_on_archive_id(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);
int lgn_on_position(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);
int lgn_on_find_last(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);
int lgn_on_last_forgotten(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);

/* How listings and searches match a channel: by bytes. Every channel contains the empty text. */
bool lgn_channel_contains(struct lgn_span channel, struct lgn_span text);

/* listing.c */
int lgn_on_list(struct lgn_recording_subscriptions *subscriptions,
                struct lgn_control_request *request);
int lgn_on_list_recording(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);

/* Refuses the request with ACTIVE_LISTING if its session has one under way. */
int lgn_listing_check_slot(struct lgn_control_request *request);

/* Returns false, after telling the client, if the descriptor is too long for its channel. */
bool lgn_send_descriptor(struct lgn_control_session *session, const struct lgn_requester *requester,
                         struct lgn_archive_message *descriptor);

/* gaps.c */
int lgn_on_list_gaps(struct lgn_archive_gaps *gaps, struct lgn_control_request *request);

/* search.c */
enum { LGN_SEARCHES_MAX = 256 };

static inline bool lgn_search_must_wait(const struct lgn_archive_catalog *catalog, int64_t id)
{
    return catalog->searches >= LGN_SEARCHES_MAX || lgn_store_is_changing(catalog->store, id);
}
int lgn_on_seek(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);

/* Refuses the request unless a frame could begin or end there, in a recording that reaches `limit`.
 */
int lgn_check_position(struct lgn_control_request *request, const struct lgn_catalog_entry *entry,
                       int64_t position, int64_t limit);

/* arrivals.c */
int lgn_on_list_arrivals(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);
int lgn_on_list_order_bounds(struct lgn_archive_catalog *catalog,
                             struct lgn_control_request *request);

/* recording.c */
int lgn_on_subscribe(struct lgn_recording_subscriptions *subscriptions,
                     struct lgn_control_request *request);
int lgn_on_unsubscribe(struct lgn_recording_subscription *subscription,
                       const struct lgn_control_request *request);
int lgn_on_stop_recording(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);
int lgn_on_replicate(struct lgn_replications *replications, struct lgn_control_request *request);
int lgn_on_stop_replication(struct lgn_replications *replications,
                            struct lgn_control_request *request);

/* standing.c */
int lgn_on_start_standing(struct lgn_standings *standings, struct lgn_control_request *request);
int lgn_on_stop_standing(struct lgn_standings *standings, struct lgn_control_request *request);
int lgn_on_list_standing(struct lgn_standings *standings, struct lgn_control_request *request);
int lgn_on_start_recording(struct lgn_standings *standings, struct lgn_control_request *request);
int lgn_on_stop_channel(struct lgn_standings *standings, struct lgn_control_request *request);
int lgn_on_stop_subscription(struct lgn_standings *standings, struct lgn_control_request *request);

/* replay.c */
int lgn_on_replay(struct lgn_protected_streams *streams, struct lgn_control_request *request);
int lgn_on_stop_replay(struct lgn_replays *replays, struct lgn_control_request *request);
int lgn_on_spare_replays(struct lgn_replays *replays, struct lgn_control_request *request);
int lgn_on_stop_all_replays(struct lgn_replays *replays, struct lgn_control_request *request);

/* pair.c */
int lgn_on_follow(struct lgn_pair *pair, struct lgn_control_request *request);
int lgn_on_to_source(struct lgn_pair *pair, struct lgn_control_request *request);
int lgn_on_replicated_position(struct lgn_pair *pair, struct lgn_control_request *request);
int lgn_on_get_role(struct lgn_pair *pair, struct lgn_control_request *request);
int lgn_on_drop_standby(struct lgn_pair *pair, struct lgn_control_request *request);

/* Comes before the handler of a request that only a primary takes, and returns as one does. */
int lgn_pair_admit_change(const struct lgn_pair *pair, struct lgn_control_request *request);

/* maintenance.c */
int lgn_on_maintenance(struct lgn_replays *replays, struct lgn_control_request *request);
int lgn_on_update_channel(struct lgn_archive_catalog *catalog, struct lgn_control_request *request);
