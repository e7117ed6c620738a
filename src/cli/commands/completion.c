/* The bash completion script, written from the command and settings tables. */
#include <stdio.h>

#include "cli/command.h"

/* One arm of the `case` on the command and the flag before the cursor. Flags that take a path get
 * none of their own words, and so fall back to file names. */
static void put_values(const char *command, const char *flag, const char *values)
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

static void put_command(const struct lgn_cli_command *command)
{
    const struct lgn_cli_option *const end = command->options + LGN_CLI_OPTIONS_MAX;
    const struct lgn_setting *row;
    char values[LGN_SETTING_NAME_MAX];
    for (const struct lgn_cli_option *option = command->options; option < end; option++)
        if (option->values)
            put_values(command->name, option->name, option->values);
    for (size_t i = 0; command->takes_settings && (row = lgn_setting_at(i)); i++)
        if (row->kind != LGN_SETTING_BOOL)
            put_values(command->name, row->flag, lgn_setting_placeholder(row, values));

    printf("    '%s '*) %swords='--help", command->name,
           command->takes_settings ? "compopt -o default 2>/dev/null; " : "");
    for (const struct lgn_cli_option *option = command->options; option < end; option++)
        if (option->name)
            printf(" --%s", option->name);
    for (size_t i = 0; command->takes_settings && (row = lgn_setting_at(i)); i++)
        printf(" --%s", row->flag);
    printf("' ;;\n");
}

static int run(const struct lgn_cli_arguments *arguments)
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
        put_command(*command);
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
    .run = run,
};
