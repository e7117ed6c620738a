/* The object store, which all hosts share. Any URL names a bucket there. */
#pragma once

#include "sim/system/machine/machine.h"
#include "store/objects/objects.h"

/* It stays in the list once it has been deleted, and its key may then come again. */
struct sim_object {
    char key[LGN_OBJECT_KEY_MAX];
    uint8_t *bytes;
    int64_t length;
    bool is_deleted;
    bool was_published; /* A snapshot has had it. */
};

struct sim_bucket {
    char url[32];
    struct lgn_list objects; /* In the order of their keys. */
};

struct sim_object_store {
    struct sim_bucket buckets[SIM_HOSTS_MAX];

    bool is_down, is_stalled;
    int64_t fail_one_in; /* Requests that fail having done nothing; 0 for none. */
    int64_t lose_one_in; /* Writes whose answers are lost. They happen, some of them late. */
    int late_writes;     /* Still to happen. */

    /* Each is called as it happens, and must not block. The second is before a deletion. */
    void (*on_request)(void);
    void (*on_write)(struct sim_bucket *bucket, struct sim_object *object, bool deletes);
};

extern struct sim_object_store sim_objects;

struct sim_bucket *sim_bucket_at(const char *url);

/* NULL if it is missing. */
struct sim_object *sim_object_find(const struct sim_bucket *bucket, const char *key);
