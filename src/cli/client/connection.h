/* A command's connection to a driver, and through it to an archive, as its flags ask. */
#pragma once

#include <limits.h>

#include <longeron/archive.h>
#include <longeron/server.h>

#include "archive/auth/auth.h"
#include "base/clock.h"
#include "cli/command.h"
#include "monitor/watch.h"
#include "reader/catalog_view.h"
#include "wire/uri.h"

/* A server inside this process, in directories of its own that go when it does. Zero is none. */
struct lgn_cli_scratch_server {
    struct lgn_server *server;
    char dir[PATH_MAX], archive_dir[PATH_MAX];

    /* These may be set before starting. */
    const char *disk; /* Holds the archive's directory. Default: $TMPDIR or /tmp. */
    bool syncs_always;
};

/* Its archive, if it has one, takes requests over IPC only. Stop it whatever the result. */
int lgn_cli_scratch_start(struct lgn_cli_scratch_server *scratch, bool with_archive);
void lgn_cli_scratch_stop(struct lgn_cli_scratch_server *scratch);

/* A user's credentials for an archive. They never come from the command line, which others can see.
 * The first line is "user:secret". A second one answers a challenge. */
struct lgn_cli_login {
    char text[2 * (LGN_USER_NAME_MAX + LGN_SECRET_MAX) + 8];
};

/* Reads the file if `path` is given, and otherwise the environment variable, which may be unset. */
int lgn_cli_login_read(struct lgn_cli_login *login, const char *path, const char *variable);

struct lgn_bytes lgn_cli_login_credentials(const struct lgn_cli_login *login);

#define LGN_CLI_TIMEOUT_NS (10 * LGN_SECOND)

/* clang-format off */
#define LGN_CLI_DIR_OPTION                                                                         \
    {"dir", "DIR", "The driver's directory. Default: $AERON_DIR, or /dev/shm/aeron-USER."}
#define LGN_CLI_DRIVER_OPTIONS                                                                     \
    LGN_CLI_DIR_OPTION,                                                                            \
    {"timeout", "TIME", "How long to wait for each answer. Default: 10s."}
#define LGN_CLI_ARCHIVE_DIR_OPTION                                                                 \
    {"archive-dir", "DIR", "Read these files, whether or not a server runs there; or a tier's URL."}
#define LGN_CLI_SKIP_GAPS_OPTION                                                                   \
    {"skip-gaps", NULL, "At a known gap or at damage, say what is missing and go on."}
#define LGN_CLI_REPLICATED_OPTION                                                                  \
    {"replicated", NULL, "Only what the standby has too, which no failover takes back."}
#define LGN_CLI_EMBED_OPTION                                                                       \
    {"embed", NULL, "If no driver runs here, use one inside this command. For UDP only."}
#define LGN_CLI_ARCHIVE_OPTIONS                                                                    \
    LGN_CLI_DRIVER_OPTIONS,                                                                        \
    {"archive", "HOST:PORT", "A remote archive or its control channel, or a pair's two as A,B."},  \
    {"control-stream", "N", "The archive's control stream id. Default: 10."},                      \
    {"response-channel", "CHANNEL", "Where the archive answers. Default: any port that faces it."},\
    {"login-file", "FILE", "Holds user:secret for the archive. Default: $LONGERON_LOGIN does."},   \
    {"user", "NAME", "Log in as this user, and ask for the secret."}
/* clang-format on */

/* Zero, with `arguments` set, is a connection that is not connected. */
struct lgn_cli_connection {
    const struct lgn_cli_arguments *arguments;
    int64_t timeout_ns;
    struct lgn_cli_scratch_server embedded;
    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_cli_login login;
    char name[64];
    bool only_reads; /* Of --archive A,B, a standby will do. It may be set before connecting. */
};

/* With --archive, --archive-dir or --embed, it embeds a driver if none runs here. */
int lgn_cli_connect(struct lgn_cli_connection *connection);

/* Takes in the credentials that the flags name, unless that is done. */
int lgn_cli_read_login(struct lgn_cli_connection *connection);

/* Does both of those, unless they are done, and gives the options that the flags ask for. */
int lgn_cli_prepare_archive(struct lgn_cli_connection *connection,
                            struct lgn_archive_options *options);

/* Prepares, and then opens the connection's own session. */
int lgn_cli_connect_archive(struct lgn_cli_connection *connection);

/* Connects, unless --archive-dir is given. Close the catalog whatever the result. */
int lgn_cli_open_catalog(struct lgn_cli_connection *connection, struct lgn_catalog_view *catalog);

/* For a second client or session beside a connection that has connected. They borrow its text. */
struct lgn_client_options lgn_cli_client_options(const struct lgn_cli_connection *connection);
struct lgn_archive_options lgn_cli_session_options(const struct lgn_cli_connection *connection,
                                                   const struct lgn_cli_login *login);

/* Opens a session on the connection's driver, and gives up at Ctrl-C. */
int lgn_cli_open_session(struct lgn_cli_connection *connection,
                         const struct lgn_archive_options *options, struct lgn_archive **archive);

/* Ends whatever is open, and returns `result` with its message kept. It can be connected again. */
int lgn_cli_disconnect(struct lgn_cli_connection *connection, int result);

/* Fails, with the reason, if the command has been interrupted or the connection has broken. */
int lgn_cli_check(struct lgn_cli_connection *connection);

/* Fails for a channel that nobody could share with an embedded driver. */
int lgn_cli_check_reach(const struct lgn_cli_connection *connection, const struct lgn_uri *channel);

/* Turns the HOST:PORT that `flag` was given into a control channel. */
int lgn_cli_control_channel(const char *flag, const char *text, char channel[LGN_URI_MAX + 1]);

/* Checks --archive, and returns how many servers it names. */
int lgn_cli_count_archives(const struct lgn_cli_arguments *arguments);

/* The options of the commands that watch a server. */
/* clang-format off */
#define LGN_CLI_WATCH_OPTIONS                                                                      \
    LGN_CLI_DIR_OPTION,                                                                            \
    {"archive-dir", "DIR", "Whose disk and errors to check. Default: those of the driver's archive."}
/* clang-format on */

/* Sets the watch up, and reads the duration in the option named, if it was given. */
int lgn_cli_watch_options(const struct lgn_cli_arguments *arguments, struct lgn_watch *watch,
                          const char *duration_option, int64_t *duration_ns);
