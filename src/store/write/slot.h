/* An operation of a writer's, and whether the disk has it. */
#pragma once

#include "store/disk/disk.h"

struct lgn_writer;

struct lgn_writer_op {
    struct lgn_disk_op op;
    struct lgn_writer *writer;
    void (*done)(struct lgn_writer *writer, const struct lgn_disk_op *op);
    bool is_busy;
};
