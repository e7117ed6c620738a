/* migrate_peer DIR SOURCE DESTINATION: moves one recording's segments into another. */
#include <stdio.h>
#include <stdlib.h>

#include <longeron/archive.h>

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    struct lgn_client *client = NULL;
    struct lgn_archive *archive = NULL;
    const int has_failed = lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = arguments[1])) < 0 ||
                           lgn_archive_connect(client, NULL, &archive) < 0 ||
                           lgn_archive_migrate_segments(archive, strtoll(arguments[2], NULL, 10),
                                                        strtoll(arguments[3], NULL, 10)) < 0;
    if (has_failed)
        (void)fprintf(stderr, "%s\n", lgn_errmsg());
    lgn_archive_close(archive);
    lgn_disconnect(client);
    return has_failed;
}
