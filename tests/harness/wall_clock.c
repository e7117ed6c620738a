/* Preloaded, it puts one process's wall clock out by the milliseconds in $WALL_CLOCK_ERROR. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const _Atomic int64_t *error_ms;

__attribute__((constructor)) static void map_error(void)
{
    const char *path = getenv("WALL_CLOCK_ERROR");
    const int file = path ? open(path, O_RDONLY) : -1;
    void *bytes = mmap(NULL, sizeof *error_ms, PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED)
        abort();
    close(file);
    error_ms = bytes;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t id, struct timespec *time)
{
    const int rc = (int)syscall(SYS_clock_gettime, id, time);
    if (rc == 0 && id == CLOCK_REALTIME && error_ms) {
        const int64_t ns = time->tv_sec * 1000000000 + time->tv_nsec + *error_ms * 1000000;
        *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    }
    return rc;
}
