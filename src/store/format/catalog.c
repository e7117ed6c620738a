#include "store/format/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "store/format/block.h"

enum { STRINGS = 3, HEADER = LGN_ENTRY_HEADER };

struct lgn_catalog_header lgn_catalog_header_of(int64_t next_id, int32_t alignment,
                                                bool is_compressed)
{
    return (struct lgn_catalog_header){.version = is_compressed ? LGN_CATALOG_VERSION_COMPRESSED
                                                                : LGN_CATALOG_VERSION,
                                       .header_length = sizeof(struct lgn_catalog_header),
                                       .next_id = next_id,
                                       .alignment = alignment};
}

static struct lgn_span *string_of(const struct lgn_catalog_entry *entry, int which)
{
    const struct lgn_span *strings[STRINGS] = {&entry->stripped_channel, &entry->original_channel,
                                               &entry->source_identity};
    return (struct lgn_span *)strings[which];
}

static size_t string_bytes(const struct lgn_catalog_entry *entry)
{
    return entry->stripped_channel.length + entry->original_channel.length +
           entry->source_identity.length;
}

static bool is_position(int64_t position)
{
    return position >= 0 && position <= LGN_STORED_MAX && position % LGN_FRAME_HEADER == 0;
}

int lgn_entry_check(const struct lgn_catalog_entry *entry)
{
    if (!lgn_is_term_length(entry->term_length) || !lgn_is_term_length(entry->segment_length) ||
        entry->segment_length < entry->term_length)
        return lgn_fail(-EINVAL,
                        "term length %d and segment length %d must be powers of two from 64k to "
                        "1g, and a segment must hold a term",
                        entry->term_length, entry->segment_length);
    if (!is_position(entry->start_position) ||
        (!lgn_entry_is_active(entry) &&
         (!is_position(entry->stop_position) || entry->stop_position < entry->start_position)))
        return lgn_fail(-EINVAL,
                        "start position %" PRId64 " and stop position %" PRId64
                        " must be multiples of 32, in that order",
                        entry->start_position, entry->stop_position);
    if (entry->id < 0 || entry->id > LGN_STORED_MAX)
        return lgn_fail(-EINVAL, "%" PRId64 " is not a recording id", entry->id);
    if (string_bytes(entry) > LGN_ENTRY_STRINGS_MAX)
        return lgn_fail(-EINVAL, "the channels are longer than %d bytes", LGN_ENTRY_STRINGS_MAX);
    return 0;
}

int32_t lgn_entry_size(const struct lgn_catalog_entry *entry, int32_t alignment)
{
    return (int32_t)lgn_align_up(LGN_ENTRY_MIN + (int64_t)string_bytes(entry), alignment);
}

void lgn_entry_encode(const struct lgn_catalog_entry *entry, enum lgn_entry_state state,
                      enum lgn_checksum checksum, uint8_t *image, int32_t size)
{
    memset(image, 0, (size_t)size);
    memcpy(image + HEADER, entry, LGN_ENTRY_FIXED);
    uint8_t *at = image + HEADER + LGN_ENTRY_FIXED;
    for (int which = 0; which < STRINGS; which++) {
        const struct lgn_span *string = string_of(entry, which);
        lgn_put_i32(at, (int32_t)string->length);
        if (string->length > 0)
            memcpy(at + 4, string->bytes, string->length);
        at += 4 + string->length;
    }
    const uint32_t crc =
        lgn_checksum_of(checksum == LGN_CHECKSUM_NONE ? LGN_CHECKSUM_CRC32C : checksum,
                        image + HEADER, (size_t)size - HEADER);
    const struct lgn_entry_header header = {.length = size - HEADER,
                                            .state = (int32_t)state,
                                            .checksum =
                                                (int32_t)(state == LGN_ENTRY_DELETED ? ~crc : crc)};
    memcpy(image, &header, sizeof header);
}

static bool decode_strings(struct lgn_catalog_entry *entry, const uint8_t *at, int64_t left)
{
    for (int which = 0; which < STRINGS; which++) {
        const int64_t length = left >= 4 ? lgn_get_i32(at) : -1;
        if (length < 0 || length > left - 4)
            return false;
        *string_of(entry, which) = (struct lgn_span){(const char *)at + 4, (size_t)length};
        at += 4 + length;
        left -= 4 + length;
    }
    return true;
}

int lgn_entry_decode_body(struct lgn_catalog_entry *entry, const uint8_t *image, int64_t length)
{
    *entry = (struct lgn_catalog_entry){0};
    memcpy(entry, image + HEADER, LGN_ENTRY_FIXED);
    if (!decode_strings(entry, image + HEADER + LGN_ENTRY_FIXED, length - LGN_ENTRY_FIXED))
        return lgn_fail(-EBADMSG, "its channels run past its end");
    return lgn_entry_check(entry) < 0 ? -EBADMSG : 0;
}

bool lgn_entry_decode(struct lgn_catalog_entry *entry, enum lgn_entry_state *state,
                      const uint8_t *image, int32_t size)
{
    struct lgn_entry_header header = {0};
    if (size >= LGN_ENTRY_MIN)
        memcpy(&header, image, sizeof header);
    *state = (enum lgn_entry_state)header.state;
    return header.length >= LGN_ENTRY_MIN - HEADER && header.length <= size - HEADER &&
           header.state >= LGN_ENTRY_INVALID && header.state <= LGN_ENTRY_DELETED &&
           lgn_entry_decode_body(entry, image, header.length) >= 0;
}

/* The stored checksum, exclusive-or the one that the body has. */
static uint32_t syndrome_of(const uint8_t *image, enum lgn_checksum kind)
{
    struct lgn_entry_header header;
    memcpy(&header, image, sizeof header);
    return (uint32_t)header.checksum ^ lgn_checksum_of(kind, image + HEADER, (size_t)header.length);
}

enum lgn_entry_integrity lgn_entry_integrity(const uint8_t *image, enum lgn_checksum *kind)
{
    if (lgn_get_i32(image + offsetof(struct lgn_entry_header, checksum)) == 0)
        return LGN_CHECKSUM_UNSET;
    for (enum lgn_checksum tried = 0; tried < LGN_CHECKSUM_NONE; tried++) {
        const uint32_t syndrome = syndrome_of(image, tried);
        if (syndrome == 0 || syndrome == UINT32_MAX) {
            *kind = tried;
            return syndrome == 0 ? LGN_CHECKSUM_HOLDS : LGN_CHECKSUM_INVERTED;
        }
    }
    return LGN_CHECKSUM_STALE;
}

static bool correct_byte(uint8_t *byte, uint32_t change, int flags)
{
    if (change == 0 || change > UINT8_MAX ||
        !(flags & LGN_CORRECT_BYTE || lgn_is_power_of_two(change)))
        return false;
    *byte ^= (uint8_t)change;
    return true;
}

/* A CRC is linear, so the syndrome is the change, shifted through each byte from there on. Running
 * the shifts backwards finds the byte at which it fits in eight bits. */
bool lgn_entry_correct(uint8_t *image, int flags)
{
    static const uint32_t polynomials[] = {
        [LGN_CHECKSUM_CRC32C] = 0x82F63B78, [LGN_CHECKSUM_CRC32] = 0xEDB88320};
    uint8_t *checksum = image + offsetof(struct lgn_entry_header, checksum);
    for (enum lgn_checksum kind = 0; kind < LGN_CHECKSUM_NONE; kind++) {
        uint32_t change = syndrome_of(image, kind) ^ (flags & LGN_CORRECT_INVERTED ? ~0U : 0);
        for (int i = 0; i < 4; i++)
            if ((change >> 8 * i << 8 * i) == change &&
                correct_byte(checksum + i, change >> 8 * i, flags))
                return true;
        for (int32_t i = lgn_get_i32(image) - 1; i >= 0; i--) {
            for (int bit = 0; bit < 8; bit++)
                change = change >> 31 ? (change ^ polynomials[kind]) << 1 | 1 : change << 1;
            if (correct_byte(image + HEADER + i, change, flags))
                return true;
        }
    }
    return false;
}

uint64_t lgn_entry_digest(const struct lgn_catalog_entry *entry)
{
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t digest = lgn_crc32c(entry, LGN_ENTRY_FIXED);
    for (int which = 0; which < STRINGS; which++) {
        const struct lgn_span *string = string_of(entry, which);
        digest = (digest ^ digest >> 29) * odd +
                 (string->length > 0 ? lgn_crc32c(string->bytes, string->length) : 0);
    }
    return (digest ^ digest >> 29) * odd;
}

struct lgn_catalog_slot *lgn_catalog_slot_new(const struct lgn_catalog_entry *entry, int64_t offset,
                                              int32_t size)
{
    struct lgn_catalog_slot *slot = malloc(sizeof *slot + string_bytes(entry) + STRINGS);
    if (!slot)
        return NULL;
    *slot = (struct lgn_catalog_slot){.entry = *entry, .offset = offset, .size = size};
    char *at = slot->strings;
    for (int which = 0; which < STRINGS; which++) {
        struct lgn_span *string = string_of(&slot->entry, which);
        lgn_span_copy(*string, at, string->length + 1);
        string->bytes = at;
        at += string->length + 1;
    }
    return slot;
}

struct lgn_catalog_slot *lgn_catalog_slot_copy(const struct lgn_catalog_slot *slot)
{
    struct lgn_catalog_slot *copy = lgn_catalog_slot_new(&slot->entry, 0, 0);
    if (!copy)
        return NULL;
    const struct lgn_catalog_entry entry = copy->entry;
    memcpy(copy, slot, offsetof(struct lgn_catalog_slot, strings));
    copy->entry = entry;
    return copy;
}
