/* What a source and its follower, a standby or a backup, say to each other. Pure: no I/O.
 *
 * Messages go both ways as streams of bytes, inside a control session. Frames go to the follower in
 * parcels, on a stream of their own. docs/storage.md tells the order.
 *
 * Invariant: past a decoder, every length, position and entry is one that can be.
 */
#pragma once

#include "store/clock/hold.h"
#include "store/copying.h"
#include "store/membership.h"
#include "store/reader.h"
#include "wire/archive_message.h"

enum { LGN_COPY_VERSION = 1 };

/* ---- Greetings ---- */

/* It opens the request to follow, and then the source's messages. */
struct lgn_greeting {
    int32_t version;
    /* The sender's enum lgn_part. A primary that asks to follow only makes its epoch known. */
    uint16_t part;
    uint16_t is_blank; /* A standby that has never had a recording may join any archive. */
    uint64_t archive_id, member_id;
    struct lgn_epoch epoch;
    char address[LGN_PEER_MAX]; /* Where it takes requests, or empty. */
};

int lgn_greeting_decode(struct lgn_greeting *greeting, struct lgn_span bytes);

/* Fails, with a remedy, unless a directory with this membership may copy that source. */
int lgn_greeting_check(const struct lgn_greeting *source, const struct lgn_membership *own,
                       bool is_empty);

/* ---- Messages ---- */

enum lgn_copy_type {
    /* From the source. */
    LGN_COPY_GREETING = 1, /* body */
    LGN_COPY_CLOCK,        /* body: its clock's history, up to the last span. */
    LGN_COPY_HOLD,         /* body: its minimum hold, if it has one. */
    LGN_COPY_OUTAGES,      /* body: the gap events that concern no recording. */
    LGN_COPY_STANDING,     /* body: the standing recordings' texts, each with a zero after it. */
    /* id, end (how far it reaches), position (how far it is replicated), flags, body. */
    LGN_COPY_ENTRY,
    /* next (the next id), epoch_ms. The entries since the last of these are of one moment. The
     * first time, they are all that there are. */
    LGN_COPY_LISTED,
    /* id, token, flags; position (the one asked, or the recording's end if that is lower) and the
     * probe there; run_id and end of the run that follows; and next, the first position from there
     * that can be read. After a failure the body has its text. */
    LGN_COPY_ANSWER,
    LGN_COPY_REPLICATED, /* id, position */
    LGN_COPY_FINAL,      /* In a handover: it has stopped recording, and has listed all. */
    LGN_COPY_RELEASED,   /* It is no longer the primary, durably. */

    LGN_COPY_BEAT, /* Either way. From the source: position and end are the lag in bytes and ns. */

    /* From the follower. */
    LGN_COPY_ASK,  /* id, token (a new one), position, flags; end, unless it is INT64_MAX. */
    LGN_COPY_SEND, /* id, token: it has all before the position, and takes parcels from there. */
    LGN_COPY_ACK,  /* id, token, position: it has that much durably. */
    LGN_COPY_DONE, /* id, token: it wants no more of that. */
    LGN_COPY_HAS,  /* id, run_id (the entry's digest): it has all of that entry durably. */
    LGN_COPY_COMPLETE,  /* It has all that was first listed. */
    LGN_COPY_HAND_OVER, /* It is to be the primary. */
    LGN_COPY_READY,     /* It has all that was final. */
    LGN_COPY_TYPES,
};

enum lgn_copy_flags {
    LGN_COPY_PURGED = 1,
    LGN_COPY_UNKNOWN = 2,    /* There is no such recording, and nothing is remembered of it. */
    LGN_COPY_UNFINISHED = 4, /* It is itself a copy that may be short. */
    LGN_COPY_DIGEST = 8,     /* The probe is to have one, or has. */
    LGN_COPY_EARLIER = 16,   /* The range leads up to the follower's start. */
    LGN_COPY_FAILED = 32,
    LGN_COPY_CHANGING = 64, /* A change to it is under way, so it will be listed again. */
};

/* This is also its layout. The body follows. */
struct lgn_copy_message {
    uint32_t crc;
    uint32_t body_length;
    uint32_t type, flags;
    int64_t id, token, position, end, next, epoch_ms;
    uint64_t run_id;
    struct lgn_probe probe;
};
static_assert(sizeof(struct lgn_copy_message) == 96, "copy protocol layout");

/* Bytes that wait to be sent, or to be taken. Zero is none. */
struct lgn_copy_queue {
    char *bytes;
    size_t head, tail, capacity;
    bool has_failed; /* Something was dropped, for want of memory. */
};

static inline struct lgn_span lgn_copy_queue_bytes(const struct lgn_copy_queue *queue)
{
    return queue->bytes ? (struct lgn_span){queue->bytes + queue->head, queue->tail - queue->head}
                        : (struct lgn_span){0};
}

/* `queue` is a struct lgn_copy_queue. */
int lgn_copy_queue_append(void *queue, const void *bytes, size_t length);
void lgn_copy_queue_consume(struct lgn_copy_queue *queue, size_t length);
void lgn_copy_queue_free(struct lgn_copy_queue *queue);

void lgn_copy_queue_add(struct lgn_copy_queue *queue, struct lgn_copy_message message,
                        struct lgn_span body);

/* Returns 1, with a body that lasts until more is appended; 0 if none is whole yet; or -EBADMSG. */
int lgn_copy_queue_take(struct lgn_copy_queue *queue, struct lgn_copy_message *message,
                        struct lgn_span *body);

/* An entry's body has its fixed fields, three strings that each follow their length, and its gap
 * events. Decoding points into it. */
void lgn_copy_entry_encode(struct lgn_copy_queue *body, const struct lgn_catalog_entry *entry,
                           struct lgn_span events);
int lgn_copy_entry_decode(struct lgn_catalog_entry *entry, struct lgn_span *events,
                          struct lgn_span body);

/* Whether a decoded entry is the one that its message describes. */
int lgn_copy_entry_check(const struct lgn_catalog_entry *entry,
                         const struct lgn_copy_message *message);

/* Of what shows whether two stopped recordings have the same messages. The start is left out. */
uint64_t lgn_copy_entry_digest(const struct lgn_catalog_entry *entry);

/* Whether the two are of one recording, at any two times. */
bool lgn_entries_are_related(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b);

int lgn_copy_clock_decode(struct lgn_clock_history *history, struct lgn_span body);
int lgn_copy_hold_decode(struct lgn_hold *hold, struct lgn_span body);

/* ---- Parcels ---- */

/* The source's index blocks for the frames follow, and then the frames, up to the header of any
 * padding that ends them. */
struct lgn_parcel {
    uint32_t crc;
    int32_t block_count;
    int64_t token, position;
    int32_t length; /* In positions. It is 0 in the last parcel for a token. */
    uint32_t unused;
    int64_t reach;   /* How far the source had got. */
    int64_t listing; /* In the last: the count of listings that tells why it is, or 0. */
    int64_t spare[2];
};
static_assert(sizeof(struct lgn_parcel) == 64, "copy protocol layout");

enum {
    LGN_PARCEL_HEAD_MAX =
        sizeof(struct lgn_parcel) + LGN_READ_BLOCKS_MAX * sizeof(struct lgn_block),
    LGN_PARCEL_MAX = LGN_PARCEL_HEAD_MAX + LGN_READ_CAPACITY,
};

/* How many bytes frames that span `length` positions take in a parcel; -1 if more than `limit`, or
 * if they do not end there. */
int64_t lgn_parcel_frame_bytes(const struct lgn_frame *frames, int32_t length, int64_t limit);

/* `bytes` are aligned to 8. The frames are checked only for their lengths. */
int lgn_parcel_check(const void *bytes, size_t length);

static inline const struct lgn_block *lgn_parcel_blocks(const struct lgn_parcel *parcel)
{
    return (const struct lgn_block *)(const void *)(parcel + 1);
}

static inline const struct lgn_frame *lgn_parcel_frames(const struct lgn_parcel *parcel)
{
    return (const struct lgn_frame *)(const void *)(lgn_parcel_blocks(parcel) +
                                                    parcel->block_count);
}
