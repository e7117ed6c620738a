#include "driver/control/clients.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "driver/stream/publications.h"
#include "driver/stream/subscriptions.h"

struct lgn_driver_client *lgn_clients_find(const struct lgn_clients *clients, int64_t id)
{
    struct lgn_driver_client *client = NULL;
    LGN_LIST_EACH (client, &clients->list)
        if (client->id == id)
            break;
    return client;
}

static int add_heartbeat(struct lgn_driver_client *client)
{
    char label[64];
    lgn_format(label, sizeof label, "client-heartbeat: id=%" PRId64, client->id);
    client->last_heartbeat = lgn_epoch_ms(client->conductor->agent.now);
    const struct lgn_counter_spec spec = {.type_id = LGN_TYPE_CLIENT_HEARTBEAT,
                                          .value = client->last_heartbeat,
                                          .registration_id = client->id,
                                          .owner_id = client->id,
                                          .key = {(const char *)&client->id, sizeof client->id},
                                          .label = lgn_span_of(label)};
    return lgn_driver_counter_add(client->conductor, &client->heartbeat, &spec);
}

static int add(struct lgn_clients *clients, int64_t id, struct lgn_driver_client **added)
{
    struct lgn_conductor_context *conductor = clients->conductor;
    struct lgn_driver_client *client = malloc(sizeof *client);
    if (!client)
        return lgn_fail_no_memory();
    *client = (struct lgn_driver_client){
        .clients = clients,
        .conductor = conductor,
        .id = id,
        .is_stock = !lgn_doorbell_is_enrolled(conductor->agent.doorbell, id)};
    int rc = lgn_list_reserve(&clients->list, clients->list.count + 1);
    if (rc == 0)
        rc = add_heartbeat(client);
    if (rc < 0) {
        free(client);
        return rc;
    }
    (void)lgn_list_push(&clients->list, client);
    clients->stock_count += client->is_stock;
    lgn_respond(conductor, &(struct lgn_response){.type = LGN_ON_COUNTER_READY,
                                                  .correlation_id = id,
                                                  .counter_id = client->heartbeat.id});
    *added = client;
    return 0;
}

int lgn_clients_admit(struct lgn_clients *clients, int64_t id, struct lgn_driver_client **admitted)
{
    struct lgn_driver_client *client = lgn_clients_find(clients, id);
    const int rc = client ? 0 : add(clients, id, &client);
    if (rc < 0)
        return rc;
    if (!client->spare)
        client->spare = malloc(sizeof *client->spare);
    if (!client->spare)
        return lgn_fail_no_memory();
    *admitted = client;
    return lgn_list_reserve(&client->registrations, client->registrations.count + 1);
}

void lgn_clients_register(struct lgn_driver_client *client,
                          const struct lgn_registration *registration)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    LGN_ASSERT(client->spare);
    *client->spare = *registration;
    (void)lgn_list_push(&client->registrations, client->spare);
    client->spare = NULL;
}

int lgn_clients_find_registration(const struct lgn_driver_client *client,
                                  enum lgn_registration_kind kind, int64_t id,
                                  struct lgn_registration **found)
{
    static const char *const nouns[] = {"publication", "subscription", "counter"};
    struct lgn_registration *registration = NULL;
    if (client)
        LGN_LIST_EACH_REVERSE (registration, &client->registrations)
            if (registration->id == id && registration->kind == kind)
                break;
    *found = registration;
    if (!registration)
        return lgn_fail(-ESRCH, "unknown %s %" PRId64 "; it is closed already, or another client's",
                        nouns[kind], id);
    return 0;
}

static void withdraw_counter(const struct lgn_driver_client *client, int64_t id,
                             struct lgn_driver_counter *counter)
{
    struct lgn_conductor_context *conductor = client->conductor;
    const int32_t counter_id = counter->id;
    lgn_respond(conductor, &(struct lgn_response){.type = LGN_ON_UNAVAILABLE_COUNTER,
                                                  .correlation_id = id,
                                                  .counter_id = counter_id});
    counter->may_be_in_use = client->has_timed_out;
    lgn_driver_counter_free(counter);
    lgn_doorbell_ring(conductor->agent.doorbell,
                      lgn_counter_topic(conductor->agent.doorbell, counter_id));
}

static void free_registration(struct lgn_driver_client *client,
                              struct lgn_registration *registration, bool revoke)
{
    switch (registration->kind) {
    case LGN_REGISTERED_PUBLICATION:
        /* Its client may wake, and look at the limit. */
        registration->pub->limit_counter.may_be_in_use |= client->has_timed_out;
        lgn_pub_remove_handle(registration->pub, client->is_stock, revoke);
        break;
    case LGN_REGISTERED_SUBSCRIPTION:
        lgn_sub_close(registration->sub,
                      client->has_timed_out ? LGN_UNLINK_TIMED_OUT : LGN_UNLINK_ASKED);
        break;
    case LGN_REGISTERED_COUNTER:
        withdraw_counter(client, registration->id, &registration->counter);
        break;
    }
    free(registration);
}

void lgn_clients_unregister(struct lgn_driver_client *client, struct lgn_registration *registration,
                            bool revoke)
{
    lgn_list_remove(&client->registrations, registration);
    free_registration(client, registration, revoke);
}

void lgn_clients_keep_alive(struct lgn_driver_client *client)
{
    client->silent_ns = 0;
    lgn_release(client->heartbeat.value, lgn_epoch_ms(client->conductor->agent.now));
}

void lgn_clients_release(struct lgn_driver_client *client)
{
    lgn_list_remove(&client->clients->list, client);
    client->clients->stock_count -= client->is_stock;
    withdraw_counter(client, client->id, &client->heartbeat);
    struct lgn_registration *registration = NULL;
    LGN_LIST_EACH (registration, &client->registrations) {
        if (registration->kind == LGN_REGISTERED_SUBSCRIPTION)
            registration->sub->is_abandoned = true;
        free_registration(client, registration, false);
    }
    lgn_list_free(&client->registrations);
    free(client->spare);
    free(client);
}

static void time_out(struct lgn_driver_client *client)
{
    struct lgn_conductor_context *conductor = client->conductor;
    lgn_log(LGN_LOG_WARNING,
            "driver: client %" PRId64 " has been silent for %" PRId64
            " ms, so what it held is released",
            client->id, client->silent_ns / LGN_MS);
    lgn_system_add(&conductor->agent, LGN_SYS_CLIENT_TIMEOUTS, 1);
    lgn_respond(conductor, &(struct lgn_response){.type = LGN_ON_CLIENT_TIMEOUT,
                                                  .correlation_id = client->id});
    client->has_timed_out = true;
    lgn_clients_release(client);
}

void lgn_clients_check_liveness(struct lgn_driver_client *client, int64_t elapsed_ns,
                                bool has_commands)
{
    const int64_t heartbeat = lgn_acquire(client->heartbeat.value);
    client->silent_ns = heartbeat == client->last_heartbeat ? client->silent_ns + elapsed_ns : 0;
    client->last_heartbeat = heartbeat;
    if (has_commands)
        return;
    if (client->conductor->closing)
        lgn_clients_release(client);
    else if (client->silent_ns > client->conductor->config->client_liveness_ns)
        time_out(client);
}

static void ring_if_changed(struct lgn_doorbell *doorbell, struct lgn_registration *registration)
{
    struct lgn_topic *topic = lgn_counter_topic(doorbell, registration->counter.id);
    if (atomic_load_explicit(&topic->bells, memory_order_relaxed) == 0)
        return;
    const int64_t value = lgn_acquire(registration->counter.value);
    if (value != registration->rung_value)
        lgn_doorbell_wake(doorbell, topic);
    registration->rung_value = value;
}

void lgn_clients_ring_for_stock(struct lgn_clients *clients)
{
    const struct lgn_driver_client *client = NULL;
    LGN_LIST_EACH (client, &clients->list) {
        if (!client->is_stock)
            continue;
        struct lgn_registration *registration = NULL;
        LGN_LIST_EACH (registration, &client->registrations)
            if (registration->kind == LGN_REGISTERED_COUNTER)
                ring_if_changed(clients->conductor->agent.doorbell, registration);
    }
}
