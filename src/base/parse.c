#include "base/parse.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/error.h"

struct unit {
    const char *suffix;
    int64_t factor;
};

/* `units` ends with a NULL suffix. */
static int parse_scaled(const char *text, const struct unit *units, const char *form,
                        int64_t *value)
{
    char *suffix = NULL;
    errno = 0;
    const int64_t number = strtoll(text, &suffix, 10);
    const bool has_number = suffix != text && !isspace((unsigned char)text[0]);

    for (const struct unit *unit = units; has_number && unit->suffix; unit++) {
        if (strcasecmp(suffix, unit->suffix) != 0)
            continue;
        int64_t scaled = 0;
        if (errno == ERANGE || __builtin_mul_overflow(number, unit->factor, &scaled))
            return lgn_fail(-ERANGE, "\"%s\" does not fit in 64 bits; use a smaller value", text);
        *value = scaled;
        return 0;
    }
    return lgn_fail(-EINVAL, "\"%s\" is not %s", text, form);
}

static int parse_amount(const char *text, const struct unit *units, const char *form,
                        int64_t *value)
{
    if (text[0] == '-')
        return lgn_fail(-EINVAL, "\"%s\" is negative; give %s", text, form);
    return parse_scaled(text, units, form, value);
}

int lgn_parse_integer(const char *text, int64_t *value)
{
    static const struct unit units[] = {{"", 1}, {NULL, 0}};
    return parse_scaled(text, units, "a whole number", value);
}

int lgn_parse_size(const char *text, int64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1}, {"k", LGN_KIB}, {"m", LGN_MIB}, {"g", LGN_GIB}, {NULL, 0}};
    return parse_amount(text, units, "a size such as 1408, 64k, 16m or 1g", bytes);
}

int lgn_parse_duration(const char *text, int64_t *ns)
{
    static const struct unit units[] = {{"", 1},        {"ns", 1},         {"us", LGN_US},
                                        {"ms", LGN_MS}, {"s", LGN_SECOND}, {NULL, 0}};
    return parse_amount(text, units, "a duration such as 500ns, 20us, 100ms or 5s", ns);
}

int lgn_parse_bool(const char *text, bool *value)
{
    static const char *const spellings[] = {"false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < LGN_COUNT_OF(spellings); i++) {
        if (strcasecmp(text, spellings[i]) == 0) {
            *value = i % 2 == 1;
            return 0;
        }
    }
    return lgn_fail(-EINVAL, "\"%s\" is not true or false", text);
}
