/* extend_peer DIR ID: adds each line of standard input to a stopped recording, and stops it again.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "support/test.h"
#include "wire/frame.h"
#include <longeron/archive.h>

struct continuation {
    char channel[256];
    int32_t stream_id;
};

static int64_t must(int64_t result)
{
    if (result < 0) {
        (void)fprintf(stderr, "%s\n", lgn_errmsg());
        exit(1);
    }
    return result;
}

static void describe(void *context, const struct lgn_recording_info *info)
{
    struct continuation *continuation = context;
    continuation->stream_id = info->stream_id;
    lgn_format(continuation->channel, sizeof continuation->channel,
               "aeron:ipc?term-length=%d|mtu=%d|init-term-id=%d|term-id=%d|term-offset=%" PRId64,
               info->term_length, info->mtu, info->initial_term_id,
               lgn_term_id_add(info->initial_term_id, info->stop_position / info->term_length),
               info->stop_position % info->term_length);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    const int64_t id = strtoll(arguments[2], NULL, 10);
    struct lgn_client *client = NULL;
    struct lgn_archive *archive = NULL;
    struct lgn_publication *publication = NULL;
    struct lgn_recording *recording = NULL;
    struct continuation next;
    must(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = arguments[1])));
    must(lgn_archive_connect(client, NULL, &archive));
    must(lgn_archive_describe(archive, id, describe, &next));
    must(lgn_add_exclusive_publication(client, next.channel, next.stream_id, &publication));
    must(lgn_archive_record(archive, publication,
                            LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = id),
                            &recording));
    int64_t position = 0;
    for (char line[256]; fgets(line, sizeof line, stdin);)
        while ((position = lgn_offer(publication, line, strlen(line) - 1)) < 0)
            must(lgn_publication_wait(publication, TEST_TIMEOUT_NS));
    must(lgn_recording_await(recording, position, LGN_RECORDED, TEST_TIMEOUT_NS));
    must(lgn_recording_stop(recording, NULL));
    lgn_archive_close(archive);
    lgn_disconnect(client);
    return 0;
}
