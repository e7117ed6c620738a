#include "cli/client/publisher.h"

#include <inttypes.h>

#include "archive_client/internal.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "client/publication.h"
#include "shm/counter_types.h"

/* An archive subscribes to its requests before it can be asked to record, so that is its oldest
 * IPC subscription. A stock driver does not show subscriptions, which leaves the default. */
static int32_t request_stream_of(const struct lgn_counters *counters, int64_t archive_client_id)
{
    struct lgn_stream_key oldest = {.registration_id = INT64_MAX,
                                    .stream_id = LGN_DEFAULT_CONTROL_STREAM};
    for (int32_t id = 0;
         (id = lgn_counters_next(counters, LGN_TYPE_SUBSCRIPTION, id)) != LGN_NO_COUNTER; id++) {
        struct lgn_counter_snapshot counter;
        struct lgn_stream_key key;
        if (lgn_counters_read(counters, id, &counter) < 0 ||
            counter.owner_id != archive_client_id || !strstr(counter.label, " aeron:ipc"))
            continue;
        memcpy(&key, counter.key, sizeof key);
        if (key.registration_id < oldest.registration_id)
            oldest = key;
    }
    return oldest.stream_id;
}

/* Fails for a stream whose messages an archive on the connection's driver, or its clients, would
 * read and drop. A publisher would take them for its subscribers. */
static int check_not_control(const struct lgn_cli_connection *connection,
                             const struct lgn_uri *channel, int32_t stream_id)
{
    if (channel->media != LGN_MEDIA_IPC)
        return 0;
    const struct lgn_counters *counters = &lgn_client_cnc(connection->client)->counters;
    for (int32_t id = 0; (id = lgn_counters_next(counters, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS,
                                                 id)) != LGN_NO_COUNTER;
         id++) {
        struct lgn_counter_snapshot archive;
        if (lgn_counters_read(counters, id, &archive) < 0)
            continue;
        const bool is_requests = stream_id == request_stream_of(counters, archive.owner_id);
        if (is_requests || stream_id == LGN_DEFAULT_RESPONSE_STREAM)
            return lgn_fail(-EADDRINUSE,
                            "stream %d on aeron:ipc carries the archive's %s, so your messages "
                            "would be dropped; use another stream id, such as 1001",
                            stream_id, is_requests ? "requests" : "answers");
    }
    return 0;
}

int lgn_cli_publisher_open(struct lgn_cli_publisher *publisher,
                           struct lgn_cli_connection *connection, const struct lgn_uri *channel,
                           int32_t stream_id, bool concurrent)
{
    *publisher = (struct lgn_cli_publisher){.connection = connection};
    char text[LGN_URI_MAX + 1];
    int rc = lgn_cli_check_reach(connection, channel);
    if (rc == 0)
        rc = check_not_control(connection, channel, stream_id);
    if (rc == 0)
        rc = lgn_uri_format(channel, text);
    if (rc < 0)
        return rc;
    publisher->ignores_spies = !lgn_uri_get_switch(channel, "ssc", true);
    if (concurrent)
        return lgn_add_publication(connection->client, text, stream_id, &publisher->publication);
    return lgn_add_exclusive_publication(connection->client, text, stream_id,
                                         &publisher->publication);
}

int lgn_cli_publisher_check(struct lgn_cli_publisher *publisher)
{
    int rc = lgn_cli_check(publisher->connection);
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
            rc = lgn_cli_check(publisher->connection);
    }
    return rc;
}

/* The driver keeps a closed publication for its recorder, but not for ever. Its counter keeps its
 * last value for a while after that. */
static int await_recorded(struct lgn_cli_publisher *publisher, int64_t id, int32_t counter_id)
{
    const struct lgn_counters *counters = &lgn_client_cnc(publisher->connection->client)->counters;
    int64_t explain_ns = lgn_monotonic_ns() + 2 * LGN_SECOND;
    int64_t missing = publisher->position;
    for (int rc = 0;; rc = rc < 0 ? rc : lgn_cli_check(publisher->connection)) {
        const bool is_kept = lgn_counters_find(counters, LGN_TYPE_SND_RECORDED, id) == counter_id;
        const int64_t recorded = lgn_acquire(lgn_counters_value(counters, counter_id));
        if (lgn_acquire(&counters->values[counter_id].registration_id) == id)
            missing = publisher->position - recorded;
        if (missing <= 0 || rc < 0)
            return missing <= 0 ? 0 : rc;
        if (!is_kept)
            return lgn_fail(-EPIPE,
                            "the remote recording has not confirmed the last %" PRId64
                            " bytes, and the driver keeps them no longer; see `longeron gaps` "
                            "there, and send them again",
                            missing);
        if (lgn_monotonic_ns() >= explain_ns) {
            lgn_cli_say("Waiting for the remote recording to confirm the last %" PRId64 " bytes.",
                        missing);
            explain_ns = INT64_MAX;
        }
        rc = lgn_cli_pause(LGN_MS);
    }
}

int lgn_cli_publisher_finish(struct lgn_cli_publisher *publisher)
{
    struct lgn_cli_connection *connection = publisher->connection;
    const struct lgn_cnc *cnc = lgn_client_cnc(connection->client);
    const int64_t id = lgn_publication_info(publisher->publication)->stream_registration_id;
    const int32_t sent = lgn_counters_find(&cnc->counters, LGN_TYPE_SND_POSITION, id);
    const int32_t recorded = lgn_counters_find(&cnc->counters, LGN_TYPE_SND_RECORDED, id);
    const bool has_recorder = recorded != LGN_NO_COUNTER && publisher->position > 0;
    const int64_t linger_ns = publisher->publication->log.meta->linger_ns;
    const bool owes =
        connection->embedded.server && sent != LGN_NO_COUNTER && publisher->position > 0;

    /* The client hears of a dead driver only after a while, and its log takes offers meanwhile. */
    int rc = lgn_client_check_driver(connection->client);
    if (rc == 0 && owes && !has_recorder)
        rc = await_sent(publisher, lgn_counters_value(&cnc->counters, sent));
    lgn_publication_close(publisher->publication);
    publisher->publication = NULL;
    if (rc == 0 && has_recorder)
        rc = await_recorded(publisher, id, recorded);

    /* The driver keeps it, to answer NAKs, until the receiver has the end or the linger is over. A
     * recorder that lacks only the end is not waited for any longer than that. */
    const int64_t until_ns =
        has_recorder ? lgn_add_saturating(lgn_monotonic_ns() + LGN_SECOND, linger_ns) : INT64_MAX;
    while (rc == 0 && owes && lgn_monotonic_ns() < until_ns &&
           lgn_counters_find(&cnc->counters, LGN_TYPE_SND_POSITION, id) != LGN_NO_COUNTER)
        rc = lgn_cli_pause(LGN_MS);
    return rc;
}
