/* The channel parameters that the driver knows. */
#pragma once

/* Fails with -ENOENT for any other, and a message that names the nearest. */
int lgn_channel_check_key(const char *key);
