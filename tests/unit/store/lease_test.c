/* Owners of one directory, as if on different hosts. A file that a test makes stands for an owner
 * whose locks do not reach here. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "base/ticker.h"
#include "store/disk/lease.h"
#include "support/test.h"

#define BEAT_NS (20 * LGN_MS)
#define NEVER_NS (3600 * LGN_SECOND) /* A start that waited for one such beat would time out. */
#define STRANGER LGN_OWNERS_DIRECTORY "/1-shared-7-7-7=42@elsewhere"

static int set_up(void **state)
{
    static struct lgn_lease_config config;
    const char *path = test_disk_directory();
    config = (struct lgn_lease_config){.directory = open(path, O_RDONLY | O_DIRECTORY),
                                       .path = path,
                                       .boot_id = 1,
                                       .device = 1,
                                       .beat_ns = BEAT_NS};
    *state = &config;
    return 0;
}

static int tear_down(void **state)
{
    return close(((struct lgn_lease_config *)*state)->directory);
}

static void add_owner(const struct lgn_lease_config *config, const char *name)
{
    mkdirat(config->directory, "longeron", 0777);
    mkdirat(config->directory, LGN_OWNERS_DIRECTORY, 0777);
    assert_int_equal(close(openat(config->directory, name, O_WRONLY | O_CREAT, 0666)), 0);
}

static int visit_owners(const struct lgn_lease_config *config, bool removes)
{
    DIR *owners = fdopendir(openat(config->directory, LGN_OWNERS_DIRECTORY, O_RDONLY));
    int count = 0;
    for (const struct dirent *entry; owners && (entry = readdir(owners));)
        if (entry->d_name[0] != '.')
            count += !removes || unlinkat(dirfd(owners), entry->d_name, 0) == 0;
    if (owners)
        closedir(owners);
    return count;
}

static int count_owners(const struct lgn_lease_config *config)
{
    return visit_owners(config, false);
}

static void another_host_is_refused_until_the_owner_leaves(void **state)
{
    struct lgn_lease_config *config = *state;
    struct lgn_lease *first, *second;
    assert_ok(lgn_lease_take(&first, config));
    config->boot_id = 2;
    assert_fails(lgn_lease_take(&second, config), -EBUSY, "another Longeron");
    assert_int_equal(count_owners(config), 1);
    assert_int_equal(lgn_lease_check(first), 0);

    lgn_lease_release(first);
    config->beat_ns = NEVER_NS;
    assert_ok(lgn_lease_take(&second, config));
    lgn_lease_release(second);
    assert_int_equal(count_owners(config), 0);
}

/* Its clock is decades behind, and goes backwards. */
static void touch_stranger(void *context)
{
    static time_t seconds = 1000000;
    const struct timespec times[2] = {{0}, {--seconds, 0}};
    utimensat(((struct lgn_lease_config *)context)->directory, STRANGER, times, 0);
}

static void an_owner_is_seen_without_locks_whatever_its_clock_says(void **state)
{
    struct lgn_lease_config *config = *state;
    config->beat_ns = LGN_SECOND;
    add_owner(config, STRANGER);
    struct lgn_ticker *ticker;
    assert_ok(lgn_ticker_start(&ticker, "stranger", BEAT_NS, touch_stranger, config));
    struct lgn_lease *lease;
    const int rc = lgn_lease_take(&lease, config);
    lgn_ticker_stop(ticker);
    assert_fails(rc, -EBUSY, "42@elsewhere");
    assert_int_equal(count_owners(config), 1);
}

static void a_silent_owner_is_waited_out_and_then_so_is_its_term(void **state)
{
    struct lgn_lease_config *config = *state;
    add_owner(config, STRANGER);
    const int64_t began_ns = lgn_monotonic_ns();
    struct lgn_lease *lease;
    assert_ok(lgn_lease_take(&lease, config));
    assert_true(lgn_monotonic_ns() - began_ns >= 14 * BEAT_NS);
    assert_int_equal(faccessat(config->directory, STRANGER, F_OK, 0), -1);
    lgn_lease_release(lease);
}

static pid_t start_owner(const struct lgn_lease_config *config)
{
    const pid_t child = fork();
    if (child == 0) {
        struct lgn_lease *lease;
        if (lgn_lease_take(&lease, config) < 0)
            _exit(2);
        while (!lgn_lease_is_fresh(lease))
            lgn_sleep_ns(LGN_MS);
        raise(SIGSTOP);
        _exit(lgn_lease_check(lease) == -ENOLCK && !lgn_lease_is_fresh(lease) ? 0 : 1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, WUNTRACED), child);
    assert_true(WIFSTOPPED(status));
    return child;
}

static int end_owner(pid_t child, int signal_number)
{
    int status;
    kill(child, signal_number);
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void a_crash_delays_no_start_on_the_same_host_or_a_local_disk(void **state)
{
    struct lgn_lease_config *config = *state;
    for (int is_local = 0; is_local < 2; is_local++) {
        config->is_local = is_local;
        config->beat_ns = NEVER_NS;
        end_owner(start_owner(config), SIGKILL);
        assert_int_equal(count_owners(config), 1);
        config->boot_id += is_local;
        struct lgn_lease *lease;
        assert_ok(lgn_lease_take(&lease, config));
        assert_int_equal(count_owners(config), 1);
        lgn_lease_release(lease);
    }
}

static void a_paused_owner_keeps_the_directory_where_locks_work(void **state)
{
    struct lgn_lease_config *config = *state;
    const pid_t paused = start_owner(config);
    config->boot_id = 2;
    struct lgn_lease *lease;
    const int rc = lgn_lease_take(&lease, config);
    end_owner(paused, SIGKILL);
    assert_int_equal(rc, -EBUSY);
}

static void a_paused_owner_finds_out_that_another_has_come_and_gone(void **state)
{
    struct lgn_lease_config *config = *state;
    const pid_t paused = start_owner(config);
    visit_owners(config, true);
    add_owner(config, STRANGER); /* In its place, since its lock would be seen from here. */
    config->boot_id = 2;
    struct lgn_lease *lease;
    assert_ok(lgn_lease_take(&lease, config));
    lgn_lease_release(lease);
    assert_int_equal(end_owner(paused, SIGCONT), 0);
}

static void a_file_that_is_deleted_by_hand_is_made_again(void **state)
{
    struct lgn_lease_config *config = *state;
    config->beat_ns = LGN_SECOND / 2;
    struct lgn_lease *lease;
    assert_ok(lgn_lease_take(&lease, config));
    assert_int_equal(visit_owners(config, true), 1);
    assert_eventually(count_owners(config) == 1);
    assert_int_equal(lgn_lease_check(lease), 0);
    lgn_lease_release(lease);
}

static bool read_flag(void *flag)
{
    return *(atomic_bool *)flag;
}

static void a_lease_that_its_witness_denies_is_lost_for_good(void **state)
{
    struct lgn_lease *lease;
    atomic_bool is_ours = true;
    assert_ok(lgn_lease_take(&lease, *state));
    lgn_lease_add_witness(lease, read_flag, &is_ours);
    assert_int_equal(lgn_lease_check(lease), 0);
    is_ours = false;
    assert_eventually(lgn_lease_check(lease) == -ENOLCK);
    is_ours = true;
    assert_int_equal(lgn_lease_check(lease), -ENOLCK);
    lgn_lease_release(lease);
}

struct contender {
    struct lgn_lease_config config;
    pthread_barrier_t *start;
    pthread_t thread;
    struct lgn_lease *lease;
};

static void *contend(void *argument)
{
    struct contender *contender = argument;
    pthread_barrier_wait(contender->start);
    lgn_lease_take(&contender->lease, &contender->config);
    return NULL;
}

static void of_hosts_that_start_together_no_two_win(void **state)
{
    enum { HOSTS = 4, ROUNDS = 50 };
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, HOSTS);
    int total = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct contender hosts[HOSTS];
        for (int i = 0; i < HOSTS; i++) {
            hosts[i] =
                (struct contender){.config = *(struct lgn_lease_config *)*state, .start = &start};
            hosts[i].config.boot_id = i + 1;
            assert_ok(lgn_thread_start(&hosts[i].thread, "host", contend, &hosts[i]));
        }
        int winners = 0;
        for (int i = 0; i < HOSTS; i++) {
            pthread_join(hosts[i].thread, NULL);
            winners += hosts[i].lease != NULL;
        }
        for (int i = 0; i < HOSTS; i++)
            lgn_lease_release(hosts[i].lease);
        assert_in_range(winners, 0, 1);
        total += winners;
    }
    assert_true(total > ROUNDS / 2);
    pthread_barrier_destroy(&start);
}

#define lease_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    const struct CMUnitTest tests[] = {
        lease_test(another_host_is_refused_until_the_owner_leaves),
        lease_test(an_owner_is_seen_without_locks_whatever_its_clock_says),
        lease_test(a_silent_owner_is_waited_out_and_then_so_is_its_term),
        lease_test(a_crash_delays_no_start_on_the_same_host_or_a_local_disk),
        lease_test(a_paused_owner_keeps_the_directory_where_locks_work),
        lease_test(a_paused_owner_finds_out_that_another_has_come_and_gone),
        lease_test(a_file_that_is_deleted_by_hand_is_made_again),
        lease_test(a_lease_that_its_witness_denies_is_lost_for_good),
        lease_test(of_hosts_that_start_together_no_two_win),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
