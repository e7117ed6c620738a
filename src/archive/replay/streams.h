/* The streams that old messages must be kept out of: the archive's control streams, those that it
 * records, and those that have a publisher on its driver. Replays are not among them.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/archive.h"

struct lgn_stream_visitor {
    /* Spares the search for the channels of streams that are of no interest. */
    bool (*wants)(void *context, int32_t stream_id);
    /* A stream may come several times, with each spelling of its channel. That is NULL if it cannot
     * be told. `use` completes "that stream ...". */
    void (*visit)(void *context, int32_t stream_id, const char *channel, const char *use);
    void *context;
};

void lgn_streams_visit(const struct lgn_archive_server *server,
                       const struct lgn_stream_visitor *visitor);
