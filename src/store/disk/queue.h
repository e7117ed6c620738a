/* A queue whose worker threads execute operations on any disk. */
#pragma once

#include "store/disk/disk.h"

/* `threads` is for each of two pools, which start when they are first needed. */
int lgn_disk_queue_open(struct lgn_disk *disk, int threads, struct lgn_disk_queue **queue);
