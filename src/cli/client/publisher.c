#include "cli/client/publisher.h"

#include <inttypes.h>

#include "cli/client/control_streams.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "client/internal.h"
#include "shm/counter_types.h"

int lgn_cli_publisher_open(struct lgn_cli_publisher *publisher, struct lgn_cli_link *link,
                           const struct lgn_uri *channel, int32_t stream_id, bool concurrent)
{
    *publisher = (struct lgn_cli_publisher){.link = link};
    char text[LGN_URI_MAX + 1];
    int rc = lgn_cli_check_reach(link, channel);
    if (rc == 0)
        rc = lgn_cli_check_not_control(link, channel, stream_id);
    if (rc == 0)
        rc = lgn_uri_format(channel, text);
    if (rc < 0)
        return rc;
    publisher->ignores_spies = !lgn_uri_get_switch(channel, "ssc", true);
    if (concurrent)
        return lgn_add_publication(link->client, text, stream_id, &publisher->publication);
    return lgn_add_exclusive_publication(link->client, text, stream_id, &publisher->publication);
}

int lgn_cli_publisher_check(struct lgn_cli_publisher *publisher)
{
    int rc = lgn_cli_check(publisher->link);
    if (rc < 0 || !publisher->recording)
        return rc;
    const int64_t next = lgn_publication_position(publisher->publication) + LGN_FRAME_HEADER;
    rc = lgn_recording_await(publisher->recording, next, LGN_RECORDED, 0);
    return rc == -ETIMEDOUT ? 0 : rc;
}

/* A script that records expects no wait, so that is told off a terminal too. */
static void explain_wait(const struct lgn_cli_publisher *publisher)
{
    const struct lgn_publication_info *info = lgn_publication_info(publisher->publication);
    if (publisher->recording && publisher->ignores_spies)
        lgn_cli_say("Waiting for a subscriber to stream %d on %s, since with ssc=false a recording "
                    "on this driver does not count as one. Remove ssc to record without one.",
                    info->stream_id, info->channel);
    else
        lgn_cli_hint("Waiting for a subscriber to stream %d on %s", info->stream_id, info->channel);
}

static int wait_a_while(struct lgn_cli_publisher *publisher)
{
    const int rc = lgn_publication_wait(publisher->publication, LGN_CLI_NAP_NS);
    if (rc == 0) {
        publisher->is_waiting_alone = false;
        return lgn_cli_is_interrupted() ? LGN_CLI_INTERRUPTED : 0;
    }
    const int checked = lgn_cli_publisher_check(publisher);
    if (checked < 0)
        return checked;
    if (rc != -ETIMEDOUT)
        return lgn_fail(rc, "the publication has ended; see `longeron errors`");

    if (!lgn_publication_is_connected(publisher->publication) && !publisher->is_waiting_alone) {
        explain_wait(publisher);
        publisher->is_waiting_alone = true;
    }
    return 0;
}

int lgn_cli_publisher_await_subscriber(struct lgn_cli_publisher *publisher)
{
    int rc = 0;
    while (rc == 0 && !lgn_publication_is_connected(publisher->publication))
        rc = wait_a_while(publisher);
    return rc;
}

int lgn_cli_publish(struct lgn_cli_publisher *publisher, const void *message, size_t length,
                    int64_t reserved_value)
{
    struct lgn_publication *publication = publisher->publication;
    for (;;) {
        const int64_t result =
            reserved_value == 0 ? lgn_offer(publication, message, length)
                                : lgn_offerv(publication, &(struct iovec){(void *)message, length},
                                             1, reserved_value);
        if (LGN_LIKELY(result >= 0)) {
            publisher->position = result;
            return 0;
        }
        if (result != -EAGAIN && result != -ENOTCONN && result != -EPIPE)
            return (int)result;
        const int rc = wait_a_while(publisher);
        if (rc < 0)
            return rc;
    }
}

static int await_sent(struct lgn_cli_publisher *publisher, const _Atomic int64_t *sent)
{
    int rc = 0;
    while (rc == 0 && lgn_acquire(sent) < publisher->position) {
        if (!lgn_publication_is_connected(publisher->publication))
            return lgn_fail(-EPIPE, "the subscriber left with the last %" PRId64 " bytes unsent",
                            publisher->position - lgn_acquire(sent));
        rc = lgn_cli_pause(LGN_MS);
        if (rc == 0)
            rc = lgn_cli_check(publisher->link);
    }
    return rc;
}

int lgn_cli_publisher_finish(struct lgn_cli_publisher *publisher)
{
    struct lgn_cli_link *link = publisher->link;
    const struct lgn_cnc *cnc = lgn_client_cnc(link->client);
    const int64_t id = lgn_publication_info(publisher->publication)->stream_registration_id;
    const int32_t sent = lgn_counters_find(&cnc->counters, LGN_TYPE_SND_POSITION, id);
    const bool owes = link->embedded.server && sent != LGN_NO_COUNTER && publisher->position > 0;

    /* The client hears of a dead driver only after a while, and its log takes offers meanwhile. */
    int rc = lgn_client_check_driver(link->client);
    if (rc == 0 && owes)
        rc = await_sent(publisher, lgn_counters_value(&cnc->counters, sent));
    lgn_publication_close(publisher->publication);
    publisher->publication = NULL;

    /* The driver keeps it, to answer NAKs, until the receiver has the end or the linger is over. */
    while (rc == 0 && owes &&
           lgn_counters_find(&cnc->counters, LGN_TYPE_SND_POSITION, id) != LGN_NO_COUNTER)
        rc = lgn_cli_pause(LGN_MS);
    return rc;
}
