/* The parameters that Longeron's archive adds to a recording's subscription, for Longeron's driver.
 * They come in this order, and the driver leaves them and all that follows out of the channel that
 * it shows.
 */
#pragma once

/* `true` or `standing`: what it has not read when the server dies is kept for the next archive. */
#define LGN_PARAM_RECORD "longeron-record"

/* It takes each remote session from as far back as the sender allows: from where this subscription
 * last had it, or else from its beginning. The value is `none`, or says where earlier subscriptions
 * had got to: SESSION:INITIAL_TERM_ID:POSITION, with commas between. If the stream ended there, a
 * fourth number is the logarithm of its term length. */
#define LGN_PARAM_RESUME "longeron-resume"

enum { LGN_RESUME_POINTS_MAX = 64 };
