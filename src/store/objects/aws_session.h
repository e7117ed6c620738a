/* The endpoint, region and credentials in force. The files are read again when they change, and
 * a metadata address is asked again shortly before its credentials expire.
 *
 * Invariant: once there has been an endpoint, requests never fall back to AWS's.
 * Thread: any.
 */
#pragma once

#include "store/objects/aws_metadata.h"
#include "store/objects/objects.h"

struct lgn_aws_file_state {
    uint64_t inode;
    int64_t length, changed_ns;
};

struct lgn_aws_session {
    struct lgn_aws_environment environment;
    struct lgn_objects_options options;
    struct lgn_http_pool *pool;

    pthread_mutex_t mutex; /* For what follows. It is not held over a request. */
    struct lgn_aws_file_state files[2];
    bool has_profile;
    struct lgn_aws_profile profile;
    struct lgn_aws_metadata metadata;
    int64_t renewal_ns; /* No early renewal begins before this. */
};

/* Close it even if this fails. */
int lgn_aws_session_init(struct lgn_aws_session *session, const struct lgn_objects_options *options,
                         struct lgn_http_pool *pool);

/* Gives a profile that has credentials. If the last were refused, it reads everything again. */
int lgn_aws_session_profile(struct lgn_aws_session *session, bool was_refused,
                            struct lgn_aws_profile *profile);

void lgn_aws_session_close(struct lgn_aws_session *session);
