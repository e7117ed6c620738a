/* The first counters in cnc.dat, with stock's ids and labels. */
#pragma once

#include "driver/core/conductor_context.h"

/* Also has the three agents track the time of their cycles. */
int lgn_system_counters_add(struct lgn_conductor_context *conductor,
                            struct lgn_agent_context *sender, struct lgn_agent_context *receiver,
                            int64_t bytes_mapped);
