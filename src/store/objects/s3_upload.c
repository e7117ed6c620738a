#include "store/objects/s3_upload.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "store/objects/s3_bucket.h"

/* No key has a ~, so no listing shows these. They are always the same, so that a bucket which locks
 * every object is left with no more of them. */
#define CONDITION_PROBE "~condition"
#define CHECKSUM_PROBE "~checksum"

#define DAY_MS INT64_C(86400000)
#define LOCK_READ_INTERVAL_NS (60 * LGN_SECOND)

enum { HASH_BYTES = 256 * 1024, READ_BACK_BYTES = 4 * 1024 * 1024, PUTS_MAX = 4 };

struct put {
    struct lgn_s3_call *call;
    struct lgn_s3_abilities *abilities;
    const struct lgn_object_upload *upload;
    char crc32c[16], digest[2 * crypto_generichash_BYTES + 1];
    const char *lock_mode; /* NULL to ask for none. */
    bool has_wrong_checksum;
};

static struct lgn_s3_abilities abilities_now(const struct put *put)
{
    pthread_mutex_lock(&put->call->client->mutex);
    const struct lgn_s3_abilities abilities = *put->abilities;
    pthread_mutex_unlock(&put->call->client->mutex);
    return abilities;
}

static int read_upload(const struct put *put, void *bytes, int64_t length, int64_t offset)
{
    if (lgn_http_pool_is_interrupted(&put->call->client->pool))
        return lgn_fail(-ECANCELED, "the upload to %s was interrupted", put->call->client->url);
    return put->upload->read(put->upload->context, bytes, length, offset);
}

static int hash_upload(struct put *put)
{
    uint8_t *bytes = malloc(HASH_BYTES);
    if (!bytes)
        return lgn_fail(-EIO, "out of memory for an upload; free some");
    crypto_generichash_state state;
    uint8_t digest[crypto_generichash_BYTES];
    uint32_t crc = UINT32_MAX;
    int rc = crypto_generichash_init(&state, NULL, 0, sizeof digest);
    for (int64_t offset = 0; rc >= 0 && offset < put->upload->length; offset += HASH_BYTES) {
        const int64_t length = lgn_min(put->upload->length - offset, HASH_BYTES);
        rc = read_upload(put, bytes, length, offset);
        if (rc >= 0) {
            crc = crc32_iscsi(bytes, (int)length, crc);
            crypto_generichash_update(&state, bytes, (size_t)length);
        }
    }
    free(bytes);
    crc = htobe32(put->has_wrong_checksum ? crc : ~crc);
    crypto_generichash_final(&state, digest, sizeof digest);
    sodium_bin2hex(put->digest, sizeof put->digest, digest, sizeof digest);
    sodium_bin2base64(put->crc32c, sizeof put->crc32c, (const uint8_t *)&crc, sizeof crc,
                      sodium_base64_VARIANT_ORIGINAL);
    return rc < 0 ? rc : 0;
}

static int send_upload(const struct put *put)
{
    char crc32c[48], digest[96], mode[48], until[96];
    lgn_format(crc32c, sizeof crc32c, "x-amz-checksum-crc32c:%s", put->crc32c);
    lgn_format(digest, sizeof digest, "x-amz-meta-blake2b:%s", put->digest);
    struct lgn_s3_request request = {
        .action = "write",
        .permission = "s3:PutObject",
        .method = "PUT",
        .key = put->upload->key,
        .headers = {"if-none-match:*", "x-amz-sdk-checksum-algorithm:CRC32C", crc32c, digest},
        .body = put->upload,
        .has_wrong_checksum = put->has_wrong_checksum,
    };
    if (put->lock_mode) {
        /* Rounded up, since some stores keep only seconds. The last is in the year 9999. */
        const int64_t seconds =
            lgn_min((put->upload->retain_until_ms - 1) / 1000 + 1, 253402300799);
        lgn_format(mode, sizeof mode, "x-amz-object-lock-mode:%s", put->lock_mode);
        lgn_format(until, sizeof until, "x-amz-object-lock-retain-until-date:%.19sZ",
                   lgn_time_text(seconds * 1000).text);
        request.headers[4] = mode;
        request.headers[5] = until;
        request.permission =
            "s3:PutObject, s3:PutObjectRetention and s3:GetBucketObjectLockConfiguration";
    }
    const int rc = lgn_s3_send(put->call, &request);
    return rc == -ENOENT && put->call->answer.status == 404 ? -EIO : rc;
}

static void remember_lock(const struct put *put, struct lgn_s3_lock lock)
{
    pthread_mutex_lock(&put->call->client->mutex);
    put->abilities->lock = lock;
    put->abilities->lock_due_ns = lgn_monotonic_ns() + LOCK_READ_INTERVAL_NS;
    pthread_mutex_unlock(&put->call->client->mutex);
}

static int read_lock(const struct put *put, struct lgn_s3_lock *lock)
{
    const struct lgn_s3_abilities abilities = abilities_now(put);
    *lock = abilities.lock;
    if (lgn_monotonic_ns() < abilities.lock_due_ns)
        return 0;
    const struct lgn_s3_request request = {
        .action = "read the lock configuration of",
        .permission = "s3:GetBucketObjectLockConfiguration",
        .method = "GET",
        .query = "object-lock=",
        .document = LGN_S3_LOCK_CONFIGURATION,
    };
    const struct lgn_s3_answer *answer = &put->call->answer;
    const int rc = lgn_s3_send(put->call, &request);
    if (rc == 0 && answer->has_lock)
        *lock = (struct lgn_s3_lock){LGN_S3_LOCKING_ENABLED,
                                     strcmp(answer->lock_mode, "COMPLIANCE") == 0,
                                     answer->lock_days * DAY_MS};
    else if (rc == 0 || answer->status == 501 || answer->status == 405 ||
             (answer->status == 404 && strstr(answer->code, "Lock")))
        *lock = (struct lgn_s3_lock){.locking = LGN_S3_LOCKING_NONE};
    else if (answer->status == 403 && strcmp(answer->code, "AccessDenied") == 0)
        *lock = abilities.probed_lock;
    else
        return rc;
    remember_lock(put, *lock);
    return 0;
}

/* A lock that comes with an upload replaces the bucket's default, even if that is longer. */
static int choose_lock(struct put *put)
{
    if (put->upload->retain_until_ms <= 0)
        return 0;
    struct lgn_s3_lock lock;
    const int rc = read_lock(put, &lock);
    const int64_t now_ms = lgn_s3_now_ms(put->call->client); /* Which that may have put right. */
    if (rc < 0 || put->upload->retain_until_ms <= now_ms)
        return rc;
    if (lock.locking == LGN_S3_LOCKING_HIDDEN_DEFAULT)
        return lgn_fail(
            -EACCES,
            "cannot lock %s/%s: that might weaken the bucket's default "
            "retention, which may not be read; allow s3:GetBucketObjectLockConfiguration",
            put->call->client->url, put->upload->key);
    if (lock.locking != LGN_S3_LOCKING_NONE &&
        put->upload->retain_until_ms - now_ms > lock.default_ms)
        put->lock_mode = lock.is_compliance ? "COMPLIANCE" : "GOVERNANCE";
    return 0;
}

/* Returns whether the refusal shows that there can be no lock: the bucket has none, or the time
 * has passed by the store's clock. */
static bool drop_lock(struct put *put)
{
    const struct lgn_s3_call *call = put->call;
    if (!put->lock_mode || call->answer.status != 400)
        return false;
    if (lgn_s3_was_told(call, "missing Object"))
        remember_lock(put, (struct lgn_s3_lock){.locking = LGN_S3_LOCKING_NONE});
    else if (!lgn_s3_was_told(call, "in the future"))
        return false;
    put->lock_mode = NULL;
    return true;
}

/* Returns 1 if the key has the upload's bytes, and 0 if it has others. */
static int read_back(const struct put *put)
{
    char *given = malloc(2 * (size_t)READ_BACK_BYTES);
    if (!given)
        return lgn_fail(-EIO, "out of memory for an upload; free some");
    char *stored = given + READ_BACK_BYTES;
    int64_t rc = 1;
    for (int64_t offset = 0; rc == 1 && offset <= put->upload->length; offset += READ_BACK_BYTES) {
        const int64_t length = lgn_min(put->upload->length - offset, READ_BACK_BYTES);
        const int64_t count =
            lgn_s3_get(put->call, put->upload->key, stored, READ_BACK_BYTES, offset);
        rc = count < 0 || length == 0 ? count : read_upload(put, given, length, offset);
        if (rc >= 0)
            rc = count == length && memcmp(given, stored, (size_t)length) == 0;
    }
    free(given);
    return (int)rc;
}

static bool is_vouched_for(const struct put *put)
{
    return strcmp(put->call->answer.crc32c, put->crc32c) == 0 &&
           !abilities_now(put).ignores_checksums;
}

static int confirm_new(const struct put *put)
{
    int rc = is_vouched_for(put) ? 1 : read_back(put);
    if (rc > 0)
        return 0;
    if (rc < 0 && (rc != -ENOENT || put->call->answer.status != 404))
        return rc;
    /* It is this call's own, and would stand in the way of the next. */
    rc = lgn_s3_remove(put->call, put->upload->key);
    return lgn_fail(
        -EIO, "%s/%s reads back with other bytes than were sent%s; check the store and the network",
        put->call->client->url, put->upload->key, rc < 0 ? ", and cannot be removed" : "");
}

static int confirm_existing(const struct put *put)
{
    const struct lgn_s3_answer *answer = &put->call->answer;
    int rc = lgn_s3_head(put->call, put->upload->key, true);
    if (rc < 0)
        return rc;
    if (answer->content_length < 0 || answer->content_length == put->upload->length) {
        const bool is_ours = strcmp(answer->digest, put->digest) == 0;
        if (is_ours && is_vouched_for(put))
            return 0;
        rc = is_ours || !answer->digest[0] ? read_back(put) : 0;
    }
    if (rc != 0)
        return rc < 0 ? rc : 0;
    return lgn_fail(-EEXIST, "%s/%s has other bytes; check that no other archive writes there",
                    put->call->client->url, put->upload->key);
}

int lgn_s3_put(struct lgn_s3_call *call, struct lgn_s3_abilities *abilities,
               const struct lgn_object_upload *upload)
{
    struct put put = {.call = call, .abilities = abilities, .upload = upload};
    int rc = choose_lock(&put);
    if (rc == 0)
        rc = hash_upload(&put);
    if (rc < 0)
        return rc;
    for (int i = 0; i < PUTS_MAX; i++) {
        rc = send_upload(&put);
        if (rc == 0)
            return confirm_new(&put);
        if (drop_lock(&put))
            continue;
        if (call->answer.status != 412)
            return rc;
        rc = confirm_existing(&put);
        if (rc != -ENOENT || call->answer.status != 404)
            return rc;
    }
    return lgn_fail(-EIO, "%s/%s keeps coming and going; check that no other archive writes there",
                    call->client->url, upload->key);
}

static int read_probe(void *context, void *bytes, int64_t length, int64_t offset)
{
    (void)context, (void)offset;
    memset(bytes, '\n', (size_t)length);
    return 0;
}

/* Object Lock needs versions, and a new object shows the default. */
static int probe_lock(const struct put *put, struct lgn_s3_lock *lock)
{
    const struct lgn_s3_answer *answer = &put->call->answer;
    int rc = lgn_s3_head(put->call, CONDITION_PROBE, false);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    if (!answer->version_id[0])
        lock->locking = LGN_S3_LOCKING_NONE;
    else if (answer->retain_until_ms > answer->modified_ms && answer->modified_ms >= 0)
        *lock = (struct lgn_s3_lock){
            LGN_S3_LOCKING_ENABLED, strcmp(answer->lock_mode, "COMPLIANCE") == 0,
            (answer->retain_until_ms - answer->modified_ms + DAY_MS / 2) / DAY_MS * DAY_MS};
    rc = lgn_s3_remove(put->call, CONDITION_PROBE);
    if (rc == -EPERM && lock->locking == LGN_S3_LOCKING_UNKNOWN)
        lock->locking = LGN_S3_LOCKING_HIDDEN_DEFAULT;
    /* One who may never delete can still write. */
    return rc == -EPERM || rc == -EACCES ? 0 : rc;
}

static int probe_condition(struct put *put)
{
    const struct lgn_s3_answer *answer = &put->call->answer;
    int rc = hash_upload(put);
    /* More than twice, since another that prepares may remove it in between. */
    for (int i = 0; rc == 0 && i < PUTS_MAX; i++)
        rc = send_upload(put);
    if (answer->status == 412)
        return 0;
    if (rc < 0 && answer->status != 501)
        return rc;
    (void)lgn_s3_remove(put->call, CONDITION_PROBE);
    return lgn_fail(-ENOTSUP,
                    "%s does not honour If-None-Match, so an upload could replace an "
                    "object; use a store, or a release of it, that has conditional writes",
                    put->call->client->url);
}

/* Returns 1 if the store takes bytes that do not match their checksum. */
static int probe_checksum(struct put *put)
{
    put->has_wrong_checksum = true;
    int rc = hash_upload(put);
    if (rc == 0)
        rc = send_upload(put);
    const int status = put->call->answer.status;
    if (rc < 0 && status != 412)
        return status == 400 ? 0 : rc;
    (void)lgn_s3_remove(put->call, CHECKSUM_PROBE);
    return 1;
}

int lgn_s3_prepare(struct lgn_s3_call *call, struct lgn_s3_abilities *abilities)
{
    struct lgn_object_upload upload = {.key = CONDITION_PROBE, .length = 1, .read = read_probe};
    struct put put = {.call = call, .abilities = abilities, .upload = &upload};
    struct lgn_s3_lock lock = {0};
    int rc = probe_condition(&put);
    if (rc == 0)
        rc = probe_lock(&put, &lock);
    upload.key = CHECKSUM_PROBE;
    if (rc == 0)
        rc = probe_checksum(&put);
    if (rc < 0)
        return rc;
    pthread_mutex_lock(&call->client->mutex);
    *abilities = (struct lgn_s3_abilities){.ignores_checksums = rc > 0, .probed_lock = lock};
    pthread_mutex_unlock(&call->client->mutex);
    return 0;
}
