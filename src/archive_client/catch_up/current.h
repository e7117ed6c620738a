/* A recording that is being read and the position in it, checked against what the archive has.
 *
 * Invariant: bytes that have been purged or replaced are reported, never stepped over.
 */
#pragma once

#include "archive_client/catch_up/connection.h"
#include "archive_client/catch_up/passed.h"
#include "wire/assembler.h"

struct lgn_current_recording {
    struct lgn_catch_up_connection *connection;
    struct lgn_known_recording recording;
    int64_t position;
    int64_t fingerprint;           /* Of the message that ends there, or 0. */
    bool is_proved_by_run;         /* At the last check, that message's run reached so far. */
    uint64_t checked_run;          /* The run that had the position then, or 0. */
    int64_t checked_stop_ms;       /* The recording's stop time then. */
    int64_t lost_end_ns;           /* When a failover was first seen to have cut it short, or 0. */
    int64_t finished_at;           /* The stop position that was last read up to, or -1. */
    int64_t end;                   /* How far it had been recorded at the last look. */
    struct lgn_recording_info now; /* Its latest description. The strings are not kept. */
    struct lgn_uri recorded_channel;
    bool was_recorded_locally, is_purged;
    bool is_end_new; /* The reader has not yet left it at the end that it has reached. */
};

void lgn_current_set(struct lgn_current_recording *current,
                     const struct lgn_known_recording *recording);
void lgn_current_move_to(struct lgn_current_recording *current, int64_t position);

/* For the recording that the options name. The first fills `now`, and returns 1 if the archive has
 * forgotten it, so that its channel is unknown. The second sets it. */
int lgn_current_describe_named(struct lgn_current_recording *current);
int lgn_current_set_named(struct lgn_current_recording *current);

/* Gives the fragments with which that message begins, if it is the next one. */
int lgn_current_read_split(struct lgn_current_recording *current, const struct lgn_passed *passed,
                           struct lgn_assembler *fragments);

/* The runs from the position on, and how far that of the last message reaches. */
int lgn_current_ask_runs(struct lgn_current_recording *current, struct lgn_archive_runs *runs);

/* As lgn_catch_up_report_purge(). */
int lgn_current_report_gap(struct lgn_current_recording *current, bool is_owed, const char *gap);

int lgn_current_fail_foreign(int64_t recording_id);

/* Also describes a purged recording, and sets `is_purged`, if the archive remembers it. Fails with
 * -ENOENT if it has forgotten it. */
int lgn_current_describe_even_if_purged(struct lgn_current_recording *current,
                                        int64_t recording_id);

int lgn_current_ask_recorded(struct lgn_current_recording *current, int64_t recording_id,
                             int64_t *recorded);

/* Reports a gap, and moves back, if the recording now has other messages than those that were read.
 * A run that reaches that far proves that it has not. Where runs are not known, the last message is
 * replayed. `end` is how far it has been recorded. */
int lgn_current_check_last_message(struct lgn_current_recording *current, int64_t end);
