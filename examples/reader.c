/* Prints the ticks of a recording, and follows it for as long as the collector adds more.
 *
 *     reader RECORDING_ID
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <longeron/archive.h>

/* As collector.c writes it. */
struct tick {
    int64_t sequence;
    int64_t price_cents;
    char symbol[8];
};

static void print_tick(void *context, const struct lgn_message *message)
{
    (void)context;
    struct tick tick;
    if (message->length != sizeof tick)
        return;
    memcpy(&tick, message->data, sizeof tick);
    printf("%" PRId64 " %.8s %" PRId64 "\n", tick.sequence, tick.symbol, tick.price_cents);
}

static int read_ticks(struct lgn_archive *archive, int64_t recording_id)
{
    struct lgn_replay *replay = NULL;
    int rc = lgn_archive_replay(archive, recording_id,
                                LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW), &replay);
    while (rc >= 0) {
        rc = lgn_replay_poll(replay, print_tick, NULL, 256);
        if (rc == 0)
            rc = lgn_replay_wait(replay, INT64_MAX);
    }
    return rc == -ENODATA ? 0 : rc; /* Any other end means that ticks are missing. */
}

int main(int argc, char **argv)
{
    char *end = NULL;
    const int64_t recording_id = argc == 2 ? strtoll(argv[1], &end, 10) : -1;
    if (recording_id < 0 || end == argv[1] || *end != '\0') {
        (void)fprintf(stderr, "usage: reader RECORDING_ID\n");
        return 2;
    }

    struct lgn_client *client = NULL;
    struct lgn_archive *archive = NULL;
    const bool failed = lgn_connect(&client, NULL) < 0 ||
                        lgn_archive_connect(client, NULL, &archive) < 0 ||
                        read_ticks(archive, recording_id) < 0;
    if (failed)
        (void)fprintf(stderr, "reader: %s\n", lgn_errmsg());

    lgn_archive_close(archive);
    lgn_disconnect(client);
    return failed;
}
