/* What a recorder knows and the catalog does not show: how each recording began and ended, and when
 * a stream was not listened to. Gaps are worked out from these and from the catalog.
 */
#pragma once

#include "base/span.h"
#include "wire/ending.h"

/* It is stored: the values never change. */
enum lgn_gap_event_kind {
    /* recording_id, position (its start), and `other`: where its publisher began, or -1 if nobody
     * knows. A recording that takes over from another, at a stop, has its own start there. */
    LGN_EVENT_BEGAN = 1,
    /* recording_id, position: the same session goes on in it, with nothing missing. */
    LGN_EVENT_CONTINUED = 2,
    /* recording_id, position (its stop), ending, and `other`: how far the stream is known to have
     * gone beyond that and been lost, or the stop. */
    LGN_EVENT_ENDED = 3,
    /* recording_id, position, and `other`: the end of padding that stands for lost data. */
    LGN_EVENT_PADDED = 4,
    /* stream_id, channel: a standing recording is subscribed from now on, or is not but should be,
     * or has been stopped for good. A crash ends the first as the second does. The first has in
     * `other` the first start of the archive's own driver, which tells whether its logs last. The
     * store puts the next recording's id in the second's `position`. */
    LGN_EVENT_LISTENING = 5,
    LGN_EVENT_NOT_LISTENING = 6,
    LGN_EVENT_REMOVED = 7,

    /* The next four are the store's own. */
    /* recording_id: the next id. Recordings made between a close and an opening have no events. */
    LGN_EVENT_OPENED = 8,
    LGN_EVENT_CLOSED = 9,
    /* stream_id, channel, and `other`: when an outage began in which nothing was missed. */
    LGN_EVENT_HEALED = 10,
    /* `other`: the time from which events are lost, or -1. With LGN_ENDED_NOT_COPIED, they are
     * those of a source that this copy has taken the place of. */
    LGN_EVENT_LOST = 11,

    /* stream_id, channel, and in recording_id a session id, taken as unsigned: the disk keeps
     * it from having a recording, from `position` on. A second event, which has an ending, says
     * that this is over, and in `other` up to where frames were lost, or -1. */
    LGN_EVENT_UNRECORDED = 12,

    /* The next four are for copies of the archive. Each has a recording_id. */
    /* Its events of kinds 1 to 4 and 16 no longer count: its source's follow. */
    LGN_EVENT_FORGOTTEN = 13,
    /* From `position` to `other`, its source had what this copy could not get. With -1 for `other`,
     * no such range reaches beyond `position` any more. */
    LGN_EVENT_MISSED = 14,
    /* A standby and its primary both had it durably up to `position`. `other` is the last such. */
    LGN_EVENT_REPLICATED = 15,
    /* It was to be truncated at `position`. `other` is a random number, which tells a copy that
     * this is news. */
    LGN_EVENT_TRUNCATED = 16,

    /* The store's own, for readers of the files: recording_id stopped at `position` and at the time
     * in `other`, which the catalog may not say yet. With -1 for `other`, the catalog is right. */
    LGN_EVENT_STOP_PENDING = 17,
};

struct lgn_gap_event {
    enum lgn_gap_event_kind kind;
    enum lgn_ending ending;
    int64_t epoch_ms;
    int64_t recording_id, position, other;
    int32_t stream_id;
    struct lgn_span channel; /* Stripped. */
};
