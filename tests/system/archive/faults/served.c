#include "system/archive/faults/served.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Test programs are built one directory below the binary. */
static void find_binary(char binary[PATH_MAX])
{
    char self[PATH_MAX] = "";
    assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    assert_ok(lgn_path_join(binary, dirname(dirname(self)), "longeron"));
}

/* Its output goes to a file in memory, which unlike a pipe never fills up. */
static pid_t spawn(const char *arguments[], int *output)
{
    char binary[PATH_MAX];
    find_binary(binary);
    *output = memfd_create("output", MFD_CLOEXEC);
    assert_true(*output >= 0);
    const pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(*output, STDOUT_FILENO);
    dup2(*output, STDERR_FILENO);
    execv(binary, (char **)arguments);
    _exit(127);
}

static const char *read_output(int output, char *text, size_t capacity)
{
    struct stat file = {0};
    fstat(output, &file);
    const off_t from = lgn_max(0, file.st_size - (off_t)capacity + 1);
    text[lgn_max(0, pread(output, text, capacity - 1, from))] = '\0';
    return text;
}

void served_spawn(struct served *served)
{
    const char *arguments[24] = {
        "longeron",
        "serve",
        "--dir",
        served->aeron_dir,
        "--archive-dir",
        served->archive_dir,
        "-Daeron.archive.control.channel.enabled=false",
        "-Daeron.archive.segment.file.length=128k",
        "-Daeron.archive.low.storage.space.threshold=0",
        "-Daeron.archive.connect.timeout=30s",
        "-Daeron.timer.interval=10ms",
    };
    size_t count = 0;
    while (arguments[count])
        count++;
    memcpy((void *)(arguments + count), (const void *)served->arguments, sizeof served->arguments);
    served->pid = spawn(arguments, &served->output);
}

static bool is_ready(struct served *served)
{
    const bool has_exited = waitpid(served->pid, NULL, WNOHANG) != 0;
    read_output(served->output, served->log, sizeof served->log);
    if (has_exited)
        fail_msg("the server did not start: %s", served->log);
    return strstr(served->log, " is ready") != NULL;
}

void served_await(struct served *served)
{
    served_spawn(served);
    assert_eventually(is_ready(served));
}

void served_start(struct served *served, struct rig *rig)
{
    served_await(served);
    rig_attach(rig, served->aeron_dir);
}

static int reap(struct served *served)
{
    int status = 0;
    assert_eventually(waitpid(served->pid, &status, WNOHANG) == served->pid);
    read_output(served->output, served->log, sizeof served->log);
    close(served->output);
    return status;
}

void served_kill(struct served *served)
{
    assert_int_equal(kill(served->pid, SIGKILL), 0);
    const int status = reap(served);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        fail_msg("the server had died already: %s", served->log);
}

int served_wait(struct served *served)
{
    const int status = reap(served);
    if (!WIFEXITED(status))
        fail_msg("the server crashed: %s", served->log);
    return WEXITSTATUS(status);
}

int served_stop(struct served *served)
{
    assert_int_equal(kill(served->pid, SIGTERM), 0);
    return served_wait(served);
}

int served_run(const char *arguments[], char *text, size_t capacity)
{
    int output, status = 0;
    const pid_t pid = spawn(arguments, &output);
    assert_eventually(waitpid(pid, &status, WNOHANG) == pid);
    read_output(output, text, capacity);
    close(output);
    return status;
}

void served_verify(const struct served *served)
{
    char text[4096];
    const char *arguments[] = {"longeron", "verify", "--archive-dir", served->archive_dir, NULL};
    if (served_run(arguments, text, sizeof text) != 0)
        fail_msg("verify failed: %s", text);
}
