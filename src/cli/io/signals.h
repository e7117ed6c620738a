/* Ctrl-C, SIGTERM and SIGHUP only set a flag and end the current system call, so that a command
 * can finish what it owes and clean up. A closed pipe is a failed write, not a signal. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

/* The longest that a command sleeps before it looks at the flag, and at its server. */
#define LGN_CLI_NAP_NS (100 * LGN_MS)

void lgn_cli_catch_signals(void);
bool lgn_cli_is_interrupted(void);

/* The flag itself, for the library's waits that can be cancelled. */
const atomic_bool *lgn_cli_interruption(void);

/* Sleeps, but not past a signal. Returns 0 or LGN_CLI_INTERRUPTED. */
int lgn_cli_pause(int64_t duration_ns);

/* Ends the process as the caught signal would have, so that a shell's loop stops too. */
void lgn_cli_die_by_signal(void);
