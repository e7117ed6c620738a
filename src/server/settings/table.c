#include "server/settings/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "server/settings/rows.h"

static const struct lgn_setting_group *const parts[] = {
    lgn_server_setting_groups, lgn_archive_setting_groups, lgn_driver_setting_groups,
    lgn_thread_setting_groups, lgn_testing_setting_groups,
};

const struct lgn_setting_group *lgn_setting_group_at(size_t index)
{
    for (size_t i = 0; i < LGN_COUNT_OF(parts); i++)
        for (const struct lgn_setting_group *group = parts[i]; group->title; group++)
            if (index-- == 0)
                return group;
    return NULL;
}

const struct lgn_setting *lgn_setting_at(size_t index)
{
    const struct lgn_setting_group *group;
    for (size_t i = 0; (group = lgn_setting_group_at(i)); i++) {
        if (index < group->count)
            return &group->rows[index];
        index -= group->count;
    }
    return NULL;
}

const struct lgn_setting *lgn_setting_by_flag(const char *flag)
{
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++)
        if (strcmp(row->flag, flag) == 0)
            return row;
    return NULL;
}

static char as_in_variable(char letter)
{
    return (char)(letter == '.' ? '_' : toupper((unsigned char)letter));
}

bool lgn_setting_names_match(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length && (a[i] || b[i]); i++)
        if (as_in_variable(a[i]) != as_in_variable(b[i]))
            return false;
    return true;
}

const struct lgn_setting *lgn_setting_by_name(const char *name)
{
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++)
        if (lgn_setting_names_match(row->property, name, SIZE_MAX) ||
            (row->variable && lgn_setting_names_match(row->variable, name, SIZE_MAX)))
            return row;
    return NULL;
}

const char *lgn_setting_variable(const struct lgn_setting *row, char name[LGN_SETTING_NAME_MAX])
{
    lgn_format(name, LGN_SETTING_NAME_MAX, "%s", row->variable ? row->variable : row->property);
    for (char *letter = name; *letter; letter++)
        *letter = as_in_variable(*letter);
    return name;
}

static const char *list_choices(const struct lgn_choice *choice, const char *separator,
                                char text[LGN_SETTING_NAME_MAX])
{
    text[0] = '\0';
    for (; choice->value; choice++) {
        const size_t used = strlen(text);
        if (*choice->value)
            lgn_format(text + used, LGN_SETTING_NAME_MAX - used, "%s%s", used ? separator : "",
                       choice->value);
    }
    return text;
}

const char *lgn_setting_placeholder(const struct lgn_setting *row, char text[LGN_SETTING_NAME_MAX])
{
    static const char *const by_kind[] = {
        [LGN_SETTING_TEXT] = "TEXT", [LGN_SETTING_BOOL] = "BOOL",     [LGN_SETTING_NUMBER] = "N",
        [LGN_SETTING_SIZE] = "SIZE", [LGN_SETTING_DURATION] = "TIME", [LGN_SETTING_RATE] = "RATE",
    };
    if (row->placeholder)
        return row->placeholder;
    if (row->choices && row->kind == LGN_SETTING_TEXT)
        return list_choices(row->choices, "|", text);
    return by_kind[row->kind];
}

static int choose(const struct lgn_choice *choices, const char **text)
{
    for (const struct lgn_choice *choice = choices; choice->value; choice++) {
        if (strcasecmp(*text, choice->value) == 0 || lgn_is_one_of(*text, choice->spellings)) {
            *text = choice->value;
            return 0;
        }
    }
    char list[LGN_SETTING_NAME_MAX];
    return lgn_fail(-EINVAL, "\"%s\" is not known; use one of %s", *text,
                    list_choices(choices, ", ", list));
}

/* Stock reads 0x10 and 020 as 16. */
static int parse_number(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    const long long parsed = strtoll(text, &end, 0);
    if (end == text || *end || errno)
        return lgn_fail(-EINVAL, "\"%s\" is not a whole number; write one such as 20", text);
    *value = parsed;
    return 0;
}

int lgn_setting_parse(const struct lgn_setting *row, const char *text,
                      struct lgn_server_config *config)
{
    void *field = (char *)config + row->offset;
    if (*text == '"' || *text == '\'')
        return lgn_fail(-EINVAL, "the quotes in %s would be part of the value; remove them", text);
    if (row->choices && choose(row->choices, &text) < 0)
        return -EINVAL;
    if (!*text)
        return 0;
    switch (row->kind) {
    case LGN_SETTING_BOOL:
        return lgn_parse_bool(text, field);
    case LGN_SETTING_NUMBER:
        return parse_number(text, field);
    case LGN_SETTING_SIZE:
        return lgn_parse_size(text, field);
    case LGN_SETTING_DURATION:
        return lgn_parse_duration(text, field);
    case LGN_SETTING_RATE:
        return lgn_loss_parse_rate(text, field);
    case LGN_SETTING_TEXT:
        *(const char **)field = text;
        break;
    }
    return 0;
}

/* Writes `value` in the largest of four units that divides it, each `step` times the last. */
static void format_in_units(int64_t value, int64_t step, const char *const units[4], char *text)
{
    int unit = 0;
    for (; unit < 3 && value != 0 && value % step == 0; unit++)
        value /= step;
    lgn_format(text, LGN_SETTING_VALUE_MAX, "%" PRId64 "%s", value, value ? units[unit] : "");
}

const char *lgn_setting_format(const struct lgn_setting *row,
                               const struct lgn_server_config *config,
                               char text[LGN_SETTING_VALUE_MAX])
{
    const void *field = (const char *)config + row->offset;
    switch (row->kind) {
    case LGN_SETTING_TEXT:
        lgn_span_copy(lgn_span_of(*(const char *const *)field), text, LGN_SETTING_VALUE_MAX);
        break;
    case LGN_SETTING_BOOL:
        lgn_format(text, LGN_SETTING_VALUE_MAX, "%s", *(const bool *)field ? "true" : "false");
        break;
    case LGN_SETTING_NUMBER:
        lgn_format(text, LGN_SETTING_VALUE_MAX, "%" PRId64, lgn_get_i64(field));
        break;
    case LGN_SETTING_SIZE:
        format_in_units(lgn_get_i64(field), LGN_KIB, (const char *[]){"", "k", "m", "g"}, text);
        break;
    case LGN_SETTING_DURATION:
        format_in_units(lgn_get_i64(field), LGN_US, (const char *[]){"ns", "us", "ms", "s"}, text);
        break;
    case LGN_SETTING_RATE:
        lgn_format(text, LGN_SETTING_VALUE_MAX, "%g", *(const double *)field);
        break;
    }
    return text;
}
