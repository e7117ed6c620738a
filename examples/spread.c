/* Reads two streams of ticks from an archive's files, in order of arrival, and prints the
 * difference between their latest prices whenever it changes. It needs no server.
 *
 *     spread ARCHIVE_DIR STREAM STREAM [SINCE [UNTIL]]
 *
 * Outside this tree, it builds with: cc spread.c -llongeron-reader
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <longeron/reader.h>

/* As collector.c writes it. */
struct tick {
    int64_t sequence;
    int64_t price_cents;
    char symbol[8];
};

static int print_spreads(struct lgn_reader *reader, int32_t first_stream)
{
    int64_t prices[2] = {0}, spread = INT64_MIN;
    const struct lgn_recorded_message *messages = NULL;
    int count;
    while ((count = lgn_reader_next(reader, &messages, INT64_MAX)) >= 0)
        for (int i = 0; i < count; i++) {
            struct tick tick;
            if (messages[i].length != sizeof tick)
                continue;
            memcpy(&tick, messages[i].data, sizeof tick);
            prices[messages[i].stream_id != first_stream] = tick.price_cents;
            if (prices[0] && prices[1] && prices[0] - prices[1] != spread) {
                spread = prices[0] - prices[1];
                printf("%" PRId64 " %" PRId64 "\n", messages[i].time_ns, spread);
            }
        }
    return count == -ENODATA ? 0 : count; /* Any other end means that ticks are missing. */
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc > 6) {
        (void)fprintf(stderr, "usage: spread ARCHIVE_DIR STREAM STREAM [SINCE [UNTIL]]\n");
        return 2;
    }
    const int32_t streams[] = {(int32_t)strtol(argv[2], NULL, 10),
                               (int32_t)strtol(argv[3], NULL, 10)};
    struct lgn_reader_options *options =
        LGN_READER_OPTIONS(.stream_ids = streams, .stream_count = 2);

    struct lgn_source *source = NULL;
    struct lgn_reader *reader = NULL;
    const bool failed = lgn_parse_range(argv[4], argc > 5 ? argv[5] : NULL,
                                        &options->since_epoch_ns, &options->until_epoch_ns) < 0 ||
                        lgn_source_open_directory(&source, argv[1]) < 0 ||
                        lgn_reader_open(&reader, source, options) < 0 ||
                        print_spreads(reader, streams[0]) < 0;
    if (failed)
        (void)fprintf(stderr, "spread: %s\n", lgn_errmsg());

    lgn_reader_close(reader);
    lgn_source_close(source);
    return failed;
}
