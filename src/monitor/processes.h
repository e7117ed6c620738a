/* Learns from /proc what the files in shared memory do not say.
 *
 * It sees only the processes that this user may inspect. Reading a process's mappings briefly locks
 * them, so the server never does this to its clients.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Finds the directory of the archive that runs inside process `pid`, if one does. */
bool lgn_process_archive_dir(int64_t pid, char dir[PATH_MAX]);

/* Returns the number of processes found to have the file mapped, at most `capacity`. */
size_t lgn_processes_mapping(const char *path, int64_t *pids, size_t capacity);

/* How many more files it may open. INT64_MAX if that cannot be told. */
int64_t lgn_process_spare_descriptors(int64_t pid);
