/* Gives a directory that has no membership yet its first. */
#pragma once

#include "archive/copy/protocol.h"

/* As lgn_membership_load(). Where there is none, or it is damaged, it gives a primary's at epoch 1,
 * with an id that any copy of those recordings would get too. */
int64_t lgn_identity_load(struct lgn_membership *membership, const struct lgn_store *store);

struct lgn_greeting lgn_greeting_of(const struct lgn_membership *membership, enum lgn_part part,
                                    const char *address);

/* Whether a directory has never had a recording, and so can become a copy of any archive. */
static inline bool lgn_store_is_blank(const struct lgn_store *store)
{
    return lgn_store_next_id(store) == 0;
}
