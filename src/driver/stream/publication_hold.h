/* Keeps a closed network publication for a resuming recorder that has not had all of it.
 *
 * Invariant: a publication is held only beyond the time at which it would otherwise have gone, and
 * no longer than the recorder timeout from its close.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/stream/publication.h"

/* Before the start. A publisher may start again while its recorder is away, so a publication waits
 * for a recorder that an earlier one of its channel and stream has had. */
void lgn_pub_inherit_recorder(struct lgn_pub *pub);

/* Brings up to date the counter that says what its recorders have. */
void lgn_pub_show_recorded(struct lgn_pub *pub);

/* Each tick: tells the sender how far a group moves on while a recorder makes its image. */
void lgn_pub_measure_headroom(struct lgn_pub *pub, int64_t elapsed_ns);

/* Whether it is closed, and still waits for a recorder to have the rest and the end. */
bool lgn_pub_is_held(const struct lgn_pub *pub);

/* As it goes: logs what a recorder is not known to have, if anything. */
void lgn_pub_report_unrecorded(const struct lgn_pub *pub, const char *cause);
