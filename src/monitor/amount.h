/* Sizes as reports show them. */
#pragma once

#include <stdint.h>

/* Short text that lasts to the end of the expression that made it. */
struct lgn_amount {
    char text[24];
};

struct lgn_amount lgn_amount_of_bytes(int64_t bytes); /* 1.5 MiB */
