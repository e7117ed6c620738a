/* Requests to one bucket: addressed, signed, and tried again where that can help.
 *
 * Invariant: a call's failed attempts and pauses take less than three timeouts in all, not counting
 * the time in which bytes moved.
 * Thread: any. Each has its own struct lgn_s3_call.
 */
#pragma once

#include "store/objects/aws_session.h"
#include "store/objects/s3_answer.h"

struct lgn_s3_client {
    char url[LGN_OBJECT_URL_MAX], bucket[256];
    char prefix[LGN_OBJECT_URL_MAX]; /* Empty, or it ends with a slash. */
    struct lgn_http_pool pool;
    struct lgn_aws_session session;

    pthread_mutex_t mutex; /* For what the store has told us, which follows. */
    char region[64];
    int64_t clock_offset_ms; /* Its clock less our monotonic one, or 0 while our own will do. */
};

struct lgn_s3_request {
    const char *action;     /* For messages, as in "cannot read". */
    const char *permission; /* What it needs. */
    const char *method;
    const char *key;        /* NULL for the bucket. */
    const char *query;      /* As struct lgn_aws_request has it, or NULL. */
    const char *headers[8]; /* Likewise. */
    const struct lgn_object_upload *body;
    void *into; /* For `length` bytes from `offset`. */
    int64_t length, offset;
    enum lgn_s3_document document; /* What a 200 must hold. */
    bool has_wrong_checksum;       /* So a refusal of it is final. */
};

/* One call of struct lgn_objects, which may take several requests. */
struct lgn_s3_call {
    struct lgn_s3_client *client;
    struct lgn_s3_answer answer; /* The last. Its status is 0 if none came. */
    struct lgn_aws_profile profile;
    int64_t wasted_ns;
};

/* Takes BUCKET/PREFIX. Close it even if this fails. */
int lgn_s3_client_init(struct lgn_s3_client *client, const char *location,
                       const struct lgn_objects_options *options);
void lgn_s3_client_close(struct lgn_s3_client *client);

/* Where a request goes. The query is left out. */
struct lgn_s3_address {
    const char *scheme;
    char host[400], path[4 * LGN_OBJECT_URL_MAX];
};

void lgn_s3_address_of(struct lgn_s3_address *address, const struct lgn_s3_client *client,
                       const struct lgn_aws_profile *profile, const char *key);

/* Returns 0 for a sound 2xx, and otherwise one of the failures of struct lgn_objects. */
int lgn_s3_send(struct lgn_s3_call *call, const struct lgn_s3_request *request);

/* Whether the last answer was an error whose message has these words, in any letter case. */
bool lgn_s3_was_told(const struct lgn_s3_call *call, const char *words);

/* The time by the store's clock, if ours has proved to be out. */
int64_t lgn_s3_now_ms(struct lgn_s3_client *client);
