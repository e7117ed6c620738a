/* AWS's Signature Version 4, for S3. libcurl's own differs from one release to the next. */
#pragma once

#include "base/span.h"

enum { LGN_AWS_TOKEN_MAX = 8192, LGN_AWS_HEADERS_MAX = 16, LGN_AWS_AUTHORIZATION_MAX = 1024 };

struct lgn_aws_credentials {
    char key_id[160], secret[256], token[LGN_AWS_TOKEN_MAX];
};

/* False if the first two are not both there, or if any is too long or unfit for a header. */
bool lgn_aws_credentials_set(struct lgn_aws_credentials *credentials, struct lgn_span key_id,
                             struct lgn_span secret, struct lgn_span token);

struct lgn_aws_request {
    const char *method, *path; /* The path is encoded. */
    const char *query;         /* Encoded, and sorted by name, each with its = */
    const char **headers;      /* Each is name:value, with the name in lower case. */
    size_t header_count;
    const char *time; /* 20260131T093000Z */
    const char *region, *payload_hash;
};

/* Makes the Authorization header's line, and sorts the others, all of which it signs. */
void lgn_aws_sign(const struct lgn_aws_request *request,
                  const struct lgn_aws_credentials *credentials,
                  char line[LGN_AWS_AUTHORIZATION_MAX]);

/* Appends `raw` to `text`, encoded as signatures want, but for the characters in `kept`. Returns
 * whether it fitted. */
bool lgn_aws_encode(char *text, size_t capacity, const char *raw, const char *kept);
