/* The gap log: the file of gap events, as docs/storage.md describes it.
 *
 * Invariant: each record says how many were durable when it was written, so records that a power
 * cut has taken can be told from those that damage has.
 * Thread: any one at a time. It blocks.
 */
#pragma once

#include "store/format/names.h"
#include "store/gaps/history.h"

#define LGN_GAP_LOG_NAME LGN_OWN_DIRECTORY "/gaps"
/* An empty file, which shows that there should be a log. */
#define LGN_GAP_LOG_WITNESS LGN_OWN_DIRECTORY "/gaps-kept"

enum { LGN_GAP_RECORD = 64 };

/* Records that are yet to be written. Zero is none. */
struct lgn_gap_records {
    struct lgn_gap_record *items;
    size_t count, capacity;
    bool has_failed; /* One was dropped, for want of memory. */
};

/* An lgn_gap_event_visitor. */
void lgn_gap_records_add(void *records, const struct lgn_gap_event *event);

static inline struct lgn_span lgn_gap_records_bytes(const struct lgn_gap_records *records)
{
    return (struct lgn_span){(const char *)records->items, records->count * LGN_GAP_RECORD};
}

/* Gives the events in such bytes to `visit`, which may be NULL. False if they are malformed. */
bool lgn_gap_records_each(struct lgn_span bytes, lgn_gap_event_visitor *visit, void *context);

/* Moves them all to the end of `to`. */
void lgn_gap_records_move(struct lgn_gap_records *from, struct lgn_gap_records *to);
void lgn_gap_records_free(struct lgn_gap_records *records);

/* Set the first two, and zero the rest. */
struct lgn_gap_log {
    struct lgn_disk *disk;
    bool syncs;

    bool exists;
    bool is_missing, is_damaged; /* The history then has a range of lost events. */
    int64_t first_hole;          /* A record that a power cut has taken, or 0. */
    int64_t count, synced;       /* Of records, the header included. */
    int64_t allocated;
    struct lgn_file file;
};

/* Adds the log's events to a history. Lost ones are taken to reach to `now_ms` if nothing follows
 * them. Fails with -EPROTO if the log is of a later version. */
int lgn_gap_log_read(struct lgn_gap_log *log, struct lgn_gap_history *history, int64_t now_ms);

/* Empties `records` if it succeeds. After -ESTALE the log no longer exists. */
int lgn_gap_log_append(struct lgn_gap_log *log, struct lgn_gap_records *records);
int lgn_gap_log_sync(struct lgn_gap_log *log);

/* Makes a log of just these, durably. A damaged one is set aside. */
int lgn_gap_log_replace(struct lgn_gap_log *log, struct lgn_gap_records *records);

void lgn_gap_log_close(struct lgn_gap_log *log);
