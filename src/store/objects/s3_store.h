/* The store behind s3://BUCKET/PREFIX. */
#pragma once

#include "store/objects/objects.h"

/* Takes BUCKET/PREFIX. */
int lgn_s3_store_open(struct lgn_objects **objects, const char *location,
                      const struct lgn_objects_options *options);
