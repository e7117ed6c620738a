#include "driver/core/counters.h"

#include <inttypes.h>

#include "base/text.h"

enum { LABEL_CAPACITY = LGN_COUNTER_LABEL_MAX + 1, JOIN_POSITION_LABEL_LIMIT = 360 };

int lgn_driver_counter_add(struct lgn_conductor_context *conductor,
                           struct lgn_driver_counter *counter, const struct lgn_counter_spec *spec)
{
    const int32_t id = lgn_counter_allocate(&conductor->allocator, spec, conductor->agent.now);
    if (id < 0)
        return lgn_fail(id, "all %d counters are in use; raise aeron.counters.buffer.length",
                        conductor->cnc->counters.capacity);
    *counter = (struct lgn_driver_counter){id, lgn_counters_value(&conductor->cnc->counters, id)};
    return 0;
}

void lgn_driver_counter_free(struct lgn_conductor_context *conductor,
                             struct lgn_driver_counter *counter)
{
    if (counter->value)
        lgn_counter_reclaim(&conductor->allocator, counter->id, conductor->agent.now);
    *counter = (struct lgn_driver_counter){0};
}

void lgn_driver_counter_revoke(struct lgn_conductor_context *conductor,
                               struct lgn_driver_counter *counter)
{
    if (counter->value)
        lgn_counter_revoke(&conductor->allocator, counter->id, conductor->agent.now);
    *counter = (struct lgn_driver_counter){0};
}

/* Copies as much as fits, with no terminator, and returns how much that was. */
static int32_t put_text(char *field, size_t capacity, const char *text)
{
    const size_t length = strnlen(text, capacity);
    memcpy(field, text, length);
    return (int32_t)length;
}

static struct lgn_counter_spec owned_spec(int32_t type_id, const struct lgn_counter_owner *owner,
                                          struct lgn_span key, const char *label, int64_t value)
{
    return (struct lgn_counter_spec){.type_id = type_id,
                                     .value = value,
                                     .registration_id = owner->registration_id,
                                     .owner_id = owner->client_id,
                                     .key = key,
                                     .label = lgn_span_of(label)};
}

static struct lgn_span describe_stream(const char *name, const struct lgn_counter_owner *owner,
                                       struct lgn_stream_key *key, char label[LABEL_CAPACITY])
{
    *key = (struct lgn_stream_key){.registration_id = owner->registration_id,
                                   .session_id = owner->session_id,
                                   .stream_id = owner->stream_id};
    key->channel_length = put_text(key->channel, sizeof key->channel, owner->channel);
    lgn_format(label, LABEL_CAPACITY, "%s: %" PRId64 " %d %d %s", name, owner->registration_id,
               owner->session_id, owner->stream_id, owner->channel);
    return (struct lgn_span){(const char *)key, sizeof *key};
}

int lgn_stream_counters_add(struct lgn_conductor_context *conductor,
                            const struct lgn_counter_owner *owner,
                            const struct lgn_counter_row *rows, size_t count)
{
    int rc = 0;
    for (const struct lgn_counter_row *row = rows; rc == 0 && row < rows + count; row++) {
        if (!row->counter)
            continue;
        struct lgn_stream_key key;
        char label[LABEL_CAPACITY];
        const struct lgn_span key_bytes = describe_stream(row->name, owner, &key, label);
        const struct lgn_counter_spec spec =
            owned_spec(row->type_id, owner, key_bytes, label, row->value);
        rc = lgn_driver_counter_add(conductor, row->counter, &spec);
    }
    return rc;
}

int lgn_sub_position_add(struct lgn_conductor_context *conductor,
                         struct lgn_driver_counter *counter, const struct lgn_counter_owner *owner,
                         int64_t image_id, int64_t position)
{
    struct lgn_stream_key key;
    char label[LABEL_CAPACITY];
    const struct lgn_span key_bytes = describe_stream("sub-pos", owner, &key, label);
    const size_t used = strlen(label);
    if (used < JOIN_POSITION_LABEL_LIMIT)
        lgn_format(label + used, sizeof label - used, " @%" PRId64, position);
    struct lgn_counter_spec spec =
        owned_spec(LGN_TYPE_SUB_POSITION, owner, key_bytes, label, position);
    spec.reference_id = image_id;
    return lgn_driver_counter_add(conductor, counter, &spec);
}

int lgn_channel_counter_add(struct lgn_conductor_context *conductor,
                            struct lgn_driver_counter *counter, int32_t type_id, const char *name,
                            const struct lgn_counter_owner *owner, const struct lgn_address *bound,
                            int64_t value)
{
    struct lgn_channel_key key = {0};
    key.channel_length = put_text(key.channel, sizeof key.channel, owner->channel);
    char address[LGN_ADDRESS_TEXT_MAX];
    char label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %s %s", name, owner->channel,
               bound ? lgn_address_format(bound, address) : "");
    const struct lgn_counter_spec spec =
        owned_spec(type_id, owner, (struct lgn_span){(const char *)&key, sizeof key}, label, value);
    return lgn_driver_counter_add(conductor, counter, &spec);
}

int lgn_socket_counter_add(struct lgn_conductor_context *conductor,
                           struct lgn_driver_counter *counter, const char *name,
                           const struct lgn_counter_owner *owner, int32_t status_id,
                           const struct lgn_address *bound)
{
    char address[LGN_ADDRESS_TEXT_MAX];
    struct lgn_socket_key key = {.status_id = status_id};
    key.address_length =
        put_text(key.address, sizeof key.address, lgn_address_format(bound, address));
    char label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %d %s", name, status_id, address);
    const struct lgn_counter_spec spec =
        owned_spec(LGN_TYPE_SOCKET_ADDRESS, owner,
                   (struct lgn_span){(const char *)&key, sizeof key}, label, LGN_CHANNEL_ACTIVE);
    return lgn_driver_counter_add(conductor, counter, &spec);
}
