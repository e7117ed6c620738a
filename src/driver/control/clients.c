#include "driver/control/clients.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "driver/control/tasks.h"
#include "driver/stream/pub.h"
#include "driver/stream/sub.h"

struct lgn_driver_client *lgn_clients_find(const struct lgn_driver *driver, int64_t id)
{
    struct lgn_driver_client *client = NULL;
    LGN_LIST_EACH (client, &driver->clients)
        if (client->id == id)
            break;
    return client;
}

static int add_heartbeat(struct lgn_driver_client *client)
{
    char label[64];
    lgn_format(label, sizeof label, "client-heartbeat: id=%" PRId64, client->id);
    client->last_heartbeat = lgn_epoch_ms(client->driver->conductor.now);
    const struct lgn_counter_spec spec = {.type_id = LGN_TYPE_CLIENT_HEARTBEAT,
                                          .value = client->last_heartbeat,
                                          .registration_id = client->id,
                                          .owner_id = client->id,
                                          .key = {(const char *)&client->id, sizeof client->id},
                                          .label = lgn_span_of(label)};
    return lgn_gauge_add(client->driver, &client->heartbeat, &spec);
}

static int add(struct lgn_driver *driver, int64_t id, struct lgn_driver_client **added)
{
    struct lgn_driver_client *client = malloc(sizeof *client);
    if (!client)
        return lgn_fail_no_memory();
    *client = (struct lgn_driver_client){
        .driver = driver, .id = id, .is_stock = !lgn_doorbell_is_enrolled(&driver->doorbell, id)};
    int rc = lgn_list_reserve(&driver->clients, driver->clients.count + 1);
    if (rc == 0)
        rc = add_heartbeat(client);
    if (rc < 0) {
        free(client);
        return rc;
    }
    (void)lgn_list_push(&driver->clients, client);
    driver->stock_clients += client->is_stock;
    lgn_driver_respond(driver, &(struct lgn_response){.type = LGN_ON_COUNTER_READY,
                                                      .correlation_id = id,
                                                      .counter_id = client->heartbeat.id});
    *added = client;
    return 0;
}

int lgn_clients_admit(struct lgn_driver *driver, int64_t id, struct lgn_driver_client **admitted)
{
    struct lgn_driver_client *client = lgn_clients_find(driver, id);
    const int rc = client ? 0 : add(driver, id, &client);
    if (rc < 0)
        return rc;
    if (!client->spare)
        client->spare = malloc(sizeof *client->spare);
    if (!client->spare)
        return lgn_fail_no_memory();
    *admitted = client;
    return lgn_list_reserve(&client->holdings, client->holdings.count + 1);
}

void lgn_clients_hold(struct lgn_driver_client *client, const struct lgn_holding *holding)
{
    *client->spare = *holding;
    (void)lgn_list_push(&client->holdings, client->spare);
    client->spare = NULL;
}

int lgn_clients_find_holding(const struct lgn_driver_client *client, enum lgn_holding_kind kind,
                             int64_t id, struct lgn_holding **found)
{
    static const char *const nouns[] = {"publication", "subscription", "counter"};
    struct lgn_holding *holding = NULL;
    if (client)
        LGN_LIST_EACH_REVERSE (holding, &client->holdings)
            if (holding->id == id && holding->kind == kind)
                break;
    *found = holding;
    if (!holding)
        return lgn_fail(-ESRCH, "unknown %s %" PRId64 "; it is closed already, or another client's",
                        nouns[kind], id);
    return 0;
}

static void withdraw_counter(const struct lgn_driver_client *client, int64_t id,
                             struct lgn_gauge *counter)
{
    struct lgn_driver *driver = client->driver;
    const int32_t counter_id = counter->id;
    lgn_driver_respond(driver, &(struct lgn_response){.type = LGN_ON_UNAVAILABLE_COUNTER,
                                                      .correlation_id = id,
                                                      .counter_id = counter_id});
    if (client->has_timed_out)
        lgn_gauge_revoke(driver, counter);
    else
        lgn_gauge_free(driver, counter);
    lgn_doorbell_ring(&driver->doorbell, lgn_counter_topic(&driver->doorbell, counter_id));
}

static void free_holding(struct lgn_driver_client *client, struct lgn_holding *holding, bool revoke)
{
    switch (holding->kind) {
    case LGN_HOLDS_PUBLICATION:
        holding->pub->has_dropped_handle |= client->has_timed_out;
        lgn_pub_remove_handle(holding->pub, client->is_stock, revoke);
        break;
    case LGN_HOLDS_SUBSCRIPTION:
        lgn_sub_close(holding->sub,
                      client->has_timed_out ? LGN_PARTING_TIMED_OUT : LGN_PARTING_ASKED);
        break;
    case LGN_HOLDS_COUNTER:
        withdraw_counter(client, holding->id, &holding->counter);
        break;
    }
    free(holding);
}

void lgn_clients_let_go(struct lgn_driver_client *client, struct lgn_holding *holding, bool revoke)
{
    lgn_list_remove(&client->holdings, holding);
    free_holding(client, holding, revoke);
}

void lgn_clients_keep_alive(struct lgn_driver_client *client)
{
    client->silent_ns = 0;
    lgn_release(client->heartbeat.value, lgn_epoch_ms(client->driver->conductor.now));
}

void lgn_clients_release(struct lgn_driver_client *client)
{
    struct lgn_driver *driver = client->driver;
    lgn_list_remove(&driver->clients, client);
    driver->stock_clients -= client->is_stock;
    withdraw_counter(client, client->id, &client->heartbeat);
    struct lgn_holding *holding = NULL;
    LGN_LIST_EACH (holding, &client->holdings)
        free_holding(client, holding, false);
    lgn_list_free(&client->holdings);
    free(client->spare);
    free(client);
}

static void time_out(struct lgn_driver_client *client)
{
    struct lgn_driver *driver = client->driver;
    lgn_log(LGN_LOG_WARNING,
            "driver: client %" PRId64 " has been silent for %" PRId64
            " ms, so what it held is released",
            client->id, client->silent_ns / LGN_MS);
    lgn_tally(driver, LGN_SYS_CLIENT_TIMEOUTS, 1);
    lgn_driver_respond(driver, &(struct lgn_response){.type = LGN_ON_CLIENT_TIMEOUT,
                                                      .correlation_id = client->id});
    client->has_timed_out = true;
    lgn_clients_release(client);
}

void lgn_clients_tick(struct lgn_driver *driver, int64_t elapsed_ns)
{
    struct lgn_driver_client *client = NULL;
    LGN_LIST_EACH_REVERSE (client, &driver->clients) {
        const int64_t heartbeat = lgn_acquire(client->heartbeat.value);
        client->silent_ns =
            heartbeat == client->last_heartbeat ? client->silent_ns + elapsed_ns : 0;
        client->last_heartbeat = heartbeat;
        if (lgn_tasks_are_waiting(driver, client->id))
            continue;
        if (driver->closing)
            lgn_clients_release(client);
        else if (client->silent_ns > driver->config.client_liveness_ns)
            time_out(client);
    }
}

static void ring_if_changed(struct lgn_doorbell *doorbell, struct lgn_holding *holding)
{
    struct lgn_topic *topic = lgn_counter_topic(doorbell, holding->counter.id);
    if (atomic_load_explicit(&topic->bells, memory_order_relaxed) == 0)
        return;
    const int64_t value = lgn_acquire(holding->counter.value);
    if (value != holding->rung_value)
        lgn_doorbell_wake(doorbell, topic);
    holding->rung_value = value;
}

void lgn_clients_ring_for_stock(struct lgn_driver *driver)
{
    const struct lgn_driver_client *client = NULL;
    LGN_LIST_EACH (client, &driver->clients) {
        if (!client->is_stock)
            continue;
        struct lgn_holding *holding = NULL;
        LGN_LIST_EACH (holding, &client->holdings)
            if (holding->kind == LGN_HOLDS_COUNTER)
                ring_if_changed(&driver->doorbell, holding);
    }
}
