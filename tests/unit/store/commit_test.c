/* The choice between sleeping through a commit and polling for it, and both on a real disk. */
#include "store/disk/commit.h"

#include <fcntl.h>
#include <stdalign.h>
#include <unistd.h>

#include "support/test.h"

enum { COMMITS = 100000, PAGE = 4096 };

/* Returns the mean time of a commit. */
static int64_t commit_many(struct lgn_commit_times *times, int64_t sleeping_ns, int64_t polling_ns,
                           int *polls)
{
    int64_t total_ns = 0;
    *polls = 0;
    for (int i = 0; i < COMMITS; i++) {
        const bool is_polled = lgn_commit_should_poll(times);
        lgn_commit_note(times, is_polled, is_polled ? polling_ns : sleeping_ns);
        total_ns += is_polled ? polling_ns : sleeping_ns;
        *polls += is_polled;
    }
    return total_ns / COMMITS;
}

static void the_faster_way_is_used_as_things_change(void **state)
{
    struct lgn_commit_times times = {0};
    int polls = 0;
    for (int turn = 0; turn < 2; turn++) {
        assert_in_range(commit_many(&times, 100 * LGN_US, 70 * LGN_US, &polls), 70 * LGN_US,
                        85 * LGN_US);
        /* A program spins on the core that finishes the writes. Few may wait for it. */
        assert_in_range(commit_many(&times, 100 * LGN_US, 4 * LGN_MS, &polls), 100 * LGN_US,
                        101 * LGN_US);
        assert_in_range(polls, 1, COMMITS / 10000);
    }
}

static void a_slow_disk_is_never_polled(void **state)
{
    int polls = 0;
    commit_many(&(struct lgn_commit_times){0}, LGN_MS, LGN_MS - 50 * LGN_US, &polls);
    assert_int_equal(polls, 0);
}

static void either_way_writes_the_bytes_or_gives_the_failure(void **state)
{
    static alignas(PAGE) char bytes[PAGE], back[PAGE];
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, test_disk_directory(), "journal"));
    const int fd = open(path, O_RDWR | O_CREAT, 0600), read_only = open(path, O_RDONLY);
    (void)fcntl(fd, F_SETFL, O_DIRECT);
    struct lgn_committer committer = {0};
    const struct iovec all = {bytes, PAGE};
    if (pwritev2(fd, &all, 1, 0, RWF_DSYNC) < 0 && errno == EOPNOTSUPP)
        skip(); /* An emulator lacks the call. */
    for (int64_t polls = 0; polls <= 1; polls++) {
        const struct lgn_commit_times times = {{2, polls ? 1 : 3}, LGN_SECOND};
        memset(bytes, 'a' + (int)polls, PAGE);
        committer.times = times;
        assert_int_equal(lgn_committer_write(&committer, fd, &all, polls * PAGE), PAGE);
        assert_int_equal(committer.context != 0 || committer.cannot_poll, polls);
        assert_int_equal(pread(read_only, back, PAGE, polls * PAGE), PAGE);
        assert_memory_equal(back, bytes, PAGE);
        committer.times = times;
        assert_int_equal(lgn_committer_write(&committer, read_only, &all, 0), -EBADF);
    }
    lgn_committer_close(&committer);
    close(fd);
    close(read_only);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_faster_way_is_used_as_things_change),
        cmocka_unit_test(a_slow_disk_is_never_polled),
        cmocka_unit_test(either_way_writes_the_bytes_or_gives_the_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
