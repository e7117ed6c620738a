/* The channel parameters that the driver knows, and the words that some of them take. */
#pragma once

#include "wire/uri.h"

/* Fails with -ENOENT for any other key or word, and a message that says what becomes of it. */
int lgn_channel_check_parameter(const struct lgn_uri *uri, size_t index);
