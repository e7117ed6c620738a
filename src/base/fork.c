#include "base/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Opening and closing share the gate, so one that waits for a disk holds up only a fork. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t marking = PTHREAD_MUTEX_INITIALIZER;
static int *marked;
static size_t count;

static void before_fork(void)
{
    pthread_rwlock_wrlock(&gate);
}

static void in_parent(void)
{
    pthread_rwlock_unlock(&gate);
}

/* The numbers stay taken, so that a child that does use our objects harms no file of its own. */
static void in_child(void)
{
    for (size_t i = 0; i < count; i++) {
        close(marked[i]);
        const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (null >= 0 && null != marked[i]) {
            dup3(null, marked[i], O_CLOEXEC);
            close(null);
        }
    }
#ifdef __SANITIZE_THREAD__
    pthread_rwlock_unlock(&gate); /* Its model of the lock outlasts an init. */
#endif
    pthread_rwlock_init(&gate, NULL); /* Its owner's thread id is not this one's. */
}

static void install(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

void lgn_fork_hold(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    pthread_rwlock_rdlock(&gate);
}

int lgn_fork_mark(int descriptor)
{
    int code = errno;
    pthread_mutex_lock(&marking);
    int *longer = descriptor < 0 ? NULL : realloc(marked, (count + 1) * sizeof *marked);
    if (longer) {
        marked = longer;
        marked[count++] = descriptor;
    }
    pthread_mutex_unlock(&marking);
    if (!longer && descriptor >= 0) {
        close(descriptor);
        code = ENOMEM;
    }
    pthread_rwlock_unlock(&gate);
    errno = code;
    return longer ? descriptor : -1;
}

static void unmark(int descriptor)
{
    pthread_mutex_lock(&marking);
    for (size_t i = 0; i < count; i++)
        if (marked[i] == descriptor)
            marked[i] = marked[--count];
    if (count == 0) {
        free(marked);
        marked = NULL;
    }
    pthread_mutex_unlock(&marking);
}

void lgn_fork_unmark(int descriptor)
{
    lgn_fork_hold();
    unmark(descriptor);
    pthread_rwlock_unlock(&gate);
}

void lgn_close_marked(int descriptor)
{
    if (descriptor < 0)
        return;
    const int code = errno;
    lgn_fork_hold();
    unmark(descriptor);
    close(descriptor);
    pthread_rwlock_unlock(&gate);
    errno = code;
}
