/* Each message type is one row that lists its fields in wire order. Fields are packed; a text is a
 * 32-bit count and that many bytes, and starts on a multiple of 4. */
#include "wire/driver_message.h"

#include "base/error.h"

enum field_kind {
    FIELD_END,
    FIELD_FIXED,
    FIELD_OPTIONAL, /* Older peers end the message before it. */
    FIELD_TEXT,
};

struct field {
    enum field_kind kind;
    size_t offset, size; /* In the decoded struct. */
};

struct layout {
    struct field fields[12];
    size_t shortest; /* Stock's C programs refuse less, whatever the fields need. */
};

#define FIELD(kind, type, member)                                                                  \
    {                                                                                              \
        kind, offsetof(type, member), sizeof(((type *)NULL)->member)                               \
    }
#define C(member) FIELD(FIELD_FIXED, struct lgn_command, member)
#define C_OPTIONAL(member) FIELD(FIELD_OPTIONAL, struct lgn_command, member)
#define C_TEXT(member) FIELD(FIELD_TEXT, struct lgn_command, member)
#define R(member) FIELD(FIELD_FIXED, struct lgn_response, member)
#define R_TEXT(member) FIELD(FIELD_TEXT, struct lgn_response, member)
#define COMMAND(...) .fields = {C(client_id), C(correlation_id), __VA_ARGS__}
#define RESPONSE(...) .fields = {R(correlation_id), __VA_ARGS__}

static const struct layout commands[] = {
    [LGN_ADD_PUBLICATION] = {COMMAND(C(stream_id), C_TEXT(text))},
    [LGN_REMOVE_PUBLICATION] = {COMMAND(C(registration_id), C_OPTIONAL(flags))},
    [LGN_ADD_EXCLUSIVE_PUBLICATION] = {COMMAND(C(stream_id), C_TEXT(text))},
    /* This registration id fills a field that nobody reads. */
    [LGN_ADD_SUBSCRIPTION] = {COMMAND(C(registration_id), C(stream_id), C_TEXT(text))},
    [LGN_REMOVE_SUBSCRIPTION] = {COMMAND(C(registration_id))},
    [LGN_CLIENT_KEEPALIVE] = {COMMAND()},
    [LGN_ADD_DESTINATION] = {COMMAND(C(registration_id), C_TEXT(text))},
    [LGN_REMOVE_DESTINATION] = {COMMAND(C(registration_id), C_TEXT(text))},
    [LGN_ADD_COUNTER] = {COMMAND(C(type_id), C_TEXT(key), C_TEXT(text))},
    [LGN_REMOVE_COUNTER] = {COMMAND(C(registration_id))},
    [LGN_CLIENT_CLOSE] = {COMMAND()},
    [LGN_ADD_RCV_DESTINATION] = {COMMAND(C(registration_id), C_TEXT(text))},
    [LGN_REMOVE_RCV_DESTINATION] = {COMMAND(C(registration_id), C_TEXT(text))},
    [LGN_TERMINATE_DRIVER] = {COMMAND(C_TEXT(key))},
    [LGN_ADD_STATIC_COUNTER] = {COMMAND(C(registration_id), C(type_id), C_TEXT(key), C_TEXT(text))},
    [LGN_REJECT_IMAGE] = {COMMAND(C(registration_id), C(position), C_TEXT(text)), .shortest = 40},
    [LGN_REMOVE_DESTINATION_BY_ID] = {COMMAND(C(registration_id), C(destination_id))},
    [LGN_NEXT_SESSION_ID] = {COMMAND(C(stream_id))},
};

#define AT(type) ((type)-FIRST_RESPONSE)
enum { FIRST_RESPONSE = 0x0F00 };
#define PUBLICATION_READY                                                                          \
    RESPONSE(R(registration_id), R(session_id), R(stream_id), R(counter_id), R(status_id),         \
             R_TEXT(text))

static const struct layout responses[] = {
    [AT(LGN_ON_ERROR)] = {RESPONSE(R(code), R_TEXT(text))},
    [AT(LGN_ON_AVAILABLE_IMAGE)] = {RESPONSE(R(session_id), R(stream_id), R(registration_id),
                                             R(counter_id), R_TEXT(text), R_TEXT(source))},
    [AT(LGN_ON_PUBLICATION_READY)] = {PUBLICATION_READY},
    [AT(LGN_ON_OPERATION_SUCCESS)] = {RESPONSE()},
    [AT(LGN_ON_UNAVAILABLE_IMAGE)] = {RESPONSE(R(registration_id), R(stream_id), R_TEXT(text))},
    [AT(LGN_ON_EXCLUSIVE_PUBLICATION_READY)] = {PUBLICATION_READY},
    [AT(LGN_ON_SUBSCRIPTION_READY)] = {RESPONSE(R(status_id))},
    [AT(LGN_ON_COUNTER_READY)] = {RESPONSE(R(counter_id))},
    [AT(LGN_ON_UNAVAILABLE_COUNTER)] = {RESPONSE(R(counter_id))},
    [AT(LGN_ON_CLIENT_TIMEOUT)] = {RESPONSE()},
    [AT(LGN_ON_STATIC_COUNTER)] = {RESPONSE(R(counter_id))},
    [AT(LGN_ON_PUBLICATION_ERROR)] = {RESPONSE(R(registration_id), R(session_id), R(stream_id),
                                               R(receiver_id), R(group_tag), R(address_type),
                                               R(port), R(address), R(code), R_TEXT(text)),
                                      .shortest = 72},
    [AT(LGN_ON_NEXT_SESSION_ID)] = {RESPONSE(R(session_id))},
};

static const struct layout *find_layout(const struct layout *layouts, size_t count, int64_t index)
{
    const bool known = index >= 0 && (size_t)index < count && layouts[index].fields[0].kind;
    return known ? &layouts[index] : NULL;
}

static const struct layout *command_layout(int32_t type)
{
    return find_layout(commands, LGN_COUNT_OF(commands), type);
}

static const struct layout *response_layout(int32_t type)
{
    return find_layout(responses, LGN_COUNT_OF(responses), AT((int64_t)type));
}

struct writer {
    uint8_t *bytes;
    size_t used, capacity; /* `used` goes on counting past the capacity. */
};

/* NULL writes zeros. */
static void write_bytes(struct writer *writer, const void *bytes, size_t length)
{
    if (writer->used <= writer->capacity && length <= writer->capacity - writer->used) {
        if (bytes)
            memcpy(writer->bytes + writer->used, bytes, length);
        else
            memset(writer->bytes + writer->used, 0, length);
    }
    writer->used += length;
}

static void write_text(struct writer *writer, const struct lgn_span *text)
{
    const int32_t count = (int32_t)text->length;
    write_bytes(writer, NULL, -writer->used % sizeof count);
    write_bytes(writer, &count, sizeof count);
    write_bytes(writer, text->bytes, text->length);
}

static int encode(const struct layout *layout, const void *message, void *bytes, size_t capacity)
{
    if (!layout)
        return lgn_fail(-ENOTSUP, "cannot encode a driver message of an unknown type");
    struct writer writer = {.bytes = bytes, .capacity = capacity};
    for (const struct field *field = layout->fields; field->kind != FIELD_END; field++) {
        const void *member = (const uint8_t *)message + field->offset;
        if (field->kind == FIELD_TEXT)
            write_text(&writer, member);
        else
            write_bytes(&writer, member, field->size);
    }
    if (writer.used < layout->shortest)
        write_bytes(&writer, NULL, layout->shortest - writer.used);
    if (writer.used > capacity)
        return lgn_fail(-EMSGSIZE,
                        "a driver message of %zu bytes is over the limit of %zu; shorten its text",
                        writer.used, capacity);
    return (int)writer.used;
}

static bool read_text(struct lgn_span message, size_t *at, struct lgn_span *text)
{
    const size_t start = (size_t)lgn_align_up((int64_t)*at, 4) + sizeof(int32_t);
    if (start > message.length)
        return false;
    const int32_t count = lgn_get_i32(message.bytes + start - sizeof count);
    if (count < 0 || (size_t)count > message.length - start)
        return false;
    *text = (struct lgn_span){message.bytes + start, (size_t)count};
    *at = start + text->length;
    return true;
}

static int decode(const struct layout *layout, void *decoded, struct lgn_span message)
{
    size_t at = 0;
    for (const struct field *field = layout->fields; field->kind != FIELD_END; field++) {
        void *member = (uint8_t *)decoded + field->offset;
        if (field->kind == FIELD_TEXT) {
            if (!read_text(message, &at, member))
                return -EBADMSG;
        } else if (field->size <= message.length - at) {
            memcpy(member, message.bytes + at, field->size);
            at += field->size;
        } else if (field->kind != FIELD_OPTIONAL) {
            return -EBADMSG;
        }
    }
    return 0;
}

int lgn_command_encode(const struct lgn_command *command, void *bytes, size_t capacity)
{
    return encode(command_layout(command->type), command, bytes, capacity);
}

int lgn_response_encode(const struct lgn_response *response, void *bytes, size_t capacity)
{
    return encode(response_layout(response->type), response, bytes, capacity);
}

int lgn_command_decode(struct lgn_command *command, int32_t type, const void *bytes, size_t length)
{
    static const struct layout only_ids = {COMMAND()};
    const struct layout *layout = command_layout(type);
    *command = (struct lgn_command){.type = type};
    const int rc = decode(layout ? layout : &only_ids, command, (struct lgn_span){bytes, length});
    return layout ? rc : -ENOTSUP;
}

int lgn_response_decode(struct lgn_response *response, int32_t type, const void *bytes,
                        size_t length)
{
    const struct layout *layout = response_layout(type);
    *response = (struct lgn_response){.type = type};
    return layout ? decode(layout, response, (struct lgn_span){bytes, length}) : -ENOTSUP;
}
