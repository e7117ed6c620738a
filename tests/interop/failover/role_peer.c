/* role_peer DIR: prints a line whenever the archive's role changes, until it is killed.
 *
 * A line has the monotonic time, the kind, the epoch, the flags and the problem.
 */
#include <inttypes.h>
#include <stdio.h>

#include "support/test.h"
#include <longeron/archive.h>

static void watch(struct lgn_archive *archive)
{
    struct lgn_archive_role last = {0}, role = {.size = sizeof role};
    for (; lgn_archive_role(archive, &role) == 0; last = role) {
        if (role.kind != last.kind || role.epoch != last.epoch || role.flags != last.flags ||
            strcmp(role.problem, last.problem) != 0)
            printf("%" PRId64 " %d %" PRId64 " %" PRIu32 " %s\n", lgn_monotonic_ns(), role.kind,
                   role.epoch, role.flags, role.problem);
        lgn_sleep_ns(20 * LGN_MS);
    }
}

int main(int count, char **arguments)
{
    if (count != 2 || setvbuf(stdout, NULL, _IOLBF, 0) != 0)
        return 2;
    for (;; lgn_sleep_ns(50 * LGN_MS)) {
        struct lgn_client *client = NULL;
        struct lgn_archive *archive = NULL;
        if (lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = arguments[1])) == 0 &&
            lgn_archive_connect(client, NULL, &archive) == 0)
            watch(archive);
        lgn_archive_close(archive);
        lgn_disconnect(client);
    }
}
