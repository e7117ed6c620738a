/* Makes each allocation and system call of a scenario fail in turn, one in each child process.
 *
 * A call is known by its stack rather than by its place in a count, so the turns do not depend on
 * how threads interleave, and a loop takes one turn.
 *
 * Invariant: at most one call fails in a process.
 */
#pragma once

#include <stdbool.h>

/* Runs `scenario` in new processes until it makes no call that has not had its turn. It gets a
 * number that no other running process has, below INJECTOR_LANES. A crash, a leak, a hang or an
 * exit fails the test, naming the call. Returns how many calls had a turn. */
enum { INJECTOR_LANES = 4 };
int injector_run(void (*scenario)(int lane));

/* Calls fail only while it is armed. */
void injector_arm(bool armed);

/* Whether this process has had its failure. */
bool injector_has_struck(void);

/* For wrappers: whether this call is the one to fail. */
bool injector_strikes(const char *function);
