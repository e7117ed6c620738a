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

int64_t lgn_take_fraction(const char **at, const char *marks)
{
    int64_t billionths = 0;
    if (!**at || !strchr(marks, **at) || !isdigit((unsigned char)(*at)[1]))
        return 0;
    (*at)++;
    for (int64_t place = LGN_SECOND / 10; isdigit((unsigned char)**at); place /= 10)
        billionths += place * (*(*at)++ - '0');
    return billionths;
}

int lgn_parse_flag_duration(const char *text, int64_t *ns)
{
    static const struct unit units[] = {
        {"ns", 1},         {"us", LGN_US},         {"ms", LGN_MS},
        {"s", LGN_SECOND}, {"m", 60 * LGN_SECOND}, {"h", 3600 * LGN_SECOND}};
    const char *suffix = text + strspn(text, "0123456789");
    errno = 0;
    const int64_t whole = suffix > text ? strtoll(text, NULL, 10) : 0;
    const int64_t billionths = lgn_take_fraction(&suffix, ".");
    if (suffix > text && !*suffix && (whole > 0 || billionths > 0))
        return lgn_fail(-EINVAL, "\"%s\" has no unit; write it with a unit, as in %ss or %sms",
                        text, text, text);
    if (suffix > text && strcmp(suffix, "M") == 0)
        return lgn_fail(-EINVAL, "\"%s\" is ambiguous; write m for minutes, or ms", text);

    for (size_t i = 0; suffix > text && i < LGN_COUNT_OF(units); i++) {
        if (*suffix && strcasecmp(suffix, units[i].suffix) != 0)
            continue;
        const int64_t factor = units[i].factor;
        const int64_t part = factor < LGN_SECOND ? billionths * factor / LGN_SECOND
                                                 : billionths * (factor / LGN_SECOND);
        int64_t scaled = 0;
        if (errno == ERANGE || __builtin_mul_overflow(whole, factor, &scaled) ||
            __builtin_add_overflow(scaled, part, &scaled))
            return lgn_fail(-ERANGE, "\"%s\" does not fit in 64 bits; use a smaller value", text);
        *ns = scaled;
        return 0;
    }
    return lgn_fail(-EINVAL,
                    "\"%s\" is not a duration; write a number and ns, us, ms, s, m or h, such as "
                    "500ms, 1.5s or 2m",
                    text);
}

/* A forgotten unit would delete nearly everything. So would months that were taken for minutes. */
int lgn_parse_age(const char *text, int64_t *ms)
{
    enum { DAY_MS = 86400000 };
    static const struct unit units[] = {{"s", 1000},
                                        {"m", 60000},
                                        {"h", 3600000},
                                        {"d", DAY_MS},
                                        {"w", INT64_C(7) * DAY_MS},
                                        {"y", INT64_C(366) * DAY_MS},
                                        {NULL, 0}};
    static const char form[] = "an age such as 30s, 15m, 12h, 7d, 4w or 7y";
    const char *suffix = text + strspn(text, "0123456789");
    int64_t age_ms = 0;
    if (suffix == text || parse_scaled(text, units, form, &age_ms) < 0 || age_ms == 0)
        return lgn_fail(-EINVAL, "\"%s\" is not %s", text, form);
    if (*suffix == 'M')
        return lgn_fail(-EINVAL,
                        "\"%s\" could be months or minutes; write 30d for a month, or 1m for a "
                        "minute",
                        text);
    const int64_t years = tolower((unsigned char)*suffix) == 'y' ? age_ms / DAY_MS / 366 : 0;
    *ms = age_ms - (years - (years + 3) / 4) * DAY_MS;
    return 0;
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
