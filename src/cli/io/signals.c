#include "cli/io/signals.h"

#include <signal.h>

#include "cli/command.h"

static volatile sig_atomic_t caught;
static atomic_bool is_interrupted;

static void on_signal(int number)
{
    caught = number;
    atomic_store(&is_interrupted, true);
}

void lgn_cli_catch_signals(void)
{
    const struct sigaction note = {.sa_handler = on_signal}, ignore = {.sa_handler = SIG_IGN};
    struct sigaction hangup;
    sigaction(SIGINT, &note, NULL);
    sigaction(SIGTERM, &note, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* As under nohup. */
        sigaction(SIGHUP, &note, NULL);
    sigaction(SIGPIPE, &ignore, NULL);
    sigaction(SIGXFSZ, &ignore, NULL); /* A limit on file size then fails one write. */
}

bool lgn_cli_is_interrupted(void)
{
    return caught != 0;
}

const atomic_bool *lgn_cli_interruption(void)
{
    return &is_interrupted;
}

int lgn_cli_pause(int64_t duration_ns)
{
    if (!caught)
        lgn_sleep_ns(duration_ns);
    return caught ? LGN_CLI_INTERRUPTED : 0;
}

void lgn_cli_die_by_signal(void)
{
    const int number = caught;
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    (void)raise(number);
}
