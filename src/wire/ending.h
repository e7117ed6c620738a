/* How a recording came to stop. */
#pragma once

/* It is stored: the values never change. */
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
    LGN_ENDED_NOT_COPIED =
        8, /* It is a standby's or a backup's, and its source had more, or may. */
};
