/* The source's way out for frames: it reads each transfer in turn, and makes parcels.
 *
 * Invariant: a transfer sends frames of the recording as it was when it was probed, or none. It
 * ends with an empty parcel, unless the follower has dropped it. Thread: the replayer's. The
 * conductor sends and collects transfers, and touches their atomics.
 */
#pragma once

#include "archive/copy/protocol.h"
#include "base/linked_list.h"
#include "base/mailbox.h"

struct lgn_transfer {
    /* Set by the conductor beforehand. */
    struct lgn_catalog_entry entry; /* Without strings. */
    int64_t token, position, end;
    const _Atomic int64_t *written; /* How far an active recording has got; else NULL. */

    _Atomic int64_t stop; /* The recording's; INT64_MAX until then. */
    _Atomic int64_t listing;
    _Atomic bool is_void;    /* The recording has been cut or purged. */
    _Atomic bool is_dropped; /* The follower wants no more. */

    struct lgn_mailbox_node node;
    struct lgn_link link;
    struct lgn_store_reader *reader;
    int64_t read_ns, exhausted_limit;
    int rereads;
};

struct lgn_outlet {
    struct lgn_mailbox arrivals, departures;
    struct lgn_link transfers; /* The next to have its turn is first. */
    int64_t count;
    uint8_t *buffer;
    struct lgn_span parcel; /* That is yet to be sent, or empty. */
    bool has_departures;    /* Its owner clears this, and wakes the conductor. */
};

int lgn_outlet_open(struct lgn_outlet *outlet);

/* It has no transfers left. A zeroed one is fine. */
void lgn_outlet_close(struct lgn_outlet *outlet);

/* Makes `parcel`, unless there is one or nothing is to be sent. The caller empties it once sent. */
void lgn_outlet_fill(struct lgn_outlet *outlet, struct lgn_store_io *io, int64_t now_ns);

/* Gives every transfer back. */
void lgn_outlet_abandon(struct lgn_outlet *outlet);
