/* An operator's request to make this standby the primary.
 *
 * Invariant: it is answered with OK only once the new epoch is durable.
 * Thread: the conductor.
 */
#pragma once

#include "archive/standby/role.h"

/* Set the first, and zero the rest. */
struct lgn_promotion {
    struct lgn_pair *pair;
    bool is_asked;
    struct lgn_requester requester;
    uint32_t flags;            /* enum lgn_promote_flags. */
    int64_t asked_ns, told_ns; /* The second is when the requester last heard how it goes. */
    int64_t asked_try;         /* The connection on which it has asked for a handover, or -1. */
    int64_t election_ns;       /* Until when it waits for etcd, once it does. */
    struct lgn_task task;
};

/* Handles LGN_ARC_PROMOTE. */
int lgn_promotion_begin(struct lgn_promotion *promotion, struct lgn_control_request *request);
