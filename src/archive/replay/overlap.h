/* Whether what is published on one channel could reach the subscribers of another.
 *
 * Invariant: in doubt, it could. No name is looked up, since that is slow, and the answer could
 * change before the driver asks: on the same port, a name may be any host.
 */
#pragma once

#include "wire/uri.h"

bool lgn_channels_may_overlap(const struct lgn_uri *published, const struct lgn_uri *other);
