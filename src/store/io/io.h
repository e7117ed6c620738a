/* What writers and readers use of their thread's io. */
#pragma once

#include "base/assert.h"
#include "store/disk/disk.h"
#include "store/io.h"

/* Long writes end on multiples of the first, so each begins a frame or so before one. */
enum { LGN_WRITE_ALIGNMENT = 256 * 1024, LGN_WRITE_CHUNK = LGN_WRITE_ALIGNMENT * 5 / 4 };
enum { LGN_WRITE_BUFFERS = 16 };

/* Embedded in whatever has work to do at a later poll. */
struct lgn_store_task {
    /* Returns when it next wants to run, or INT64_MAX. */
    int64_t (*run)(struct lgn_store_task *task, int64_t now_ns);
    int64_t due_ns;
    struct lgn_store_task *next;
    bool is_listed;
};

struct lgn_store_io {
    struct lgn_disk *disk;
    struct lgn_disk_queue *queue;
    enum lgn_store_io_mode mode;
    int in_flight;

    struct lgn_store_task *tasks;
    int64_t due_ns;

    /* Readers that met a shortage try again once this has counted one more. */
    struct lgn_store_task pause;
    int64_t pauses, polled_ns;

    /* For use within one call. Their pages cost nothing until they are touched. */
    uint8_t *scratch;
    struct lgn_frame *trial;

    void *spare_buffers[LGN_WRITE_BUFFERS];
    int spare_count, buffer_count;
    /* While buffers are short, each writer gets one a round. */
    int64_t round;
    bool has_unserved, has_deferred;
};

/* Runs the operation in the background. Its `done` must lower `in_flight`. */
void lgn_store_io_submit(struct lgn_store_io *io, struct lgn_disk_op *op);

/* As that, but a write may be done, and `done` called, before this returns. */
void lgn_store_io_write(struct lgn_store_io *io, struct lgn_disk_op *op);

/* Has the task run at the first poll at or after `due_ns`, unless it is due sooner. */
void lgn_store_io_schedule(struct lgn_store_io *io, struct lgn_store_task *task, int64_t due_ns);

enum { LGN_PAUSES_PER_SECOND = 20 };

/* Returns the value that `pauses` will have in a moment. */
int64_t lgn_store_io_pause(struct lgn_store_io *io);

/* Makes every waiting task due. Not from within one. */
void lgn_store_io_wake_tasks(struct lgn_store_io *io);

/* Returns LGN_WRITE_CHUNK bytes, or NULL for now. `*round` is the caller's, and starts at zero. */
uint8_t *lgn_store_io_take_buffer(struct lgn_store_io *io, int64_t *round);
void lgn_store_io_return_buffer(struct lgn_store_io *io, uint8_t *buffer);
