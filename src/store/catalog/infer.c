/* What a recording's files say of its catalog entry, when that is lost. */
#include "store/catalog/compare.h"
#include "store/format/catalog.h"
#include "store/read/scanner.h"
#include "store/read/tail.h"

enum { USUAL_MTU = 1408 };

/* The first header in the file, and its offset. Returns the file's length, or 0 if it is blank. */
static int64_t read_first_header(const struct lgn_segment *segment, struct lgn_frame *header,
                                 int64_t *offset)
{
    struct lgn_frame slots[512];
    for (*offset = 0;;) {
        const int64_t count = lgn_segment_read(segment, slots, sizeof slots, *offset);
        if (count < LGN_FRAME_HEADER)
            return lgn_min(count, 0);
        for (int64_t i = 0; i < count / LGN_FRAME_HEADER; i++, *offset += LGN_FRAME_HEADER) {
            *header = slots[i];
            if (header->length != 0)
                return lgn_segment_length(segment);
        }
    }
}

/* The second term begins where a header first has offset zero and the next id. A recording that
 * never left its first term gets the longest that its position allows. */
static int64_t infer_term_length(const struct lgn_segment *segment, const struct lgn_frame *first,
                                 int64_t base, int64_t segment_length)
{
    int64_t length = LGN_TERM_LENGTH_MIN;
    for (; length < segment_length && base % (2 * length) == 0; length *= 2) {
        struct lgn_frame header = {0};
        const int64_t count = lgn_segment_read(segment, &header, sizeof header, length);
        if (count < 0)
            return count;
        if (header.length > 0 && header.term_offset == 0 && header.stream_id == first->stream_id &&
            header.term_id == lgn_term_id_add(first->term_id, 1))
            break;
    }
    return length;
}

static int infer_geometry(struct lgn_disk *disk, int64_t base, struct lgn_catalog_entry *entry)
{
    struct lgn_segment segment;
    struct lgn_frame first = {0};
    int64_t offset = 0;
    int64_t length = lgn_segment_open(&segment, disk, entry->id, base, LGN_SEGMENT_READ);
    if (length >= 0)
        length = read_first_header(&segment, &first, &offset);
    const bool is_usable = lgn_is_term_length(length) && first.term_offset == offset;
    const int64_t term_length = is_usable ? infer_term_length(&segment, &first, base, length) : 0;
    lgn_segment_close(&segment);
    if (length == -ENOENT) /* A server has purged it since the listing. */
        return 0;
    if (term_length <= 0)
        return (int)lgn_min(lgn_min(length, term_length), 0);
    entry->start_position = base + offset;
    entry->segment_length = (int32_t)length;
    entry->term_length = (int32_t)term_length;
    entry->initial_term_id =
        (int32_t)((uint32_t)first.term_id - (uint32_t)(uint64_t)(base / term_length));
    entry->session_id = first.session_id;
    entry->stream_id = first.stream_id;
    return lgn_entry_check(entry) >= 0 && base % term_length == 0;
}

/* A fragment that is not a message's last is exactly as long as the MTU. */
static int note_mtu(void *context, const struct lgn_frame *frame, int64_t position)
{
    int32_t *mtu = context;
    (void)position;
    const int32_t extent = (int32_t)lgn_min(lgn_frame_extent(frame->length), LGN_MTU_MAX);
    const bool is_full = !(frame->flags & LGN_FRAME_END) && lgn_is_mtu(extent);
    *mtu = is_full ? extent : (int32_t)lgn_max(*mtu, extent);
    return is_full;
}

static int infer_end(struct lgn_archive_files *archive, struct lgn_catalog_entry *entry)
{
    struct lgn_tail tail;
    int rc = lgn_tail_find(&tail, archive->disk, entry, &archive->segments, NULL);
    if (rc < 0)
        return rc;
    entry->stop_position = tail.end;
    entry->stop_timestamp = 0;
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, archive->disk, entry, entry->start_position);
    scanner.skips_padding = true;
    rc = lgn_scanner_walk(&scanner, tail.end, note_mtu, &entry->mtu);
    lgn_scanner_close(&scanner);
    return rc < 0 && rc != -EBADMSG ? rc : 1;
}

int lgn_infer_entry(struct lgn_archive_files *archive, int64_t id, struct lgn_catalog_entry *entry)
{
    int rc = lgn_segment_list_make(&archive->segments, archive->disk);
    LGN_SEGMENTS_EACH (listed, &archive->segments, id) {
        if (rc != 0 || listed->is_leftover)
            continue;
        *entry = (struct lgn_catalog_entry){.id = id,
                                            .stop_position = LGN_STILL_ACTIVE,
                                            .stop_timestamp = LGN_STILL_ACTIVE,
                                            .mtu = USUAL_MTU};
        rc = infer_geometry(archive->disk, listed->base, entry);
    }
    return rc <= 0 ? rc : infer_end(archive, entry);
}
