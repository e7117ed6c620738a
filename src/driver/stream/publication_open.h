/* Decides whether a command shares a publication or makes one, and makes it. */
#pragma once

#include "driver/stream/publication.h"

/* Finds the publication to share, or makes one. `*pub` starts as NULL and keeps the progress while
 * the result is LGN_NOT_YET. After 0, the caller must add a handle. */
int lgn_pub_open(struct lgn_streams *streams, const struct lgn_channel *channel,
                 const struct lgn_command *command, struct lgn_pub **pub);

/* The next session id that no publication of the stream has. */
int32_t lgn_pub_draw_session_id(struct lgn_streams *streams, int32_t stream_id);
