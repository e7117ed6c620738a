#include "archive/election/keys.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "archive/election/endpoints.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

enum { FORMAT_VERSION = 1, VALUE_MAX = 2048, ID_DIGITS = 16 };

int64_t lgn_etcd_integer(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    int64_t value = 0;
    return text && lgn_parse_integer(text, &value) == 0 ? value : 0;
}

json_t *lgn_etcd_integer_json(int64_t value)
{
    return json_sprintf("%" PRId64, value);
}

static json_t *base64(const char *text)
{
    char encoded[sodium_base64_ENCODED_LEN(VALUE_MAX, sodium_base64_VARIANT_ORIGINAL)];
    if (!text || strlen(text) > VALUE_MAX)
        return NULL;
    return json_string(sodium_bin2base64(encoded, sizeof encoded, (const uint8_t *)text,
                                         strlen(text), sodium_base64_VARIANT_ORIGINAL));
}

static json_t *key(const char *prefix, const char *name)
{
    char path[LGN_ETCD_PREFIX_MAX + 16];
    lgn_format(path, sizeof path, "%s/%s", prefix, name);
    return base64(path);
}

static json_t *get(const char *prefix, const char *name)
{
    return json_pack("{s:{s:o}}", "request_range", "key", key(prefix, name));
}

static json_t *put(const char *prefix, const char *name, json_t *value, int64_t lease_id)
{
    char *text = json_dumps(value, JSON_COMPACT);
    json_t *request = json_pack("{s:{s:o, s:o, s:o}}", "request_put", "key", key(prefix, name),
                                "value", base64(text), "lease", lgn_etcd_integer_json(lease_id));
    free(text);
    json_decref(value);
    return request;
}

static json_t *equals(const char *prefix, const char *name, const char *target, const char *field,
                      int64_t value)
{
    return json_pack("{s:o, s:s, s:s, s:o}", "key", key(prefix, name), "result", "EQUAL", "target",
                     target, field, lgn_etcd_integer_json(value));
}

static json_t *id_json(uint64_t id)
{
    return json_sprintf("%0*" PRIx64, ID_DIGITS, id);
}

static json_t *archive_json(const struct lgn_archive_key *archive)
{
    const uint64_t *holders = archive->holders;
    return json_pack("{s:i, s:o, s:b, s:I, s:[o, o*]}", "version", FORMAT_VERSION, "archive",
                     id_json(archive->archive_id), "blank", archive->is_blank, "epoch",
                     (json_int_t)archive->epoch, "holders", id_json(holders[0]),
                     holders[1] ? id_json(holders[1]) : NULL);
}

static json_t *primary_json(const struct lgn_primary_key *primary)
{
    return json_pack("{s:i, s:o, s:I, s:s}", "version", FORMAT_VERSION, "member",
                     id_json(primary->member_id), "epoch", (json_int_t)primary->epoch, "address",
                     primary->address);
}

json_t *lgn_election_keys_read(const char *prefix)
{
    return json_pack("{s:[o, o]}", "success", get(prefix, "archive"), get(prefix, "primary"));
}

json_t *lgn_election_keys_write(const char *prefix, const struct lgn_election_keys *seen,
                                const struct lgn_election_keys *wanted)
{
    return json_pack(
        "{s:[o, o, o], s:[o, o, o, o], s:[o, o]}", "compare",
        equals(prefix, "archive", "MOD", "mod_revision", seen->archive.revision),
        equals(prefix, "primary", "MOD", "mod_revision", seen->primary.revision),
        equals(prefix, "primary", "LEASE", "lease", seen->primary.lease_id), "success",
        put(prefix, "archive", archive_json(&wanted->archive), 0),
        put(prefix, "primary", primary_json(&wanted->primary), wanted->primary.lease_id),
        get(prefix, "archive"), get(prefix, "primary"), "failure", get(prefix, "archive"),
        get(prefix, "primary"));
}

/* Returns 0 if it is no id. */
static uint64_t id_of(const json_t *json)
{
    const char *text = json_string_value(json);
    if (!text || strlen(text) != ID_DIGITS || strspn(text, "0123456789abcdef") != ID_DIGITS)
        return 0;
    return strtoull(text, NULL, 16);
}

/* Returns 0 if it has none, or one that could not be raised. */
static int64_t epoch_of(const json_t *value)
{
    const int64_t epoch = json_integer_value(json_object_get(value, "epoch"));
    return epoch > 0 && epoch < INT64_MAX / 2 ? epoch : 0;
}

/* Returns NULL unless it is JSON of our version. */
static json_t *value_of(const json_t *pair)
{
    const char *encoded = json_string_value(json_object_get(pair, "value"));
    char text[VALUE_MAX];
    size_t length = 0;
    if (!encoded || sodium_base642bin((uint8_t *)text, sizeof text, encoded, strlen(encoded), NULL,
                                      &length, NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return NULL;
    json_t *value = json_loadb(text, length, 0, NULL);
    if (json_integer_value(json_object_get(value, "version")) == FORMAT_VERSION)
        return value;
    json_decref(value);
    return NULL;
}

static struct lgn_archive_key decode_archive(const json_t *pair)
{
    json_t *value = value_of(pair);
    const json_t *holders = json_object_get(value, "holders");
    const struct lgn_archive_key archive = {
        .revision = lgn_etcd_integer(pair, "mod_revision"),
        .is_blank = json_is_true(json_object_get(value, "blank")),
        .archive_id = id_of(json_object_get(value, "archive")),
        .epoch = epoch_of(value),
        .holders = {id_of(json_array_get(holders, 0)), id_of(json_array_get(holders, 1))},
    };
    const bool is_whole = archive.archive_id && archive.epoch && archive.holders[0] &&
                          archive.holders[0] != archive.holders[1] &&
                          json_array_size(holders) == (archive.holders[1] ? 2 : 1);
    json_decref(value);
    if (is_whole)
        return archive;
    return (struct lgn_archive_key){.revision = archive.revision, .is_unreadable = pair != NULL};
}

static struct lgn_primary_key decode_primary(const json_t *pair)
{
    json_t *value = value_of(pair);
    const char *address = json_string_value(json_object_get(value, "address"));
    struct lgn_primary_key primary = {
        .revision = lgn_etcd_integer(pair, "mod_revision"),
        .lease_id = lgn_etcd_integer(pair, "lease"),
        .member_id = id_of(json_object_get(value, "member")),
        .epoch = epoch_of(value),
    };
    const bool is_whole =
        primary.lease_id && primary.member_id && primary.epoch && address &&
        lgn_span_copy(lgn_span_of(address), primary.address, sizeof primary.address);
    json_decref(value);
    if (is_whole)
        return primary;
    return (struct lgn_primary_key){.revision = primary.revision, .is_unreadable = pair != NULL};
}

int lgn_election_keys_decode(struct lgn_election_keys *keys, const json_t *answer)
{
    const json_t *responses = json_object_get(answer, "responses");
    const size_t count = json_array_size(responses);
    const json_t *pairs[2];
    for (size_t i = 0; i < 2; i++) {
        const json_t *range =
            count < 2 ? NULL
                      : json_object_get(json_array_get(responses, count - 2 + i), "response_range");
        pairs[i] = json_array_get(json_object_get(range, "kvs"), 0);
        if (!range || (pairs[i] && lgn_etcd_integer(pairs[i], "mod_revision") <= 0))
            return lgn_fail(-EBADMSG, "the answer to a transaction is not etcd's; check --etcd");
    }
    *keys = (struct lgn_election_keys){decode_archive(pairs[0]), decode_primary(pairs[1])};
    return 0;
}
