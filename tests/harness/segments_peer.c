/* segments_peer DIR detach|attach|delete-detached|migrate ID [POSITION or ID]: asks for what no
 * command does, and prints the number of files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <longeron/archive.h>

static int ask(struct lgn_archive *archive, const char *verb, int64_t id, int64_t other)
{
    if (strcmp(verb, "detach") == 0)
        return lgn_archive_detach_segments(archive, id, other);
    if (strcmp(verb, "attach") == 0)
        return lgn_archive_attach_segments(archive, id);
    if (strcmp(verb, "migrate") == 0)
        return lgn_archive_migrate_segments(archive, id, other);
    return lgn_archive_delete_detached(archive, id);
}

int main(int count, char **arguments)
{
    if (count < 4)
        return 2;
    struct lgn_client *client = NULL;
    struct lgn_archive *archive = NULL;
    int rc = lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = arguments[1]));
    if (rc >= 0 && (rc = lgn_archive_connect(client, NULL, &archive)) >= 0)
        rc = ask(archive, arguments[2], strtoll(arguments[3], NULL, 10),
                 count > 4 ? strtoll(arguments[4], NULL, 10) : 0);
    if (rc < 0)
        (void)fprintf(stderr, "%s\n", lgn_errmsg());
    else
        printf("%d\n", rc);
    lgn_archive_close(archive);
    lgn_disconnect(client);
    return rc < 0;
}
