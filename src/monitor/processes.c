#include "monitor/processes.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/text.h"

/* Copies the path of the first file mapped by the process whose path ends with `ending`. */
static bool find_mapping(int64_t pid, const char *ending, char path[PATH_MAX])
{
    lgn_format(path, PATH_MAX, "/proc/%" PRId64 "/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return false;
    bool found = false;
    char line[PATH_MAX + 128];
    while (!found && fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = '\0';
        const char *file = line + strcspn(line, "/");
        const size_t length = strlen(file), wanted = strlen(ending);
        found = length >= wanted && strcmp(file + length - wanted, ending) == 0 &&
                lgn_format(path, PATH_MAX, "%s", file);
    }
    (void)fclose(maps);
    return found;
}

/* Copies the path of the first directory open in the process that holds `file`, given as "/name".
 */
static bool find_open_directory(int64_t pid, const char *file, char path[PATH_MAX])
{
    lgn_format(path, PATH_MAX, "/proc/%" PRId64 "/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return false;
    ssize_t length = -1;
    for (const struct dirent *entry; length < 0 && (entry = readdir(descriptors));) {
        lgn_format(path, PATH_MAX, "%s%s", entry->d_name, file);
        if (faccessat(dirfd(descriptors), path, F_OK, 0) == 0)
            length = readlinkat(dirfd(descriptors), entry->d_name, path, PATH_MAX - 1);
    }
    (void)closedir(descriptors);
    path[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

/* Longeron holds the directory open, and stock maps the catalog. The mark file may be elsewhere. */
bool lgn_process_archive_dir(int64_t pid, char dir[PATH_MAX])
{
    static const char catalog[] = "/archive.catalog";
    if (find_open_directory(pid, catalog, dir))
        return true;
    const bool found = find_mapping(pid, catalog, dir);
    dir[found ? strlen(dir) - strlen(catalog) : 0] = '\0';
    return found;
}

int64_t lgn_process_spare_descriptors(int64_t pid)
{
    char path[64];
    struct rlimit limit;
    lgn_format(path, sizeof path, "/proc/%" PRId64 "/fd", pid);
    DIR *descriptors = prlimit((pid_t)pid, RLIMIT_NOFILE, NULL, &limit) == 0 ? opendir(path) : NULL;
    if (!descriptors)
        return INT64_MAX;
    const int64_t ceiling = limit.rlim_cur > INT32_MAX ? INT32_MAX : (int64_t)limit.rlim_cur;
    int64_t spare = ceiling, number;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        spare -= lgn_parse_integer(entry->d_name, &number) == 0 && number < ceiling;
    (void)closedir(descriptors);
    return spare;
}

size_t lgn_processes_mapping(const char *path, int64_t *pids, size_t capacity)
{
    char real[PATH_MAX], mapped[PATH_MAX];
    DIR *processes = realpath(path, real) ? opendir("/proc") : NULL;
    if (!processes)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; count < capacity && (entry = readdir(processes));)
        if (lgn_parse_integer(entry->d_name, &pids[count]) == 0 &&
            find_mapping(pids[count], real, mapped))
            count++;
    (void)closedir(processes);
    return count;
}
