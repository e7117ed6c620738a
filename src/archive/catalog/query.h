/* Questions about one recording, each answered with one number.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"
#include "store/entry.h"

int lgn_on_position(struct lgn_call *call);
int lgn_on_find_last(struct lgn_call *call);
int lgn_on_last_forgotten(struct lgn_call *call);

/* The entry, or NULL after refusing the call with UNKNOWN_RECORDING. */
const struct lgn_catalog_entry *lgn_call_entry(struct lgn_call *call, int64_t recording_id);

/* How listings and searches match a channel: by bytes. Every channel contains the empty text. */
bool lgn_channel_contains(struct lgn_span channel, struct lgn_span text);

/* Returns -ENOENT. */
int lgn_fail_unknown_id(int64_t recording_id);
