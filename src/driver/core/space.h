/* Fits the driver to the room in its directory's file system.
 *
 * Invariant: a shortage leaves no mark once it has passed, but on the buffers of cnc.dat, which
 * cannot grow. Until then the driver keeps back enough room to start again.
 * Thread: whichever opens the driver, and then the conductor.
 */
#pragma once

#include "driver/core/reservation.h"

/* Clients that still map a dead driver's files keep their memory. Nobody maps this one. */
#define LGN_RESERVE_FILE "longeron-reserve.dat"

/* Chooses the lengths that the settings left open, and shortens buffers that would not fit. */
int lgn_space_plan(struct lgn_driver *driver);

/* For a publication that states none. It shrinks once many logs have taken half the room, since
 * even a quiet one reserves enough for its longest message. */
int32_t lgn_space_term_length(const struct lgn_driver *driver, bool ipc);

/* Decides how a new log is reserved. `burst` is what its writers could add without a pause. */
void lgn_space_allot(const struct lgn_driver *driver, struct lgn_reservation *reservation,
                     enum lgn_sparse sparse, int64_t burst);

/* Keeps back as much of the reserve as there is room for. Slow. */
void lgn_space_reserve(const char *dir);

/* Refills the reserve and raises lowered defaults, as room returns. */
void lgn_space_tick(struct lgn_driver *driver);
