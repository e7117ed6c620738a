/* A replication's stages, from connecting to its source to copying.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/replication/session.h"

/* The first stage. */
int lgn_replication_begin(struct lgn_replication_session *session);
