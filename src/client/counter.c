/* A program's own counters, and its view of everybody's. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/options.h"
#include "client/call.h"

struct lgn_counter {
    _Atomic int64_t *value;
    struct lgn_client *client;
    int64_t call_id; /* Its key in the client's table, and its registration id unless static. */
    int32_t id;
    bool is_static;
};

static int on_ready(struct lgn_call *call, const struct lgn_response *reply)
{
    struct lgn_client *client = call->request.client;
    const int rc = lgn_client_check_counter(client, reply->counter_id);
    if (rc < 0)
        return rc;
    struct lgn_counter *counter = malloc(sizeof *counter);
    if (!counter || lgn_map_put(&client->counters, reply->correlation_id, counter) < 0) {
        free(counter);
        return lgn_fail_no_memory();
    }
    const bool is_static = call->command.type == LGN_ADD_STATIC_COUNTER;
    *counter =
        (struct lgn_counter){.value = lgn_counters_value(&client->cnc.counters, reply->counter_id),
                             .client = client,
                             .call_id = reply->correlation_id,
                             .id = reply->counter_id,
                             .is_static = is_static};
    call->handle = counter;
    return 0;
}

static void discard(void *handle)
{
    struct lgn_counter *counter = handle;
    lgn_map_remove(&counter->client->counters, counter->call_id);
    if (!counter->is_static)
        lgn_client_send_removal(counter->client, LGN_REMOVE_COUNTER, counter->call_id, 0);
    free(counter);
}

static int check_options(const struct lgn_counter_options *options)
{
    if (options->type_id < INT32_MIN || options->type_id > INT32_MAX)
        return lgn_fail(-EINVAL, "counter type %" PRId64 " does not fit in 32 bits",
                        options->type_id);
    if (options->key_length > LGN_COUNTER_KEY_MAX ||
        lgn_span_of(options->label).length > LGN_COUNTER_LABEL_MAX)
        return lgn_fail(-EINVAL, "a counter's key holds %d bytes and its label %d; shorten them",
                        LGN_COUNTER_KEY_MAX, LGN_COUNTER_LABEL_MAX);
    return 0;
}

int lgn_add_counter_async(struct lgn_client *client, const struct lgn_counter_options *given,
                          struct lgn_counter **counter, struct lgn_request **request)
{
    static const struct lgn_call_kind owned = {on_ready, NULL, discard, LGN_REMOVE_COUNTER};
    static const struct lgn_call_kind lasting = {on_ready, NULL, discard, 0};
    struct lgn_counter_options options;
    int rc = lgn_options_copy(&options, sizeof options, given);
    if (rc == 0)
        rc = lgn_options_check_flags(options.flags, LGN_COUNTER_STATIC);
    if (rc == 0)
        rc = check_options(&options);
    if (rc < 0)
        return rc;

    const bool is_static = options.flags & LGN_COUNTER_STATIC;
    const struct lgn_call call = {
        .kind = is_static ? &lasting : &owned,
        .command = {.type = is_static ? LGN_ADD_STATIC_COUNTER : LGN_ADD_COUNTER,
                    .registration_id = options.registration_id,
                    .type_id = (int32_t)options.type_id,
                    .key = {options.key, options.key_length},
                    .text = lgn_span_of(options.label)},
        .result = counter};
    return lgn_call_start(client, &call, request);
}

void lgn_counter_close(struct lgn_counter *counter)
{
    if (!counter)
        return;
    struct lgn_client *client = counter->client;
    pthread_mutex_lock(&client->mutex);
    discard(counter);
    pthread_mutex_unlock(&client->mutex);
}

int32_t lgn_counter_id(const struct lgn_counter *counter)
{
    return counter->id;
}

int64_t lgn_counter_get(const struct lgn_counter *counter)
{
    return lgn_acquire(counter->value);
}

/* A counter can bound a replay or be awaited, so each change is rung. */
static void ring(const struct lgn_counter *counter)
{
    struct lgn_doorbell *doorbell = &counter->client->doorbell;
    lgn_doorbell_ring(doorbell, lgn_counter_topic(doorbell, counter->id));
}

/* The driver gives a dropped client's slots to others. */
static bool is_lost(const struct lgn_counter *counter)
{
    return !counter->is_static &&
           atomic_load_explicit(&counter->client->has_failed, memory_order_relaxed);
}

void lgn_counter_set(struct lgn_counter *counter, int64_t value)
{
    if (is_lost(counter))
        return;
    lgn_release(counter->value, value);
    ring(counter);
}

int64_t lgn_counter_add(struct lgn_counter *counter, int64_t amount)
{
    if (is_lost(counter))
        return 0;
    const int64_t before = atomic_fetch_add(counter->value, amount);
    ring(counter);
    return (int64_t)((uint64_t)before + (uint64_t)amount);
}

int lgn_read_counter(struct lgn_client *client, int32_t id, struct lgn_counter_snapshot *snapshot)
{
    const int rc = lgn_counters_read(&client->cnc.counters, id, snapshot);
    return rc < 0 ? lgn_fail(rc, "counter %d is not in use", id) : 0;
}
