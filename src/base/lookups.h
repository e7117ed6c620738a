/* Questions for the name server, each on a thread of its own, so that one that goes unanswered
 * delays no other, nor a stop.
 *
 * Invariant: such a thread touches only its own copy of the question, since it may outlive the
 * rest.
 * Thread: one agent asks; `run` and `wake` alone happen elsewhere.
 */
#pragma once

#include "base/bits.h"

enum { LGN_LOOKUPS_MAX = 1024, LGN_LOOKUP_PENDING = 1 };

struct lgn_lookups;
struct lgn_lookup;

/* Without `has_threads` each is answered as it is asked, which keeps a simulation deterministic.
 * `wake` is called after each answer. */
int lgn_lookups_open(struct lgn_lookups **lookups, bool has_threads, void (*wake)(void *context),
                     void *context);

/* Each lookup must have been ended. Waits only a moment for their threads. NULL is fine. */
void lgn_lookups_close(struct lgn_lookups *lookups);

/* Returns how many have been answered since the last call. */
int lgn_lookups_collect(struct lgn_lookups *lookups);

/* Those whose threads still run. */
int lgn_lookups_count(struct lgn_lookups *lookups);

/* Fails with -EAGAIN while LGN_LOOKUPS_MAX are unanswered. */
int lgn_lookup_start(struct lgn_lookup **lookup, struct lgn_lookups *lookups,
                     int (*run)(void *question), const void *question, size_t size);

/* LGN_LOOKUP_PENDING, or what `run` returned, with its text. In that case it also copies the
 * question back as `run` left it, sets `*took_ns` and ends the lookup. */
int lgn_lookup_finish(struct lgn_lookup **lookup, void *question, int64_t *took_ns);

/* Ends it, answered or not, and sets it to NULL. NULL is fine. */
void lgn_lookup_end(struct lgn_lookup **lookup);
