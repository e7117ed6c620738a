/* Reads loss settings as the stock drivers spell them. */
#include <stdlib.h>

#include "base/error.h"
#include "base/span.h"
#include "driver/net/lossy.h"

enum { SETTING_TEXT_MAX = 256 };

/* The keys of all three interceptors. */
struct arguments {
    double rate;
    int64_t seed, mask;
    int64_t term_id, term_offset, length;
    int64_t gap_radix, gap_length, total_gaps;
};

struct integer_key {
    const char *name;
    size_t offset;
    int base;
    int64_t least, most;
};

static const struct integer_key integer_keys[] = {
    {"seed", offsetof(struct arguments, seed), 10, INT64_MIN, INT64_MAX},
    {"recv-msg-mask", offsetof(struct arguments, mask), 16, 0, INT64_MAX},
    {"term-id", offsetof(struct arguments, term_id), 10, INT32_MIN, INT32_MAX},
    {"term-offset", offsetof(struct arguments, term_offset), 10, 0, INT32_MAX},
    {"length", offsetof(struct arguments, length), 10, 0, INT32_MAX},
    {"gap-radix", offsetof(struct arguments, gap_radix), 10, 1, INT32_MAX},
    {"gap-length", offsetof(struct arguments, gap_length), 10, 0, INT32_MAX},
    {"total-gaps", offsetof(struct arguments, total_gaps), 10, 0, INT32_MAX},
};

bool lgn_loss_is_enabled(const struct lgn_loss_config *config)
{
    for (int path = 0; path < LGN_LOSS_PATH_COUNT; path++)
        if (config->random[path].rate > 0)
            return true;
    return config->fixed.count > 0 || config->multi_gap.count > 0;
}

int lgn_loss_parse_rate(const char *text, double *rate)
{
    char *end = NULL;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= 1))
        return lgn_fail(-EINVAL, "\"%s\" is not a loss rate; write 0 to 1, such as 0.05", text);
    *rate = value;
    return 0;
}

static int parse_integer(struct arguments *arguments, const struct integer_key *key,
                         const char *text)
{
    char *end = NULL;
    errno = 0;
    const int64_t value = strtoll(text, &end, key->base);
    if (end == text || *end || errno || value < key->least || value > key->most)
        return lgn_fail(-EINVAL, "%s=%s: write a %s number from %lld to %lld", key->name, text,
                        key->base == 16 ? "hexadecimal" : "whole", (long long)key->least,
                        (long long)key->most);
    lgn_put_i64((char *)arguments + key->offset, value);
    return 0;
}

static int parse_pair(struct arguments *arguments, char *value)
{
    const char *name = strsep(&value, "=");
    if (!value)
        return lgn_fail(-EINVAL, "\"%s\" has no value; write key=value|key=value", name);
    if (strcmp(name, "rate") == 0)
        return lgn_loss_parse_rate(value, &arguments->rate);
    for (size_t i = 0; i < LGN_COUNT_OF(integer_keys); i++)
        if (strcmp(name, integer_keys[i].name) == 0)
            return parse_integer(arguments, &integer_keys[i], value);
    return lgn_fail(-EINVAL, "unknown key \"%s\"; check its spelling", name);
}

static int parse_arguments(struct arguments *arguments, const char *text)
{
    *arguments = (struct arguments){.mask = UINT32_MAX, .gap_radix = 1};
    char copy[SETTING_TEXT_MAX];
    if (!lgn_span_copy(lgn_span_of(text), copy, sizeof copy))
        return lgn_fail(-EINVAL, "its arguments exceed %d characters", SETTING_TEXT_MAX - 1);

    int rc = 0;
    for (char *rest = copy; rc == 0 && rest && *rest;)
        rc = parse_pair(arguments, strsep(&rest, "|"));
    return rc;
}

static int64_t next_power_of_two(int64_t value)
{
    int64_t power = 1;
    while (power < value)
        power *= 2;
    return power;
}

static int add_interceptor(struct lgn_loss_config *config, const char *name,
                           const struct lgn_loss_interceptors *interceptors)
{
    struct arguments given;
    int rc = 0;
    if (strcmp(name, "loss") == 0) {
        rc = parse_arguments(&given, interceptors->loss);
        config->random[LGN_LOSS_RECEIVE_DATA] = config->random[LGN_LOSS_SEND_CONTROL] =
            (struct lgn_random_loss){given.rate, (uint64_t)given.seed, ~(uint32_t)given.mask};
    } else if (strcmp(name, "fixed-loss") == 0) {
        rc = parse_arguments(&given, interceptors->fixed);
        /* Stock drops everything before the range too. */
        config->fixed = (struct lgn_placed_loss){.term_id = (int32_t)given.term_id,
                                                 .length = given.term_offset + given.length,
                                                 .stride = 1,
                                                 .count = 1};
    } else if (strcmp(name, "multi-gap-loss") == 0) {
        rc = parse_arguments(&given, interceptors->multi_gap);
        const int64_t stride = next_power_of_two(given.gap_radix);
        config->multi_gap = (struct lgn_placed_loss){(int32_t)given.term_id, stride,
                                                     given.gap_length, stride, given.total_gaps};
    } else {
        rc = lgn_fail(-EINVAL, "it is unknown; use loss, fixed-loss or multi-gap-loss");
    }
    return rc < 0 ? lgn_fail(rc, "interceptor \"%s\": %s", name, lgn_errmsg()) : 0;
}

int lgn_loss_parse_interceptors(struct lgn_loss_config *config,
                                const struct lgn_loss_interceptors *interceptors)
{
    char names[SETTING_TEXT_MAX];
    if (!lgn_span_copy(lgn_span_of(interceptors->names), names, sizeof names))
        return lgn_fail(-EINVAL, "the interceptor list exceeds %d characters",
                        SETTING_TEXT_MAX - 1);

    int rc = 0;
    for (char *rest = names; rc == 0 && rest && *rest;)
        rc = add_interceptor(config, strsep(&rest, ","), interceptors);
    return rc;
}
