/* Picks the command, runs it, and turns its result into a message and an exit status. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log_writer.h"
#include "cli/command.h"
#include "cli/io/output.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

enum { STATUS_DONE, STATUS_FAILED, STATUS_USAGE };

static const struct lgn_cli_command *const commands[] = {
    &lgn_demo_command,         &lgn_serve_command,
    &lgn_pub_command,          &lgn_sub_command,
    &lgn_record_command,       &lgn_list_command,
    &lgn_gaps_command,         &lgn_replay_command,
    &lgn_replicate_command,    &lgn_backup_command,
    &lgn_restore_command,      &lgn_thaw_command,
    &lgn_role_command,         &lgn_promote_command,
    &lgn_drop_standby_command, &lgn_truncate_command,
    &lgn_purge_command,        &lgn_verify_command,
    &lgn_stat_command,         &lgn_errors_command,
    &lgn_top_command,          &lgn_doctor_command,
    &lgn_bench_command,        &lgn_add_user_command,
    &lgn_remove_user_command,  &lgn_manual_command,
    &lgn_completion_command,   NULL,
};

static int find_command(const char *name, const struct lgn_cli_command **found)
{
    size_t best = SIZE_MAX;
    const char *nearest = NULL;
    for (const struct lgn_cli_command *const *command = commands; *command; command++) {
        if (strcmp(name, (*command)->name) == 0) {
            *found = *command;
            return 0;
        }
        if (lgn_cli_is_closer(name, (*command)->name, &best))
            nearest = (*command)->name;
    }
    if (nearest)
        return lgn_fail(LGN_CLI_USAGE, "unknown command \"%s\"; did you mean %s?", name, nearest);
    if (name[0] == '-')
        return lgn_fail(LGN_CLI_USAGE, "give a command first, then flags such as %s", name);
    return lgn_fail(LGN_CLI_USAGE, "unknown command \"%s\"", name);
}

static int run(const struct lgn_cli_command *command, char **words, bool is_aeronmd)
{
    struct lgn_cli_arguments arguments;
    int rc = lgn_cli_parse(&arguments, command, words, is_aeronmd);
    arguments.all_commands = commands;
    if (rc == 0 && is_aeronmd)
        rc = lgn_settings_add(&arguments.settings, "--only", "driver", LGN_FROM_FLAG, "aeronmd");
    if (rc == 0 && arguments.wants_help) {
        lgn_cli_print_help(command, arguments.wants_all_help);
    } else if (rc == 0) {
        lgn_cli_warn_of_unknown_parameters(&arguments);
        rc = command->run(&arguments);
    }
    lgn_settings_free(&arguments.settings);
    return rc;
}

static int dispatch(const char *program, char **words, const struct lgn_cli_command **command)
{
    const bool is_aeronmd = strcmp(basename(program), "aeronmd") == 0;
    if (*words && lgn_is_one_of(*words, is_aeronmd ? "--version -v" : "--version -v version")) {
        printf("longeron %s\n", lgn_version());
        return 0;
    }
    if (is_aeronmd) {
        lgn_log_writer_use_standard_output();
        *command = &lgn_serve_command;
        return run(*command, words, true);
    }
    const bool wants_help = *words && lgn_is_one_of(*words, "--help -h help");
    words += wants_help;
    if (!*words) {
        lgn_cli_print_overview(commands);
        return wants_help ? 0 : lgn_fail(LGN_CLI_USAGE, "give a command");
    }
    const int rc = find_command(*words, command);
    if (rc < 0)
        return rc;
    return run(*command, wants_help ? (char *[]){"--help", NULL} : words + 1, false);
}

static int finish_output(void)
{
    errno = EIO; /* For an earlier failure, whose cause is lost. */
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE || lgn_cli_is_reader_gone())
        return 0;
    return lgn_fail(lgn_errno(), "cannot write to standard output: %s", strerror(errno));
}

/* Otherwise the first file opened would take the place of a closed stream, and be written over. */
static void open_standard_streams(void)
{
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDWR);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

int main(int count, char **words)
{
    if (count < 1)
        return STATUS_USAGE;
    open_standard_streams();
    lgn_cli_catch_signals();
    const struct lgn_cli_command *command = NULL;
    int rc = dispatch(words[0], words + 1, &command);
    lgn_cli_clear_progress();
    if (ferror(stdout) && lgn_cli_is_interrupted())
        lgn_cli_die_by_signal(); /* Its reader has stalled, so flushing would block. */
    if (rc >= 0)
        rc = finish_output();
    else
        (void)fflush(stdout);

    if (rc >= 0 || rc == LGN_CLI_READER_GONE)
        return STATUS_DONE;
    if (rc == LGN_CLI_INTERRUPTED)
        lgn_cli_die_by_signal();
    if (rc == LGN_CLI_INTERRUPTED || rc == LGN_CLI_FAILED)
        return STATUS_FAILED;
    const char *space = command ? " " : "", *name = command ? command->name : "";
    lgn_cli_say("longeron%s%s: %s", space, name, lgn_errmsg());
    if (rc != LGN_CLI_USAGE)
        return STATUS_FAILED;
    lgn_cli_say("See `longeron%s%s --help`.", space, name);
    return STATUS_USAGE;
}
