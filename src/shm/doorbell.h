/* The doorbell lets a thread sleep until another, in any process, has work for it.
 *
 * A topic is a word with one bit for each bell that waits on it. A sleeper sets its bit in the
 * topics it cares about, looks for work once more and sleeps on its bell. A writer loads the topic
 * after each write, and makes a system call only if a bit is set. Topics and bells are shared by
 * hashing, which costs at most a needless wake-up, so a dead process leaves nothing to clean up.
 *
 * Who rings what:
 *   a log's topic       its writer, after committing frames
 *   a counter's topic   its writer, after advancing sub-pos, pub-lmt, rec-pos or rec-durable
 *   LGN_TOPIC_CONDUCTOR a client, after a command or on back pressure; the driver's other threads
 *   LGN_TOPIC_RESPONSES the conductor, after a broadcast
 * Stock clients ring nothing, so the conductor polls for them and rings in their place.
 *
 * Invariant: every sleep is bounded, so a missed ring costs time and never correctness.
 */
#pragma once

#include <stdatomic.h>

#include "base/file.h"

#define LGN_DOORBELL_FILE "longeron-doorbell.dat"

enum {
    LGN_BELLS = 64,
    LGN_DESCRIPTOR_BELLS = 16, /* The first bells: each has one owner, woken through a FIFO. */
    LGN_HASHED_TOPICS = 4096,
    LGN_RINGING_CLIENTS = 4096,
};

enum lgn_named_topic {
    LGN_TOPIC_CONDUCTOR,
    LGN_TOPIC_SENDER,
    LGN_TOPIC_RECEIVER,
    LGN_TOPIC_RESPONSES,
    LGN_TOPIC_ARCHIVE,
    LGN_TOPIC_RECORDER,
    LGN_TOPIC_REPLAYER,
    LGN_NAMED_TOPICS = 32,
};

struct lgn_topic {
    _Atomic uint64_t bells;
};

struct lgn_bell {
    /* Odd while someone may be asleep on it. Ringing makes it even, and so differs from any value
     * that a sleeper has seen. */
    _Alignas(LGN_CACHE_LINE) _Atomic uint32_t word;
};

struct lgn_doorbell_file {
    uint64_t magic;
    uint32_t version;
    uint32_t boot_id; /* The low half of that of the host when the driver started. */
    /* When the first driver started, of those that have handed their logs on to this one. */
    int64_t first_start_ns;
    struct lgn_bell bells[LGN_BELLS];
    struct lgn_topic named[LGN_NAMED_TOPICS];
    struct lgn_topic logs[LGN_HASHED_TOPICS], counters[LGN_HASHED_TOPICS];
    _Atomic int64_t ringing_clients[LGN_RINGING_CLIENTS];
};

/* The `first_start_ns` of the file in `dir`, or 0 if there is none from this boot. */
int64_t lgn_doorbell_first_start(const char *dir);

/* One process's view. Any of its threads may use it. */
struct lgn_doorbell {
    struct lgn_doorbell_file *file;
    struct lgn_mapping mapping;
    /* False beside a stock driver. The bells are then private to this view and nothing outside
     * rings them, so sleeps are kept short. */
    bool shared;
    _Atomic int fifos[LGN_DESCRIPTOR_BELLS]; /* Opened on first use; -1 until then. */
    _Atomic unsigned claimed;                /* Private descriptor bells in use. */
    char dir[PATH_MAX];
};

/* For the driver: creates the file in `dir`, in place of any older one, and each descriptor
 * bell's FIFO, longeron-bell-<number>. */
int lgn_doorbell_create(struct lgn_doorbell *doorbell, const char *dir, int64_t page_size);

/* For clients: opens the driver's doorbell, or makes a private one if `dir` is NULL or has none. */
int lgn_doorbell_open(struct lgn_doorbell *doorbell, const char *dir);

/* Removes the file and the FIFOs from `dir`. */
void lgn_doorbell_remove(const char *dir);

/* A zeroed doorbell is fine. */
void lgn_doorbell_close(struct lgn_doorbell *doorbell);

/* A client says that it rings before its first command; the driver asks when it meets the client.
 */
void lgn_doorbell_enrol(const struct lgn_doorbell *doorbell, int64_t client_id);
bool lgn_doorbell_is_enrolled(const struct lgn_doorbell *doorbell, int64_t client_id);

static inline struct lgn_topic *lgn_named_topic(const struct lgn_doorbell *doorbell,
                                                enum lgn_named_topic name)
{
    return &doorbell->file->named[name];
}

/* `correlation_id` is the one in the log's metadata. */
static inline struct lgn_topic *lgn_log_topic(const struct lgn_doorbell *doorbell,
                                              int64_t correlation_id)
{
    /* An odd stride of more than a cache line keeps neighbouring ids from sharing one. */
    return &doorbell->file->logs[(uint64_t)correlation_id * 9 % LGN_HASHED_TOPICS];
}

static inline struct lgn_topic *lgn_counter_topic(const struct lgn_doorbell *doorbell, int32_t id)
{
    return &doorbell->file->counters[(uint32_t)id * 9 % LGN_HASHED_TOPICS];
}

void lgn_doorbell_wake_bell(struct lgn_doorbell *doorbell, int bell);
void lgn_doorbell_wake(struct lgn_doorbell *doorbell, struct lgn_topic *topic);

static inline void lgn_doorbell_ring(struct lgn_doorbell *doorbell, struct lgn_topic *topic)
{
    /* No fence: a sleeper keeps looking for a while after it sets its bit, long enough for a store
     * that this load overtook to become visible. */
    if (LGN_UNLIKELY(atomic_load_explicit(&topic->bells, memory_order_relaxed) != 0))
        lgn_doorbell_wake(doorbell, topic);
}

/* Takes a descriptor bell for one thread. Returns its number and the descriptor to sleep on, or
 * fails with -EBUSY. */
int lgn_doorbell_claim(struct lgn_doorbell *doorbell, int *descriptor);
void lgn_doorbell_unclaim(struct lgn_doorbell *doorbell, int bell, int descriptor);
