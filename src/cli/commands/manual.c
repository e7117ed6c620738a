/* The man page, in roff, and the bash completion script. Both are written from the command and
 * settings tables. */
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

static int print_manual(const struct lgn_cli_arguments *arguments)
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
    .run = print_manual,
};

/* ---- Completion ---- */

/* One arm of the `case` on the command and the flag before the cursor. Flags that take a path get
 * none of their own words, and so fall back to file names. */
static void complete_values(const char *command, const char *flag, const char *values)
{
    printf("    '%s --%s') ", command, flag);
    if (strcmp(values, "DIR") == 0 || strcmp(values, "FILE") == 0) {
        printf("compopt -o default 2>/dev/null; return ;;\n");
        return;
    }
    printf("words='");
    for (const char *letter = (strchr(values, '|') && !strstr(values, "TIME")) ? values : "";
         *letter; letter++)
        putchar(*letter == '|' ? ' ' : *letter);
    printf("' ;;\n");
}

static void complete_command(const struct lgn_cli_command *command)
{
    const struct lgn_cli_option *const end = command->options + LGN_CLI_OPTIONS_MAX;
    const struct lgn_setting *row;
    char values[LGN_SETTING_NAME_MAX];
    for (const struct lgn_cli_option *option = command->options; option < end; option++)
        if (option->values)
            complete_values(command->name, option->name, option->values);
    for (size_t i = 0; command->takes_settings && (row = lgn_setting_at(i)); i++)
        if (row->kind != LGN_SETTING_BOOL)
            complete_values(command->name, row->flag, lgn_setting_placeholder(row, values));

    printf("    '%s '*) %swords='--help", command->name,
           command->takes_settings ? "compopt -o default 2>/dev/null; " : "");
    for (const struct lgn_cli_option *option = command->options; option < end; option++)
        if (option->name)
            printf(" --%s", option->name);
    for (size_t i = 0; command->takes_settings && (row = lgn_setting_at(i)); i++)
        printf(" --%s", row->flag);
    printf("' ;;\n");
}

static int print_completion(const struct lgn_cli_arguments *arguments)
{
    const struct lgn_cli_command *const *commands = arguments->all_commands;
    printf(
        "# shellcheck shell=bash\n"
        "_longeron() {\n"
        "    local words='' typed=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}\n"
        "    local command=${COMP_WORDS[1]}\n"
        "    ((COMP_CWORD == 1)) && command=help\n"
        "    COMPREPLY=()\n"
        "    case \"$command $before\" in\n"
        "    'help '*) words='");
    for (const struct lgn_cli_command *const *command = commands; *command; command++)
        printf("%s ", (*command)->name);
    printf("help' ;;\n");
    for (const struct lgn_cli_command *const *command = commands; *command; command++)
        complete_command(*command);
    printf("    esac\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$typed\")\n"
           "}\n"
           "complete -F _longeron longeron\n");
    return 0;
}

const struct lgn_cli_command lgn_completion_command = {
    .name = "completion",
    .operands = "",
    .summary = "Print the script that completes commands and flags in bash.",
    .details = "An installed Longeron has it in place already.",
    .example = "source <(longeron completion)",
    .run = print_completion,
};
