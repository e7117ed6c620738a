/* Starts a server inside this program and connects to it. The arguments are its settings. */
#include <longeron/server.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    (void)argc;
    struct lgn_server *server = NULL;
    struct lgn_client *client = NULL;
    int rc = lgn_server_start(&server, LGN_SERVER_OPTIONS(.settings = (const char **)argv + 1));
    if (rc == 0)
        rc = lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = lgn_server_dir(server)));
    puts(rc == 0 ? "connected" : lgn_errmsg());
    lgn_disconnect(client);
    return lgn_server_stop(server) != 0 || rc != 0;
}
