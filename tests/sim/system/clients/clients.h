/* The programs that use the system. Each runs as a process, again and again, and keeps what it must
 * know between runs in its argument, as a real one would in a file. */
#pragma once

#include "sim/system/clients/session.h"

/* ---- writer.c: records, extends and stops. ---- */

void sim_write(void *stream);

/* Makes a recording, or extends one. Returns it, or NULL if it did not start. */
struct sim_recording *sim_record(struct sim_session *session, struct sim_stream *stream,
                                 struct sim_recording *extended);

/* ---- maintenance.c: changes to a recording, which only its one owner makes. ---- */

void sim_maintain(struct sim_session *session, struct sim_recording *recording);
void sim_truncate(struct sim_session *session, struct sim_recording *recording,
                  const struct lgn_recording_info *entry);
void sim_migrate(struct sim_session *session, struct sim_recording *earlier,
                 struct sim_recording *later);

/* ---- subscriber.c: reads one publication as it is sent. ---- */

struct sim_subscriber {
    struct sim_recording *recording;
    struct sim_message *before; /* What the publication's first message follows. */
    int32_t session_id;
    bool is_subscribed, has_session, is_over;
    struct sim_message *final; /* Once it is over, if it ended in order. */
};

void sim_subscribe(void *subscriber);

/* ---- replayer.c: replays any recording, and asks about it. ---- */

void sim_replay_some(void *unused);
void sim_replay_whole(struct sim_session *session, struct sim_recording *recording);

/* Reads its host's files, with no word to the server. */
void sim_replay_files(void *unused);

/* ---- mistakes.c ---- */

void sim_make_mistake(struct sim_session *session, const struct sim_recording *recording);
void sim_log_in_wrongly(struct sim_session *session);

/* ---- follower.c: catches up with a stream, from where it left off. ---- */

enum { SIM_FOLLOWED_MAX = 64, SIM_IDS_MAX = 256 };

struct sim_follower {
    struct sim_stream *stream;
    uint64_t flags;
    bool keeps_cursor_alone; /* It has no on_pass, and so may be given a message again. */
    struct lgn_cursor cursor;
    struct lgn_passed_recording passed[SIM_FOLLOWED_MAX];
    size_t passed_count;
    struct sim_reading readings[SIM_FOLLOWED_MAX];
    int reading_count;
    int gaps_told, gaps_met;
    int holes_told[SIM_IDS_MAX]; /* By recording: known gaps that it was to skip, and has yet to. */
    bool has_skipped_damage;
    bool has_finished;
};

void sim_follow(void *follower);

/* ---- copier.c: replicates others' recordings to its own host. ---- */

void sim_copy(void *copies);

/* Continues each copy whose source has been extended. */
void sim_update_copies(void *copies);
