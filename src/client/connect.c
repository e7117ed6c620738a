/* Connecting to a driver and leaving it, and the thread that keeps a client alive between. */
#include <stdlib.h>

#include "base/options.h"
#include "base/parse.h"
#include "base/thread.h"
#include "client/call.h"
#include "client/image.h"
#include "client/publication.h"
#include "client/subscription.h"

#define DEFAULT_TIMEOUT_NS (10 * LGN_SECOND)

/* Stock clients read the same variables. */
static int apply_environment(struct lgn_client_options *options)
{
    const char *timeout = getenv("AERON_DRIVER_TIMEOUT");
    const char *pre_touch = getenv("AERON_CLIENT_PRE_TOUCH_MAPPED_MEMORY");
    int64_t timeout_ms = DEFAULT_TIMEOUT_NS / LGN_MS;
    bool touches = false;
    if (timeout && (lgn_parse_integer(timeout, &timeout_ms) < 0 || timeout_ms <= 0))
        return lgn_fail(
            -EINVAL, "AERON_DRIVER_TIMEOUT is \"%s\"; give it in milliseconds, as 10000", timeout);
    if (pre_touch && lgn_parse_bool(pre_touch, &touches) < 0)
        return lgn_fail(-EINVAL, "AERON_CLIENT_PRE_TOUCH_MAPPED_MEMORY: %s", lgn_errmsg());

    if (options->timeout_ns <= 0)
        options->timeout_ns = lgn_min(timeout_ms, INT64_MAX / LGN_MS) * LGN_MS;
    if (touches)
        options->flags |= LGN_CLIENT_PRE_TOUCH;
    if (!options->name)
        options->name = getenv("AERON_CLIENT_NAME");
    return 0;
}

static int configure(struct lgn_client *client, const struct lgn_client_options *given)
{
    struct lgn_client_options *options = &client->options;
    int rc = lgn_options_copy(options, sizeof *options, given);
    if (rc == 0)
        rc = lgn_options_check_flags(options->flags, LGN_CLIENT_MANUAL | LGN_CLIENT_PRE_TOUCH);
    if (rc == 0)
        rc = apply_environment(options);
    if (rc < 0)
        return rc;

    char default_dir[PATH_MAX];
    rc = lgn_path_absolute(client->dir, lgn_dir_or_default(options->dir, default_dir));
    lgn_span_copy(lgn_span_of(options->name), client->name, sizeof client->name);
    options->dir = client->dir;
    options->name = client->name;
    return rc;
}

static int attach(struct lgn_client *client)
{
    const int64_t give_up_ns = lgn_add_saturating(lgn_monotonic_ns(), client->options.timeout_ns);
    int rc = 0;
    while ((rc = lgn_cnc_open(&client->cnc, client->dir, 0)) == -EAGAIN &&
           lgn_monotonic_ns() < give_up_ns)
        lgn_sleep_ns(LGN_MS);
    if (rc == 0)
        rc = lgn_cnc_check_driver(&client->cnc, client->dir, client->options.timeout_ns);
    if (rc == 0)
        rc = lgn_doorbell_open(&client->doorbell, client->cnc.is_longeron ? client->dir : NULL);
    if (rc < 0)
        return rc == -EAGAIN ? -ECONNREFUSED : rc;

    client->response_cursor = lgn_acquire(&client->cnc.responses.trailer->tail);
    client->heartbeat_id = LGN_NO_COUNTER;
    client->id = lgn_next_id(client);
    lgn_doorbell_enrol(&client->doorbell, client->id);
    return 0;
}

static void *keep_alive(void *argument)
{
    struct lgn_client *client = argument;
    while (atomic_load(&client->running)) {
        const int64_t now_ns = lgn_monotonic_ns();
        const int work = lgn_client_poll(client);
        if (work < 0)
            break;
        if (lgn_sleeper_idle(&client->sleeper, work, now_ns))
            lgn_client_watch(client, &client->sleeper);
    }
    return NULL;
}

static int start_thread(struct lgn_client *client)
{
    lgn_sleeper_init(&client->sleeper, &client->doorbell);
    client->sleeper.spin_ns = 0; /* No message waits for this thread. */
    client->sleeper.longest_poll_ns = 5 * LGN_MS;
    atomic_store(&client->running, true);
    const int rc = lgn_thread_start(&client->thread, "lgn-client", keep_alive, client);
    if (rc < 0)
        atomic_store(&client->running, false);
    return rc;
}

int lgn_connect(struct lgn_client **connected, const struct lgn_client_options *options)
{
    *connected = NULL;
    struct lgn_client *client = calloc(1, sizeof *client);
    if (!client)
        return lgn_fail_no_memory();
    pthread_mutex_init(&client->mutex, NULL);

    int rc = configure(client, options);
    if (rc == 0)
        rc = attach(client);
    if (rc == 0 && !(client->options.flags & LGN_CLIENT_MANUAL))
        rc = start_thread(client);
    if (rc < 0)
        lgn_disconnect(client);
    else
        *connected = client;
    return rc;
}

static void free_handles(struct lgn_client *client)
{
    void *handle = NULL;
    LGN_LIST_EACH (handle, &client->calls)
        lgn_call_free(handle);
    LGN_MAP_EACH (handle, &client->publications)
        lgn_publication_free(handle);
    LGN_MAP_EACH (handle, &client->subscriptions)
        lgn_subscription_free(handle);
    LGN_MAP_EACH (handle, &client->counters)
        free(handle);
    LGN_MAP_EACH (handle, &client->images)
        lgn_image_free(handle);

    lgn_list_free_all(&client->backlog);
    lgn_list_free_all(&client->unjoined);
    lgn_list_free(&client->calls);
    lgn_map_free(&client->publications);
    lgn_map_free(&client->subscriptions);
    lgn_map_free(&client->counters);
    lgn_map_free(&client->images);
}

void lgn_disconnect(struct lgn_client *client)
{
    if (!client)
        return;
    if (atomic_exchange(&client->running, false)) {
        lgn_sleeper_interrupt(&client->sleeper);
        pthread_join(client->thread, NULL);
    }
    /* One command releases everything. If it is lost, the driver times the client out instead. */
    pthread_mutex_lock(&client->mutex);
    if (client->id != 0)
        lgn_client_send_removal(client, LGN_CLIENT_CLOSE, 0, 0);
    pthread_mutex_unlock(&client->mutex);

    free_handles(client);
    free(client->shared_copy);
    lgn_doorbell_close(&client->doorbell);
    lgn_cnc_close(&client->cnc);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

int lgn_terminate_driver(const char *dir, const void *token, size_t token_length)
{
    struct lgn_client *client = NULL;
    int rc = lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = dir, .flags = LGN_CLIENT_MANUAL));
    if (rc < 0)
        return rc;
    struct lgn_command command = {
        .type = LGN_TERMINATE_DRIVER, .correlation_id = -1, .key = {token, token_length}};
    pthread_mutex_lock(&client->mutex);
    rc = lgn_client_send(client, &command);
    pthread_mutex_unlock(&client->mutex);
    if (rc == 0 && client->backlog.count > 0)
        rc = lgn_fail(-EAGAIN, "the driver in %s is not reading commands; send it SIGTERM instead",
                      client->dir);
    lgn_disconnect(client);
    return rc;
}
