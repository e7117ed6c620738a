#include "driver/control/commands.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "driver/send/destinations.h"
#include "driver/stream/pub.h"
#include "driver/stream/remote_image.h"
#include "driver/stream/sub.h"

static void reply(const struct lgn_order *order, struct lgn_response response)
{
    response.correlation_id = order->command.correlation_id;
    lgn_driver_respond(order->driver, &response);
}

static int confirm(const struct lgn_order *order, int rc)
{
    if (rc == 0)
        lgn_driver_confirm(order->driver, &order->command);
    return rc;
}

static int find_holding(const struct lgn_order *order, enum lgn_holding_kind kind,
                        struct lgn_holding **holding)
{
    return lgn_clients_find_holding(order->client, kind, order->command.registration_id, holding);
}

static int let_go(const struct lgn_order *order, enum lgn_holding_kind kind)
{
    struct lgn_holding *holding = NULL;
    const int rc = confirm(order, find_holding(order, kind, &holding));
    if (rc == 0)
        lgn_clients_let_go(order->client, holding, order->command.flags & LGN_REMOVE_FLAG_REVOKE);
    return rc;
}

/* ---- Publications ---- */

static int add_publication(struct lgn_order *order)
{
    const int rc = lgn_pub_open(order->driver, order->channel, &order->command, &order->pub);
    if (rc != 0)
        return rc;
    lgn_clients_hold(order->client, &(struct lgn_holding){.kind = LGN_HOLDS_PUBLICATION,
                                                          .id = order->command.correlation_id,
                                                          .pub = order->pub});
    lgn_pub_add_handle(order->pub, &order->command, order->client->is_stock);
    return 0;
}

static int remove_publication(struct lgn_order *order)
{
    return let_go(order, LGN_HOLDS_PUBLICATION);
}

/* Clients name the publication either by their own handle or by the one that created it. */
static int find_send_endpoint(const struct lgn_order *order, struct lgn_send_endpoint **endpoint)
{
    const struct lgn_pub *pub = lgn_pub_find(order->driver, order->command.registration_id);
    if (!pub) {
        struct lgn_holding *holding = NULL;
        const int rc = find_holding(order, LGN_HOLDS_PUBLICATION, &holding);
        if (rc < 0)
            return rc;
        pub = holding->pub;
    }
    *endpoint = pub->endpoint;
    if (!pub->endpoint)
        return lgn_fail(-ESRCH, "an IPC publication takes no destinations; use "
                                "aeron:udp?control-mode=manual");
    return 0;
}

static int add_destination(struct lgn_order *order)
{
    struct lgn_send_endpoint *endpoint = NULL;
    int rc = find_send_endpoint(order, &endpoint);
    if (rc == 0)
        rc = lgn_destination_add(endpoint, order->channel, order->command.correlation_id);
    return confirm(order, rc);
}

static int remove_destination(struct lgn_order *order)
{
    struct lgn_send_endpoint *endpoint = NULL;
    int rc = find_send_endpoint(order, &endpoint);
    if (rc == 0)
        rc = lgn_destination_remove(endpoint, order->channel, order->command.destination_id);
    return confirm(order, rc);
}

static int next_session_id(struct lgn_order *order)
{
    reply(order, (struct lgn_response){.type = LGN_ON_NEXT_SESSION_ID,
                                       .session_id = lgn_pub_draw_session_id(
                                           order->driver, order->command.stream_id)});
    return 0;
}

/* ---- Subscriptions ---- */

static int add_subscription(struct lgn_order *order)
{
    struct lgn_sub *sub = NULL;
    const int rc = lgn_sub_open(order->driver, order->channel, &order->command, &sub);
    if (rc != 0)
        return rc;
    sub->is_stock = order->client->is_stock;
    lgn_clients_hold(order->client, &(struct lgn_holding){
                                        .kind = LGN_HOLDS_SUBSCRIPTION, .id = sub->id, .sub = sub});
    reply(order, (struct lgn_response){.type = LGN_ON_SUBSCRIPTION_READY,
                                       .status_id = lgn_sub_status_id(sub)});
    lgn_sub_link(sub);
    return 0;
}

static int remove_subscription(struct lgn_order *order)
{
    return let_go(order, LGN_HOLDS_SUBSCRIPTION);
}

static int add_receive_destination(struct lgn_order *order)
{
    struct lgn_holding *holding = NULL;
    const int rc = find_holding(order, LGN_HOLDS_SUBSCRIPTION, &holding);
    return rc < 0 ? rc : lgn_sub_add_destination(holding->sub, order->channel, &order->command);
}

static int remove_receive_destination(struct lgn_order *order)
{
    struct lgn_holding *holding = NULL;
    const int rc = find_holding(order, LGN_HOLDS_SUBSCRIPTION, &holding);
    return rc < 0 ? rc : lgn_sub_remove_destination(holding->sub, order->channel, &order->command);
}

static int reject_image(struct lgn_order *order)
{
    const struct lgn_command *command = &order->command;
    if (command->text.length > LGN_ERROR_FRAME_TEXT_MAX)
        return lgn_fail(LGN_REFUSED,
                        "the reason for rejecting an image is too long; keep it to %d "
                        "bytes",
                        LGN_ERROR_FRAME_TEXT_MAX);
    struct lgn_remote_image *image = lgn_remote_image_find(order->driver, command->registration_id);
    struct lgn_pub *pub = lgn_pub_find(order->driver, command->registration_id);
    int rc = 0;
    if (image)
        rc = lgn_reception_reject(&image->reception, command->text);
    else if (pub && !pub->endpoint)
        lgn_pub_reject(pub, command->text);
    else
        rc = lgn_fail(LGN_REFUSED,
                      "image %" PRId64 " cannot be rejected; it has gone, or is a "
                      "spy's",
                      command->registration_id);
    if (rc == 0)
        lgn_tally(order->driver, LGN_SYS_IMAGES_REJECTED, 1);
    return confirm(order, rc);
}

/* ---- Counters ---- */

static int allocate_counter(const struct lgn_order *order, int64_t registration_id,
                            int64_t owner_id, struct lgn_gauge *counter)
{
    const struct lgn_counter_spec spec = {.type_id = order->command.type_id,
                                          .registration_id = registration_id,
                                          .owner_id = owner_id,
                                          .key = order->command.key,
                                          .label = order->command.text};
    return lgn_gauge_add(order->driver, counter, &spec);
}

static int add_counter(struct lgn_order *order)
{
    struct lgn_holding holding = {.kind = LGN_HOLDS_COUNTER, .id = order->command.correlation_id};
    const int rc = allocate_counter(order, holding.id, order->client->id, &holding.counter);
    if (rc < 0)
        return rc;
    lgn_clients_hold(order->client, &holding);
    reply(order,
          (struct lgn_response){.type = LGN_ON_COUNTER_READY, .counter_id = holding.counter.id});
    return 0;
}

static int remove_counter(struct lgn_order *order)
{
    return let_go(order, LGN_HOLDS_COUNTER);
}

static int add_static_counter(struct lgn_order *order)
{
    const struct lgn_command *command = &order->command;
    const struct lgn_counters *counters = &order->driver->cnc.counters;
    struct lgn_gauge counter = {
        .id = lgn_counters_find(counters, command->type_id, command->registration_id)};
    if (counter.id == LGN_NO_COUNTER) {
        const int rc = allocate_counter(order, command->registration_id, -1, &counter);
        if (rc < 0)
            return rc;
    } else if (lgn_acquire(&counters->values[counter.id].owner_id) != -1) {
        return lgn_fail(LGN_REFUSED,
                        "counter %d has type %d and registration id %" PRId64
                        " but is not static; choose another id",
                        counter.id, command->type_id, command->registration_id);
    }
    reply(order, (struct lgn_response){.type = LGN_ON_STATIC_COUNTER, .counter_id = counter.id});
    return 0;
}

/* ---- Clients, which get no reply to these ---- */

static int keep_alive(struct lgn_order *order)
{
    if (order->client)
        lgn_clients_keep_alive(order->client);
    return 0;
}

static int close_client(struct lgn_order *order)
{
    if (order->client)
        lgn_clients_release(order->client);
    return 0;
}

static int terminate(struct lgn_order *order)
{
    struct lgn_driver *driver = order->driver;
    if (driver->config.allow_terminate && driver->on_terminate)
        driver->on_terminate(driver->terminate_context);
    else
        lgn_driver_warn_once(driver, "a client asked the driver to stop, and is ignored; to obey, "
                                     "set aeron.driver.termination.validator=allow");
    return 0;
}

#define ABOUT_PUBLICATION .unknown_code = LGN_DRIVER_UNKNOWN_PUBLICATION
#define ABOUT_SUBSCRIPTION .unknown_code = LGN_DRIVER_UNKNOWN_SUBSCRIPTION

static const struct lgn_command_handler handlers[] = {
    [LGN_ADD_PUBLICATION] = {add_publication, LGN_CHANNEL_RESOLVED, .registers = true},
    [LGN_ADD_EXCLUSIVE_PUBLICATION] = {add_publication, LGN_CHANNEL_RESOLVED, .registers = true},
    [LGN_REMOVE_PUBLICATION] = {remove_publication, ABOUT_PUBLICATION},
    [LGN_ADD_DESTINATION] = {add_destination, LGN_CHANNEL_NAME_MAY_WAIT, ABOUT_PUBLICATION},
    [LGN_REMOVE_DESTINATION] = {remove_destination, LGN_CHANNEL_NAME_MAY_WAIT, ABOUT_PUBLICATION},
    [LGN_REMOVE_DESTINATION_BY_ID] = {remove_destination, ABOUT_PUBLICATION},
    [LGN_NEXT_SESSION_ID] = {.run = next_session_id},
    [LGN_ADD_SUBSCRIPTION] = {add_subscription, LGN_CHANNEL_RESOLVED, .registers = true},
    [LGN_REMOVE_SUBSCRIPTION] = {remove_subscription, ABOUT_SUBSCRIPTION},
    [LGN_ADD_RCV_DESTINATION] = {add_receive_destination, LGN_CHANNEL_RESOLVED, ABOUT_SUBSCRIPTION},
    [LGN_REMOVE_RCV_DESTINATION] = {remove_receive_destination, LGN_CHANNEL_NAME_MAY_WAIT,
                                    ABOUT_SUBSCRIPTION},
    [LGN_REJECT_IMAGE] = {.run = reject_image},
    [LGN_ADD_COUNTER] = {add_counter, .registers = true},
    [LGN_ADD_STATIC_COUNTER] = {add_static_counter, .registers = true},
    [LGN_REMOVE_COUNTER] = {remove_counter, .unknown_code = LGN_DRIVER_UNKNOWN_COUNTER},
    [LGN_CLIENT_KEEPALIVE] = {.run = keep_alive},
    [LGN_CLIENT_CLOSE] = {.run = close_client},
    [LGN_TERMINATE_DRIVER] = {.run = terminate},
};

const struct lgn_command_handler *lgn_command_handler_for(int32_t type)
{
    return &handlers[type];
}

void lgn_command_log(const struct lgn_command *command)
{
    /* Which of a stream id (s), a registration id (r) and a text (t) each has. */
    static const struct {
        const char *name;
        char fields[4];
    } forms[] = {
        [LGN_ADD_PUBLICATION] = {"ADD_PUBLICATION", "st"},
        [LGN_ADD_EXCLUSIVE_PUBLICATION] = {"ADD_EXCLUSIVE_PUBLICATION", "st"},
        [LGN_REMOVE_PUBLICATION] = {"REMOVE_PUBLICATION", "r"},
        [LGN_ADD_DESTINATION] = {"ADD_DESTINATION", "rt"},
        [LGN_REMOVE_DESTINATION] = {"REMOVE_DESTINATION", "rt"},
        [LGN_REMOVE_DESTINATION_BY_ID] = {"REMOVE_DESTINATION_BY_ID", "r"},
        [LGN_NEXT_SESSION_ID] = {"NEXT_SESSION_ID", "s"},
        [LGN_ADD_SUBSCRIPTION] = {"ADD_SUBSCRIPTION", "st"},
        [LGN_REMOVE_SUBSCRIPTION] = {"REMOVE_SUBSCRIPTION", "r"},
        [LGN_ADD_RCV_DESTINATION] = {"ADD_RCV_DESTINATION", "rt"},
        [LGN_REMOVE_RCV_DESTINATION] = {"REMOVE_RCV_DESTINATION", "rt"},
        [LGN_REJECT_IMAGE] = {"REJECT_IMAGE", "rt"},
        [LGN_ADD_COUNTER] = {"ADD_COUNTER", "t"},
        [LGN_ADD_STATIC_COUNTER] = {"ADD_STATIC_COUNTER", "rt"},
        [LGN_REMOVE_COUNTER] = {"REMOVE_COUNTER", "r"},
        [LGN_CLIENT_KEEPALIVE] = {"CLIENT_KEEPALIVE", ""},
        [LGN_CLIENT_CLOSE] = {"CLIENT_CLOSE", ""},
        [LGN_TERMINATE_DRIVER] = {"TERMINATE_DRIVER", ""},
    };
    static_assert(LGN_COUNT_OF(forms) == LGN_COUNT_OF(handlers), "each command has a name");
    if (!lgn_log_is_on(LGN_LOG_DEBUG))
        return;
    const char *fields = forms[command->type].fields;
    char subject[48] = "";
    if (strchr(fields, 's'))
        lgn_format(subject, sizeof subject, " stream %d", command->stream_id);
    if (strchr(fields, 'r'))
        lgn_format(subject, sizeof subject, " registration %" PRId64, command->registration_id);
    const bool has_text = strchr(fields, 't') != NULL;
    lgn_log(LGN_LOG_DEBUG, "driver: client %" PRId64 " sent command %" PRId64 ": %s%s%s%s%.*s",
            command->client_id, command->correlation_id, forms[command->type].name, subject,
            command->flags & LGN_REMOVE_FLAG_REVOKE ? " revoke" : "", has_text ? " " : "",
            LGN_SPAN_ARGS(command->text));
}
