/* How one thread idles: it looks for work a little longer, then sleeps until the doorbell rings, a
 * descriptor is readable or a timer is due.
 *
 *     while (running) {
 *         const int work = do_work();
 *         if (lgn_sleeper_idle(&sleeper, work, now_ns))
 *             watch_everything(&sleeper);
 *     }
 *
 * Invariant: the thread sleeps only after a pass that began after its watching and found nothing.
 */
#pragma once

#include <poll.h>

#include "shm/doorbell.h"

enum { LGN_SLEEPER_DESCRIPTORS = 16 };
enum lgn_sleeper_state { LGN_SLEEPER_BUSY, LGN_SLEEPER_SPINNING, LGN_SLEEPER_WATCHING };

struct lgn_sleeper {
    struct lgn_doorbell *doorbell;
    /* The owner may change these two. */
    int64_t spin_ns;         /* How long to keep looking after work. */
    int64_t longest_poll_ns; /* How far polling soon backs off. Later it goes twice as far. */

    enum lgn_sleeper_state state;
    int bell;
    uint32_t bell_word;
    int64_t idle_since_ns, spin_until_ns, watch_ns, wake_at_ns;
    struct pollfd descriptors[LGN_SLEEPER_DESCRIPTORS]; /* The first is the bell's own, if any. */
    int descriptor_count;
    bool owns_bell, watches_anew, is_polling;
};

/* A sleeper that watches topics and timers only. It holds nothing, so it can live on the stack. */
void lgn_sleeper_init(struct lgn_sleeper *sleeper, struct lgn_doorbell *doorbell);

/* A sleeper that can also watch descriptors. It must be closed. */
int lgn_sleeper_open(struct lgn_sleeper *sleeper, struct lgn_doorbell *doorbell);
void lgn_sleeper_close(struct lgn_sleeper *sleeper);

/* Call it after every pass. It may yield or sleep. True means "say now what to watch". */
bool lgn_sleeper_idle(struct lgn_sleeper *sleeper, int work_count, int64_t now_ns);

/* Each holds for the coming sleep only. */
void lgn_sleeper_watch(struct lgn_sleeper *sleeper, struct lgn_topic *topic);
void lgn_sleeper_wake_by(struct lgn_sleeper *sleeper, int64_t due_ns);

/* The same. True means that the sleep will end while it is readable, so the pass before it need not
 * look. */
bool lgn_sleeper_watch_descriptor(struct lgn_sleeper *sleeper, int descriptor);

/* For work that rings no bell: keeps the coming sleep to a fraction of the time spent idle, so that
 * polling backs off. */
void lgn_sleeper_keep_polling(struct lgn_sleeper *sleeper);

/* A stretch of monotonic time in which nothing that was watched rang. */
struct lgn_quiet {
    int64_t from_ns, until_ns;
};

/* That of the calling thread's last sleep on descriptors, from the pass before it. */
struct lgn_quiet lgn_sleeper_last_quiet(void);

/* Ends the current or coming sleep. Any thread may call it, to stop the sleeper's thread, say. */
void lgn_sleeper_interrupt(const struct lgn_sleeper *sleeper);
