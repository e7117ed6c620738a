/* The client's duty cycle: it hands each response to its owner and keeps both
 * heartbeats in view.
 *
 * Thread: any that holds the client's mutex.
 */
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "client/call.h"
#include "client/image.h"
#include "client/publication.h"
#include "client/subscription.h"
#include "shm/counter_types.h"

#define KEEPALIVE_INTERVAL_NS (250 * LGN_MS)

/* Ends the client for good, with lgn_errmsg() as the reason. */
static void fail(struct lgn_client *client)
{
    if (client->has_failed)
        return;
    lgn_format(client->failure, sizeof client->failure, "%s", lgn_errmsg());
    atomic_store_explicit(&client->has_failed, true, memory_order_release);

    struct lgn_publication *publication = NULL;
    struct lgn_subscription *subscription = NULL;
    LGN_MAP_EACH (publication, &client->publications)
        lgn_publication_end(publication);
    LGN_MAP_EACH (subscription, &client->subscriptions)
        lgn_subscription_end(subscription);
    lgn_doorbell_wake(&client->doorbell, lgn_named_topic(&client->doorbell, LGN_TOPIC_RESPONSES));
    lgn_client_report(client, -ECONNRESET);
}

static void fail_as_timed_out(struct lgn_client *client)
{
    lgn_set_errmsg("the media driver in %s dropped this client after %" PRId64
                   " ms with no heartbeat; connect again, and raise "
                   "aeron.client.liveness.timeout if the process pauses that long",
                   client->dir, client->cnc.header->client_liveness_ns / LGN_MS);
    fail(client);
}

static bool owns_heartbeat(const struct lgn_client *client, int32_t id)
{
    const struct lgn_counters *counters = &client->cnc.counters;
    return lgn_counters_is_allocated(counters, id) &&
           counters->meta[id].type_id == LGN_TYPE_CLIENT_HEARTBEAT &&
           lgn_get_i64(counters->meta[id].key) == client->id;
}

static void adopt_heartbeat(struct lgn_client *client, int32_t id)
{
    if (!owns_heartbeat(client, id))
        return;
    char suffix[LGN_COUNTER_LABEL_MAX];
    lgn_format(suffix, sizeof suffix, " name=%s version=longeron-" LGN_VERSION " pid=%d",
               client->name, getpid());
    lgn_counters_append_label(&client->cnc.counters, id, suffix);
    client->heartbeat_id = id;
}

static void keep_alive(struct lgn_client *client, int64_t now_ns)
{
    const int64_t liveness_ns = lgn_max(client->cnc.header->client_liveness_ns, LGN_MS);
    client->keepalive_due_ns = now_ns + lgn_min(KEEPALIVE_INTERVAL_NS, liveness_ns / 4);

    if (lgn_cnc_check_driver(&client->cnc, client->dir, client->options.timeout_ns) < 0)
        fail(client);
    else if (owns_heartbeat(client, client->heartbeat_id))
        lgn_release(lgn_counters_value(&client->cnc.counters, client->heartbeat_id),
                    lgn_epoch_ns() / LGN_MS);
    else if (client->heartbeat_id != LGN_NO_COUNTER)
        fail_as_timed_out(client);
}

static void on_counter(struct lgn_client *client, const struct lgn_response *response)
{
    const bool available = response->type == LGN_ON_COUNTER_READY;
    if (available && response->correlation_id == client->id)
        adopt_heartbeat(client, response->counter_id);
    else if (available)
        lgn_call_on_reply(client, response);
    if (client->options.on_counter)
        client->options.on_counter(client->options.context, response->correlation_id,
                                   response->counter_id, available);
}

static void dispatch(struct lgn_client *client, const struct lgn_response *response)
{
    switch (response->type) {
    case LGN_ON_AVAILABLE_IMAGE:
        lgn_subscription_on_available_image(client, response);
        break;
    case LGN_ON_UNAVAILABLE_IMAGE:
        lgn_subscription_on_unavailable_image(client, response);
        break;
    case LGN_ON_PUBLICATION_ERROR:
        lgn_publication_on_error(client, response);
        break;
    case LGN_ON_COUNTER_READY:
    case LGN_ON_UNAVAILABLE_COUNTER:
        on_counter(client, response);
        break;
    case LGN_ON_CLIENT_TIMEOUT:
        if (response->correlation_id == client->id)
            fail_as_timed_out(client);
        break;
    default:
        lgn_call_on_reply(client, response);
    }
}

/* Reads all that were there at the start, or a client that polls seldom would fall behind. */
static int read_responses(struct lgn_client *client)
{
    const int64_t tail = lgn_acquire(&client->cnc.responses.trailer->tail);
    int count = 0;
    for (; client->response_cursor < tail && !client->has_failed; count++) {
        uint8_t bytes[4 * LGN_DRIVER_MESSAGE_MAX];
        int32_t type = 0;
        const int length = lgn_broadcast_read(&client->cnc.responses, &client->response_cursor,
                                              &type, bytes, sizeof bytes);
        if (length == -EAGAIN)
            break;
        if (length == -EOVERFLOW) {
            lgn_set_errmsg("this client fell behind the responses of the media driver in %s; "
                           "connect again, and raise aeron.clients.buffer.length",
                           client->dir);
            fail(client);
        }
        /* What is too long or of an unknown type is for a newer client than this one. */
        struct lgn_response response;
        if (length >= 0 && lgn_response_decode(&response, type, bytes, (size_t)length) == 0)
            dispatch(client, &response);
    }
    return count;
}

static int do_work(struct lgn_client *client)
{
    LGN_ASSERT_LOCKED(client);
    int work = lgn_images_collect(client);
    if (client->has_failed)
        return work;
    work += lgn_client_send_backlog(client) + read_responses(client);

    const int64_t now_ns = lgn_monotonic_ns();
    if (now_ns < client->keepalive_due_ns)
        return work;
    keep_alive(client, now_ns);
    return client->has_failed ? work : work + lgn_subscriptions_retry_joins(client);
}

int lgn_client_poll(struct lgn_client *client)
{
    pthread_mutex_lock(&client->mutex);
    const int work = do_work(client);
    pthread_mutex_unlock(&client->mutex);
    const int rc = lgn_client_status(client);
    return rc < 0 ? rc : work;
}

int lgn_client_check_driver(struct lgn_client *client)
{
    pthread_mutex_lock(&client->mutex);
    const int rc = lgn_cnc_check_driver(&client->cnc, client->dir, client->options.timeout_ns);
    pthread_mutex_unlock(&client->mutex);
    return rc;
}

void lgn_client_watch(struct lgn_client *client, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, lgn_named_topic(&client->doorbell, LGN_TOPIC_RESPONSES));
    pthread_mutex_lock(&client->mutex);
    if (!client->has_failed)
        lgn_sleeper_wake_by(sleeper, client->keepalive_due_ns);
    if (!client->has_failed && client->backlog.count > 0)
        lgn_sleeper_keep_polling(sleeper);
    pthread_mutex_unlock(&client->mutex);
}
