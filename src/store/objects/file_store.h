/* The store behind file://PATH: each object is a file under that directory, named by its key.
 *
 * Invariant: a file takes its key only when it is whole, durable and read back.
 */
#pragma once

#include "store/objects/objects.h"

int lgn_file_store_open(struct lgn_objects **objects, const char *path,
                        const struct lgn_objects_options *options);
