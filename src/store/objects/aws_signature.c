#include "store/objects/aws_signature.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/text.h"

enum { HASH_BYTES = crypto_hash_sha256_BYTES };

static bool copy_word(struct lgn_span word, char *text, size_t capacity)
{
    for (size_t i = 0; i < word.length; i++)
        if ((uint8_t)word.bytes[i] <= ' ' || (uint8_t)word.bytes[i] > '~')
            return false;
    return lgn_span_copy(word, text, capacity);
}

bool lgn_aws_credentials_set(struct lgn_aws_credentials *credentials, struct lgn_span key_id,
                             struct lgn_span secret, struct lgn_span token)
{
    memset(credentials, 0, sizeof *credentials);
    return key_id.length > 0 && secret.length > 0 &&
           copy_word(key_id, credentials->key_id, sizeof credentials->key_id) &&
           lgn_span_copy(secret, credentials->secret, sizeof credentials->secret) &&
           copy_word(token, credentials->token, sizeof credentials->token);
}

bool lgn_aws_encode(char *text, size_t capacity, const char *raw, const char *kept)
{
    size_t length = strlen(text);
    for (; *raw; raw++) {
        const char c = *raw;
        if (capacity - length < sizeof "%00")
            return false;
        if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
            strchr("-._~", c) || strchr(kept, c))
            text[length++] = c;
        else
            length += (size_t)snprintf(text + length, sizeof "%00", "%%%02X", (uint8_t)c);
        text[length] = '\0';
    }
    return true;
}

/* By name alone, so that one which begins another comes first. */
static int compare_headers(const void *first, const void *second)
{
    const char *a = *(const char *const *)first, *b = *(const char *const *)second;
    const int64_t a_length = (int64_t)strcspn(a, ":"), b_length = (int64_t)strcspn(b, ":");
    const int order = memcmp(a, b, (size_t)lgn_min(a_length, b_length));
    return order != 0 ? order : (int)(a_length - b_length);
}

static void hash_text(crypto_hash_sha256_state *state, const char *text, const char *end)
{
    crypto_hash_sha256_update(state, (const uint8_t *)text, strlen(text));
    crypto_hash_sha256_update(state, (const uint8_t *)end, strlen(end));
}

static void hash_request(const struct lgn_aws_request *request, const char *names,
                         char hex[2 * HASH_BYTES + 1])
{
    crypto_hash_sha256_state state;
    uint8_t hash[HASH_BYTES];
    crypto_hash_sha256_init(&state);
    hash_text(&state, request->method, "\n");
    hash_text(&state, request->path, "\n");
    hash_text(&state, request->query, "\n");
    for (size_t i = 0; i < request->header_count; i++)
        hash_text(&state, request->headers[i], "\n");
    hash_text(&state, "", "\n");
    hash_text(&state, names, "\n");
    hash_text(&state, request->payload_hash, "");
    crypto_hash_sha256_final(&state, hash);
    sodium_bin2hex(hex, 2 * HASH_BYTES + 1, hash, sizeof hash);
}

static void hmac(uint8_t result[HASH_BYTES], const void *key, size_t key_length, const char *text)
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key, key_length);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)text, strlen(text));
    crypto_auth_hmacsha256_final(&state, result);
}

void lgn_aws_sign(const struct lgn_aws_request *request,
                  const struct lgn_aws_credentials *credentials,
                  char line[LGN_AWS_AUTHORIZATION_MAX])
{
    char names[512] = "";
    qsort(request->headers, request->header_count, sizeof *request->headers, compare_headers);
    for (size_t i = 0; i < request->header_count; i++) {
        const char *header = request->headers[i];
        lgn_format(names + strlen(names), sizeof names - strlen(names), "%s%.*s", i ? ";" : "",
                   (int)strcspn(header, ":"), header);
    }

    char day[9], scope[128], hex[2 * HASH_BYTES + 1], to_sign[256];
    lgn_format(day, sizeof day, "%.8s", request->time);
    lgn_format(scope, sizeof scope, "%s/%s/s3/aws4_request", day, request->region);
    hash_request(request, names, hex);
    lgn_format(to_sign, sizeof to_sign, "AWS4-HMAC-SHA256\n%s\n%s\n%s", request->time, scope, hex);

    char secret[sizeof credentials->secret + 4];
    uint8_t key[HASH_BYTES];
    lgn_format(secret, sizeof secret, "AWS4%s", credentials->secret);
    hmac(key, secret, strlen(secret), day);
    const char *const steps[] = {request->region, "s3", "aws4_request", to_sign};
    for (size_t i = 0; i < LGN_COUNT_OF(steps); i++)
        hmac(key, key, sizeof key, steps[i]);
    sodium_bin2hex(hex, sizeof hex, key, sizeof key);
    lgn_format(line, LGN_AWS_AUTHORIZATION_MAX,
               "authorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
               credentials->key_id, scope, names, hex);
}
