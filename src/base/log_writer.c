#include "base/log_writer.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/bits.h"
#include "base/clock.h"
#include "base/thread.h"

/* Some 50,000 lines, so that a burst of deletions outruns no reader that is reading. */
#define QUEUE_MAX (8 * LGN_MIB)

/* How long a stop waits: for each line, and for them all. */
#define STALL_NS (3 * LGN_SECOND)
#define FLUSH_NS (10 * LGN_SECOND)

struct line {
    struct line *next;
    int fd;
    size_t length;
    char text[];
};

/* The mutex is never held during a write. */
static struct writer {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    void (*log_dropped)(int64_t count);
    int users;
    bool is_running, is_busy, is_given_up;
    struct line *first, *last;
    int64_t queued_bytes, dropped, written;
} writer = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* Keeps one stop's join apart from the next start. */
static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;

static int routine_fd = STDERR_FILENO;

void lgn_log_writer_use_standard_output(void)
{
    routine_fd = STDOUT_FILENO;
}

/* Not through stdio, whose lock exit() would wait for. */
static void write_out(int fd, const char *text, size_t length)
{
    for (size_t done = 0; done <= length;) {
        const struct iovec parts[] = {{(char *)text + done, length - done}, {"\n", 1}};
        const ssize_t count = writev(fd, parts, LGN_COUNT_OF(parts));
        if (count > 0)
            done += (size_t)count;
        else if (count < 0 && errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (count == 0 || errno != EINTR)
            return;
    }
}

/* Lines are refused from the first drop until this is said, so it stands where they are missing. */
static void say_dropped(void)
{
    const int64_t dropped = writer.dropped;
    writer.dropped = 0;
    pthread_mutex_unlock(&writer.mutex);
    writer.log_dropped(dropped);
    pthread_mutex_lock(&writer.mutex);
}

static void write_first(void)
{
    struct line *line = writer.first;
    writer.first = line->next;
    writer.queued_bytes -= (int64_t)line->length;
    pthread_mutex_unlock(&writer.mutex);
    write_out(line->fd, line->text, line->length);
    free(line);
    pthread_mutex_lock(&writer.mutex);
    writer.written++;
    writer.is_given_up = false;
}

static void *run(void *unused)
{
    pthread_mutex_lock(&writer.mutex);
    while (writer.is_running) {
        writer.is_busy = writer.first || writer.dropped > 0;
        pthread_cond_broadcast(&writer.changed);
        if (!writer.is_busy)
            pthread_cond_wait(&writer.changed, &writer.mutex);
        else if (writer.dropped > 0 && writer.queued_bytes <= QUEUE_MAX / 2)
            say_dropped();
        else
            write_first();
    }
    pthread_mutex_unlock(&writer.mutex);
    return unused;
}

static void enqueue(int fd, const char *text, size_t length)
{
    const bool has_room = writer.dropped == 0 && writer.queued_bytes + (int64_t)length <= QUEUE_MAX;
    struct line *line = has_room ? malloc(sizeof *line + length) : NULL;
    if (line) {
        *line = (struct line){.fd = fd, .length = length};
        memcpy(line->text, text, length);
        *(writer.first ? &writer.last->next : &writer.first) = line;
        writer.last = line;
        writer.queued_bytes += (int64_t)length;
    } else {
        writer.dropped++;
    }
    writer.is_busy = true;
    pthread_cond_broadcast(&writer.changed);
}

void lgn_log_write_line(const char *line, bool is_failure)
{
    const int fd = is_failure ? STDERR_FILENO : routine_fd;
    pthread_mutex_lock(&writer.mutex);
    const bool is_queued = writer.is_running;
    if (is_queued)
        enqueue(fd, line, strlen(line));
    pthread_mutex_unlock(&writer.mutex);
    if (!is_queued)
        write_out(fd, line, strlen(line));
}

static void await_written(void)
{
    const int64_t end_ns = lgn_monotonic_ns() + FLUSH_NS;
    for (int64_t seen = -1, due_ns = 0; writer.is_busy && !writer.is_given_up;) {
        if (seen != writer.written)
            due_ns = lgn_min(lgn_monotonic_ns() + STALL_NS, end_ns);
        seen = writer.written;
        const struct timespec due = {due_ns / LGN_SECOND, due_ns % LGN_SECOND};
        if (pthread_cond_clockwait(&writer.changed, &writer.mutex, CLOCK_MONOTONIC, &due) != 0)
            writer.is_given_up = true;
    }
}

/* For a program that exits without stopping its server. */
static void flush_at_exit(void)
{
    pthread_mutex_lock(&writer.mutex);
    await_written();
    pthread_mutex_unlock(&writer.mutex);
}

/* The child has no thread, and the queued lines are its parent's to write. */
static void forget_in_child(void)
{
    writer =
        (struct writer){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    pthread_mutex_init(&lifecycle, NULL);
}

static void install_handlers(void)
{
    (void)atexit(flush_at_exit);
    (void)pthread_atfork(NULL, NULL, forget_in_child);
}

int lgn_log_writer_start(void (*log_dropped)(int64_t count))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    pthread_mutex_lock(&lifecycle);
    pthread_mutex_lock(&writer.mutex);
    if (!writer.is_running)
        writer.log_dropped = log_dropped;
    const int rc = writer.is_running ? 0 : lgn_thread_start(&writer.thread, "log", run, NULL);
    writer.is_running = rc == 0;
    writer.users += rc == 0;
    pthread_mutex_unlock(&writer.mutex);
    pthread_mutex_unlock(&lifecycle);
    return rc;
}

/* A thread that is stuck in a write stays, so that later lines do not block their callers. */
void lgn_log_writer_stop(void)
{
    pthread_mutex_lock(&lifecycle);
    pthread_mutex_lock(&writer.mutex);
    await_written();
    LGN_ASSERT(writer.users > 0);
    const bool ends = --writer.users == 0 && !writer.is_busy;
    if (ends)
        writer.is_running = false;
    pthread_cond_broadcast(&writer.changed);
    pthread_mutex_unlock(&writer.mutex);
    if (ends)
        pthread_join(writer.thread, NULL);
    pthread_mutex_unlock(&lifecycle);
}
