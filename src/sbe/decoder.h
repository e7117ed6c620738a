/* Decodes messages of one type in passes: a walk of each, and then a fill of each column.
 *
 * Invariant: between calls, each chosen column has a value for each of `block.length` messages.
 */
#pragma once

#include <longeron/schema.h>

#include "sbe/column.h"

struct lgn_decoder {
    const struct lgn_schema *schema;
    struct lgn_sbe_column block;
    struct lgn_list chosen, others; /* Of the block's children. */
};
