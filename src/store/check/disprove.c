/* Tells damage to a catalog entry from a change that stock made without renewing its checksum. */
#include <inttypes.h>

#include "store/check/checker.h"
#include "store/read/source.h"
#include "store/read/tail.h"

static bool differ_in_identity(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    return a->start_timestamp != b->start_timestamp || a->initial_term_id != b->initial_term_id ||
           a->segment_length != b->segment_length || a->term_length != b->term_length ||
           a->mtu != b->mtu || a->stream_id != b->stream_id ||
           (b->source_identity.length > 0 &&
            !lgn_span_equals(a->source_identity, b->source_identity));
}

/* An extension sets the request's ids and a new stop time, and the session id if it differs. */
static bool is_half_extended(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    const bool has_new_time = a->stop_timestamp != b->stop_timestamp;
    const bool has_new_request =
        a->correlation_id != b->correlation_id || a->control_session_id != b->control_session_id;
    const bool has_new_session = a->session_id != b->session_id;
    return !lgn_entry_is_active(b) && (has_new_time || has_new_request || has_new_session) &&
           !(has_new_time && has_new_request);
}

/* Detaching moves the start to a segment's base; attaching, to a frame with none before it. */
static int has_impossible_start(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                                const struct lgn_catalog_entry *copy)
{
    const int64_t start = entry->start_position;
    const int64_t base = lgn_segment_base(copy, start);
    if (start >= copy->start_position)
        return start != copy->start_position && start != base;
    const int64_t first = lgn_segment_find_frame(disk, copy, base, base + copy->term_length);
    return first < 0 ? (int)first : first != start;
}

static int data_ends_at_stop_of(struct lgn_disk *disk, struct lgn_segment_list *segments,
                                const struct lgn_catalog_entry *copy)
{
    struct lgn_catalog_entry active = *copy;
    active.stop_position = active.stop_timestamp = LGN_STILL_ACTIVE;
    struct lgn_tail tail;
    const int rc = lgn_tail_find(&tail, disk, &active, segments);
    return rc < 0 ? rc : tail.end == copy->stop_position;
}

/* Returns 1 if the index has a copy of the entry. Replication overwrites an empty recording's entry
 * with any other, so the copy of an empty one proves nothing. */
static int read_copy(struct lgn_disk *disk, int64_t id, struct lgn_catalog_entry *copy,
                     uint8_t buffer[LGN_INDEX_BLOCKS_OFFSET])
{
    const int rc = lgn_index_read_entry(disk, id, copy, buffer);
    return rc <= 0 ? rc : copy->stop_position != copy->start_position;
}

static int contradicts_copy(struct lgn_disk *disk, struct lgn_segment_list *segments,
                            const struct lgn_catalog_entry *entry,
                            const struct lgn_catalog_entry *copy)
{
    if (differ_in_identity(entry, copy) || is_half_extended(entry, copy))
        return 1;
    const int rc = has_impossible_start(disk, entry, copy);
    if (rc == 0 && entry->stop_position != copy->stop_position && !lgn_entry_is_active(entry))
        return data_ends_at_stop_of(disk, segments, copy);
    return rc;
}

int lgn_entry_is_disproved(struct lgn_checker *checker, const struct lgn_catalog_entry *entry)
{
    uint8_t buffer[LGN_INDEX_BLOCKS_OFFSET];
    struct lgn_catalog_entry copy;
    const int rc = read_copy(checker->disk, entry->id, &copy, buffer);
    if (rc == 0)
        return entry->stop_position > entry->start_position &&
               lgn_segment_list_highest(&checker->segments, entry->id) < 0;
    return rc < 0 ? rc : contradicts_copy(checker->disk, &checker->segments, entry, &copy);
}

int lgn_store_check_entries(const struct lgn_store *store)
{
    struct lgn_disk *disk = store->config.disk;
    struct lgn_segment_list segments = {0};
    int rc = 0;
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &store->catalog.slots) {
        uint8_t buffer[LGN_INDEX_BLOCKS_OFFSET];
        struct lgn_catalog_entry copy;
        /* An index that cannot be read proves nothing, and is reported when it is needed. */
        if (rc == 0 && slot->had_stale_checksum &&
            read_copy(disk, slot->entry.id, &copy, buffer) > 0 &&
            contradicts_copy(disk, &segments, &slot->entry, &copy) > 0)
            rc = lgn_fail(-EBADMSG,
                          "%s/" LGN_CATALOG_NAME " is damaged: the entry of recording %" PRId64
                          " has changed since it was written; rebuild it with longeron verify "
                          "--repair",
                          store->config.directory, slot->entry.id);
    }
    lgn_segment_list_free(&segments);
    return rc;
}
