/* Reads, lists and removes a bucket's objects, each as struct lgn_objects does. */
#pragma once

#include "store/objects/s3_client.h"

int64_t lgn_s3_get(struct lgn_s3_call *call, const char *key, void *bytes, int64_t length,
                   int64_t offset);

/* Leaves the object's length, checksums, version and lock in the call's answer. */
int lgn_s3_head(struct lgn_s3_call *call, const char *key, bool wants_checksum);

int lgn_s3_remove(struct lgn_s3_call *call, const char *key);

int lgn_s3_list(struct lgn_s3_call *call, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context);
