/* What the commands use of the reader, beyond its public API. */
#pragma once

#include <longeron/reader.h>

/* The longest of the recordings' so far, or 0. */
int32_t lgn_reader_term_length(const struct lgn_reader *reader);
