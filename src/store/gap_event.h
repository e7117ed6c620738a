/* What a recorder knows and the catalog does not show: how each recording began and ended, and when
 * a stream was not listened to. Gaps are worked out from these and from the catalog.
 */
#pragma once

#include "base/span.h"

/* Both are stored: the values never change. */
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
     * or has been stopped for good. A crash ends the first as the second does. */
    LGN_EVENT_LISTENING = 5,
    LGN_EVENT_NOT_LISTENING = 6,
    LGN_EVENT_REMOVED = 7,
};

enum lgn_ending {
    /* Nothing is missing. */
    LGN_ENDED_WHOLE = 1, /* Its publisher closed it, or can have added no more. */
    LGN_ENDED_ASKED = 2, /* A request stopped it, or it is a copy. */
    /* Its stream may have gone on. */
    LGN_ENDED_BROKE_OFF = 3, /* The image ended with no end of stream. */
    LGN_ENDED_SHUTDOWN = 4,
    LGN_ENDED_CRASH = 5,
    LGN_ENDED_POWER_CUT = 6,
    LGN_ENDED_DISK = 7, /* It was full, or failed. */
};

struct lgn_gap_event {
    enum lgn_gap_event_kind kind;
    enum lgn_ending ending;
    int64_t epoch_ms;
    int64_t recording_id, position, other;
    int32_t stream_id;
    struct lgn_span channel; /* Stripped. */
};
