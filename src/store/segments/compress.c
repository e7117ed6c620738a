#include "store/segments/compress.h"

#include <isa-l/crc64.h>
#include <stdlib.h>

#include "store/format/catalog.h"
#include "store/format/checksum.h"
#include "store/segments/compressed.h"
#include "store/segments/forms.h"
#include "store/segments/name.h"
#include "store/segments/reserve.h"
#include "store/segments/segment.h"

struct work {
    struct lgn_disk *disk;
    const struct lgn_compression *compression;
    struct lgn_file plain, file;
    struct lgn_compressed_head head;
    struct lgn_compressed_part *parts;
    int64_t part_count; /* So far. */
    struct lgn_codec *codec;
    uint8_t *bytes, *encoded;
    int64_t encoded_capacity;
};

static int check_claim(const struct work *work)
{
    return work->compression->claim->is_spoiled ? lgn_fail(-ECANCELED, "the segment has changed")
                                                : 0;
}

/* Returns true if the call that had this result is to be made again. */
static bool makes_room(const struct work *work, int result, int64_t length)
{
    if (result != -ENOSPC && result != -EDQUOT)
        return false;
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, result);
    const bool has_drawn = lgn_reserve_draw(work->disk, length);
    (void)lgn_outcome_raise(&outcome);
    return has_drawn;
}

static int put(const struct work *work, const void *bytes, int64_t length, int64_t offset)
{
    int rc;
    while (makes_room(work, rc = lgn_file_write(&work->file, bytes, length, offset), length))
        continue;
    return rc;
}

static int add_part(struct work *work, const void *bytes, int64_t length)
{
    if (length < 0)
        return lgn_fail_no_memory();
    const int64_t offset = work->head.file_length;
    work->parts[work->part_count++] =
        (struct lgn_compressed_part){offset, (int32_t)length, lgn_crc32c(bytes, (size_t)length)};
    work->head.file_length += length;
    return length == 0 ? 0 : put(work, bytes, length, offset);
}

/* Returns 1, or 0 if it is all zeros. */
static int read_chunk(struct work *work, int64_t chunk)
{
    const int32_t length = lgn_compressed_chunk_length(&work->head);
    if (work->compression->between_chunks)
        work->compression->between_chunks(work->compression->between_context);
    int64_t rc = check_claim(work);
    if (rc == 0)
        rc = lgn_file_read(&work->plain, work->bytes, length, chunk * LGN_CHUNK_LENGTH);
    if (rc >= 0 && rc < length)
        return lgn_fail(-ECANCELED, "the segment has been cut");
    return rc < 0 ? (int)rc
                  : work->bytes[0] || memcmp(work->bytes, work->bytes + 1, (size_t)length - 1) != 0;
}

static int add_chunks(struct work *work)
{
    struct lgn_compressed_head *head = &work->head;
    const int32_t length = lgn_compressed_chunk_length(head);
    int rc = 0;
    for (int64_t i = 0; rc >= 0 && i < lgn_compressed_chunks(head); i++) {
        if ((rc = read_chunk(work, i)) < 0)
            break;
        head->digest = crc64_ecma_refl(head->digest, work->bytes, (uint64_t)length);
        rc = add_part(work, work->encoded,
                      rc ? lgn_chunk_encode(work->codec, lgn_compressed_place(head, i), work->bytes,
                                            length, work->encoded)
                         : 0);
    }
    return rc;
}

static int add_blocks(struct work *work)
{
    const struct lgn_compression *compression = work->compression;
    struct lgn_block *blocks = (struct lgn_block *)(void *)work->bytes;
    int rc = 0;
    for (int64_t done = 0; rc >= 0 && done < compression->block_count;
         done += LGN_BLOCKS_PER_PART) {
        const int count = (int)lgn_min(compression->block_count - done, LGN_BLOCKS_PER_PART);
        rc = compression->read_blocks(compression->context, compression->first_slot + done, blocks,
                                      count);
        if (rc >= 0)
            rc = add_part(work, work->encoded,
                          lgn_compress_records(work->encoded, work->encoded_capacity, blocks, count,
                                               sizeof *blocks));
    }
    return rc;
}

static int add_entry(struct work *work)
{
    const struct lgn_catalog_entry *entry = work->compression->entry;
    const int32_t size = lgn_entry_size(entry, 8);
    uint8_t *image = malloc((size_t)size);
    if (!image)
        return lgn_fail_no_memory();
    lgn_entry_encode(entry, LGN_ENTRY_VALID, LGN_CHECKSUM_CRC32C, image, size);
    const int rc = add_part(work, image, size);
    free(image);
    return rc;
}

static int write_file(struct work *work)
{
    struct lgn_compressed_head *head = &work->head;
    const size_t table_length = (size_t)lgn_compressed_parts(head) * sizeof *work->parts;
    head->file_length = (int64_t)(sizeof *head + table_length);
    work->encoded_capacity = lgn_max(lgn_compress_bound(LGN_CHUNK_LENGTH), LGN_CHUNK_ENCODED_MAX);
    work->parts = malloc(table_length);
    work->codec = lgn_codec_new();
    work->bytes = aligned_alloc(LGN_CACHE_LINE, LGN_CHUNK_LENGTH);
    work->encoded = malloc((size_t)work->encoded_capacity);
    if (!work->parts || !work->codec || !work->bytes || !work->encoded)
        return lgn_fail_no_memory();
    int rc = lgn_file_resize(&work->file, 0);
    if (rc < 0 || (rc = add_chunks(work)) < 0 || (rc = add_blocks(work)) < 0 ||
        (rc = add_entry(work)) < 0)
        return rc;
    head->table_crc = lgn_crc32c(work->parts, table_length);
    lgn_record_stamp(head, sizeof *head);
    if ((rc = put(work, work->parts, (int64_t)table_length, sizeof *head)) < 0 ||
        (rc = put(work, head, sizeof *head, 0)) < 0)
        return rc;
    return lgn_file_sync(&work->file, LGN_FOR_OTHER_FORM);
}

/* Each returns 1 if it gives back what went in. */
static int has_same_chunks(struct work *work, struct lgn_compressed *compressed)
{
    const size_t length = (size_t)lgn_compressed_chunk_length(&work->head);
    for (int64_t i = 0; i < lgn_compressed_chunks(&work->head); i++) {
        const uint8_t *rebuilt = NULL;
        const int has_data = read_chunk(work, i);
        const int rc = has_data < 0 ? has_data : lgn_compressed_chunk(compressed, i, &rebuilt);
        if (rc < 0 || rc != has_data || (has_data && memcmp(rebuilt, work->bytes, length) != 0))
            return (int)lgn_min(rc, 0);
    }
    return 1;
}

static int has_same_blocks(struct work *work, struct lgn_compressed *compressed)
{
    const struct lgn_compression *compression = work->compression;
    struct lgn_block *blocks = (struct lgn_block *)(void *)work->bytes;
    for (int64_t done = 0; done < compression->block_count; done += LGN_BLOCKS_PER_PART) {
        const struct lgn_block *rebuilt = NULL;
        const int count = lgn_compressed_blocks(compressed, done, &rebuilt);
        const int rc =
            count < 0 ? count
                      : compression->read_blocks(compression->context,
                                                 compression->first_slot + done, blocks, count);
        if (rc < 0 ||
            memcmp((const void *)rebuilt, work->bytes, (size_t)count * sizeof *blocks) != 0)
            return (int)lgn_min(rc, 0);
    }
    return 1;
}

static int compare(struct work *work)
{
    struct lgn_compressed *compressed = NULL;
    int rc = lgn_compressed_open(&compressed, work->disk, work->file.name.text, work->head.base);
    if (rc >= 0 && (rc = has_same_chunks(work, compressed)) > 0)
        rc = has_same_blocks(work, compressed);
    lgn_compressed_close(compressed);
    if (rc == 0 || rc == -EBADMSG)
        return lgn_fail(-EIO,
                        "%s/%s does not read back as it was written; check the disk and the memory",
                        work->disk->path, work->file.name.text);
    return (int)lgn_min(rc, 0);
}

/* Any object is of an earlier try, and the plain one may have been changed since. */
static int replace(struct work *work)
{
    struct lgn_segment_claim *claim = work->compression->claim;
    if (!lgn_claim_commit(work->disk, claim))
        return check_claim(work);
    int rc = lgn_segment_forget_object(work->disk, claim->id, claim->from);
    if (rc < 0 ||
        (rc = lgn_disk_rename(work->disk, work->file.name.text,
                              lgn_compressed_name(claim->id, claim->from).text)) < 0 ||
        (rc = rc ? lgn_disk_sync_directory(work->disk, ".", LGN_FOR_OTHER_FORM)
                 : lgn_fail(-ECANCELED, "another program has taken the file away")) < 0)
        return rc;
    lgn_registry_await_listings(work->disk);
    return (int)lgn_min(lgn_disk_remove(work->disk, work->plain.name.text), 0);
}

static int examine(struct work *work)
{
    const struct lgn_compression *compression = work->compression;
    const struct lgn_catalog_entry *entry = compression->entry;
    const int64_t base = compression->claim->from;
    int64_t rc = lgn_file_open(&work->plain, work->disk, lgn_segment_name(entry->id, base).text, 0);
    if (rc >= 0 && (rc = lgn_file_length(&work->plain)) >= 0 && rc != entry->segment_length)
        return lgn_fail(-EBADMSG, "%s/%s has the wrong length; run longeron verify",
                        work->disk->path, work->plain.name.text);
    if (rc < 0 || (rc = lgn_file_data_end(&work->plain, 0, entry->segment_length)) < 0)
        return (int)rc;
    work->head = (struct lgn_compressed_head){
        .version = LGN_COMPRESSED_VERSION,
        .base = base,
        .segment_length = entry->segment_length,
        .term_length = entry->term_length,
        .initial_term_id = entry->initial_term_id,
        .data_end = rc,
        .modified_ms = lgn_max(lgn_segment_modified_ms(work->disk, entry->id, base), 0),
        .first_slot = compression->first_slot,
        .block_count = compression->block_count};
    memcpy(work->head.magic, LGN_COMPRESSED_MAGIC, sizeof work->head.magic);
    return 0;
}

int lgn_segment_compress(struct lgn_disk *disk, struct lgn_compression *compression)
{
    const struct lgn_disk_name name =
        lgn_partial_name(compression->entry->id, compression->claim->from, true);
    struct work work = {.disk = disk, .compression = compression};
    int rc = examine(&work);
    while (rc >= 0 &&
           makes_room(&work, rc = lgn_file_open(&work.file, disk, name.text, LGN_DISK_CREATE), 0))
        rc = 0;
    if (rc >= 0 && (rc = write_file(&work)) >= 0 && (rc = compare(&work)) >= 0)
        rc = replace(&work);
    if (rc < 0 && lgn_file_is_open(&work.file))
        lgn_disk_discard(disk, name.text);
    compression->plain_bytes = work.head.data_end;
    compression->compressed_bytes = work.head.file_length;
    lgn_file_close(&work.file);
    lgn_file_close(&work.plain);
    if (work.codec)
        lgn_codec_free(work.codec);
    free(work.parts);
    free(work.bytes);
    free(work.encoded);
    return rc;
}
