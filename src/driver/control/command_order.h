/* Which of a client's commands may go before an earlier one that waits for the name server. */
#pragma once

#include "driver/channel/channel.h"

/* A channel is NULL for a command that has none, and need not be resolved. */
bool lgn_may_run_before(const struct lgn_command *later, const struct lgn_channel *later_channel,
                        const struct lgn_command *earlier,
                        const struct lgn_channel *earlier_channel);
