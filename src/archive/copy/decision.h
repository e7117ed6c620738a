/* Decides what a copy needs next: it compares the recording with its source's, and has it made,
 * cut back, filled or deleted.
 *
 * Invariant: frames are added only where both are known to agree, and none is deleted unless the
 * source is known to have deleted it. Any other that has to go is set aside.
 * Thread: the store's. Probes run on a worker.
 */
#pragma once

#include "archive/copy/recording_copy.h"

/* It may free the copy. */
void lgn_copy_step(struct lgn_copy *copy);
