#include "store/segments/compressed.h"

#include <stdlib.h>

#include "base/worker.h"
#include "store/format/catalog.h"
#include "store/format/checksum.h"
#include "store/segments/local.h"
#include "store/segments/name.h"

/* A reader that is being prepared touches three chunks, and must find them all still there. */
enum { DECODED = 3 };

/* Reading ahead begins after this many parts in a row, so that a seek costs only what it needs. */
enum { STREAK_MIN = 4, PAGES_AHEAD_MAX = 8 };

enum { PART_MAX = 2 * LGN_ENTRY_MAX };

struct decoded {
    int64_t part; /* Or -1. */
    bool is_damaged;
    uint8_t *bytes;
};

struct lgn_compressed {
    struct lgn_disk *disk;
    int64_t base;
    struct lgn_file file;
    struct lgn_object_cache *cache; /* In place of the file. */
    struct lgn_extent extent;

    struct lgn_compressed_head head;
    struct lgn_compressed_part *parts; /* NULL until the head has been read. */
    const char *damage;
    bool is_lost; /* All of it is damaged. */

    struct lgn_codec *codec;
    uint8_t *stored;
    int64_t stored_capacity;
    struct decoded decoded[DECODED];
    int64_t last_part, streak;
};

static struct lgn_compressed *compressed_new(struct lgn_disk *disk, int64_t base)
{
    struct lgn_compressed *compressed = malloc(sizeof *compressed);
    if (compressed)
        *compressed = (struct lgn_compressed){
            .disk = disk, .base = base, .decoded = {{.part = -1}, {.part = -1}, {.part = -1}}};
    return compressed;
}

int lgn_compressed_open(struct lgn_compressed **compressed, struct lgn_disk *disk, const char *name,
                        int64_t base)
{
    struct lgn_file file;
    const int rc = lgn_file_open(&file, disk, name, 0);
    *compressed = rc < 0 ? NULL : compressed_new(disk, base);
    if (*compressed)
        (*compressed)->file = file;
    else
        lgn_file_close(&file);
    return rc < 0 ? rc : *compressed ? 0 : lgn_fail_no_memory();
}

int lgn_compressed_open_object(struct lgn_compressed **compressed, struct lgn_disk *disk,
                               const struct lgn_extent *extent, int64_t base)
{
    struct lgn_object_cache *cache = NULL;
    const int rc = lgn_registry_connect(disk, NULL, &cache);
    *compressed = rc < 0 ? NULL : compressed_new(disk, base);
    if (!*compressed)
        return rc < 0 ? rc : lgn_fail_no_memory();
    (*compressed)->cache = cache;
    (*compressed)->extent = *extent;
    return 0;
}

void lgn_compressed_close(struct lgn_compressed *compressed)
{
    if (!compressed)
        return;
    lgn_file_close(&compressed->file);
    for (int i = 0; i < DECODED; i++)
        free(compressed->decoded[i].bytes);
    if (compressed->codec)
        lgn_codec_free(compressed->codec);
    free(compressed->stored);
    free(compressed->parts);
    free(compressed);
}

bool lgn_compressed_is_remote(const struct lgn_compressed *compressed)
{
    return compressed->cache != NULL;
}

bool lgn_compressed_is_replaced(const struct lgn_compressed *compressed)
{
    struct lgn_extent now;
    if (!compressed->cache || !compressed->damage)
        return false;
    const int rc =
        lgn_registry_find(compressed->disk, compressed->extent.id, compressed->base, &now);
    return rc == 0 || (rc > 0 && now.series != compressed->extent.series);
}

const char *lgn_compressed_damage(const struct lgn_compressed *compressed)
{
    return compressed->damage;
}

/* ---- The stored bytes ---- */

static int fail_damaged(struct lgn_compressed *compressed, const char *damage)
{
    struct lgn_objects *objects = NULL;
    compressed->damage = damage;
    if (compressed->cache)
        (void)lgn_registry_connect(compressed->disk, &objects, NULL);
    return lgn_fail(-EBADMSG, "%s/%s is damaged: %s; restore it from a copy",
                    objects ? objects->url : compressed->disk->path,
                    objects ? lgn_extent_key(&compressed->extent, compressed->base).text
                            : compressed->file.name.text,
                    damage);
}

static int fail_lost(struct lgn_compressed *compressed, const char *damage)
{
    compressed->is_lost = true;
    return fail_damaged(compressed, damage);
}

static int64_t read_file(const struct lgn_file *file, void *bytes, int64_t length, int64_t offset,
                         bool may_wait)
{
    if (may_wait)
        return lgn_file_read(file, bytes, length, offset);
    const struct lgn_disk_op op = {.verb = LGN_DISK_READ,
                                   .handle = file->handle,
                                   .flags = LGN_DISK_NO_WAIT,
                                   .bytes = bytes,
                                   .offset = offset,
                                   .length = length};
    return file->disk->execute(file->disk, &op) == length ? length : -EAGAIN;
}

static int64_t read_object(const struct lgn_compressed *compressed, void *bytes, int64_t length,
                           int64_t offset, bool may_wait)
{
    int64_t count = lgn_object_cache_read(compressed->cache, &compressed->extent, compressed->base,
                                          bytes, length, offset, false);
    if (count != -EAGAIN || !may_wait)
        return count;
    if (!lgn_segments_may_go_remote())
        return lgn_fail(-EINPROGRESS, "a segment has to be fetched");
    lgn_worker_begin_wait();
    count = lgn_object_cache_read(compressed->cache, &compressed->extent, compressed->base, bytes,
                                  length, offset, true);
    lgn_worker_end_wait();
    return count;
}

static int read_stored(struct lgn_compressed *compressed, void *bytes, int64_t length,
                       int64_t offset, bool may_wait)
{
    const int64_t count = compressed->cache
                              ? read_object(compressed, bytes, length, offset, may_wait)
                              : read_file(&compressed->file, bytes, length, offset, may_wait);
    if (count == -ENOENT)
        return fail_lost(compressed, "its object is missing from the bucket");
    if (count >= 0 && count < length)
        return fail_damaged(compressed, "its compressed form is cut short");
    return (int)lgn_min(count, 0);
}

int lgn_compressed_read_stored(struct lgn_compressed *compressed, void *bytes, int64_t length,
                               int64_t offset)
{
    return read_stored(compressed, bytes, length, offset, true);
}

static bool is_sound(const struct lgn_compressed_head *head, int64_t base)
{
    return head->base == base && lgn_is_term_length(head->segment_length) &&
           lgn_is_term_length(head->term_length) && base % head->term_length == 0 &&
           head->data_end >= 0 && head->data_end <= head->segment_length &&
           head->block_count >= 0 && head->block_count <= head->segment_length / LGN_FRAME_HEADER &&
           head->first_slot >= -LGN_STORED_MAX && head->first_slot <= LGN_STORED_MAX &&
           head->file_length > 0 &&
           head->file_length <= 8 * (int64_t)head->segment_length + PART_MAX;
}

static int read_table(struct lgn_compressed *compressed, bool may_wait)
{
    const struct lgn_compressed_head *head = &compressed->head;
    const size_t count = (size_t)lgn_compressed_parts(head);
    struct lgn_compressed_part *parts = malloc(count * sizeof *parts);
    if (!parts)
        return lgn_fail_no_memory();
    int rc =
        read_stored(compressed, parts, (int64_t)(count * sizeof *parts), sizeof *head, may_wait);
    bool is_intact = rc == 0 && lgn_crc32c(parts, count * sizeof *parts) == head->table_crc;
    for (size_t i = 0; is_intact && i < count; i++)
        is_intact = parts[i].offset >= 0 && parts[i].length >= 0 && parts[i].length <= PART_MAX &&
                    parts[i].offset <= head->file_length - parts[i].length;
    if (rc == 0 && !is_intact)
        rc = fail_damaged(compressed, "the table of its compressed form fails its checksum");
    if (rc < 0)
        free(parts);
    else
        compressed->parts = parts;
    return rc;
}

static int read_head(struct lgn_compressed *compressed, bool may_wait)
{
    struct lgn_compressed_head *head = &compressed->head;
    if (compressed->is_lost)
        return fail_lost(compressed, compressed->damage);
    if (compressed->parts)
        return 0;
    /* If an object's is at hand, a reader is coming from the segment before. */
    int rc = compressed->cache ? read_stored(compressed, head, sizeof *head, 0, false) : -EAGAIN;
    compressed->last_part = rc == 0 ? -1 : -2;
    compressed->streak = 2 * PAGES_AHEAD_MAX;
    if (rc == -EAGAIN)
        rc = read_stored(compressed, head, sizeof *head, 0, may_wait);
    const bool is_intact = rc == 0 && lgn_record_is_intact(head, sizeof *head) &&
                           memcmp(head->magic, LGN_COMPRESSED_MAGIC, sizeof head->magic) == 0;
    if (is_intact && head->version > LGN_COMPRESSED_VERSION)
        return lgn_fail(-EPROTONOSUPPORT,
                        "a later Longeron has compressed the segment at %" PRId64
                        " in %s; use that release",
                        compressed->base, compressed->disk->path);
    if (rc == 0)
        rc = is_intact && is_sound(head, compressed->base)
                 ? read_table(compressed, may_wait)
                 : fail_damaged(compressed, "the head of its compressed form fails its checksum");
    compressed->is_lost = rc == -EBADMSG;
    return rc;
}

int lgn_compressed_head(struct lgn_compressed *compressed, const struct lgn_compressed_head **head)
{
    *head = &compressed->head;
    return read_head(compressed, true);
}

static void read_ahead(struct lgn_compressed *compressed, int64_t part)
{
    compressed->streak = part == compressed->last_part + 1 ? compressed->streak + 1 : 0;
    compressed->last_part = part;
    if (compressed->cache && compressed->streak >= STREAK_MIN &&
        part < lgn_compressed_chunks(&compressed->head))
        lgn_object_cache_read_ahead(compressed->cache, &compressed->extent, compressed->base,
                                    compressed->head.file_length, compressed->parts[part].offset,
                                    (int)lgn_min(compressed->streak / 2, PAGES_AHEAD_MAX));
}

static int load_part(struct lgn_compressed *compressed, int64_t index, bool may_wait)
{
    const struct lgn_compressed_part *part = &compressed->parts[index];
    if (part->length > compressed->stored_capacity) {
        uint8_t *stored = realloc(compressed->stored, (size_t)part->length);
        if (!stored)
            return lgn_fail_no_memory();
        compressed->stored = stored;
        compressed->stored_capacity = part->length;
    }
    if (index != compressed->last_part)
        read_ahead(compressed, index);
    if (part->length == 0)
        return 0;
    const int rc =
        read_stored(compressed, compressed->stored, part->length, part->offset, may_wait);
    return rc < 0 || lgn_crc32c(compressed->stored, (size_t)part->length) == part->crc
               ? rc
               : fail_damaged(compressed, "its compressed form fails a checksum");
}

int lgn_compressed_check(struct lgn_compressed *compressed)
{
    int rc = read_head(compressed, true);
    for (int64_t i = 0; rc == 0 && i < lgn_compressed_parts(&compressed->head); i++)
        rc = load_part(compressed, i, true);
    return rc;
}

/* ---- Decoding ---- */

static int64_t blocks_in(const struct lgn_compressed_head *head, int64_t part)
{
    const int64_t before = (part - lgn_compressed_chunks(head)) * LGN_BLOCKS_PER_PART;
    return lgn_min(head->block_count - before, LGN_BLOCKS_PER_PART);
}

static int decode(struct lgn_compressed *compressed, int64_t part, uint8_t *bytes)
{
    const struct lgn_compressed_head *head = &compressed->head;
    const int32_t length = compressed->parts[part].length;
    int rc = -ENOMEM;
    if (part >= lgn_compressed_chunks(head))
        rc = lgn_decompress_records(bytes, blocks_in(head, part), sizeof(struct lgn_block),
                                    compressed->stored, length);
    else if (compressed->codec || (compressed->codec = lgn_codec_new()))
        rc = lgn_chunk_decode(compressed->codec, lgn_compressed_place(head, part),
                              compressed->stored, length, bytes, lgn_compressed_chunk_length(head));
    if (rc == -ENOMEM)
        return lgn_fail_no_memory();
    return rc < 0 ? fail_damaged(compressed, "its compressed form cannot be decoded") : 0;
}

static int get_part(struct lgn_compressed *compressed, int64_t part, const uint8_t **bytes,
                    bool may_wait)
{
    struct decoded *decoded = &compressed->decoded[part % DECODED];
    if (!decoded->bytes && !(decoded->bytes = aligned_alloc(LGN_CACHE_LINE, LGN_CHUNK_LENGTH)))
        return lgn_fail_no_memory();
    *bytes = decoded->bytes;
    if (decoded->part == part)
        return decoded->is_damaged
                   ? fail_damaged(compressed, "its compressed form fails a checksum")
                   : 0;
    int rc = load_part(compressed, part, may_wait);
    if (rc < 0 && rc != -EBADMSG)
        return rc;
    if (rc == 0)
        rc = decode(compressed, part, decoded->bytes);
    decoded->part = rc == 0 || rc == -EBADMSG ? part : -1;
    decoded->is_damaged = rc < 0;
    return rc;
}

static int get_chunk(struct lgn_compressed *compressed, int64_t chunk, const uint8_t **bytes,
                     bool may_wait)
{
    int rc = read_head(compressed, may_wait);
    if (rc < 0 || chunk >= lgn_compressed_chunks(&compressed->head) ||
        compressed->parts[chunk].length == 0)
        return rc;
    rc = get_part(compressed, chunk, bytes, may_wait);
    return rc < 0 ? rc : 1;
}

int lgn_compressed_chunk(struct lgn_compressed *compressed, int64_t chunk, const uint8_t **bytes)
{
    return get_chunk(compressed, chunk, bytes, true);
}

int lgn_compressed_blocks(struct lgn_compressed *compressed, int64_t from,
                          const struct lgn_block **blocks)
{
    const struct lgn_compressed_head *head = &compressed->head;
    const uint8_t *bytes = NULL;
    int rc = read_head(compressed, true);
    if (rc < 0 || from < 0 || from >= head->block_count)
        return rc < 0 ? rc : fail_damaged(compressed, "it lacks some of the index");
    const int64_t part = lgn_compressed_chunks(head) + from / LGN_BLOCKS_PER_PART;
    if ((rc = get_part(compressed, part, &bytes, true)) < 0)
        return rc;
    *blocks = (const struct lgn_block *)(const void *)bytes + from % LGN_BLOCKS_PER_PART;
    return (int)(blocks_in(head, part) - from % LGN_BLOCKS_PER_PART);
}

/* ---- Reading ---- */

/* `from` is NULL for zeros. */
static void give(uint8_t *to, const uint8_t *from, int64_t length)
{
    if (from)
        memcpy(to, from, (size_t)length);
    else
        memset(to, 0, (size_t)length);
}

int64_t lgn_compressed_read(struct lgn_compressed *compressed, void *bytes, int32_t *first_word,
                            int64_t length, int64_t offset, bool may_wait)
{
    if (!compressed->is_lost)
        compressed->damage = NULL;
    int rc = read_head(compressed, may_wait);
    length = rc < 0 ? 0 : lgn_min(length, compressed->head.segment_length - offset);
    int64_t done = 0;
    while (done < length) {
        const uint8_t *chunk = NULL;
        const int64_t at = (offset + done) % LGN_CHUNK_LENGTH;
        const int64_t count = lgn_min(length - done, LGN_CHUNK_LENGTH - at);
        if ((rc = get_chunk(compressed, (offset + done) / LGN_CHUNK_LENGTH, &chunk, may_wait)) < 0)
            break;
        const int64_t word = done == 0 && first_word ? lgn_min(count, sizeof *first_word) : 0;
        if (word)
            give((uint8_t *)first_word, rc ? chunk + at : NULL, word);
        give((uint8_t *)bytes + done + word, rc ? chunk + at + word : NULL, count - word);
        done += count;
    }
    return rc >= 0 || rc == -EBADMSG || (rc == -EAGAIN && !may_wait && done > 0) ? done : rc;
}

int64_t lgn_compressed_data_end(struct lgn_compressed *compressed, int64_t from, int64_t to)
{
    int rc = read_head(compressed, true);
    for (to = rc < 0 ? from : lgn_min(to, compressed->head.data_end); to > from;) {
        const uint8_t *chunk = NULL;
        const int64_t start = lgn_align_down(to - 1, LGN_CHUNK_LENGTH);
        if ((rc = get_chunk(compressed, start / LGN_CHUNK_LENGTH, &chunk, true)) < 0 &&
            rc != -EBADMSG)
            return rc;
        for (; rc > 0 && to > lgn_max(start, from); to--)
            if (chunk[to - 1 - start])
                return to;
        to = start;
    }
    return rc < 0 && rc != -EBADMSG ? rc : from;
}
