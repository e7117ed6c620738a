#include <ctype.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/clock.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/io/terminal.h"
#include "driver/channel/channel.h"
#include "wire/uri.h"

static int option_index(const struct lgn_cli_command *command, const char *name)
{
    for (int i = 0; i < LGN_CLI_OPTIONS_MAX && command->options[i].name; i++)
        if (strcmp(command->options[i].name, name) == 0)
            return i;
    return -1;
}

const char *lgn_cli_option(const struct lgn_cli_arguments *arguments, const char *name)
{
    const int index = option_index(arguments->command, name);
    return index < 0 ? NULL : arguments->values[index][0];
}

const char *lgn_cli_second_value(const struct lgn_cli_arguments *arguments, const char *name)
{
    const int index = option_index(arguments->command, name);
    return index < 0 ? NULL : arguments->values[index][1];
}

const char *lgn_cli_archive_dir(const struct lgn_cli_arguments *arguments)
{
    const char *dir = lgn_cli_option(arguments, "archive-dir");
    if (!dir)
        dir = getenv("AERON_ARCHIVE_DIR");
    struct lgn_archive_config defaults;
    lgn_archive_config_init(&defaults);
    return dir && *dir ? dir : defaults.dir;
}

bool lgn_cli_is_closer(const char *typed, const char *known, size_t *best)
{
    const size_t shorter = (size_t)lgn_min((int64_t)strlen(typed), (int64_t)strlen(known));
    size_t distance = lgn_edit_distance(typed, known);
    if (distance > 2 && shorter >= 3 && strncmp(typed, known, shorter) == 0)
        distance = 2;
    if (distance >= *best || distance > 2 + shorter / 6 || distance >= strlen(typed))
        return false;
    *best = distance;
    return true;
}

static int fail_unknown_flag(const struct lgn_cli_command *command, const char *word)
{
    char typed[LGN_SETTING_NAME_MAX];
    const char *name = word + strspn(word, "-");
    lgn_span_copy((struct lgn_span){name, strcspn(name, "=")}, typed, sizeof typed);
    const int shown = (int)strcspn(word, "=");

    size_t best = SIZE_MAX;
    const char *nearest = lgn_cli_is_closer(typed, "help", &best) ? "help" : NULL;
    for (int i = 0; i < LGN_CLI_OPTIONS_MAX && command->options[i].name; i++)
        if (lgn_cli_is_closer(typed, command->options[i].name, &best))
            nearest = command->options[i].name;
    const struct lgn_setting *row;
    for (size_t i = 0; command->takes_settings && (row = lgn_setting_at(i)); i++)
        if (lgn_cli_is_closer(typed, row->flag, &best) || strcmp(typed, row->property) == 0)
            nearest = row->flag;
    if (nearest)
        return lgn_fail(LGN_CLI_USAGE, "unknown flag %.*s; did you mean --%s?", shown, word,
                        nearest);
    return lgn_fail(LGN_CLI_USAGE, "unknown flag %.*s", shown, word);
}

/* One --name[=value], and the words after it. */
struct flag {
    char name[LGN_SETTING_NAME_MAX];
    const char *attached;
    char ***rest;
};

static const char *take_value(struct flag *flag)
{
    const char *value = flag->attached;
    flag->attached = NULL;
    if (!value && **flag->rest && strncmp(**flag->rest, "--", 2) != 0)
        value = *(*flag->rest)++;
    return value;
}

static int take_option(struct lgn_cli_arguments *arguments, int index, struct flag *flag)
{
    const struct lgn_cli_option *option = &arguments->command->options[index];
    const char **values = arguments->values[index];
    if (!option->values) {
        values[0] = "";
        return flag->attached ? lgn_fail(LGN_CLI_USAGE, "--%s takes no value", flag->name) : 0;
    }
    const int count = strchr(option->values, ' ') ? 2 : 1;
    for (int i = 0; i < count; i++) {
        values[i] = take_value(flag);
        if (!values[i] || !*values[i])
            return lgn_fail(LGN_CLI_USAGE, "--%s needs %s", flag->name, option->values);
    }
    if (strstr(option->values, "...")) {
        if (arguments->repeat_count == LGN_CLI_REPEATS_MAX)
            return lgn_fail(LGN_CLI_USAGE, "--%s is given over %d times; join values with commas",
                            flag->name, LGN_CLI_REPEATS_MAX);
        arguments->repeats[arguments->repeat_count++] = values[0];
    }
    if (arguments->command->takes_settings && strcmp(flag->name, "config") == 0)
        return lgn_settings_add_file(&arguments->settings, values[0]);
    return 0;
}

static int add_setting(struct lgn_cli_arguments *arguments, const struct lgn_setting *row,
                       const char *value)
{
    char name[LGN_SETTING_NAME_MAX];
    lgn_format(name, sizeof name, "--%s", row->flag);
    return lgn_settings_add(&arguments->settings, name, value, LGN_FROM_FLAG, "command line");
}

static int take_setting(struct lgn_cli_arguments *arguments, const struct lgn_setting *row,
                        struct flag *flag)
{
    bool unused;
    const char *next = **flag->rest;
    if (row->kind == LGN_SETTING_BOOL && !flag->attached &&
        (!next || lgn_parse_bool(next, &unused) < 0))
        return add_setting(arguments, row, "true");
    const char *value = take_value(flag);
    char placeholder[LGN_SETTING_NAME_MAX];
    if (!value)
        return lgn_fail(LGN_CLI_USAGE, "--%s needs %s", row->flag,
                        lgn_setting_placeholder(row, placeholder));
    return add_setting(arguments, row, value);
}

static int take_flag(struct lgn_cli_arguments *arguments, const char *word, char ***rest)
{
    const struct lgn_cli_command *command = arguments->command;
    const size_t length = strcspn(word, "=");
    struct flag flag = {.attached = word[length] ? word + length + 1 : NULL, .rest = rest};
    lgn_span_copy((struct lgn_span){word + 2, length - 2}, flag.name, sizeof flag.name);

    const int index = option_index(command, flag.name);
    if (index >= 0)
        return take_option(arguments, index, &flag);
    if (!command->takes_settings)
        return fail_unknown_flag(command, word);
    const struct lgn_setting *row = lgn_setting_by_flag(flag.name);
    if (row)
        return take_setting(arguments, row, &flag);
    row = strncmp(flag.name, "no-", 3) == 0 ? lgn_setting_by_flag(flag.name + 3) : NULL;
    if (row && row->kind == LGN_SETTING_BOOL && !flag.attached)
        return add_setting(arguments, row, "false");
    return fail_unknown_flag(command, word);
}

static int take_define(struct lgn_cli_arguments *arguments, const char *word)
{
    const size_t length = strcspn(word, "=");
    if (!word[length] || length == 2)
        return lgn_fail(LGN_CLI_USAGE, "%s is not of the form -Dname=value", word);
    char name[LGN_SETTING_NAME_MAX];
    lgn_span_copy((struct lgn_span){word + 2, length - 2}, name, sizeof name);
    return lgn_settings_add(&arguments->settings, name, word + length + 1, LGN_FROM_FLAG,
                            "command line");
}

static int take_operand(struct lgn_cli_arguments *arguments, const char *word, int *count)
{
    const struct lgn_cli_command *command = arguments->command;
    if (command->takes_settings)
        return lgn_settings_add_file(&arguments->settings, word);
    if (*count == command->max_operands)
        return lgn_fail(LGN_CLI_USAGE, "unexpected argument \"%s\"", word);
    arguments->operands[(*count)++] = word;
    return 0;
}

static bool find_help(struct lgn_cli_arguments *arguments, char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++) {
        arguments->wants_all_help |= strcmp(*words, "--help-all") == 0;
        arguments->wants_help |=
            arguments->wants_all_help || strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0;
    }
    return arguments->wants_help;
}

int lgn_cli_parse(struct lgn_cli_arguments *arguments, const struct lgn_cli_command *command,
                  char **words, bool is_aeronmd)
{
    *arguments = (struct lgn_cli_arguments){.command = command, .settings.is_aeronmd = is_aeronmd};
    if (find_help(arguments, words))
        return 0;
    int count = 0, rc = 0;
    for (bool flags_ended = false; rc == 0 && *words;) {
        const char *word = *words++;
        if (flags_ended || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
            rc = take_operand(arguments, word, &count);
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else if (word[1] == '-')
            rc = take_flag(arguments, word, &words);
        else if (word[1] == 'D' && command->takes_settings)
            rc = take_define(arguments, word);
        else
            rc = fail_unknown_flag(command, word);
    }
    if (rc == 0 && count < command->min_operands)
        return lgn_fail(LGN_CLI_USAGE, "give %s, as in: %s", command->operands, command->example);
    return rc;
}

static void warn_if_mistyped_channel(const struct lgn_cli_command *command, const char *word)
{
    struct lgn_uri uri;
    if (!word || lgn_uri_parse(&uri, lgn_span_of(word)) < 0)
        return;
    for (size_t i = 0; i < uri.count; i++)
        if (lgn_channel_check_parameter(&uri, i) < 0)
            lgn_cli_say("longeron %s: warning: %s", command->name, lgn_errmsg());
}

void lgn_cli_warn_of_unknown_parameters(const struct lgn_cli_arguments *arguments)
{
    for (int i = 0; i < LGN_CLI_OPERANDS_MAX; i++)
        warn_if_mistyped_channel(arguments->command, arguments->operands[i]);
    for (int i = 0; i < LGN_CLI_OPTIONS_MAX; i++)
        warn_if_mistyped_channel(arguments->command, arguments->values[i][0]);
}

int lgn_cli_number(const char *what, const char *text, int64_t *value)
{
    if (text && (lgn_parse_integer(text, value) < 0 || *value < 0))
        return lgn_fail(LGN_CLI_USAGE, "%s is \"%s\"; give a whole number, 0 or more", what, text);
    return 0;
}

int lgn_cli_moment(const char *what, const char *text, int64_t *epoch_ms)
{
    if (!text)
        return 0;
    if (lgn_parse_time(text, lgn_epoch_ns() / LGN_MS, epoch_ms) < 0)
        return lgn_fail(LGN_CLI_USAGE, "%s: %s", what, lgn_errmsg());
    *epoch_ms = lgn_max(*epoch_ms, 1); /* To the library, 0 is no time at all. */
    return 0;
}

int lgn_cli_time_range(const struct lgn_cli_arguments *arguments, int64_t *since_epoch_ms,
                       int64_t *until_epoch_ms)
{
    const char *since = lgn_cli_option(arguments, "since");
    const char *until = lgn_cli_option(arguments, "until");
    const int rc = lgn_cli_moment("--since", since, since_epoch_ms);
    if (rc < 0 || !until)
        return rc;
    if (lgn_parse_end_time(until, since, lgn_epoch_ns() / LGN_MS, until_epoch_ms) < 0)
        return lgn_fail(LGN_CLI_USAGE, "--until: %s", lgn_errmsg());
    *until_epoch_ms = lgn_max(*until_epoch_ms, 1);
    if (since && *until_epoch_ms < *since_epoch_ms)
        return lgn_fail(LGN_CLI_USAGE, "--until is earlier than --since; swap them");
    return 0;
}

int lgn_cli_duration(const struct lgn_cli_arguments *arguments, const char *name, const char *least,
                     const char *most, int64_t *ns)
{
    const char *text = lgn_cli_option(arguments, name);
    int64_t least_ns = 0, most_ns = INT64_MAX;
    if (!text)
        return 0;
    if (lgn_parse_flag_duration(text, ns) < 0 || lgn_parse_flag_duration(least, &least_ns) < 0 ||
        (most && lgn_parse_flag_duration(most, &most_ns) < 0))
        return lgn_fail(LGN_CLI_USAGE, "--%s: %s", name, lgn_errmsg());
    if (*ns < least_ns)
        return lgn_fail(LGN_CLI_USAGE, "--%s is \"%s\"; give at least %s", name, text, least);
    if (*ns > most_ns)
        return lgn_fail(LGN_CLI_USAGE, "--%s is \"%s\"; give at most %s", name, text, most);
    return 0;
}

int lgn_cli_stream_id(const char *text, int32_t *stream_id)
{
    int64_t value;
    if (!text)
        return 0;
    if (lgn_parse_integer(text, &value) < 0 || value < INT32_MIN || value > INT32_MAX)
        return lgn_fail(LGN_CLI_USAGE,
                        "the stream id is \"%s\"; give a whole number of 32 bits, such as 1001",
                        text);
    *stream_id = (int32_t)value;
    return 0;
}

int lgn_cli_stream(const char *channel, const char *id, struct lgn_cli_stream *stream)
{
    *stream = (struct lgn_cli_stream){.channel = channel};
    if (lgn_uri_parse(&stream->uri, lgn_span_of(channel)) < 0)
        return LGN_CLI_USAGE;
    return lgn_cli_stream_id(id, &stream->id);
}

int lgn_cli_format(const struct lgn_cli_arguments *arguments, enum lgn_cli_format last,
                   enum lgn_cli_format *format)
{
    static const char *const names[] = {"lines", "binary", "raw", "json"};
    const char *name = lgn_cli_option(arguments, "format");
    for (*format = LGN_FORMAT_LINES; *format <= last; (*format)++)
        if (!name || strcmp(name, names[*format]) == 0)
            return 0;
    return lgn_fail(LGN_CLI_USAGE, "--format is \"%s\"; use %s", name,
                    last == LGN_FORMAT_BINARY ? "lines or binary" : "lines, binary, raw or json");
}
