/* Credentials from the metadata address of a container, or else of an EC2 instance (IMDSv2).
 *
 * Thread: any. Calls block.
 */
#pragma once

#include "store/http/pool.h"
#include "store/objects/aws_profile.h"

struct lgn_aws_metadata {
    struct lgn_aws_credentials credentials;
    int64_t expires_ms; /* Since the epoch. */
};

/* Fails with -EACCES, or -EINTR. */
int lgn_aws_metadata_fetch(struct lgn_aws_metadata *metadata,
                           const struct lgn_aws_environment *environment,
                           struct lgn_http_pool *pool, int64_t timeout_ns);

bool lgn_aws_metadata_parse(struct lgn_aws_metadata *metadata, struct lgn_span json);
