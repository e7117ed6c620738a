#include "client/client.h"

#include <stdlib.h>

#include "shm/counter_types.h"

struct queued_command {
    int32_t type;
    size_t length;
    uint8_t bytes[];
};

static bool write_command(struct lgn_client *client, int32_t type, const void *bytes, size_t length)
{
    const bool written = lgn_ring_write(&client->cnc.commands, type, bytes, length) == 0;
    lgn_doorbell_ring(&client->doorbell, lgn_named_topic(&client->doorbell, LGN_TOPIC_CONDUCTOR));
    return written;
}

int lgn_client_send(struct lgn_client *client, struct lgn_command *command)
{
    LGN_ASSERT_LOCKED(client);
    uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];
    const int64_t longest = lgn_min(sizeof bytes, client->cnc.commands.capacity / 8);
    command->client_id = client->id;
    const int length = lgn_command_encode(command, bytes, (size_t)longest);
    if (length < 0)
        return length;
    if (client->backlog.count == 0 && write_command(client, command->type, bytes, (size_t)length))
        return 0;

    struct queued_command *queued =
        lgn_list_push_new(&client->backlog, sizeof *queued + (size_t)length);
    if (!queued)
        return lgn_fail_no_memory();
    *queued = (struct queued_command){command->type, (size_t)length};
    memcpy(queued->bytes, bytes, queued->length);
    return 0;
}

void lgn_client_send_removal(struct lgn_client *client, enum lgn_command_type type,
                             int64_t registration_id, int64_t flags)
{
    struct lgn_command command = {.type = (int32_t)type,
                                  .correlation_id = lgn_next_id(client),
                                  .registration_id = registration_id,
                                  .flags = flags};
    const int rc = client->has_failed ? 0 : lgn_client_send(client, &command);
    if (rc < 0)
        lgn_client_report(client, rc);
}

int lgn_client_send_backlog(struct lgn_client *client)
{
    int sent = 0;
    for (struct queued_command *oldest; (oldest = lgn_list_at(&client->backlog, 0)); sent++) {
        if (!write_command(client, oldest->type, oldest->bytes, oldest->length))
            break;
        lgn_list_remove_at(&client->backlog, 0);
        free(oldest);
    }
    return sent;
}

void lgn_client_report(const struct lgn_client *client, int code)
{
    if (client->options.on_error)
        client->options.on_error(client->options.context, code, lgn_errmsg());
}

int lgn_client_check_counter(const struct lgn_client *client, int32_t id)
{
    if (lgn_counters_has_slot(&client->cnc.counters, id))
        return 0;
    return lgn_fail(-EPROTO, "the driver named counter %d, which cannot exist; restart it", id);
}

static bool read_socket(const struct lgn_counters *counters, int32_t id, struct lgn_socket_key *key)
{
    struct lgn_counter_snapshot counter;
    if (lgn_counters_read(counters, id, &counter) < 0 || counter.value != LGN_CHANNEL_ACTIVE)
        return false;
    memcpy(key, counter.key, sizeof *key);
    return key->address_length > 0 && key->address_length <= (int32_t)sizeof key->address;
}

int lgn_client_socket_address(struct lgn_client *client, int32_t status_id, char *address,
                              size_t capacity)
{
    if (status_id < 0)
        return lgn_fail(-ENOTSOCK, "IPC and spy channels have no socket, and so no address");

    const struct lgn_counters *counters = &client->cnc.counters;
    for (int32_t id = -1;
         (id = lgn_counters_next(counters, LGN_TYPE_SOCKET_ADDRESS, id + 1)) >= 0;) {
        struct lgn_socket_key key;
        if (!read_socket(counters, id, &key) || key.status_id != status_id)
            continue;
        if (lgn_span_copy((struct lgn_span){key.address, (size_t)key.address_length}, address,
                          capacity))
            return 0;
        return lgn_fail(-ERANGE, "the address needs %d bytes; pass a larger buffer",
                        key.address_length + 1);
    }
    const int rc = lgn_client_status(client);
    return rc < 0 ? rc : lgn_fail(-EAGAIN, "the channel has no bound socket yet; try again");
}

int lgn_client_status(struct lgn_client *client)
{
    /* Pairs with the release in the conductor's fail(), which publishes the text. */
    if (!atomic_load_explicit(&client->has_failed, memory_order_acquire))
        return 0;
    return lgn_fail(-ECONNRESET, "%s", client->failure);
}

int64_t lgn_client_id(const struct lgn_client *client)
{
    return client->id;
}

int64_t lgn_next_id(struct lgn_client *client)
{
    return lgn_ring_next_id(&client->cnc.commands);
}

const struct lgn_cnc *lgn_client_cnc(const struct lgn_client *client)
{
    return &client->cnc;
}

struct lgn_doorbell *lgn_client_doorbell(struct lgn_client *client)
{
    return &client->doorbell;
}

const char *lgn_client_dir(const struct lgn_client *client)
{
    return client->dir;
}
