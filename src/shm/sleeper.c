#include "shm/sleeper.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/thread.h"

#define SPIN_NS (50 * LGN_US)
#define LONGEST_SLEEP_NS (250 * LGN_MS)
#define SHORTEST_POLL_NS (10 * LGN_US)
#define LONGEST_POLL_NS (500 * LGN_US)
/* Longer than any store takes to leave its core. See lgn_doorbell_ring. */
#define SETTLE_NS (2 * LGN_US)

/* A sleep that overruns by more was held up, perhaps along with whoever would have rung. */
#define OVERRUN_NS (5 * LGN_MS)

static _Thread_local struct lgn_quiet last_quiet;

static _Atomic uint32_t *word_of(const struct lgn_sleeper *sleeper)
{
    return &sleeper->doorbell->file->bells[sleeper->bell].word;
}

void lgn_sleeper_init(struct lgn_sleeper *sleeper, struct lgn_doorbell *doorbell)
{
    static _Thread_local int thread_bell;
    if (thread_bell == 0)
        thread_bell = LGN_DESCRIPTOR_BELLS + gettid() % (LGN_BELLS - LGN_DESCRIPTOR_BELLS);
    *sleeper = (struct lgn_sleeper){.doorbell = doorbell,
                                    .spin_ns = SPIN_NS,
                                    .longest_poll_ns = LONGEST_POLL_NS,
                                    .bell = thread_bell};
}

int lgn_sleeper_open(struct lgn_sleeper *sleeper, struct lgn_doorbell *doorbell)
{
    lgn_sleeper_init(sleeper, doorbell);
    const int bell = lgn_doorbell_claim(doorbell, &sleeper->descriptors[0].fd);
    if (bell < 0)
        return bell;
    sleeper->bell = bell;
    sleeper->descriptors[0].events = POLLIN;
    sleeper->owns_bell = true;
    return 0;
}

void lgn_sleeper_close(struct lgn_sleeper *sleeper)
{
    if (sleeper->owns_bell)
        lgn_doorbell_unclaim(sleeper->doorbell, sleeper->bell, sleeper->descriptors[0].fd);
    sleeper->owns_bell = false;
}

static void start_watching(struct lgn_sleeper *sleeper, int64_t now_ns)
{
    sleeper->state = LGN_SLEEPER_WATCHING;
    sleeper->bell_word = atomic_fetch_or(word_of(sleeper), 1) | 1;
    sleeper->watch_ns = now_ns;
    sleeper->wake_at_ns = now_ns + LONGEST_SLEEP_NS;
    sleeper->descriptor_count = sleeper->owns_bell;
    sleeper->is_polling = false;
    if (!sleeper->doorbell->shared)
        lgn_sleeper_keep_polling(sleeper);
}

/* Spares writers a system call. A futex bell stays as it is, since others may be asleep on it. */
static void stop_watching(struct lgn_sleeper *sleeper, enum lgn_sleeper_state next)
{
    uint32_t word = sleeper->bell_word;
    if (sleeper->owns_bell)
        atomic_compare_exchange_strong(word_of(sleeper), &word, word + 1);
    sleeper->state = next;
}

/* A ring bears its time. One that is not of this sleep is stale, or by another clock. */
static void note_quiet(const struct lgn_sleeper *sleeper, int64_t from_ns, const int64_t *rings,
                       ssize_t count)
{
    const int64_t now_ns = lgn_monotonic_ns();
    int64_t until_ns = now_ns;
    for (ssize_t i = 0; i < count; i++)
        if (rings[i] >= sleeper->watch_ns)
            until_ns = lgn_min(until_ns, rings[i]);
    if (until_ns <= sleeper->wake_at_ns + OVERRUN_NS)
        last_quiet = (struct lgn_quiet){from_ns, lgn_min(until_ns, sleeper->wake_at_ns)};
}

struct lgn_quiet lgn_sleeper_last_quiet(void)
{
    return last_quiet;
}

/* Returns true if it is known that only the timer ended it. */
static bool sleep_from(struct lgn_sleeper *sleeper, int64_t now_ns)
{
    LGN_ASSERT(sleeper->state == LGN_SLEEPER_WATCHING);
    const struct timespec timeout = lgn_timespec(sleeper->wake_at_ns - now_ns);
    if (!sleeper->owns_bell) {
        syscall(SYS_futex, word_of(sleeper), FUTEX_WAIT, sleeper->bell_word, &timeout, NULL, 0);
        return false;
    }
    const struct pollfd *bell = &sleeper->descriptors[0];
    int64_t rings[16];
    ssize_t length = 0;
    const int ready =
        ppoll(sleeper->descriptors, (nfds_t)sleeper->descriptor_count, &timeout, NULL);
    if (ready > 0 && bell->revents)
        length = read(bell->fd, rings, sizeof rings);
    note_quiet(sleeper, now_ns, rings, length / (ssize_t)sizeof *rings);
    return ready == 0;
}

/* Returns true to watch again. */
static bool when_watching(struct lgn_sleeper *sleeper, int64_t now_ns)
{
    if (sleeper->watches_anew) {
        sleeper->watches_anew = false;
        sleeper->spin_until_ns = now_ns + SETTLE_NS;
    }
    if (now_ns < sleeper->spin_until_ns) {
        lgn_cpu_pause();
        return false;
    }
    /* Most polls find nothing, so one pass serves both to poll and to allow the next sleep. */
    const int64_t began_ns = lgn_monotonic_ns();
    if (sleeper->wake_at_ns > now_ns && sleep_from(sleeper, now_ns) && sleeper->is_polling) {
        start_watching(sleeper, now_ns + lgn_monotonic_ns() - began_ns);
        return true;
    }
    stop_watching(sleeper, LGN_SLEEPER_SPINNING);
    return false;
}

bool lgn_sleeper_idle(struct lgn_sleeper *sleeper, int work_count, int64_t now_ns)
{
    if (work_count > 0) {
        if (sleeper->state == LGN_SLEEPER_WATCHING)
            stop_watching(sleeper, LGN_SLEEPER_BUSY);
        sleeper->state = LGN_SLEEPER_BUSY;
        return false;
    }
    switch (sleeper->state) {
    case LGN_SLEEPER_BUSY:
        sleeper->state = LGN_SLEEPER_SPINNING;
        sleeper->idle_since_ns = now_ns;
        sleeper->spin_until_ns = now_ns + sleeper->spin_ns;
        break;
    case LGN_SLEEPER_SPINNING:
        if (now_ns >= sleeper->spin_until_ns)
            start_watching(sleeper, now_ns);
        else
            sched_yield(); /* With fewer cores than threads, the work we wait for needs this one. */
        return sleeper->state == LGN_SLEEPER_WATCHING;
    case LGN_SLEEPER_WATCHING:
        return when_watching(sleeper, now_ns);
    }
    return false;
}

void lgn_sleeper_watch(struct lgn_sleeper *sleeper, struct lgn_topic *topic)
{
    const uint64_t bit = UINT64_C(1) << sleeper->bell;
    if (atomic_load(&topic->bells) & bit)
        return;
    atomic_fetch_or(&topic->bells, bit);
    sleeper->watches_anew = true;
}

bool lgn_sleeper_watch_descriptor(struct lgn_sleeper *sleeper, int descriptor)
{
    if (descriptor < 0)
        return false;
    if (!sleeper->owns_bell || sleeper->descriptor_count == LGN_SLEEPER_DESCRIPTORS) {
        lgn_sleeper_keep_polling(sleeper);
        return false;
    }
    sleeper->descriptors[sleeper->descriptor_count++] = (struct pollfd){descriptor, POLLIN, 0};
    return true;
}

void lgn_sleeper_wake_by(struct lgn_sleeper *sleeper, int64_t due_ns)
{
    sleeper->wake_at_ns = lgn_min(sleeper->wake_at_ns, due_ns);
}

void lgn_sleeper_keep_polling(struct lgn_sleeper *sleeper)
{
    const int64_t idle_ns = sleeper->watch_ns - sleeper->idle_since_ns;
    /* Nearly all of an idle server's time goes on waking, so a long quiet halves the polls. */
    const int64_t longest_ns = sleeper->longest_poll_ns;
    const int64_t pause_ns = lgn_max(lgn_max(SHORTEST_POLL_NS, lgn_min(idle_ns / 4, longest_ns)),
                                     lgn_min(idle_ns / 64, 2 * longest_ns));
    lgn_sleeper_wake_by(sleeper, sleeper->watch_ns + pause_ns);
    sleeper->is_polling = true;
}

void lgn_sleeper_interrupt(const struct lgn_sleeper *sleeper)
{
    /* The full barrier of this update puts the caller's earlier stores before the look at the bell.
     */
    atomic_fetch_or(word_of(sleeper), 0);
    lgn_doorbell_wake_bell(sleeper->doorbell, sleeper->bell);
}
