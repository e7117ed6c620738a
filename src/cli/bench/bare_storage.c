/* What memory, the page cache and the disk can do. Each file is nameless, so none is left behind.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "cli/bench/bench.h"

enum { PAGE = 4096, CHUNK = 1024 * 1024, SYNCED_CHUNK = 16 * CHUNK, FILE_MAX = 128 * CHUNK };

/* Like a log buffer, it is too long for the processor's caches. */
enum { COPY_LENGTH = 64 * CHUNK };

struct file {
    const struct lgn_bench *bench;
    int fd;
    int64_t length;
    char *buffer; /* SYNCED_CHUNK random bytes, which no file system can compress. */
};

int lgn_bench_fail_on_disk(const struct lgn_bench *bench)
{
    return lgn_fail(lgn_errno(), "cannot use a file in %s: %s; name another with --disk",
                    bench->disk, strerror(errno));
}

int lgn_bench_open_file(const struct lgn_bench *bench)
{
    char path[PATH_MAX];
    int rc = lgn_path_join(path, bench->disk, "longeron-bench-XXXXXX");
    if (rc < 0)
        return rc;
    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0 && unlink(path) == 0)
        return fd;
    rc = lgn_bench_fail_on_disk(bench);
    if (fd >= 0)
        close(fd);
    return rc;
}

static char *new_buffer(void)
{
    char *buffer = aligned_alloc(PAGE, SYNCED_CHUNK);
    struct lgn_random random = {1};
    for (size_t i = 0; buffer && i < SYNCED_CHUNK; i += sizeof(int64_t))
        lgn_put_i64(buffer + i, (int64_t)lgn_random_next(&random));
    return buffer;
}

/* Close the file whatever the result. */
static int open_file(struct file *file, const struct lgn_bench *bench)
{
    *file = (struct file){
        bench, -1, lgn_align_down(lgn_min(bench->max_bytes, FILE_MAX), SYNCED_CHUNK), new_buffer()};
    file->fd = file->buffer ? lgn_bench_open_file(bench) : lgn_fail_no_memory();
    return (int)lgn_min(file->fd, 0);
}

static int close_file(const struct file *file, int result)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->buffer);
    return result;
}

static int write_at(const struct file *file, int64_t offset, size_t length, bool syncs)
{
    errno = ENOSPC; /* What a short write means. */
    if (pwrite(file->fd, file->buffer, length, offset) != (ssize_t)length ||
        (syncs && fdatasync(file->fd) < 0))
        return lgn_bench_fail_on_disk(file->bench);
    return 0;
}

/* Writes the file anew, into blocks that are allocated first where that can be done. */
static int fill(const struct file *file, size_t chunk, bool syncs, double *rate)
{
    if (ftruncate(file->fd, 0) < 0)
        return lgn_bench_fail_on_disk(file->bench);
    (void)fallocate(file->fd, 0, 0, file->length);
    const int64_t began_ns = lgn_monotonic_ns();
    int rc = 0;
    for (int64_t offset = 0; rc == 0 && offset < file->length; offset += (int64_t)chunk)
        rc = write_at(file, offset, chunk, syncs);
    *rate = lgn_bench_rate(file->length, began_ns);
    return rc;
}

static int write_pass(const struct file *file, double *rate)
{
    return fill(file, CHUNK, false, rate);
}

static int synced_pass(const struct file *file, double *rate)
{
    return fill(file, SYNCED_CHUNK, true, rate);
}

static int read_pass(const struct file *file, double *rate)
{
    const int64_t began_ns = lgn_monotonic_ns();
    for (int64_t offset = 0; offset < file->length; offset += CHUNK / 4)
        if (pread(file->fd, file->buffer, CHUNK / 4, offset) < 0)
            return lgn_bench_fail_on_disk(file->bench);
    *rate = lgn_bench_rate(file->length, began_ns);
    return 0;
}

static int copy_pass(const struct file *file, double *rate)
{
    const int64_t began_ns = lgn_monotonic_ns();
    memcpy(file->buffer, file->buffer + COPY_LENGTH, COPY_LENGTH);
    __asm__ volatile("" : : "r"(file->buffer) : "memory"); /* Or the unread copy is left out. */
    *rate = lgn_bench_rate(COPY_LENGTH, began_ns);
    return 0;
}

/* A limit is the best that was seen: the first pass may pay for memory that was never touched. */
static int raise_to_best(const struct file *file, int (*pass)(const struct file *, double *),
                         int64_t duration_ns, double *best)
{
    const int64_t end_ns = lgn_monotonic_ns() + duration_ns;
    int rc = 0;
    do {
        double rate = 0;
        rc = pass(file, &rate);
        *best = rate > *best ? rate : *best;
    } while (rc == 0 && lgn_monotonic_ns() < end_ns);
    return rc;
}

/* False where the file system has no direct I/O. */
static bool bypass_cache(const struct file *file)
{
    if (fcntl(file->fd, F_SETFL, O_DIRECT) == 0 && pwrite(file->fd, file->buffer, PAGE, 0) == PAGE)
        return true;
    (void)fcntl(file->fd, F_SETFL, 0);
    return false;
}

int lgn_bench_bare_copy(struct lgn_bench *bench, double *result)
{
    const struct file memory = {.fd = -1, .buffer = malloc(2 * (size_t)COPY_LENGTH)};
    *result = 0;
    if (!memory.buffer)
        return lgn_fail_no_memory();
    memset(memory.buffer, 1, 2 * (size_t)COPY_LENGTH);
    return close_file(&memory, raise_to_best(&memory, copy_pass, bench->duration_ns / 4, result));
}

int lgn_bench_bare_write(struct lgn_bench *bench, double *result)
{
    struct file file;
    const int rc = open_file(&file, bench);
    *result = 0;
    return close_file(&file,
                      rc < 0 ? rc : raise_to_best(&file, write_pass, bench->duration_ns, result));
}

int lgn_bench_bare_read(struct lgn_bench *bench, double *result)
{
    struct file file;
    int rc = open_file(&file, bench);
    if (rc == 0)
        rc = write_pass(&file, result);
    *result = 0;
    return close_file(
        &file, rc < 0 ? rc : raise_to_best(&file, read_pass, bench->duration_ns / 2, result));
}

int lgn_bench_bare_synced_write(struct lgn_bench *bench, double *result)
{
    struct file file;
    int rc = open_file(&file, bench);
    *result = 0;
    if (rc == 0)
        rc = raise_to_best(&file, synced_pass, bench->duration_ns / 2, result);
    if (rc == 0 && bypass_cache(&file))
        rc = raise_to_best(&file, synced_pass, bench->duration_ns / 2, result);
    return close_file(&file, rc);
}

static int overwrite_and_sync(void *file)
{
    return write_at(file, 0, PAGE, true);
}

int lgn_bench_bare_sync(struct lgn_bench *bench, double *result)
{
    struct file file;
    const int rc = open_file(&file, bench);
    if (rc < 0)
        return close_file(&file, rc);
    bypass_cache(&file);
    return close_file(&file, lgn_bench_time(bench, overwrite_and_sync, &file, result));
}
