#include "driver/control/commands.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "driver/send/destinations.h"
#include "driver/stream/images.h"
#include "driver/stream/publication_open.h"
#include "driver/stream/publications.h"
#include "driver/stream/subscribers.h"
#include "driver/stream/subscriptions.h"

static void reply(const struct lgn_driver_request *request, struct lgn_response response)
{
    response.correlation_id = request->command.correlation_id;
    lgn_respond(request->conductor, &response);
}

static int confirm(const struct lgn_driver_request *request, int rc)
{
    if (rc == 0)
        lgn_respond_success(request->conductor, &request->command);
    return rc;
}

static int find_subject(const struct lgn_driver_request *request, struct lgn_registration **found)
{
    const struct lgn_command *command = &request->command;
    return lgn_clients_find_registration(request->client,
                                         lgn_command_handler_for(command->type)->subject,
                                         command->registration_id, found);
}

static int unregister(struct lgn_driver_request *request)
{
    struct lgn_registration *subject = NULL;
    const int rc = confirm(request, find_subject(request, &subject));
    if (rc == 0)
        lgn_clients_unregister(request->client, subject,
                               request->command.flags & LGN_REMOVE_FLAG_REVOKE);
    return rc;
}

/* ---- Publications ---- */

static int add_publication(struct lgn_driver_request *request)
{
    const int rc =
        lgn_pub_open(request->streams, request->channel, &request->command, &request->pub);
    if (rc != 0)
        return rc;
    lgn_clients_register(request->client,
                         &(struct lgn_registration){.kind = LGN_REGISTERED_PUBLICATION,
                                                    .id = request->command.correlation_id,
                                                    .pub = request->pub});
    lgn_pub_add_handle(request->pub, &request->command, request->client->is_stock);
    return 0;
}

/* Clients name the publication either by their own handle or by the one that created it. */
static int change_destination(struct lgn_driver_request *request)
{
    const struct lgn_command *command = &request->command;
    const struct lgn_pub *pub = lgn_pub_find(request->streams, command->registration_id);
    struct lgn_registration *subject = NULL;
    if (!pub && find_subject(request, &subject) < 0)
        return -ESRCH;
    struct lgn_send_endpoint *endpoint = (pub ? pub : subject->pub)->endpoint;
    if (!endpoint)
        return lgn_fail(-ESRCH, "an IPC publication takes no destinations; use "
                                "aeron:udp?control-mode=manual");
    const int rc =
        command->type == LGN_ADD_DESTINATION
            ? lgn_destination_add(endpoint, request->channel, command->correlation_id)
            : lgn_destination_remove(endpoint, request->channel, command->destination_id);
    return confirm(request, rc);
}

static int next_session_id(struct lgn_driver_request *request)
{
    reply(request, (struct lgn_response){.type = LGN_ON_NEXT_SESSION_ID,
                                         .session_id = lgn_pub_draw_session_id(
                                             request->streams, request->command.stream_id)});
    return 0;
}

/* ---- Subscriptions ---- */

static int add_subscription(struct lgn_driver_request *request)
{
    struct lgn_sub *sub = NULL;
    const int rc = lgn_sub_open(request->streams, request->channel, &request->command, &sub);
    if (rc != 0)
        return rc;
    sub->is_stock = request->client->is_stock;
    sub->archive = request->client->archive;
    lgn_clients_register(
        request->client,
        &(struct lgn_registration){.kind = LGN_REGISTERED_SUBSCRIPTION, .id = sub->id, .sub = sub});
    reply(request, (struct lgn_response){.type = LGN_ON_SUBSCRIPTION_READY,
                                         .status_id = sub->endpoint ? sub->endpoint->base.status.id
                                                                    : LGN_NO_COUNTER});
    lgn_sub_link(sub);
    return 0;
}

static int change_source(struct lgn_driver_request *request)
{
    struct lgn_registration *subject = NULL;
    if (find_subject(request, &subject) < 0)
        return -ESRCH;
    return request->command.type == LGN_ADD_RCV_DESTINATION
               ? lgn_sub_add_destination(subject->sub, request->channel, &request->command)
               : lgn_sub_remove_destination(subject->sub, request->channel, &request->command);
}

static int reject_image(struct lgn_driver_request *request)
{
    const struct lgn_command *command = &request->command;
    if (command->text.length > LGN_ERROR_FRAME_TEXT_MAX)
        return lgn_fail(LGN_REFUSED,
                        "the reason for rejecting an image is too long; keep it to %d "
                        "bytes",
                        LGN_ERROR_FRAME_TEXT_MAX);
    struct lgn_driver_image *image =
        lgn_driver_image_find(request->streams, command->registration_id);
    struct lgn_pub *pub = lgn_pub_find(request->streams, command->registration_id);
    int rc = 0;
    if (image)
        rc = lgn_pub_image_reject(&image->rx, command->text);
    else if (pub && !pub->endpoint)
        lgn_pub_reject(pub, command->text);
    else
        rc = lgn_fail(LGN_REFUSED,
                      "image %" PRId64 " cannot be rejected; it has gone, or is a "
                      "spy's",
                      command->registration_id);
    if (rc == 0)
        lgn_system_add(&request->conductor->agent, LGN_SYS_IMAGES_REJECTED, 1);
    return confirm(request, rc);
}

/* ---- Counters ---- */

static int allocate_counter(const struct lgn_driver_request *request, int64_t registration_id,
                            int64_t owner_id, struct lgn_driver_counter *counter)
{
    const struct lgn_counter_spec spec = {.type_id = request->command.type_id,
                                          .registration_id = registration_id,
                                          .owner_id = owner_id,
                                          .key = request->command.key,
                                          .label = request->command.text};
    return lgn_driver_counter_add(request->conductor, counter, &spec);
}

static void meet_archive(struct lgn_driver_client *client, struct lgn_span key_bytes)
{
    struct lgn_archive_counters_key key;
    if (key_bytes.length != sizeof key)
        return;
    memcpy(&key, key_bytes.bytes, sizeof key);
    client->is_archive = true;
    client->archive = (struct lgn_file_identity){key.device, key.inode};
}

static void hold_recorded_publishers(const struct lgn_driver_client *client)
{
    const struct lgn_registration *registration = NULL;
    LGN_LIST_EACH (registration, &client->registrations)
        if (registration->kind == LGN_REGISTERED_SUBSCRIPTION &&
            registration->sub->params.is_recorder)
            lgn_subscribers_hold_publishers(registration->sub);
}

static int add_counter(struct lgn_driver_request *request)
{
    if (request->command.type_id == LGN_TYPE_ARCHIVE_HEALTH) {
        /* An archive that is starting goes on to look for what its predecessor left unread. */
        if (request->streams->copies > 0)
            return LGN_NOT_YET;
        meet_archive(request->client, request->command.key);
    }
    if (request->command.type_id == LGN_TYPE_ARCHIVE_STOPPING)
        hold_recorded_publishers(request->client);
    struct lgn_registration registration = {.kind = LGN_REGISTERED_COUNTER,
                                            .id = request->command.correlation_id};
    const int rc =
        allocate_counter(request, registration.id, request->client->id, &registration.counter);
    if (rc < 0)
        return rc;
    lgn_clients_register(request->client, &registration);
    reply(request, (struct lgn_response){.type = LGN_ON_COUNTER_READY,
                                         .counter_id = registration.counter.id});
    return 0;
}

static int add_static_counter(struct lgn_driver_request *request)
{
    const struct lgn_command *command = &request->command;
    const struct lgn_counters *counters = &request->conductor->cnc->counters;
    struct lgn_driver_counter counter = {
        .id = lgn_counters_find(counters, command->type_id, command->registration_id)};
    if (counter.id == LGN_NO_COUNTER) {
        const int rc = allocate_counter(request, command->registration_id, -1, &counter);
        if (rc < 0)
            return rc;
    } else if (lgn_acquire(&counters->values[counter.id].owner_id) != -1) {
        return lgn_fail(LGN_REFUSED,
                        "counter %d has type %d and registration id %" PRId64
                        " but is not static; choose another id",
                        counter.id, command->type_id, command->registration_id);
    }
    reply(request, (struct lgn_response){.type = LGN_ON_STATIC_COUNTER, .counter_id = counter.id});
    return 0;
}

/* ---- Clients, which get no reply to these ---- */

static int keep_alive(struct lgn_driver_request *request)
{
    if (request->client)
        lgn_clients_keep_alive(request->client);
    return 0;
}

static int close_client(struct lgn_driver_request *request)
{
    if (request->client)
        lgn_clients_release(request->client);
    return 0;
}

static int terminate(struct lgn_driver_request *request)
{
    struct lgn_conductor_context *conductor = request->conductor;
    if (conductor->config->allow_terminate && conductor->on_terminate)
        conductor->on_terminate(conductor->terminate_context);
    else
        lgn_agent_warn_once(&conductor->agent,
                            "a client asked the driver to stop, and is ignored; to obey, "
                            "set aeron.driver.termination.validator=allow");
    return 0;
}

#define ROW(type, logged, ...) [LGN_##type] = {.name = #type, .fields = (logged), __VA_ARGS__}
#define ADDS_STREAM LGN_CHANNEL_RESOLVED, .registers = true, .is_gated = true
#define ABOUT(kind) .subject = LGN_REGISTERED_##kind, .unknown_code = LGN_DRIVER_UNKNOWN_##kind

static const struct lgn_command_handler handlers[] = {
    ROW(ADD_PUBLICATION, "st", add_publication, ADDS_STREAM),
    ROW(ADD_EXCLUSIVE_PUBLICATION, "st", add_publication, ADDS_STREAM),
    ROW(REMOVE_PUBLICATION, "r", unregister, ABOUT(PUBLICATION)),
    ROW(ADD_DESTINATION, "rt", change_destination, LGN_CHANNEL_NAME_MAY_WAIT, ABOUT(PUBLICATION)),
    ROW(REMOVE_DESTINATION, "rt", change_destination, LGN_CHANNEL_NAME_MAY_WAIT,
        ABOUT(PUBLICATION)),
    ROW(REMOVE_DESTINATION_BY_ID, "r", change_destination, ABOUT(PUBLICATION)),
    ROW(NEXT_SESSION_ID, "s", next_session_id),
    ROW(ADD_SUBSCRIPTION, "st", add_subscription, ADDS_STREAM),
    ROW(REMOVE_SUBSCRIPTION, "r", unregister, ABOUT(SUBSCRIPTION)),
    ROW(ADD_RCV_DESTINATION, "rt", change_source, LGN_CHANNEL_RESOLVED, ABOUT(SUBSCRIPTION)),
    ROW(REMOVE_RCV_DESTINATION, "rt", change_source, LGN_CHANNEL_NAME_MAY_WAIT,
        ABOUT(SUBSCRIPTION)),
    ROW(REJECT_IMAGE, "rt", reject_image),
    ROW(ADD_COUNTER, "t", add_counter, .registers = true),
    ROW(ADD_STATIC_COUNTER, "rt", add_static_counter, .registers = true),
    ROW(REMOVE_COUNTER, "r", unregister, ABOUT(COUNTER)),
    ROW(CLIENT_KEEPALIVE, "", keep_alive),
    ROW(CLIENT_CLOSE, "", close_client),
    ROW(TERMINATE_DRIVER, "", terminate),
};

const struct lgn_command_handler *lgn_command_handler_for(int32_t type)
{
    return &handlers[type];
}

void lgn_command_log(const struct lgn_command *command)
{
    if (!lgn_log_is_on(LGN_LOG_DEBUG))
        return;
    const char *fields = handlers[command->type].fields;
    char subject[48] = "";
    if (strchr(fields, 's'))
        lgn_format(subject, sizeof subject, " stream %d", command->stream_id);
    if (strchr(fields, 'r'))
        lgn_format(subject, sizeof subject, " registration %" PRId64, command->registration_id);
    const bool has_text = strchr(fields, 't') != NULL;
    lgn_log(LGN_LOG_DEBUG, "driver: client %" PRId64 " sent command %" PRId64 ": %s%s%s%s%.*s",
            command->client_id, command->correlation_id, handlers[command->type].name, subject,
            command->flags & LGN_REMOVE_FLAG_REVOKE ? " revoke" : "", has_text ? " " : "",
            LGN_SPAN_ARGS(command->text));
}
