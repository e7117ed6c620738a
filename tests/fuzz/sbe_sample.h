/* A schema and a message for the SBE targets to start from, and the checks that they share. */
#pragma once

#include <longeron/schema.h>

#include "base/span.h"

extern const char sbe_sample_schema[];
extern const struct lgn_span sbe_sample_message;

/* By way of a file named "s". */
int sbe_sample_open(struct lgn_schema **schema, struct lgn_span xml);

/* Decodes the bytes, whole and cut short, and checks that the result is sound Arrow. */
void sbe_sample_decode(const struct lgn_schema *schema, struct lgn_span bytes);
