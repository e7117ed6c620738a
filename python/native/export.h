/* Hands columns to an Arrow consumer, which may release any part on any thread, at any time. */
#pragma once

#include "arrow.h"
#include "column.h"

int lgn_py_export_schema(const struct lgn_py_column *column, struct ArrowSchema *schema);

/* Moves the rows in hand to the array, and leaves the column empty. */
int lgn_py_export_rows(struct lgn_py_column *column, struct ArrowArray *array);

/* Each moves anyone's `other` into the place of a child that we exported. The name stays. */
void lgn_py_replace_schema(struct ArrowSchema *child, struct ArrowSchema *other);
void lgn_py_replace_array(struct ArrowArray *child, struct ArrowArray *other);
