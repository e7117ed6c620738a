#include "archive/copy/outlet.h"

#include <stdlib.h>

#include "base/assert.h"

/* Where there are many, a quiet one gives up its two descriptors. */
#define QUIET_NS (2 * LGN_SECOND)
enum { MANY = 256, REREADS_MAX = 3 };

int lgn_outlet_open(struct lgn_outlet *outlet)
{
    *outlet = (struct lgn_outlet){.buffer = aligned_alloc(LGN_CACHE_LINE, LGN_PARCEL_MAX)};
    lgn_link_init(&outlet->transfers);
    return outlet->buffer ? 0 : lgn_fail_no_memory();
}

void lgn_outlet_close(struct lgn_outlet *outlet)
{
    LGN_ASSERT(outlet->count == 0);
    free(outlet->buffer);
}

static void close_reader(struct lgn_transfer *transfer)
{
    lgn_store_reader_close(transfer->reader);
    transfer->reader = NULL;
}

static void give_back(struct lgn_outlet *outlet, struct lgn_transfer *transfer)
{
    close_reader(transfer);
    lgn_link_remove(&transfer->link);
    outlet->count--;
    outlet->has_departures = true;
    lgn_mailbox_post(&outlet->departures, &transfer->node);
}

static struct lgn_frame *frames_of(const struct lgn_outlet *outlet)
{
    return (struct lgn_frame *)(void *)(outlet->buffer + LGN_PARCEL_HEAD_MAX);
}

/* The frames are in place, and the rest goes just before them. */
static void wrap(struct lgn_outlet *outlet, struct lgn_parcel parcel,
                 const struct lgn_block *blocks)
{
    const size_t block_bytes = (size_t)parcel.block_count * sizeof *blocks;
    uint8_t *start = outlet->buffer + LGN_PARCEL_HEAD_MAX - block_bytes - sizeof parcel;
    const int64_t frame_bytes =
        lgn_parcel_frame_bytes(frames_of(outlet), parcel.length, LGN_READ_CAPACITY);
    LGN_CHECK(frame_bytes >= 0);
    memcpy(start, &parcel, sizeof parcel);
    if (block_bytes > 0)
        memcpy(start + sizeof parcel, blocks, block_bytes);
    outlet->parcel =
        (struct lgn_span){(const char *)start, sizeof parcel + block_bytes + (size_t)frame_bytes};
    lgn_record_stamp(start, outlet->parcel.length);
}

static void finish(struct lgn_outlet *outlet, struct lgn_transfer *transfer)
{
    wrap(outlet,
         (struct lgn_parcel){.token = transfer->token,
                             .position = transfer->position,
                             .reach = transfer->position,
                             .listing = atomic_load(&transfer->listing)},
         NULL);
    give_back(outlet, transfer);
}

/* A failure only ends the transfer: the follower asks again, and then hears what is wrong. Returns
 * true if it is to be tried again at once. */
static bool read_parcel(struct lgn_outlet *outlet, struct lgn_transfer *transfer,
                        struct lgn_store_io *io, int64_t reach)
{
    struct lgn_read read = {.destination = frames_of(outlet),
                            .limit = lgn_min(reach, transfer->end),
                            .end = INT64_MAX,
                            .session_id = transfer->entry.session_id,
                            .stream_id = transfer->entry.stream_id};
    int32_t length = transfer->reader ? 0
                                      : lgn_store_reader_open(&transfer->reader, io,
                                                              &transfer->entry, transfer->position);
    if (length >= 0)
        length = lgn_store_reader_read(transfer->reader, &read);
    /* After the read, since other frames can take these ones' place only once this is set. */
    if (length < 0 || atomic_load(&transfer->is_void)) {
        finish(outlet, transfer);
        return false;
    }
    const struct lgn_block *blocks = NULL;
    const int count = length > 0 ? lgn_store_reader_blocks(transfer->reader, &blocks) : 0;
    /* A writer's open block is written over as it grows, so a read can catch it half changed. */
    if (length > 0 && count == 0 && transfer->written && transfer->rereads++ < REREADS_MAX) {
        close_reader(transfer);
        return true;
    }
    if (read.at_limit)
        transfer->exhausted_limit = read.limit;
    if (length == 0 && read.at_limit && read.limit == lgn_min(transfer->stop, transfer->end))
        finish(outlet, transfer);
    if (length == 0)
        return false;
    read.destination->length = read.first_length;
    wrap(outlet,
         (struct lgn_parcel){.block_count = count,
                             .token = transfer->token,
                             .position = transfer->position,
                             .length = length,
                             .reach = reach},
         blocks);
    transfer->position += length;
    transfer->rereads = count > 0 ? 0 : transfer->rereads;
    return false;
}

static void step(struct lgn_outlet *outlet, struct lgn_transfer *transfer, struct lgn_store_io *io,
                 int64_t now_ns)
{
    /* In this order: a stop is stored before an extension moves the other past it. */
    const int64_t written = transfer->written ? atomic_load(transfer->written) : 0;
    const int64_t stop = atomic_load(&transfer->stop);
    const int64_t reach = stop == INT64_MAX ? written : stop;
    const int64_t done = lgn_max(transfer->position, transfer->exhausted_limit);
    if (atomic_load(&transfer->is_dropped)) {
        give_back(outlet, transfer);
    } else if (atomic_load(&transfer->is_void) || done >= lgn_min(stop, transfer->end)) {
        finish(outlet, transfer);
    } else if (done < reach) {
        transfer->read_ns = now_ns;
        while (read_parcel(outlet, transfer, io, reach))
            continue;
    } else if (transfer->reader && outlet->count > MANY && now_ns - transfer->read_ns > QUIET_NS) {
        close_reader(transfer);
    }
}

static void take_arrivals(struct lgn_outlet *outlet)
{
    struct lgn_mailbox_node *node =
        lgn_mailbox_is_empty(&outlet->arrivals) ? NULL : lgn_mailbox_take(&outlet->arrivals);
    for (; node; node = node->next, outlet->count++)
        lgn_link_append(&outlet->transfers,
                        &LGN_CONTAINER_OF(node, struct lgn_transfer, node)->link);
}

static struct lgn_transfer *first_of(const struct lgn_outlet *outlet)
{
    return LGN_CONTAINER_OF(outlet->transfers.next, struct lgn_transfer, link);
}

void lgn_outlet_fill(struct lgn_outlet *outlet, struct lgn_store_io *io, int64_t now_ns)
{
    LGN_ASSERT_THREAD(LGN_REPLAYER_THREAD);
    take_arrivals(outlet);
    for (int64_t turns = outlet->count; turns > 0 && outlet->parcel.length == 0; turns--) {
        struct lgn_transfer *transfer = first_of(outlet);
        lgn_link_remove(&transfer->link);
        lgn_link_append(&outlet->transfers, &transfer->link);
        step(outlet, transfer, io, now_ns);
    }
}

void lgn_outlet_abandon(struct lgn_outlet *outlet)
{
    take_arrivals(outlet);
    while (outlet->count > 0)
        give_back(outlet, first_of(outlet));
}
