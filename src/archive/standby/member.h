/* This server's membership of its archive, and the saving of it.
 *
 * Invariant: `saved` is what a restart would find.
 * Thread: the conductor. Saving happens on a worker.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "archive/copy/identity.h"

struct lgn_member {
    struct lgn_archive_catalog *catalog;
    struct lgn_worker *worker;
    struct lgn_membership membership, saved; /* Change the first, and it is saved soon after. */
    char address[LGN_PEER_MAX];              /* Where it takes requests, or empty. */

    bool is_saving;
    int64_t retry_ns;
    struct lgn_outcome failure; /* Of the last save. */
    struct lgn_job job;
    /* The worker's, meanwhile. */
    struct lgn_membership saving;
    int64_t saves;
    struct lgn_outcome outcome;
};

/* It blocks. */
int lgn_member_open(struct lgn_member *member, struct lgn_archive_catalog *catalog,
                    struct lgn_worker *worker);

/* Call it after changing the membership, and about once a second. */
void lgn_member_save(struct lgn_member *member);

bool lgn_member_is_saved(const struct lgn_member *member);

/* After the worker has stopped. One that never opened is fine. */
void lgn_member_close(struct lgn_member *member);

static inline struct lgn_greeting lgn_member_greeting(const struct lgn_member *member,
                                                      enum lgn_part part)
{
    return lgn_greeting_of(&member->membership, part, member->address);
}
