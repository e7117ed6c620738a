/* Keeps a thread's reads of segments from waiting for the object store. */
#pragma once

#include <stdbool.h>

/* Between these, a read on this thread fails where it would wait for the object store. The second
 * says whether any has, in which case no conclusion that was drawn meanwhile holds. */
void lgn_segments_stay_local(void);
bool lgn_segments_end_local(void);

/* For a read that is about to wait. A refusal is remembered. */
bool lgn_segments_may_go_remote(void);
