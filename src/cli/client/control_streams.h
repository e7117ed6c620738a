/* The IPC streams on which an archive and its clients talk. */
#pragma once

#include "cli/client/link.h"

/* Fails for a stream whose messages an archive on the link's driver, or its clients, would read
 * and drop. A publisher would take them for its subscribers. */
int lgn_cli_check_not_control(const struct lgn_cli_link *link, const struct lgn_uri *channel,
                              int32_t stream_id);
