#include "store/format/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "store/format/block.h"

enum {
    STRINGS = 3,
    STRING_MAX = 1024 * 1024,
    HEADER = sizeof(struct lgn_entry_header),
    ENTRY_MIN = HEADER + LGN_ENTRY_FIXED + STRINGS * 4,
    ALIGNMENT_MAX = 64 * 1024,
};

struct lgn_catalog_header lgn_catalog_header_of(int64_t next_id, int32_t alignment)
{
    return (struct lgn_catalog_header){.version = LGN_CATALOG_VERSION,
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
    if (string_bytes(entry) > STRING_MAX)
        return lgn_fail(-EINVAL, "the channels are longer than %d bytes", STRING_MAX);
    return 0;
}

int32_t lgn_entry_size(const struct lgn_catalog_entry *entry, int32_t alignment)
{
    return (int32_t)lgn_align_up(ENTRY_MIN + (int64_t)string_bytes(entry), alignment);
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
    const struct lgn_entry_header header = {
        .length = size - HEADER,
        .state = (int32_t)state,
        .checksum = (int32_t)lgn_checksum_of(checksum, image + HEADER, (size_t)size - HEADER)};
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

int32_t lgn_entry_decode(struct lgn_catalog_entry *entry, enum lgn_entry_state *state,
                         const uint8_t *image, int64_t available, int32_t alignment)
{
    const int64_t length = available >= 4 ? lgn_get_i32(image) : 0;
    if (length == 0)
        return 0;
    const int64_t size = lgn_align_up(HEADER + length, alignment);
    if (size < ENTRY_MIN || length < 0 || size > lgn_min(available, INT32_MAX))
        return lgn_fail(-EBADMSG, "its length, %" PRId64 ", does not fit the file", length);
    const int32_t stored_state = lgn_get_i32(image + offsetof(struct lgn_entry_header, state));
    if (stored_state < LGN_ENTRY_INVALID || stored_state > LGN_ENTRY_DELETED)
        return lgn_fail(-EBADMSG, "its state, %d, is unknown", stored_state);
    *state = (enum lgn_entry_state)stored_state;
    *entry = (struct lgn_catalog_entry){0};
    memcpy(entry, image + HEADER, LGN_ENTRY_FIXED);
    const bool has_strings =
        decode_strings(entry, image + HEADER + LGN_ENTRY_FIXED, length - LGN_ENTRY_FIXED);
    if (*state != LGN_ENTRY_VALID)
        return (int32_t)size;
    if (!has_strings)
        return lgn_fail(-EBADMSG, "its channels run past its end");
    return lgn_entry_check(entry) < 0 ? -EBADMSG : (int32_t)size;
}

int lgn_entry_checksum_kind(const uint8_t *image)
{
    struct lgn_entry_header header;
    memcpy(&header, image, sizeof header);
    for (enum lgn_checksum kind = 0; kind <= LGN_CHECKSUM_NONE; kind++)
        if ((uint32_t)header.checksum ==
            lgn_checksum_of(kind, image + HEADER, (size_t)header.length))
            return (int)kind;
    return -1;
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

static int parse_header(struct lgn_catalog *catalog, const uint8_t *bytes, int64_t length)
{
    struct lgn_catalog_header header;
    if (length < (int64_t)sizeof header)
        return lgn_fail(-EBADMSG, "it is only %" PRId64 " bytes long", length);
    memcpy(&header, bytes, sizeof header);
    const bool is_laid_out = header.header_length == sizeof header && header.alignment >= 8 &&
                             header.alignment <= ALIGNMENT_MAX &&
                             lgn_is_power_of_two(header.alignment);
    const int major = header.version >> 16;
    if (major != LGN_CATALOG_VERSION >> 16 && major > 0 && major < 10)
        return lgn_fail(-EPROTONOSUPPORT, "its format is version %d, and only 3 can be read",
                        major);
    if (major != LGN_CATALOG_VERSION >> 16 || !is_laid_out || header.next_id < 0 ||
        header.next_id > LGN_STORED_MAX)
        return lgn_fail(-EBADMSG, "its header is not a catalog's");
    catalog->next_id = header.next_id;
    catalog->alignment = header.alignment;
    return 0;
}

/* A zeroed page reads as the end of the list, and new entries would overwrite those beyond it. */
static int check_nothing_follows(const struct lgn_catalog *catalog, const uint8_t *bytes,
                                 int64_t length, int64_t end)
{
    for (int64_t offset = end; offset < length; offset += catalog->alignment) {
        struct lgn_catalog_entry entry;
        enum lgn_entry_state state = LGN_ENTRY_INVALID;
        if (lgn_entry_decode(&entry, &state, bytes + offset, length - offset, catalog->alignment) >
                0 &&
            state == LGN_ENTRY_VALID)
            return lgn_fail(-EBADMSG,
                            "entries are missing between offsets %" PRId64 " and %" PRId64, end,
                            offset);
    }
    return 0;
}

static size_t lower_bound(const struct lgn_list *slots, int64_t id)
{
    size_t low = 0;
    for (size_t high = slots->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_catalog_slot *slot = slots->items[middle];
        if (slot->entry.id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void free_first(struct lgn_list *slots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(slots->items[i]);
    for (size_t i = count; i < slots->count; i++)
        slots->items[i - count] = slots->items[i];
    slots->count -= count;
}

/* Takes the slot, which is forgotten if there is no memory to list it. */
static bool remember_purged(struct lgn_list *purged, struct lgn_catalog_slot *slot)
{
    if (purged->count == LGN_CATALOG_PURGED_MAX)
        free_first(purged, LGN_CATALOG_PURGED_MAX / 2);
    const size_t index = lower_bound(purged, slot->entry.id);
    if (lgn_list_push(purged, slot) < 0) {
        free(slot);
        return false;
    }
    for (size_t i = purged->count - 1; i > index; i--)
        purged->items[i] = purged->items[i - 1];
    purged->items[index] = slot;
    return true;
}

/* Nothing depends on a deleted entry, so one that makes no sense is passed over. */
static int add_purged(struct lgn_catalog *catalog, const struct lgn_catalog_entry *entry)
{
    if (entry->id <= catalog->last_id || lgn_entry_check(entry) < 0)
        return 0;
    struct lgn_catalog_slot *slot = lgn_catalog_slot_new(entry, 0, 0);
    return slot && remember_purged(&catalog->purged, slot) ? 0 : lgn_fail_no_memory();
}

static int add_parsed(struct lgn_catalog *catalog, const struct lgn_catalog_entry *entry,
                      const uint8_t *bytes, int64_t offset, int32_t size)
{
    const struct lgn_catalog_slot *last = lgn_list_at(&catalog->slots, catalog->slots.count - 1);
    if (last && entry->id <= last->entry.id)
        return lgn_fail(-EBADMSG, "the entry at offset %" PRId64 " is out of order", offset);
    struct lgn_catalog_slot *slot = lgn_catalog_slot_new(entry, offset, size);
    if (!slot || lgn_list_push(&catalog->slots, slot) < 0) {
        free(slot);
        return lgn_fail_no_memory();
    }
    slot->had_stale_checksum = lgn_entry_checksum_kind(bytes + offset) < 0;
    return 0;
}

int64_t lgn_catalog_parse(struct lgn_catalog *catalog, const uint8_t *bytes, int64_t length)
{
    *catalog = (struct lgn_catalog){.last_id = -1};
    int64_t offset = sizeof(struct lgn_catalog_header);
    int rc = parse_header(catalog, bytes, length);
    while (rc >= 0) {
        struct lgn_catalog_entry entry;
        enum lgn_entry_state state = LGN_ENTRY_INVALID;
        const int32_t size =
            lgn_entry_decode(&entry, &state, bytes + offset, length - offset, catalog->alignment);
        if (size <= 0) {
            rc = size == 0 ? check_nothing_follows(catalog, bytes, length, offset)
                           : lgn_fail(size, "the entry at offset %" PRId64 " is unreadable: %s",
                                      offset, lgn_errmsg());
            break;
        }
        if (state == LGN_ENTRY_VALID)
            rc = add_parsed(catalog, &entry, bytes, offset, size);
        else if (state == LGN_ENTRY_DELETED)
            rc = add_purged(catalog, &entry);
        if (entry.id <= LGN_STORED_MAX)
            catalog->last_id = lgn_max(catalog->last_id, entry.id);
        offset += size;
    }
    if (rc < 0) {
        lgn_catalog_free(catalog);
        return rc;
    }
    catalog->next_id = lgn_max(catalog->next_id, catalog->last_id + 1);
    return offset;
}

void lgn_catalog_free(struct lgn_catalog *catalog)
{
    free_first(&catalog->slots, catalog->slots.count);
    free_first(&catalog->purged, catalog->purged.count);
    lgn_list_free(&catalog->slots);
    lgn_list_free(&catalog->purged);
}

size_t lgn_catalog_lower_bound(const struct lgn_catalog *catalog, int64_t id)
{
    return lower_bound(&catalog->slots, id);
}

struct lgn_catalog_slot *lgn_catalog_find(const struct lgn_catalog *catalog, int64_t id)
{
    struct lgn_catalog_slot *slot =
        lgn_list_at(&catalog->slots, lgn_catalog_lower_bound(catalog, id));
    return slot && slot->entry.id == id ? slot : NULL;
}

struct lgn_catalog_slot *lgn_catalog_purged_from(const struct lgn_catalog *catalog, int64_t id)
{
    return lgn_list_at(&catalog->purged, lower_bound(&catalog->purged, id));
}

void lgn_catalog_put(struct lgn_catalog *catalog, struct lgn_catalog_slot *slot)
{
    const size_t index = lgn_catalog_lower_bound(catalog, slot->entry.id);
    if (index == catalog->slots.count)
        catalog->slots.count++;
    else
        free(catalog->slots.items[index]);
    catalog->slots.items[index] = slot;
    catalog->next_id = lgn_max(catalog->next_id, slot->entry.id + 1);
}

void lgn_catalog_drop(struct lgn_catalog *catalog, int64_t id)
{
    const size_t index = lgn_catalog_lower_bound(catalog, id);
    remember_purged(&catalog->purged, catalog->slots.items[index]);
    lgn_list_remove_at(&catalog->slots, index);
}
