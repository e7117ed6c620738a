/* Carries out changes, many to a commit: plans each into steps, writes the intent, applies it.
 *
 * Thread: a disk thread, during which the conductor only reads the catalog.
 */
#pragma once

#include "store/change/changer.h"

/* Runs `requests`, no two of which concern one recording, and writes some pending stops. */
void lgn_batch_run(struct lgn_changer *changer, struct lgn_change_request *requests);
