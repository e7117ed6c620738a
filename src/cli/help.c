#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"

enum { WIDTH = 100, HELP_COLUMN = 32 };

/* Goes on from column `indent`, and wraps to it. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    printf("\n");
}

static void print_flag(const char *name, const char *values, const char *help)
{
    int column = printf("  --%s%s%s", name, values ? " " : "", values ? values : "");
    if (column + 2 > HELP_COLUMN)
        column = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(help, HELP_COLUMN);
}

const char *lgn_cli_setting_help(const struct lgn_setting *row, char *text, size_t capacity)
{
    struct lgn_server_config defaults;
    lgn_server_config_init(&defaults);
    char value[LGN_SETTING_VALUE_MAX];
    const char *initial =
        row->automatic ? row->automatic : lgn_setting_format(row, &defaults, value);
    lgn_format(text, capacity, "%s Default: %s.", row->help, *initial ? initial : "none");
    return text;
}

static void print_setting(const struct lgn_setting *row, bool with_property)
{
    char placeholder[LGN_SETTING_NAME_MAX], help[1024];
    print_flag(row->flag, lgn_setting_placeholder(row, placeholder),
               lgn_cli_setting_help(row, help, sizeof help));
    if (with_property)
        printf("%*s%s\n", HELP_COLUMN, "", row->property);
}

static void print_settings(bool all)
{
    if (!all)
        printf("\nCommon settings (--help-all shows every one):\n");
    const struct lgn_setting_group *group;
    for (size_t i = 0; (group = lgn_setting_group_at(i)); i++) {
        if (all)
            printf("\n%s:\n", group->title);
        for (size_t j = 0; j < group->count; j++)
            if (all || group->rows[j].common)
                print_setting(&group->rows[j], all);
    }
}

void lgn_cli_print_help(const struct lgn_cli_command *command, bool all)
{
    printf("Usage: longeron %s %s%s[FLAGS]\n\n%s\n\n", command->name, command->operands,
           *command->operands ? " " : "", command->summary);
    print_wrapped(command->details, 0);
    if (command->options[0].name)
        printf("\nFlags:\n");
    for (int i = 0; i < LGN_CLI_OPTIONS_MAX && command->options[i].name; i++)
        print_flag(command->options[i].name, command->options[i].values, command->options[i].help);
    if (command->takes_settings)
        print_settings(all);
    printf("\nExample:\n  %s\n", command->example);
}

void lgn_cli_print_overview(const struct lgn_cli_command *const *commands)
{
    printf("Longeron is a message transport with a built-in recorder, compatible with Aeron.\n\n"
           "Usage: longeron COMMAND [ARGUMENTS]\n\nCommands:\n");
    for (const struct lgn_cli_command *const *command = commands; *command; command++)
        printf("  %-13s%s\n", (*command)->name, (*command)->summary);
    printf("\n`longeron COMMAND --help` says more, and `longeron --version` gives the version.\n"
           "New here? Try `longeron demo`.\n");
}
