/* The copies that this server is the source of: its standby's, and any backups'.
 *
 * Invariant: at most one is a standby's, and only that one's acknowledgements count.
 * Thread: the conductor.
 */
#pragma once

#include "archive/copy/feed.h"
#include "archive/standby/confirmation.h"
#include "archive/standby/parcels.h"
#include "archive/standing/standings.h"

struct lgn_feeds;

struct lgn_feed_session {
    struct lgn_feed feed;
    struct lgn_feeds *feeds;
    struct lgn_requester requester;
    struct lgn_greeting follower;
    char name[LGN_PEER_MAX + 64]; /* For the log. */

    /* What a standby has said. */
    bool is_complete, wants_handover, is_ready;

    bool is_ending, has_left;
    struct lgn_request *adding;
    struct lgn_publication *publication;
    struct lgn_parcel_sender sender;
    struct lgn_copy_queue inbox;
    int64_t heard_ns, beat_ns, outages_ns, marks_ns;
    int64_t standing_version; /* That it needs the texts to be of, before its first listing. */
};

/* Set the first five, and zero the rest. */
struct lgn_feeds {
    struct lgn_archive_catalog *catalog;
    struct lgn_replays *replays;
    struct lgn_standings *standings;
    struct lgn_confirmation *confirmation;
    struct lgn_worker *worker;

    struct lgn_list sessions;
    struct lgn_feed_session *standby; /* NULL once it is ending. */

    /* The standing recordings' texts, which a worker reads. */
    struct lgn_copy_queue texts, reading;
    int64_t wanted_version, reading_version, texts_version, file_changes;
    bool is_reading;
    struct lgn_job job;
    int result;
};

/* Handles LGN_ARC_FOLLOW, once the follower has been let in. */
int lgn_feeds_add(struct lgn_feeds *feeds, struct lgn_control_request *request,
                  const struct lgn_greeting *follower, const struct lgn_greeting *own);

/* Handles LGN_ARC_TO_SOURCE. */
int lgn_feeds_take(struct lgn_feeds *feeds, const struct lgn_control_request *request);

/* For the store's watcher. */
void lgn_feeds_note_change(struct lgn_feeds *feeds, int64_t id);

/* Sends the standby all that has changed, and then a message with no fields. False if it is too
 * soon. */
bool lgn_feeds_tell_standby(struct lgn_feeds *feeds, enum lgn_copy_type type);

/* It tells the follower lgn_errmsg(). */
void lgn_feed_session_end(struct lgn_feed_session *session);

int lgn_feeds_poll(struct lgn_feeds *feeds);
void lgn_feeds_watch(const struct lgn_feeds *feeds, struct lgn_sleeper *sleeper);

/* Ends them all likewise. They are gone once the list is empty. */
void lgn_feeds_end(struct lgn_feeds *feeds);
void lgn_feeds_close(struct lgn_feeds *feeds);
