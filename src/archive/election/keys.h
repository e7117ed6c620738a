/* The pair's two keys in etcd, and the transactions that read and write them. It does no I/O.
 * docs/etcd.md has the format. */
#pragma once

#include <jansson.h>

#include "archive/election/candidacy.h"

/* In both, `revision` is that of the last change, or 0 if there is no such key. */

struct lgn_archive_key {
    int64_t revision;
    bool is_unreadable;
    bool is_blank; /* The archive has had no recording, so one that has may take its place. */
    uint64_t archive_id;
    int64_t epoch;
    uint64_t holders[2]; /* The one that wrote this, and another or 0. */
};

struct lgn_primary_key {
    int64_t revision;
    bool is_unreadable;
    int64_t lease_id;
    uint64_t member_id;
    int64_t epoch;
    char address[LGN_MEMBER_ADDRESS_MAX];
};

struct lgn_election_keys {
    struct lgn_archive_key archive;
    struct lgn_primary_key primary;
};

/* Each of these requests for "kv/txn" ends by reading both keys. NULL if memory ran out. */
json_t *lgn_election_keys_read(const char *prefix);

/* It writes only if both keys are still as `seen`. */
json_t *lgn_election_keys_write(const char *prefix, const struct lgn_election_keys *seen,
                                const struct lgn_election_keys *wanted);

/* Takes the answer to either. A failure leaves `keys` alone. */
int lgn_election_keys_decode(struct lgn_election_keys *keys, const json_t *answer);

/* etcd writes a 64-bit field as a string, and leaves it out if it is 0. */
int64_t lgn_etcd_integer(const json_t *object, const char *field);
json_t *lgn_etcd_integer_json(int64_t value);
