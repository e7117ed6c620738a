#pragma once

#include "archive_client/session/session.h"

/* Opens a session with one archive, whatever its role. The options have been checked, and have
 * their timeout. */
int lgn_archive_connect_one(struct lgn_client *client, const struct lgn_archive_options *options,
                            struct lgn_archive **archive, struct lgn_request **request);
