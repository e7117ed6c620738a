/* What each libFuzzer target provides, and what it may use. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/span.h"

/* Tries one input. Whatever it is, this must not crash, leak, hang or break a fuzz_check. */
void fuzz_one(struct lgn_span input);

/* Makes the target's starting inputs, by calling fuzz_seed() with each. */
void fuzz_seeds(void);

void fuzz_seed(const void *bytes, size_t length);

/* A directory in memory that is this process's own, and is removed when it exits. */
const char *fuzz_directory(void);

#define fuzz_check(condition)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition,              \
                          lgn_errmsg());                                                           \
            abort();                                                                               \
        }                                                                                          \
    } while (0)
