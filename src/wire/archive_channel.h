/* How the archive reduces and compares channels. */
#pragma once

#include "wire/uri.h"

/* Drops the spy prefix and the parameters that the archive does not pass on, and puts the rest in
 * Aeron's order with sizes in plain decimal. The two URIs are distinct. Fails on a bad size. */
int lgn_uri_strip(struct lgn_uri *stripped, const struct lgn_uri *uri);

/* The same, from text to text. */
int lgn_channel_strip(char stripped[LGN_URI_MAX + 1], struct lgn_span channel);

enum { LGN_SUBSCRIPTION_KEY_MAX = LGN_URI_MAX + 16 };

/* Two recording subscriptions clash when their keys are equal as text. */
void lgn_recording_subscription_key(char key[LGN_SUBSCRIPTION_KEY_MAX], const struct lgn_uri *uri,
                                    int32_t stream_id);

/* For a reader that names a channel as a subscriber would: whether that is where a recording was
 * made, and whether it takes a session. */
bool lgn_uri_is_same_place(const struct lgn_uri *wanted, const struct lgn_uri *recorded);
bool lgn_uri_admits_session(const struct lgn_uri *wanted, int32_t session_id);
