/* A server in its own process, with a client and a control session, for the archive client's tests.
 *
 * The server is Longeron, unless $LONGERON_TEST_STOCK holds the command of a stock one, an argument
 * a line. So the same checks hold the client to both.
 */
#pragma once

#include <sys/types.h>

#include "support/test.h"
#include <longeron/archive.h>

enum { SITE_TERM = 64 * 1024, SITE_SEGMENT = 128 * 1024, SITE_NEWS_MAX = 1024 };

/* A numbered message takes this much of the stream, so that terms need no padding. */
enum { SITE_STRIDE = 1024 };

struct site_error {
    int64_t request_id;
    int code;
};

struct site {
    pid_t pid;
    char dir[PATH_MAX], archive_dir[PATH_MAX], properties_path[PATH_MAX], control_channel[64];
    struct lgn_client *client;
    struct lgn_archive *archive;

    struct lgn_signal signals[SITE_NEWS_MAX];
    struct site_error errors[SITE_NEWS_MAX];
    int signal_count, error_count;
};

bool site_is_stock(void);

/* `properties` are lines of a .properties file. The site has a client, but no session yet. */
struct site *site_start(const char *properties);

/* Opens the site's session over IPC, with credentials if given, and collects its news. */
struct site *site_connect(struct site *site, const char *credentials);

/* Sends the server a signal and waits for it to end. The client stays. */
void site_end_server(struct site *site, int signal);

/* Starts an ended server again, with a new client and session. */
void site_restart(struct site *site);
void site_stop(struct site *site);

/* For cmocka groups whose state is a site with default settings. */
int site_set_up(void **state);
int site_tear_down(void **state);

/* Each waits for the news and removes it. -1 matches any id. */
struct lgn_signal site_take_signal(struct site *site, enum lgn_signal_type type, int64_t request_id,
                                   int64_t recording_id);
int site_take_error(struct site *site, int64_t request_id);

/* A stream id that no other test in the program uses. */
int32_t site_new_stream(void);

/* Each channel lives until the program ends. */
const char *site_udp_channel(const char *extra);
const char *site_ipc_channel_at(int32_t initial_term_id, int64_t position);

struct lgn_publication *site_publish(struct site *site, const char *channel, int32_t stream_id);

/* Offers messages that are each numbered by where they begin. Returns the position after them. */
int64_t site_offer(struct lgn_publication *publication, int count);

/* Makes a stopped recording of `count` numbered messages, and returns its id. */
int64_t site_record(struct site *site, const char *channel, int32_t stream_id, int count);

/* A handler that checks numbered messages. Its context is the position expected next. */
void site_check_message(void *next_position, const struct lgn_message *message);

/* Reads until `*next_position` reaches `until`, or the replay is over. Returns 0 or why it is. */
int site_read(struct lgn_replay *replay, int64_t *next_position, int64_t until);

/* Checks that a replay gives exactly the messages from `from` to `to`, and then ends normally. */
void site_expect_replay(struct lgn_archive *archive, int64_t recording_id,
                        const struct lgn_replay_options *options, int64_t from, int64_t to);

int64_t site_position(struct site *site, int64_t recording_id, enum lgn_position_kind kind);
