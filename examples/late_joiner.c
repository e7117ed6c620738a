/* Prints every tick ever collected, then each new one as it comes, across restarts of the
 * collector and of the server. However slow it is, it does not hold the collector up.
 *
 *     late_joiner [CHANNEL]
 */
#include <inttypes.h>
#include <stdio.h>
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

int main(int argc, char **argv)
{
    const char *channel = argc > 1 ? argv[1] : "aeron:udp?endpoint=localhost:20121";
    struct lgn_catch_up *ticks = NULL;
    int rc = lgn_catch_up_open(&ticks, LGN_CATCH_UP_OPTIONS(.channel = channel, .stream_id = 1001));
    while (rc >= 0) {
        rc = lgn_catch_up_poll(ticks, print_tick, NULL, 256);
        if (rc == 0) {
            (void)fflush(stdout);
            rc = lgn_catch_up_wait(ticks, INT64_MAX);
        }
    }
    (void)fprintf(stderr, "late_joiner: %s\n", lgn_errmsg());
    lgn_catch_up_close(ticks);
    return 1;
}
