/* Works out the role's status, which the rest of the archive reads.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/standby/pair.h"

void lgn_pair_show_status(struct lgn_pair *pair);

/* Sends LGN_ARC_ROLE. */
void lgn_pair_send_role(struct lgn_pair *pair, const struct lgn_requester *to);

/* Fails, naming the primary. */
int lgn_pair_fail_not_primary(const struct lgn_pair *pair, enum lgn_archive_error *error);
