/* A writer's rounds of syncs, and the checkpoints that tell recovery of them. */
#pragma once

#include "store/write/state.h"

/* Starts what is due, and returns when it next has something to start. */
int64_t lgn_writer_step_syncing(struct lgn_writer *writer, int64_t now_ns);
