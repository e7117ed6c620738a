/* What the layers above may use of the archive client, beyond its public API. */
#pragma once

#include "client/internal.h"
#include "wire/archive_message.h"
#include "wire/arrival.h"
#include "wire/uri.h"
#include <longeron/archive.h>

enum { LGN_DEFAULT_CONTROL_STREAM = 10, LGN_DEFAULT_RESPONSE_STREAM = 20 };

/* Each wakes a sleeper when a poll would find something. */
void lgn_archive_watch(struct lgn_archive *archive, struct lgn_sleeper *sleeper);
void lgn_replay_watch(const struct lgn_replay *replay, struct lgn_sleeper *sleeper);

/* Takes a replay's next data frame, fragment or not, which lasts until the next call on it. Returns
 * 1, 0 if there is none yet, or a failure as lgn_replay_poll() does. It does not pace. */
int lgn_replay_next_frame(struct lgn_replay *replay, const struct lgn_frame **frame);

/* The failure that the archive has reported for the recording, or 0. The second sets its text. */
int lgn_recording_error(const struct lgn_recording *recording);
int lgn_recording_failure(const struct lgn_recording *recording);

/* -1 until the archive has said that it has stopped. */
int64_t lgn_recording_stop_position(const struct lgn_recording *recording);

/* How far the archive has said that it is replicated, in answer to waits. It asks nothing. */
int64_t lgn_recording_replicated(const struct lgn_recording *recording);

/* As lgn_archive_list_async() with no channel. A Longeron archive also lists, to `on_purged`, the
 * purged recordings that it remembers. */
int lgn_archive_list_with_purged_async(struct lgn_archive *archive,
                                       const struct lgn_list_options *options,
                                       lgn_recording_handler *on_recording,
                                       lgn_recording_handler *on_purged, void *context,
                                       struct lgn_request **request);

/* Lists arrival times from `position` on. The page is not touched until the poll that ends the
 * request. The result is how many, or -ENOTSUP at once from a stock archive. */
int lgn_archive_list_arrivals_async(struct lgn_archive *archive, int64_t recording_id,
                                    int64_t position, struct lgn_arrival_page *page,
                                    struct lgn_request **request);

/* Readers that share a session take turns by this. */
bool lgn_archive_has_room_for_arrivals(const struct lgn_archive *archive);

struct lgn_order_question {
    const int64_t *ids; /* Of recordings, rising. */
    size_t count;
    int64_t since_epoch_ms, until_epoch_ms; /* As a replay's. 0 is no bound. */
};

/* Asks an archive that knows it for the bounds of up to LGN_ORDER_BOUNDS_MAX recordings. */
bool lgn_archive_knows_order(const struct lgn_archive *archive);
int lgn_archive_order_bounds_async(struct lgn_archive *archive,
                                   const struct lgn_order_question *question,
                                   struct lgn_order_bounds *bounds, struct lgn_request **request);

/* Asks LGN_ARC_SPARE_REPLAYS of an archive that knows the order. */
int lgn_archive_spare_replays_async(struct lgn_archive *archive, int64_t *count,
                                    struct lgn_request **request);

/* Asks LGN_ARC_IS_TRIMMED of an archive that is Longeron. */
int lgn_archive_is_trimmed_async(struct lgn_archive *archive, int64_t recording_id,
                                 int64_t *is_trimmed, struct lgn_request **request);

/* As a seek of LGN_SEEK_LAST, among the messages that end by `before`. */
int lgn_archive_seek_last_async(struct lgn_archive *archive, int64_t recording_id, int64_t before,
                                int64_t count, int64_t *position, struct lgn_request **request);

/* Whether the archive keeps runs. It then also checks a copy before it continues it. */
bool lgn_archive_knows_runs(const struct lgn_archive *archive);

/* Asks LGN_ARC_LIST_RUNS. An archive that keeps no runs is not asked, and has one unknown run. */
int lgn_archive_runs_async(struct lgn_archive *archive, int64_t recording_id, int64_t position,
                           uint64_t wanted, struct lgn_archive_runs *runs,
                           struct lgn_request **request);

/* Asks LGN_ARC_LAST_FORGOTTEN of an archive that keeps runs. */
int lgn_archive_last_forgotten_async(struct lgn_archive *archive, int32_t stream_id,
                                     int64_t *recording_id, struct lgn_request **request);

/* Whether the archive can be one of a pair. The second fails with -ENOTSUP if not. */
bool lgn_archive_knows_pairs(const struct lgn_archive *archive);
int lgn_archive_check_pairs(const struct lgn_archive *archive);

/* How much of its end a copy is compared over, where runs are not known. */
#define LGN_COMPARED_TAIL (64 * LGN_MIB)

/* Fails with -EILSEQ, and says where a copy parts from its source and what to do. */
int lgn_fail_diverged(int64_t copy_id, int64_t position, bool may_be_earlier);

/* Gives a channel at any port of the local address that faces a UDP channel's endpoint. It looks
 * the host up, so it can block. */
int lgn_channel_facing(char channel[LGN_URI_MAX + 1], const struct lgn_uri *peer);
