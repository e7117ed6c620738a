/* The sessions that move a copy's parcels: the replayer's that sends them, and the recorder's that
 * takes them in.
 *
 * Thread: that agent's, from sending until `is_away` is false. The conductor touches their atomics.
 */
#pragma once

#include "archive/copy/outlet.h"
#include "archive/copy/source.h"
#include "archive/runtime/session_worker.h"

struct lgn_parcel_sender {
    struct lgn_worker_session entry;
    struct lgn_session_worker *worker;
    struct lgn_outlet *outlet;
    struct lgn_publication *publication;
    _Atomic bool must_end;
    bool is_away; /* The conductor's. */
};

/* It comes back once it must end, or its publication has failed. */
void lgn_parcel_sender_start(struct lgn_parcel_sender *sender, struct lgn_session_worker *replayer,
                             struct lgn_outlet *outlet, struct lgn_publication *publication);

struct lgn_parcel_receiver {
    struct lgn_worker_session entry;
    struct lgn_session_worker *worker, *replayer;
    struct lgn_intake *intake;
    struct lgn_image *_Atomic image; /* The conductor sets it once it has come. */
    _Atomic bool must_end;           /* Only once the intake is empty. */
    bool is_away;
};

void lgn_parcel_receiver_start(struct lgn_parcel_receiver *receiver,
                               struct lgn_session_worker *recorder,
                               struct lgn_session_worker *replayer, struct lgn_intake *intake);
