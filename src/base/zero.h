/* Zeroing of memory that will have left the cache before it is used again. */
#pragma once

#include <stddef.h>

/* As memset, but need not fetch the old bytes or keep the new ones. Fences and release stores
 * order it as they order memset. */
void lgn_zero_uncached(void *bytes, size_t length);
