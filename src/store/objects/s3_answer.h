/* What S3's answers say, in their headers and in XML. Text that is absent is empty. */
#pragma once

#include "base/list.h"
#include "base/span.h"

enum lgn_s3_document {
    LGN_S3_NO_DOCUMENT,
    LGN_S3_ERROR,
    LGN_S3_LISTING,
    LGN_S3_LOCK_CONFIGURATION
};

struct lgn_s3_entry {
    int64_t length;
    char key[];
};

struct lgn_s3_answer {
    int status;
    int64_t body_length;

    /* From the headers. Numbers that are absent are -1. */
    int64_t date_ms, modified_ms, content_length;
    int64_t range_first, range_last, range_total, retain_until_ms;
    bool has_etag, is_delete_marker, has_legal_hold;
    char version_id[1025], crc32c[16], digest[72];
    char region[64], lock_mode[16]; /* Or from the document. */

    enum lgn_s3_document document; /* None, unless it is whole and well formed. */
    char code[64], message[512];
    struct lgn_list entries; /* Of struct lgn_s3_entry, with their keys decoded. */
    bool is_truncated;
    char next_token[4096];
    bool has_lock;
    int64_t lock_days;
};

/* `answer` must be zero, or have been parsed into before. `xml` is empty if the body is data. */
void lgn_s3_answer_parse(struct lgn_s3_answer *answer, int status, struct lgn_span headers,
                         struct lgn_span xml);

void lgn_s3_answer_free(struct lgn_s3_answer *answer);
