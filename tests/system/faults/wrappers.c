/* The calls that the injector can fail, each with the error that it is likeliest to give. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "system/faults/injector.h"

/* The linker fixes these names, and the macro's arguments are types and lists. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define FALLIBLE(name, type, failure, code, parameters, ...)                                       \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (!injector_strikes(#name))                                                              \
            return __real_##name(__VA_ARGS__);                                                     \
        errno = code;                                                                              \
        return failure;                                                                            \
    }

// clang-format off
FALLIBLE(malloc, void *, NULL, ENOMEM, (size_t a), a)
FALLIBLE(calloc, void *, NULL, ENOMEM, (size_t a, size_t b), a, b)
FALLIBLE(realloc, void *, NULL, ENOMEM, (void *a, size_t b), a, b)
FALLIBLE(reallocarray, void *, NULL, ENOMEM, (void *a, size_t b, size_t c), a, b, c)
FALLIBLE(aligned_alloc, void *, NULL, ENOMEM, (size_t a, size_t b), a, b)
FALLIBLE(strdup, char *, NULL, ENOMEM, (const char *a), a)
FALLIBLE(mmap, void *, MAP_FAILED, ENOMEM,
         (void *a, size_t b, int c, int d, int e, off_t f), a, b, c, d, e, f)
FALLIBLE(madvise, int, -1, ENOMEM, (void *a, size_t b, int c), a, b, c)
FALLIBLE(pthread_create, int, EAGAIN, EAGAIN,
         (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), a, b, c, d)
FALLIBLE(sched_getaffinity, int, -1, EINVAL, (pid_t a, size_t b, cpu_set_t *c), a, b, c)
FALLIBLE(getrandom, ssize_t, -1, ENOSYS, (void *a, size_t b, unsigned c), a, b, c)
FALLIBLE(eventfd, int, -1, EMFILE, (unsigned a, int b), a, b)

FALLIBLE(fopen, FILE *, NULL, EMFILE, (const char *a, const char *b), a, b)
FALLIBLE(opendir, DIR *, NULL, EMFILE, (const char *a), a)
FALLIBLE(fdopendir, DIR *, NULL, ENOMEM, (int a), a)
FALLIBLE(mkdir, int, -1, ENOSPC, (const char *a, mode_t b), a, b)
FALLIBLE(mkdirat, int, -1, ENOSPC, (int a, const char *b, mode_t c), a, b, c)
FALLIBLE(mkfifo, int, -1, ENOSPC, (const char *a, mode_t b), a, b)
FALLIBLE(rename, int, -1, ENOSPC, (const char *a, const char *b), a, b)
FALLIBLE(renameat, int, -1, ENOSPC, (int a, const char *b, int c, const char *d), a, b, c, d)
FALLIBLE(unlink, int, -1, EIO, (const char *a), a)
FALLIBLE(unlinkat, int, -1, EIO, (int a, const char *b, int c), a, b, c)
FALLIBLE(stat, int, -1, EIO, (const char *a, struct stat *b), a, b)
FALLIBLE(fstat, int, -1, EIO, (int a, struct stat *b), a, b)
FALLIBLE(statvfs, int, -1, EIO, (const char *a, struct statvfs *b), a, b)
FALLIBLE(flock, int, -1, ENOLCK, (int a, int b), a, b)
FALLIBLE(ftruncate, int, -1, ENOSPC, (int a, off_t b), a, b)
FALLIBLE(fallocate, int, -1, ENOSPC, (int a, int b, off_t c, off_t d), a, b, c, d)
FALLIBLE(posix_fallocate, int, ENOSPC, ENOSPC, (int a, off_t b, off_t c), a, b, c)
FALLIBLE(pread, ssize_t, -1, EIO, (int a, void *b, size_t c, off_t d), a, b, c, d)
FALLIBLE(pwritev2, ssize_t, -1, ENOSPC,
         (int a, const struct iovec *b, int c, off_t d, int e), a, b, c, d, e)
FALLIBLE(fsync, int, -1, EIO, (int a), a)
FALLIBLE(fdatasync, int, -1, EIO, (int a), a)

FALLIBLE(socket, int, -1, EMFILE, (int a, int b, int c), a, b, c)
FALLIBLE(bind, int, -1, ENOMEM, (int a, const struct sockaddr *b, socklen_t c), a, b, c)
FALLIBLE(connect, int, -1, ENETUNREACH, (int a, const struct sockaddr *b, socklen_t c), a, b, c)
FALLIBLE(setsockopt, int, -1, ENOPROTOOPT,
         (int a, int b, int c, const void *d, socklen_t e), a, b, c, d, e)
FALLIBLE(getsockopt, int, -1, ENOPROTOOPT,
         (int a, int b, int c, void *d, socklen_t *e), a, b, c, d, e)
FALLIBLE(getsockname, int, -1, ENOBUFS, (int a, struct sockaddr *b, socklen_t *c), a, b, c)
FALLIBLE(sendmmsg, int, -1, EPERM, (int a, struct mmsghdr *b, unsigned c, int d), a, b, c, d)
FALLIBLE(recvmmsg, int, -1, ENOMEM,
         (int a, struct mmsghdr *b, unsigned c, int d, struct timespec *e), a, b, c, d, e)
FALLIBLE(epoll_create1, int, -1, EMFILE, (int a), a)
FALLIBLE(epoll_ctl, int, -1, ENOSPC, (int a, int b, int c, struct epoll_event *d), a, b, c, d)
FALLIBLE(getifaddrs, int, -1, ENOMEM, (struct ifaddrs **a), a)
FALLIBLE(getaddrinfo, int, EAI_MEMORY, ENOMEM,
         (const char *a, const char *b, const struct addrinfo *c, struct addrinfo **d), a, b, c, d)

/* Their last argument is optional, and both of our architectures pass it as if it were not. */
FALLIBLE(open, int, -1, EMFILE, (const char *a, int b, mode_t c), a, b, c)
FALLIBLE(openat, int, -1, EMFILE, (int a, const char *b, int c, mode_t d), a, b, c, d)
// clang-format on
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
