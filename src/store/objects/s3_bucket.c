#include "store/objects/s3_bucket.h"

#include "base/error.h"
#include "base/text.h"
#include "store/objects/key.h"

enum { PAGE_MAX = 1000, VERSIONS_MAX = 1000 };

int64_t lgn_s3_get(struct lgn_s3_call *call, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    char spare = 0; /* A range cannot be empty. */
    const struct lgn_s3_request request = {
        .action = "read",
        .permission = "s3:GetObject and s3:ListBucket",
        .method = "GET",
        .key = key,
        .into = length > 0 ? bytes : &spare,
        .length = lgn_max(length, 1),
        .offset = offset,
    };
    const int rc = lgn_s3_send(call, &request);
    if (call->answer.status == 416)
        return 0;
    return rc < 0 ? rc : lgn_min(call->answer.body_length, length);
}

int lgn_s3_head(struct lgn_s3_call *call, const char *key, bool wants_checksum)
{
    const struct lgn_s3_request request = {
        .action = "examine",
        .permission = "s3:GetObject and s3:ListBucket",
        .method = "HEAD",
        .key = key,
        .headers = {wants_checksum ? "x-amz-checksum-mode:ENABLED" : NULL},
    };
    return lgn_s3_send(call, &request);
}

/* `version_id` may be empty, and may be the last answer's. */
static int delete_version(struct lgn_s3_call *call, const char *key, const char *version_id)
{
    char query[3 * sizeof call->answer.version_id + 16] = "versionId=";
    lgn_aws_encode(query, sizeof query, version_id, "");
    const struct lgn_s3_request request = {
        .action = "remove",
        .permission = version_id[0] ? "s3:DeleteObjectVersion" : "s3:DeleteObject",
        .method = "DELETE",
        .key = key,
        .query = version_id[0] ? query : NULL,
    };
    const int rc = lgn_s3_send(call, &request);
    return rc == -ENOENT ? 0 : rc;
}

/* Removes what a HEAD has just found. Returns 1 if another version may lie beneath it. */
static int delete_latest(struct lgn_s3_call *call, const char *key)
{
    const struct lgn_s3_answer *answer = &call->answer;
    const bool has_version = answer->version_id[0], is_held = answer->has_legal_hold;
    const int64_t until_ms = answer->retain_until_ms;
    int rc = delete_version(call, key, answer->version_id);

    /* Stores word this refusal in many ways. */
    const bool is_refused = rc < 0 && answer->status / 100 == 4;
    if (is_refused && is_held)
        return lgn_fail(-EPERM,
                        "cannot remove %s/%s: it is locked by a legal hold; have that lifted",
                        call->client->url, key);
    if (is_refused && until_ms > lgn_s3_now_ms(call->client))
        return lgn_fail(-EPERM, "cannot remove %s/%s: it is locked until %s; try again then",
                        call->client->url, key, lgn_time_text(until_ms).text);
    if (rc < 0 || has_version || !answer->is_delete_marker)
        return rc < 0 ? rc : has_version;

    /* It is older than the bucket's versions, so it was only hidden. Its marker goes next. */
    rc = delete_version(call, key, "null");
    return rc < 0 ? rc : 1;
}

int lgn_s3_remove(struct lgn_s3_call *call, const char *key)
{
    for (int i = 0; i < VERSIONS_MAX; i++) {
        int rc = lgn_s3_head(call, key, false);
        const bool is_marker = call->answer.is_delete_marker && call->answer.version_id[0];
        if (rc == -ENOENT && !is_marker) {
            /* The answer to a HEAD is the same if the bucket is missing. */
            rc = i == 0 ? (int)lgn_s3_get(call, key, NULL, 0, 0) : 0;
            return rc == -ENOENT ? 0 : rc;
        }
        if (rc == 0 || rc == -ENOENT)
            rc = delete_latest(call, key);
        if (rc <= 0)
            return rc;
    }
    return lgn_fail(-EIO,
                    "cannot remove %s/%s: it still has versions after %d have gone; check "
                    "that nothing else writes there",
                    call->client->url, key, VERSIONS_MAX);
}

struct listing {
    struct lgn_s3_call *call;
    const char *prefix;
    char last[LGN_OBJECT_KEY_MAX + 1];
    char token[sizeof((struct lgn_s3_answer *)NULL)->next_token];
    int count, limit;
    lgn_object_visitor *visit;
    void *context;
};

static int ask_for_page(const struct listing *listing)
{
    const char *top = listing->call->client->prefix;
    char query[3 * sizeof listing->token + 6 * LGN_OBJECT_URL_MAX + 128] = "";
    if (listing->token[0]) {
        lgn_aws_encode(query, sizeof query, "continuation-token=", "=");
        lgn_aws_encode(query, sizeof query, listing->token, "");
        lgn_aws_encode(query, sizeof query, "&", "&");
    }
    /* Encoded, since someone else's key may have a character that XML cannot hold. */
    lgn_format(query + strlen(query), sizeof query - strlen(query),
               "encoding-type=url&list-type=2&max-keys=%d&prefix=",
               (int)lgn_min(listing->limit - listing->count, PAGE_MAX));
    lgn_aws_encode(query, sizeof query, top, "");
    lgn_aws_encode(query, sizeof query, listing->prefix, "");
    /* MinIO refuses a start outside the prefix, and one before it says nothing. */
    if (!listing->token[0] && listing->last[0] && strcmp(listing->last, listing->prefix) >= 0) {
        lgn_aws_encode(query, sizeof query, "&start-after=", "&=");
        lgn_aws_encode(query, sizeof query, top, "");
        lgn_aws_encode(query, sizeof query, listing->last, "");
    }
    const struct lgn_s3_request request = {.action = "list",
                                           .permission = "s3:ListBucket",
                                           .method = "GET",
                                           .query = query,
                                           .document = LGN_S3_LISTING};
    const int rc = lgn_s3_send(listing->call, &request);
    return rc == -ENOENT ? -EHOSTUNREACH : rc;
}

static int fail_as_disordered(const struct listing *listing)
{
    return lgn_fail(-EIO,
                    "cannot list %s: the store does not page through its keys in order; use a "
                    "general purpose bucket",
                    listing->call->client->url);
}

static int visit_page(struct listing *listing)
{
    const char *top = listing->call->client->prefix;
    const struct lgn_s3_entry *entry = NULL;
    LGN_LIST_EACH (entry, &listing->call->answer.entries) {
        if (strncmp(entry->key, top, strlen(top)) != 0)
            return fail_as_disordered(listing);
        const char *key = entry->key + strlen(top);
        if (!lgn_is_object_key(key) || listing->count == listing->limit)
            continue;
        if (strcmp(key, listing->last) <= 0 ||
            strncmp(key, listing->prefix, strlen(listing->prefix)) != 0)
            return fail_as_disordered(listing);
        lgn_format(listing->last, sizeof listing->last, "%s", key);
        listing->count++;
        const int rc = listing->visit(listing->context, key, entry->length);
        if (rc < 0)
            return rc;
    }
    return 0;
}

int lgn_s3_list(struct lgn_s3_call *call, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context)
{
    struct listing listing = {
        .call = call, .prefix = prefix, .limit = limit, .visit = visit, .context = context};
    lgn_format(listing.last, sizeof listing.last, "%s", after);
    if (!lgn_is_object_key_prefix(prefix) || strncmp(after, prefix, strlen(prefix)) > 0)
        return 0;
    /* A page may be short, or even empty, and still not be the last. */
    while (listing.count < limit) {
        int rc = ask_for_page(&listing);
        if (rc == 0)
            rc = visit_page(&listing);
        if (rc < 0)
            return rc;
        if (!call->answer.is_truncated)
            break;
        if (!call->answer.next_token[0] || strcmp(call->answer.next_token, listing.token) == 0)
            return fail_as_disordered(&listing);
        memcpy(listing.token, call->answer.next_token, sizeof listing.token);
        call->wasted_ns = 0;
    }
    return listing.count;
}
