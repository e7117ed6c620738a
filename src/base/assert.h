/* Checks of what the code takes for granted. A broken one names itself and aborts.
 *
 * LGN_CHECK is in every build, for what would otherwise put wrong bytes on disk. The others are
 * only in builds with LONGERON_ASSERTS, as the tests' are, so their arguments must have no effects.
 */
#pragma once

_Noreturn void lgn_check_failed(const char *condition, const char *file, int line);

#define LGN_CHECK(condition)                                                                       \
    (__builtin_expect(!!(condition), 1) ? (void)0                                                  \
                                        : lgn_check_failed(#condition, __FILE__, __LINE__))

/* Whose turn a thread is taking. Agents that share a thread still own their state apart. */
enum lgn_thread_role {
    LGN_DRIVER_CONDUCTOR_THREAD = 1,
    LGN_SENDER_THREAD = 2,
    LGN_RECEIVER_THREAD = 4,
    LGN_ARCHIVE_CONDUCTOR_THREAD = 8,
    LGN_RECORDER_THREAD = 16,
    LGN_REPLAYER_THREAD = 32,
    LGN_WORKER_THREAD = 64,
};

#ifdef LONGERON_ASSERTS

/* 0 in a program's own threads, which open and close everything while no agent runs. */
extern _Thread_local int lgn_thread_role;

static inline void lgn_restore_role(const int *before)
{
    lgn_thread_role = *before;
}

#define LGN_ASSERT(condition) LGN_CHECK(condition)

/* Takes a role until the end of the block. */
#define LGN_RUN_AS(role)                                                                           \
    __attribute__((cleanup(lgn_restore_role), unused)) const int role_before = lgn_thread_role;    \
    lgn_thread_role = (int)(role)

#define LGN_ASSERT_THREAD(roles) LGN_CHECK((lgn_thread_role & ~(int)(roles)) == 0)

#else

#define LGN_ASSERT(condition) ((void)(0 && (condition)))
#define LGN_RUN_AS(role) ((void)(role))
#define LGN_ASSERT_THREAD(roles) ((void)(roles))

#endif
