/* Inputs in the formats of compression and the tier. */
#pragma once

#include "fuzz/fuzz.h"
#include "store/disk/memory.h"

/* Each puts right the checksums of as much of a file as is there. */
void tier_input_stamp_compressed(uint8_t *bytes, int64_t length);
void tier_input_stamp_table(uint8_t *bytes, int64_t length);

/* Gives `take` each file of tests/released/tier-1 that matches. */
void tier_input_each_released(const char *pattern,
                              void (*take)(const char *path, struct lgn_span bytes));
