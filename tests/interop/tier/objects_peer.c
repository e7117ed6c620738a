/* objects_peer URL TIMEOUT_MS [metadata]: makes the call that each line of its input names, and
 * prints a line with the result and then the message, or what it listed. A dash is an empty word.
 *
 *   put KEY FILE RETAIN_UNTIL_MS    get KEY FILE LENGTH OFFSET    list PREFIX AFTER LIMIT
 *   remove KEY    prepare    scan KEY THREADS, which reads it all, a mebibyte at a time
 *
 * SIGUSR1 interrupts the store.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/objects/objects.h"

static struct lgn_objects *objects;

static const char *word(void)
{
    const char *text = strtok(NULL, " \n");
    return text && strcmp(text, "-") != 0 ? text : "";
}

static int64_t number(void)
{
    return strtoll(word(), NULL, 10);
}

static int read_file(void *context, void *bytes, int64_t length, int64_t offset)
{
    const bool is_read = pread(*(int *)context, bytes, length, offset) == length;
    return is_read ? 0 : lgn_fail(-EBADMSG, "the file was cut short");
}

static int64_t put(const char *key)
{
    int fd = open(word(), O_RDONLY);
    const struct lgn_object_upload upload = {key, lseek(fd, 0, SEEK_END), read_file, &fd, number()};
    const int rc = objects->put(objects, &upload);
    close(fd);
    return rc;
}

static int64_t get(const char *key)
{
    const int fd = open(word(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const int64_t length = number();
    char *bytes = malloc(length + 1);
    const int64_t count = objects->get(objects, key, bytes, length, number());
    if (count > 0 && write(fd, bytes, count) != count)
        abort();
    free(bytes);
    close(fd);
    return count;
}

static int print_key(void *context, const char *key, int64_t length)
{
    return fprintf(context, " %s=%" PRId64, key, length);
}

static int64_t list(const char *prefix, FILE *listed)
{
    const char *after = word();
    return objects->list(objects, prefix, after, (int)number(), print_key, listed);
}

struct scan {
    const char *key;
    _Atomic int64_t next, total;
};

static void *scan_some(void *context)
{
    struct scan *scan = context;
    char *bytes = malloc(LGN_MIB);
    for (int64_t count = LGN_MIB; count == LGN_MIB; scan->total += count)
        count = objects->get(objects, scan->key, bytes, LGN_MIB,
                             atomic_fetch_add(&scan->next, LGN_MIB));
    free(bytes);
    return NULL;
}

static int64_t scan(const char *key)
{
    struct scan shared = {.key = key};
    pthread_t threads[16];
    const int64_t count = lgn_min(number(), LGN_COUNT_OF(threads));
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, scan_some, &shared);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return shared.total;
}

static int64_t call(const char *name, const char *key, FILE *listed)
{
    if (strcmp(name, "put") == 0)
        return put(key);
    if (strcmp(name, "get") == 0)
        return get(key);
    if (strcmp(name, "list") == 0)
        return list(key, listed);
    if (strcmp(name, "scan") == 0)
        return scan(key);
    return strcmp(name, "remove") == 0 ? objects->remove(objects, key) : objects->prepare(objects);
}

static void *await_signal(void *signals)
{
    int which = 0;
    sigwait(signals, &which);
    objects->interrupt(objects);
    return NULL;
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    const struct lgn_objects_options options = {strtoll(arguments[2], NULL, 10) * LGN_MS,
                                                count > 3};
    if (lgn_objects_open(&objects, arguments[1], &options) < 0) {
        puts(lgn_errmsg());
        return 1;
    }
    sigset_t signals;
    pthread_t waiter;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    pthread_create(&waiter, NULL, await_signal, &signals);

    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        char *text = NULL;
        size_t length = 0;
        FILE *listed = open_memstream(&text, &length);
        const char *name = strtok(line, " \n");
        const int64_t result = call(name, word(), listed);
        (void)fclose(listed);
        printf("%" PRId64 " %s\n", result, result < 0 ? lgn_errmsg() : text);
        (void)fflush(stdout);
        free(text);
    }
    pthread_kill(waiter, SIGUSR1);
    pthread_join(waiter, NULL);
    objects->close(objects);
    return 0;
}
