#include "driver/core/counters.h"

#include <inttypes.h>

#include "base/text.h"

enum { LABEL_CAPACITY = LGN_COUNTER_LABEL_MAX + 1, JOIN_POSITION_LABEL_LIMIT = 360 };

int lgn_driver_counter_add(struct lgn_conductor_context *conductor,
                           struct lgn_driver_counter *counter, const struct lgn_counter_spec *spec)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    const int32_t id = lgn_counter_allocate(&conductor->allocator, spec, conductor->agent.now);
    if (id < 0)
        return id;
    *counter = (struct lgn_driver_counter){
        id, false, lgn_counters_value(&conductor->cnc->counters, id), conductor};
    return 0;
}

void lgn_driver_counter_free(struct lgn_driver_counter *counter)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    struct lgn_conductor_context *conductor = counter->conductor;
    if (conductor)
        lgn_counter_reclaim(&conductor->allocator, counter->id, conductor->agent.now,
                            counter->may_be_in_use);
    *counter = (struct lgn_driver_counter){0};
}

/* Copies as much as fits, with no terminator, and returns how much that was. */
static int32_t put_text(char *field, size_t capacity, const char *text)
{
    const size_t length = strnlen(text, capacity);
    memcpy(field, text, length);
    return (int32_t)length;
}

static int add_owned(struct lgn_driver_counter *counter, const struct lgn_counter_owner *owner,
                     struct lgn_counter_spec spec, const void *key, size_t key_length,
                     const char *label)
{
    spec.registration_id = owner->registration_id;
    spec.owner_id = owner->client_id;
    spec.key = (struct lgn_span){key, key_length};
    spec.label = lgn_span_of(label);
    return lgn_driver_counter_add(owner->conductor, counter, &spec);
}

static int add_of_stream(const struct lgn_counter_owner *owner, const struct lgn_counter_row *row)
{
    struct lgn_stream_key key = {.registration_id = owner->registration_id,
                                 .session_id = owner->session_id,
                                 .stream_id = owner->stream_id};
    key.channel_length = put_text(key.channel, sizeof key.channel, owner->channel);
    char label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %" PRId64 " %d %d %s", row->name, owner->registration_id,
               owner->session_id, owner->stream_id, owner->channel);
    const size_t used = strlen(label);
    if (row->type_id == LGN_TYPE_SUB_POSITION && used < JOIN_POSITION_LABEL_LIMIT)
        lgn_format(label + used, sizeof label - used, " @%" PRId64, row->value);
    const struct lgn_counter_spec spec = {row->type_id, row->value,
                                          .reference_id = owner->image_id};
    return add_owned(row->counter, owner, spec, &key, sizeof key, label);
}

int lgn_stream_counters_add(const struct lgn_counter_owner *owner,
                            const struct lgn_counter_row *rows, size_t count)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = rows[i].counter ? add_of_stream(owner, &rows[i]) : 0;
    return rc;
}

int lgn_channel_counter_add(struct lgn_driver_counter *counter, int32_t type_id, const char *name,
                            const struct lgn_counter_owner *owner, const struct lgn_address *bound,
                            int64_t value)
{
    struct lgn_channel_key key = {0};
    key.channel_length = put_text(key.channel, sizeof key.channel, owner->channel);
    char address[LGN_ADDRESS_TEXT_MAX], label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %s %s", name, owner->channel,
               bound ? lgn_address_format(bound, address) : "");
    const struct lgn_counter_spec spec = {.type_id = type_id, .value = value};
    return add_owned(counter, owner, spec, &key, sizeof key, label);
}

int lgn_socket_counter_add(struct lgn_driver_counter *counter, const char *name,
                           const struct lgn_counter_owner *owner, int32_t status_id,
                           const struct lgn_address *bound)
{
    char address[LGN_ADDRESS_TEXT_MAX], label[LABEL_CAPACITY];
    struct lgn_socket_key key = {.status_id = status_id};
    key.address_length =
        put_text(key.address, sizeof key.address, lgn_address_format(bound, address));
    lgn_format(label, sizeof label, "%s: %d %s", name, status_id, address);
    const struct lgn_counter_spec spec = {LGN_TYPE_SOCKET_ADDRESS, .value = LGN_CHANNEL_ACTIVE};
    return add_owned(counter, owner, spec, &key, sizeof key, label);
}
