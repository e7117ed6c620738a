/* What the AWS_* variables and the shared files say, with the precedence that AWS's tools give. */
#pragma once

#include <limits.h>

#include "store/objects/aws_signature.h"

enum lgn_aws_variable {
    LGN_AWS_ACCESS_KEY_ID,
    LGN_AWS_SECRET_ACCESS_KEY,
    LGN_AWS_SESSION_TOKEN,
    LGN_AWS_REGION,
    LGN_AWS_DEFAULT_REGION,
    LGN_AWS_ENDPOINT_URL_S3,
    LGN_AWS_ENDPOINT_URL,
    LGN_AWS_CA_BUNDLE,
    LGN_AWS_PROFILE,
    LGN_AWS_DEFAULT_PROFILE,
    LGN_AWS_SHARED_CREDENTIALS_FILE,
    LGN_AWS_CONFIG_FILE,
    LGN_AWS_WEB_IDENTITY_TOKEN_FILE,
    LGN_AWS_CONTAINER_CREDENTIALS_FULL_URI,
    LGN_AWS_CONTAINER_CREDENTIALS_RELATIVE_URI,
    LGN_AWS_CONTAINER_AUTHORIZATION_TOKEN,
    LGN_AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE,
    LGN_AWS_EC2_METADATA_SERVICE_ENDPOINT,
    LGN_AWS_EC2_METADATA_DISABLED,
    LGN_AWS_VARIABLE_COUNT,
};

/* A copy, since another thread may change the real one. What is not set is empty. */
struct lgn_aws_environment {
    char *values[LGN_AWS_VARIABLE_COUNT];
    char home[PATH_MAX], credentials_path[PATH_MAX], config_path[PATH_MAX];
};

/* Free it even if this fails. */
int lgn_aws_environment_read(struct lgn_aws_environment *environment);
void lgn_aws_environment_free(struct lgn_aws_environment *environment);

struct lgn_aws_endpoint {
    char scheme[8]; /* Empty for AWS's own. */
    char host[272], path[256];
};

struct lgn_aws_profile {
    struct lgn_aws_endpoint endpoint;
    char region[64], ca[PATH_MAX];
    struct lgn_aws_credentials credentials; /* Its key id is empty if none are given. */
    char origin[320];                       /* Where they are from, for messages. */
};

/* Takes the two files' text. */
int lgn_aws_profile_parse(struct lgn_aws_profile *profile,
                          const struct lgn_aws_environment *environment,
                          struct lgn_span credentials_file, struct lgn_span config_file);

/* Reads them. One that is missing counts as empty. */
int lgn_aws_profile_read(struct lgn_aws_profile *profile,
                         const struct lgn_aws_environment *environment);

/* Reads a whole file, which the caller frees. A missing one gives -ENOENT. */
int lgn_aws_read_file(const char *path, char **bytes, struct lgn_span *text);

/* Takes http[s]://HOST[:PORT][/PATH], and nothing more. */
bool lgn_aws_endpoint_parse(struct lgn_aws_endpoint *endpoint, struct lgn_span url);

/* Whether it is fit to be part of a host's name and of a signature. */
bool lgn_aws_is_region(const char *text);
