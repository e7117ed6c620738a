/* The man page, written in roff from the command and settings tables. */
#include <stdio.h>
#include <string.h>

#include "cli/command.h"

static void put_text(const char *text)
{
    static const char special[] = "-\\'`", *const escapes[] = {"\\-", "\\e", "\\(aq", "\\(ga"};
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            printf("%s", escapes[found - special]);
        else
            putchar(*text);
    }
}

/* The mark keeps a line that begins with a dot from being a request. */
static void put_line(const char *request, const char *text)
{
    printf("%s\\&", request);
    put_text(text);
    printf("\n");
}

static void put_flag(const char *name, const char *values, const char *help)
{
    printf(".TP\n\\fB\\-\\-");
    put_text(name);
    printf("\\fR%s\\fI", values ? " " : "");
    put_text(values ? values : "");
    put_line("\\fR\n", help);
}

static void put_command(const struct lgn_cli_command *command)
{
    printf(".SS longeron ");
    put_text(command->name);
    put_line(*command->operands ? " " : "", command->operands);
    put_line("", command->summary);
    put_line("", command->details);
    for (int i = 0; i < LGN_CLI_OPTIONS_MAX && command->options[i].name; i++)
        put_flag(command->options[i].name, command->options[i].values, command->options[i].help);
    put_line(".PP\nExample:\n", command->example);
}

static void put_setting(const struct lgn_setting *row)
{
    char name[LGN_SETTING_NAME_MAX], help[1024];
    put_flag(row->flag, lgn_setting_placeholder(row, name),
             lgn_cli_setting_help(row, help, sizeof help));
    put_line(".br\n", row->property);
    put_line(".br\n", lgn_setting_variable(row, name));
}

static int run(const struct lgn_cli_arguments *arguments)
{
    const struct lgn_cli_command *const *commands = arguments->all_commands;
    printf(
        ".TH LONGERON 1 \"\" \"Longeron %s\" \"User Commands\"\n.nh\n.ad l\n"
        ".SH NAME\nlongeron \\- a message transport with a built-in recorder\n"
        ".SH SYNOPSIS\n\\fBlongeron\\fR \\fICOMMAND\\fR [\\fIARGUMENTS\\fR]\n"
        ".SH DESCRIPTION\nLongeron is an Aeron media driver and an Aeron Archive in one program, "
        "with tools to publish, subscribe, record and replay.\n"
        "Data goes to standard output, and progress and errors to standard error.\n"
        ".SH COMMANDS\n",
        LGN_VERSION);
    for (const struct lgn_cli_command *const *command = commands; *command; command++)
        put_command(*command);

    printf(".SH SETTINGS\nEach setting of \\fBserve\\fR is a flag, a property and an environment "
           "variable.\nA SIZE may end in k, m or g, and a TIME in ns, us, ms or s.\n");
    const struct lgn_setting_group *group;
    for (size_t i = 0; (group = lgn_setting_group_at(i)); i++) {
        put_line(".SS ", group->title);
        for (size_t j = 0; j < group->count; j++)
            put_setting(&group->rows[j]);
    }
    printf(
        ".SH EXIT STATUS\n0 when done, 1 after a failure or when damage is found, and 2 for wrong "
        "usage.\n");
    return 0;
}

const struct lgn_cli_command lgn_manual_command = {
    .name = "manual",
    .operands = "",
    .summary = "Print the man page.",
    .details = "It covers every command and setting.",
    .example = "longeron manual | man -l -",
    .run = run,
};
