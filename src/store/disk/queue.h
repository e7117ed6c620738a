/* The real disk's queue. */
#pragma once

#include "store/disk/disk.h"

/* Uses threads alone if the kernel refuses io_uring, or if one thread is all that is asked for. */
int lgn_real_queue_open(struct lgn_disk_queue **queue, struct lgn_disk *disk, int threads,
                        bool use_io_uring);

bool lgn_real_queue_has_io_uring(const struct lgn_disk_queue *queue);
