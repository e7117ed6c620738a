/* Decodes one field of many rows at a time, so that its type is looked at once for them all.
 *
 * Invariant: it reads only within each row's length, which the walk has checked.
 */
#pragma once

#include "sbe/column.h"

/* Adds a value for each of the blocks in `rows`. Groups and data use the rows that the walk left
 * them. After a failure, which is -EPROTO for invalid text, truncate the column. */
int lgn_sbe_fill(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count);
