/* Descriptors that a forked child does not keep. O_CLOEXEC is not enough: a child that never execs
 * would hold our locks and ports after we have died. In the child each is /dev/null instead.
 *
 * Thread: any.
 */
#pragma once

/* Wraps a call that returns a new descriptor, or -1 with errno, and yields the same. Never map the
 * descriptor, since a child's copy of the mapping would keep its locks. */
#define LGN_CLOSE_ON_FORK(call) (lgn_fork_hold(), lgn_fork_mark(call))

/* Closes such a descriptor, as close() must not. A negative one is fine. Keeps errno. */
void lgn_close_marked(int descriptor);

/* For one that a library is about to close. */
void lgn_fork_unmark(int descriptor);

/* The halves of the macro. No fork happens between them. */
void lgn_fork_hold(void);
int lgn_fork_mark(int descriptor);
