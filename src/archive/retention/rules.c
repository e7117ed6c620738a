#include "archive/retention/rules.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/parse.h"

/* A bare number must be a plausible count of bytes, since a forgotten unit would delete nearly
 * everything. */
static int parse_size(const char *text, int64_t *bytes)
{
    static const char letters[] = "kmgt";
    static const int64_t factors[] = {LGN_KIB, LGN_MIB, LGN_GIB, 1024 * LGN_GIB};
    char *end = NULL;
    errno = 0;
    const int64_t count = isdigit((unsigned char)text[0]) ? strtoll(text, &end, 10) : 0;
    if (count >= LGN_TERM_LENGTH_MIN && errno == 0 && !end[0]) {
        *bytes = count;
        return 0;
    }
    const char *unit = count > 0 && errno == 0 && end[0] && !end[1]
                           ? strchr(letters, tolower((unsigned char)end[0]))
                           : NULL;
    if (!unit || __builtin_mul_overflow(count, factors[unit - letters], bytes))
        return lgn_fail(-EINVAL, "\"%s\" is not a size such as 500m, 20g or 2t", text);
    return 0;
}

static int parse_limit(struct lgn_retention_stream *stream, const char *text)
{
    if (strncmp(text, "bytes=", strlen("bytes=")) == 0)
        return parse_size(text + strlen("bytes="), &stream->limits.bytes);
    if (strncmp(text, "age=", strlen("age=")) == 0)
        return lgn_parse_age(text + strlen("age="), &stream->limits.age_ms);
    return lgn_fail(-EINVAL, "\"%s\" is no limit; write bytes=SIZE or age=AGE, or keep alone",
                    text);
}

static const struct lgn_retention_stream *find_stream(const struct lgn_retention_rules *rules,
                                                      int64_t id)
{
    for (int i = 0; i < rules->stream_count; i++)
        if (rules->streams[i].id == id)
            return &rules->streams[i];
    return NULL;
}

/* STREAM, STREAM:keep or STREAM:LIMIT[:LIMIT]. */
static int parse_stream(struct lgn_retention_rules *rules, char *text)
{
    int64_t id;
    const char *number = strsep(&text, ":");
    if (lgn_parse_integer(number, &id) < 0 || id < INT32_MIN || id > INT32_MAX)
        return lgn_fail(-EINVAL, "\"%s\" is no stream id; write 1001:bytes=20g:age=7d,1002:keep",
                        number);
    if (find_stream(rules, id))
        return lgn_fail(-EINVAL, "stream %s is named twice; give its limits together", number);
    if (rules->stream_count == LGN_RETENTION_STREAMS_MAX)
        return lgn_fail(-EINVAL, "at most %d streams can be named", LGN_RETENTION_STREAMS_MAX);

    struct lgn_retention_stream *stream = &rules->streams[rules->stream_count++];
    stream->id = (int32_t)id;
    stream->keep = text && strcmp(text, "keep") == 0;
    int rc = 0;
    while (text && !stream->keep && rc == 0)
        rc = parse_limit(stream, strsep(&text, ":"));
    return rc;
}

static int parse_streams(struct lgn_retention_rules *rules, const char *text)
{
    char *copy = strdup(text), *rest = copy;
    if (!copy)
        return lgn_fail_no_memory();
    int rc = 0;
    while (rest && rc == 0) {
        char *item = strsep(&rest, ",");
        rc = parse_stream(rules, item + strspn(item, " "));
    }
    free(copy);
    return rc;
}

int lgn_retention_rules_parse(struct lgn_retention_rules *rules,
                              const struct lgn_archive_config *config)
{
    *rules = (struct lgn_retention_rules){0};
    const struct {
        const char *property, *text;
        int (*parse)(const char *text, int64_t *amount);
        int64_t *amount;
        bool takes_zero;
    } amounts[] = {
        {"longeron.retain.bytes", config->retain_bytes, parse_size, &rules->limits.bytes, false},
        {"longeron.retain.age", config->retain_age, lgn_parse_age, &rules->limits.age_ms, false},
        {"longeron.min.free", config->min_free, parse_size, &rules->min_free, false},
        {"longeron.standby.extra.bytes", config->standby_extra_bytes, parse_size,
         &rules->extra.bytes, true},
        {"longeron.standby.extra.age", config->standby_extra_age, lgn_parse_age,
         &rules->extra.age_ms, true},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(amounts); i++)
        if (lgn_is_set(amounts[i].text) &&
            !(amounts[i].takes_zero && strcmp(amounts[i].text, "0") == 0) &&
            amounts[i].parse(amounts[i].text, amounts[i].amount) < 0)
            return lgn_fail(-EINVAL, "%s: %s", amounts[i].property, lgn_errmsg());
    if (lgn_is_set(config->retain_streams) && parse_streams(rules, config->retain_streams) < 0)
        return lgn_fail(-EINVAL, "longeron.retain.streams: %s", lgn_errmsg());
    return 0;
}

bool lgn_retention_rules_are_set(const struct lgn_retention_rules *rules)
{
    bool set = rules->limits.bytes || rules->limits.age_ms || rules->min_free;
    for (int i = 0; i < rules->stream_count; i++)
        set |= rules->streams[i].limits.bytes || rules->streams[i].limits.age_ms;
    return set;
}

struct lgn_retention_terms lgn_retention_terms_by(const struct lgn_retention_rules *rules, int rule)
{
    struct lgn_retention_terms terms = {.rule = rule, .limits = rules->limits};
    const struct lgn_retention_limits *own = rule > 0 ? &rules->streams[rule - 1].limits : NULL;
    if (own && own->bytes) {
        terms.pool = rule;
        terms.limits.bytes = own->bytes;
    }
    if (own && own->age_ms)
        terms.limits.age_ms = own->age_ms;
    return terms;
}

enum lgn_retention_standing lgn_retention_terms_of(const struct lgn_retention_rules *rules,
                                                   int32_t stream_id, bool is_clusters,
                                                   struct lgn_retention_terms *terms)
{
    const struct lgn_retention_stream *stream = find_stream(rules, stream_id);
    *terms = lgn_retention_terms_by(rules, stream ? 1 + (int)(stream - rules->streams) : 0);
    if (stream)
        return stream->keep ? LGN_RETENTION_KEPT : LGN_RETENTION_APPLIES;
    return is_clusters ? LGN_RETENTION_CLUSTERS : LGN_RETENTION_APPLIES;
}

struct lgn_retention_limits lgn_retention_limits_plus(struct lgn_retention_limits limits,
                                                      struct lgn_retention_limits extra)
{
    return (struct lgn_retention_limits){
        limits.bytes ? lgn_add_saturating(limits.bytes, extra.bytes) : 0,
        limits.age_ms ? lgn_add_saturating(limits.age_ms, extra.age_ms) : 0};
}

const char *lgn_retention_reason(const struct lgn_retention_limits *limits, int64_t written_ms,
                                 int64_t now_ms, bool takes_room, int64_t pool_bytes,
                                 int64_t shortfall)
{
    if (limits->age_ms && written_ms < now_ms - limits->age_ms)
        return "retain-age";
    if (takes_room && limits->bytes && pool_bytes > limits->bytes)
        return "retain-bytes";
    return takes_room && shortfall > 0 ? "min-free" : NULL;
}
