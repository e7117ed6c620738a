/* A thread can also lose its core just after it has shown something to another, or just before it
 * looks, which is where races lie. */
#include "base/mailbox.h"
#include "shm/broadcast.h"
#include "shm/ring.h"
#include "sim/system/machine/machine.h"

REPLACE(lgn_broadcast_write);
int INSTEAD_OF(lgn_broadcast_write)(const struct lgn_broadcast *broadcast, int32_t type,
                                    const void *message, size_t length)
{
    sim_preempt();
    const int rc = REAL(lgn_broadcast_write)(broadcast, type, message, length);
    sim_preempt();
    return rc;
}

REPLACE(lgn_ring_write);
int INSTEAD_OF(lgn_ring_write)(const struct lgn_ring *ring, int32_t type, const void *message,
                               size_t length)
{
    const int rc = REAL(lgn_ring_write)(ring, type, message, length);
    sim_preempt();
    return rc;
}

REPLACE(lgn_mailbox_post);
void INSTEAD_OF(lgn_mailbox_post)(struct lgn_mailbox *mailbox, struct lgn_mailbox_node *node)
{
    sim_preempt();
    REAL(lgn_mailbox_post)(mailbox, node);
    sim_preempt();
}

REPLACE(lgn_counter_set);
void INSTEAD_OF(lgn_counter_set)(struct lgn_counter *counter, int64_t value)
{
    REAL(lgn_counter_set)(counter, value);
    sim_preempt();
}
