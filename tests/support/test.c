#include "support/test.h"

#include <libgen.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/list.h"
#include "base/parse.h"
#include "base/random.h"
#include "base/text.h"

static struct lgn_list directories;
static pid_t directory_owner;

bool test_keep_waiting(int64_t began_ns)
{
    const int64_t waited_ns = lgn_monotonic_ns() - began_ns;
    if (waited_ns < LGN_MS)
        sched_yield();
    else
        lgn_sleep_ns(lgn_min(waited_ns / 8, LGN_MS));
    return waited_ns < TEST_TIMEOUT_NS;
}

int64_t test_setting(const char *variable, int64_t otherwise)
{
    const char *text = getenv(variable);
    int64_t value = otherwise;
    if (text)
        assert_ok(lgn_parse_integer(text, &value));
    return value;
}

static void remove_directories(void)
{
    char *path;
    LGN_LIST_EACH (path, &directories) {
        if (getpid() == directory_owner) /* Not in a forked child. */
            lgn_remove_tree(path);
        free(path);
    }
    lgn_list_free(&directories);
}

static const char *make_directory(const char *parent)
{
    if (directory_owner == 0) {
        directory_owner = getpid();
        assert_int_equal(atexit(remove_directories), 0);
    }
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, parent, "longeron-test-XXXXXX"));
    assert_non_null(mkdtemp(path));
    char *kept = strdup(path);
    assert_ok(lgn_list_push(&directories, kept));
    return kept;
}

const char *test_disk_directory(void)
{
    const char *parent = getenv("TMPDIR");
    return make_directory(parent ? parent : "/tmp");
}

const char *test_memory_directory(void)
{
    return make_directory("/dev/shm");
}

/* Test programs run side by side, so each marks its ports with an abstract socket until it exits.
 */
static bool reserve_port(int port)
{
    struct sockaddr_un mark = {.sun_family = AF_UNIX};
    lgn_format(mark.sun_path + 1, sizeof mark.sun_path - 1, "longeron-test-port-%d", port);
    const socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(mark.sun_path + 1);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&mark, length) == 0)
        return true;
    close(fd);
    return false;
}

static bool is_free(int port)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    const bool bound = bind(fd, (const struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return bound;
}

int test_free_port(void)
{
    struct lgn_random random = {lgn_random_seed()};
    for (;;) {
        /* Below the range from which the kernel picks for port 0. */
        const int port = 10000 + (int)lgn_random_below(&random, 20000);
        if (reserve_port(port) && is_free(port))
            return port;
    }
}

void test_put_text(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX], directory[PATH_MAX];
    assert_ok(lgn_path_join(path, root, name));
    memcpy(directory, path, sizeof path);
    assert_ok(lgn_make_directories(dirname(directory)));
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}
