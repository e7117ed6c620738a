#include "store/disk/commit.h"

#include <linux/aio_abi.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/bits.h"
#include "base/clock.h"
#include "base/error.h"

/* Beside a write that takes longer, waking is too quick to be worth a core. */
#define LONGEST_POLL_NS (400 * LGN_US)

enum {
    SMOOTHING = 4,
    /* Trials of the slower way take one part in this many of the time, and lose one in the next. */
    TRIAL_SHARE = 32,
    LOSS_SHARE = 1024,
};

static bool is_polling_faster(const struct lgn_commit_times *times)
{
    return times->usual_ns[true] < times->usual_ns[false] &&
           times->usual_ns[false] < LONGEST_POLL_NS;
}

bool lgn_commit_should_poll(const struct lgn_commit_times *times)
{
    const bool is_trial = times->debt_ns <= 0;
    if (times->usual_ns[false] == 0 || times->usual_ns[false] >= LONGEST_POLL_NS)
        return false;
    return is_polling_faster(times) != is_trial;
}

void lgn_commit_note(struct lgn_commit_times *times, bool has_polled, int64_t taken_ns)
{
    /* One stall of the host must not settle the choice for minutes. */
    taken_ns = lgn_min(lgn_max(taken_ns, 1), 10 * LONGEST_POLL_NS);
    const bool was_trial = has_polled != is_polling_faster(times);
    int64_t *usual_ns = &times->usual_ns[has_polled];
    *usual_ns =
        *usual_ns == 0 || was_trial ? taken_ns : *usual_ns + (taken_ns - *usual_ns) / SMOOTHING;
    const int64_t loss_ns = taken_ns - times->usual_ns[!has_polled];
    times->debt_ns = was_trial ? lgn_max(TRIAL_SHARE * taken_ns, LOSS_SHARE * loss_ns)
                               : lgn_max(times->debt_ns - taken_ns, 0);
}

/* A sandbox may allow a write to be started, but not to be waited for. */
static bool can_poll(struct lgn_committer *committer)
{
    if (!committer->context && !committer->cannot_poll)
        committer->cannot_poll =
            syscall(SYS_io_setup, 1, &committer->context) != 0 ||
            syscall(SYS_io_getevents, committer->context, 0, 0, NULL, &(struct timespec){0}) != 0;
    return !committer->cannot_poll;
}

/* Returns false if the write could not be started. */
static bool write_and_poll(struct lgn_committer *committer, struct iocb *write, int64_t began_ns,
                           int64_t *result)
{
    if (!can_poll(committer) || syscall(SYS_io_submit, committer->context, 1, &write) != 1)
        return false;
    struct io_event event;
    for (;;) {
        struct timespec at_once = {0};
        const bool sleeps = lgn_monotonic_ns() - began_ns > LONGEST_POLL_NS;
        const long count =
            syscall(SYS_io_getevents, committer->context, 1, 1, &event, sleeps ? NULL : &at_once);
        LGN_CHECK(count >= 0 || errno == EINTR); /* The kernel would still have the bytes. */
        if (count == 1)
            break;
        sched_yield();
    }
    *result = event.res;
    return true;
}

int64_t lgn_committer_write(struct lgn_committer *committer, int descriptor,
                            const struct iovec *bytes, int64_t offset)
{
    struct iocb write = {.aio_lio_opcode = IOCB_CMD_PWRITE,
                         .aio_rw_flags = RWF_DSYNC,
                         .aio_fildes = (uint32_t)descriptor,
                         .aio_buf = (uintptr_t)bytes->iov_base,
                         .aio_nbytes = bytes->iov_len,
                         .aio_offset = offset};
    const int64_t began_ns = lgn_monotonic_ns();
    const bool polls = lgn_commit_should_poll(&committer->times);
    int64_t result = 0;
    if (!polls || !write_and_poll(committer, &write, began_ns, &result)) {
        result = pwritev2(descriptor, bytes, 1, offset, RWF_DSYNC);
        result = result < 0 ? lgn_errno() : result;
    }
    lgn_commit_note(&committer->times, polls, lgn_monotonic_ns() - began_ns);
    return result;
}

void lgn_committer_close(struct lgn_committer *committer)
{
    if (committer->context)
        syscall(SYS_io_destroy, committer->context);
}
