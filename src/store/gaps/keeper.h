/* Keeps the history of gaps in memory, and the log in step with it.
 *
 * Invariant: what has been noted and is not in the log is in `noted` or `writing`, in order.
 * Thread: the store's. lgn_gap_keeper_write() runs on a disk thread, between a handing over and the
 * next, and only it touches the second half of the state meanwhile.
 */
#pragma once

#include "store/catalog/slots.h"
#include "store/format/damage.h"
#include "store/gaps/log.h"

struct lgn_gap_keeper {
    struct lgn_gap_history history;
    struct lgn_list damage; /* struct lgn_damage_note. */
    struct lgn_gap_records noted;
    bool has_news, is_urgent;
    bool is_replaced; /* The history has changed other than by events, so the log is rewritten. */
    size_t damage_handed;
    int64_t handed_ms; /* Of the last event that has been handed over. */
    int64_t needed;    /* Records beyond those of live recordings, at the last rewriting. */
    int looks_to_wait; /* Before the log is rewritten again. */

    struct lgn_gap_log log;
    struct lgn_gap_records writing, image; /* The second is the whole history, or empty. */
    struct lgn_list damage_writing;
    bool must_sync, is_failing;
};

/* Reads the log and the notes of damage. It blocks. */
int lgn_gap_keeper_read(struct lgn_gap_keeper *keeper, struct lgn_disk *disk, bool syncs,
                        int64_t now_ms);
int lgn_gap_keeper_read_damage(struct lgn_gap_keeper *keeper);
void lgn_gap_keeper_close(struct lgn_gap_keeper *keeper);

void lgn_gap_keeper_note(struct lgn_gap_keeper *keeper, const struct lgn_gap_event *event);

/* Returns false if it is known already. */
bool lgn_gap_keeper_note_damage(struct lgn_gap_keeper *keeper, int64_t id, int64_t position);

/* With `is_look`, which comes about once a second, everything is synced. Returns whether the
 * history has been pruned. */
bool lgn_gap_keeper_hand_over(struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog,
                              bool is_look);

/* What fails is logged, and tried again the next time. */
void lgn_gap_keeper_write(struct lgn_gap_keeper *keeper);
