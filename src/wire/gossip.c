#include "wire/gossip.h"

#include <errno.h>

#include "wire/udp.h"

enum { KIND_IPV4 = 1, KIND_IPV6 = 2, FLAG_SELF = 0x80, FRAME_TYPE = 0x07, ENTRY_ALIGNMENT = 8 };

/* The address follows, and then the name's length and the name. */
struct entry_header {
    uint8_t kind, flags;
    uint16_t port;
    int32_t age_ms;
};
static_assert(sizeof(struct entry_header) == 8, "RES entry layout");

static size_t address_length(const struct lgn_gossip_entry *entry)
{
    return entry->is_ipv6 ? 16 : 4;
}

static size_t name_offset(const struct lgn_gossip_entry *entry)
{
    return sizeof(struct entry_header) + address_length(entry) + sizeof(int16_t);
}

size_t lgn_gossip_entry_length(const struct lgn_gossip_entry *entry)
{
    return (size_t)lgn_align_up((int64_t)(name_offset(entry) + entry->name.length),
                                ENTRY_ALIGNMENT);
}

bool lgn_gossip_is_frame(const uint8_t *bytes, size_t length)
{
    struct lgn_udp_header header;
    if (length < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    return header.version == 0 && header.type == FRAME_TYPE;
}

int lgn_gossip_decode(struct lgn_gossip_entry *entry, const uint8_t *bytes, size_t length,
                      size_t *offset)
{
    if (*offset >= length)
        return 0;
    const uint8_t *at = bytes + *offset;
    const size_t room = length - *offset;
    struct entry_header header;
    if (room < sizeof header)
        return -EBADMSG;
    memcpy(&header, at, sizeof header);
    *entry = (struct lgn_gossip_entry){.is_ipv6 = header.kind == KIND_IPV6,
                                       .is_self = (header.flags & FLAG_SELF) != 0,
                                       .port = header.port,
                                       .age_ms = header.age_ms};
    if ((header.kind != KIND_IPV4 && header.kind != KIND_IPV6) || room < name_offset(entry))
        return -EBADMSG;
    uint16_t name_length;
    memcpy(entry->address, at + sizeof header, address_length(entry));
    memcpy(&name_length, at + name_offset(entry) - sizeof name_length, sizeof name_length);
    if (name_length == 0 || name_length > LGN_GOSSIP_NAME_MAX ||
        name_length > room - name_offset(entry))
        return -EBADMSG;
    entry->name = (struct lgn_span){(const char *)at + name_offset(entry), name_length};
    *offset += lgn_gossip_entry_length(entry);
    return 1;
}

size_t lgn_gossip_append(uint8_t *frame, size_t length, const struct lgn_gossip_entry *entry)
{
    const size_t offset = length == 0 ? LGN_GOSSIP_HEADER : length;
    uint8_t *at = memset(frame + offset, 0, lgn_gossip_entry_length(entry));
    const struct entry_header header = {entry->is_ipv6 ? KIND_IPV6 : KIND_IPV4,
                                        entry->is_self ? FLAG_SELF : 0, entry->port, entry->age_ms};
    const uint16_t name_length = (uint16_t)entry->name.length;
    memcpy(at, &header, sizeof header);
    memcpy(at + sizeof header, entry->address, address_length(entry));
    memcpy(at + name_offset(entry) - sizeof name_length, &name_length, sizeof name_length);
    memcpy(at + name_offset(entry), entry->name.bytes, name_length);

    length = offset + lgn_gossip_entry_length(entry);
    const struct lgn_udp_header frame_header = {.length = (int32_t)length, .type = FRAME_TYPE};
    memcpy(frame, &frame_header, sizeof frame_header);
    return length;
}
