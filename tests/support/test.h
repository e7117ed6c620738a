/* What every C test includes: cmocka, and helpers for results, waiting and scratch space. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"

/* Generous, since it is only ever reached by a failing test. */
#define TEST_TIMEOUT_NS (30 * LGN_SECOND)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, lgn_errmsg());                                               \
    } while (0)

/* Checks the result, and that the message mentions `words`. */
#define assert_fails(call, code, words)                                                            \
    do {                                                                                           \
        assert_int_equal(call, code);                                                              \
        assert_mentions(lgn_errmsg(), words);                                                      \
    } while (0)

#define assert_mentions(text, words)                                                               \
    do {                                                                                           \
        if (!strstr(text, words))                                                                  \
            fail_msg("\"%s\" does not mention \"%s\"", text, words);                               \
    } while (0)

/* Evaluates `condition` again and again until it holds. */
#define assert_eventually(condition)                                                               \
    do {                                                                                           \
        const int64_t began_ns = lgn_monotonic_ns();                                               \
        while (!(condition))                                                                       \
            if (!test_keep_waiting(began_ns))                                                      \
                fail_msg("timed out waiting for %s", #condition);                                  \
    } while (0)

/* Lets other threads run. False once the wait that began then has lasted too long. */
bool test_keep_waiting(int64_t began_ns);

/* The number in an environment variable, if that is set. */
int64_t test_setting(const char *variable, int64_t otherwise);

/* Each makes a new, empty directory that is removed when the program exits. */
const char *test_disk_directory(void);
const char *test_memory_directory(void);

/* Writes a file under `root`, and makes the directories on the way. */
void test_put_text(const char *root, const char *name, const char *text);

/* A UDP port on loopback that is free, and that no other test program will be given. */
int test_free_port(void);
