/* A small, direct, synced write that somebody is waiting for.
 *
 * A thread that sleeps through one lets its core go idle, and waking that can take half as long as
 * the write. Polling for the end avoids it, but a kernel thread then finishes the write, and one
 * that shares a core with a spinning program waits for milliseconds. So each way is timed, the
 * faster is used, and the other is tried again so seldom that it costs little.
 *
 * Thread: one at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* Zero is a new one. */
struct lgn_commit_times {
    int64_t usual_ns[2]; /* When sleeping, and when polling. 0 until it has been tried. */
    int64_t debt_ns;     /* The time that the faster way has to run before the other is tried. */
};

bool lgn_commit_should_poll(const struct lgn_commit_times *times);
void lgn_commit_note(struct lgn_commit_times *times, bool has_polled, int64_t taken_ns);

/* Zero is a new one. */
struct lgn_committer {
    struct lgn_commit_times times;
    unsigned long context; /* The kernel's, once it has been needed. */
    bool cannot_poll;
};

/* As pwritev2() with RWF_DSYNC, but a failure is a negated errno value. */
int64_t lgn_committer_write(struct lgn_committer *committer, int descriptor,
                            const struct iovec *bytes, int64_t offset);

void lgn_committer_close(struct lgn_committer *committer);
