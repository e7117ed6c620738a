/* The driver's lookups: they go to its network's resolver, and their time is counted.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "base/lookups.h"
#include "driver/core/core.h"

static_assert(LGN_LOOKUP_PENDING == LGN_NOT_YET, "a command passes a lookup's result on");

struct lgn_name_question {
    struct lgn_network *resolver;
    struct lgn_host_port name;
    struct lgn_address address;
};

int lgn_driver_look_up_name(struct lgn_driver *driver, struct lgn_lookup **lookup,
                            const struct lgn_host_port *name);

/* As lgn_lookup_finish(). */
int lgn_driver_finish_lookup(struct lgn_driver *driver, struct lgn_lookup **lookup, void *question);
