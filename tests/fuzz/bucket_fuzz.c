/* A snapshot, and the indexes that its objects give. The input is the snapshot's files before they
 * are compressed. Those named longeron/BASE.recz stand for objects. Checksums are put right. */
#include <pthread.h>

#include "fuzz/tier_input.h"
#include "store/catalog/cursor.h"
#include "store/format/checksum.h"
#include "store/segments/compressed.h"
#include "store/tier/bucket_index.h"
#include "store/tier/snapshot.h"

enum { INPUT_MAX = 32768, REQUESTS_MAX = 64 };

static struct lgn_memory_disk files;
static int requests;

static int64_t get(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    struct lgn_file file = {0};
    int64_t rc =
        ++requests > REQUESTS_MAX
            ? -ETIMEDOUT
            : lgn_file_open(&file, &files.disk,
                            lgn_disk_name(LGN_OWN_DIRECTORY "%s", strrchr(key, '/')).text, 0);
    if (rc >= 0)
        rc = lgn_file_read(&file, bytes, length, offset);
    lgn_file_close(&file);
    return rc;
}

static void ignore(struct lgn_objects *objects)
{
}

/* The registry's threads read ahead, so they must not meet this one in the files. */
static int64_t get_alone(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                         int64_t offset)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const int64_t rc = get(objects, key, bytes, length, offset);
    pthread_mutex_unlock(&lock);
    return rc;
}

static void read_index(const struct lgn_catalog_entry *entry, const struct lgn_extents *extents)
{
    static struct lgn_objects objects = {
        .get = get_alone, .interrupt = ignore, .close = ignore, .url = "fuzz"};
    struct lgn_disk disk = {.path = "fuzz"};
    fuzz_check(lgn_registry_attach(&disk, &(struct lgn_objects_options){0}) == 0);
    fuzz_check(lgn_registry_use(&disk, &objects) == 0);
    struct lgn_bucket_index *index = NULL;
    if (lgn_bucket_index_open(&index, &disk, entry, extents) >= 0) {
        const int64_t length = lgn_bucket_index_length(index);
        char bytes[500];
        for (int64_t eighths = 8; eighths >= 0; eighths--) {
            const int64_t offset = lgn_max(length / 8 * eighths - 400, 0);
            const int64_t count = lgn_bucket_index_read(index, bytes, sizeof bytes, offset);
            fuzz_check(count == lgn_min(sizeof bytes, length - offset) || count == -ETIMEDOUT ||
                       count == -EPROTONOSUPPORT);
        }
        lgn_bucket_index_close(index);
    }
    lgn_registry_detach(&disk);
}

static void read_files(void)
{
    struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &files.files) {
        fuzz_check(*file->name.text != '/' && !strstr(file->name.text, ".."));
        if (strstr(file->name.text, ".recz"))
            tier_input_stamp_compressed(file->bytes, file->length);
        else if (strstr(file->name.text, LGN_TIER_NAME))
            tier_input_stamp_table(file->bytes, file->length);
    }
    struct lgn_tier_table table = {0};
    struct lgn_catalog_cursor cursor = {.disk = &files.disk};
    struct lgn_stored_entry stored;
    requests = 0;
    if (lgn_tier_table_load(&table, &files.disk) > 0 && lgn_catalog_cursor_open(&cursor) >= 0)
        while (lgn_catalog_cursor_next(&cursor, &stored) > 0)
            if (lgn_entry_check(&stored.entry) >= 0 && !lgn_entry_is_active(&stored.entry))
                read_index(&stored.entry, &table.uploaded);
    lgn_catalog_cursor_close(&cursor);
    lgn_tier_table_free(&table);
}

static void decode(uint8_t *bytes, int64_t length)
{
    struct lgn_snapshot_head head;
    lgn_record_stamp(bytes, length);
    lgn_memory_disk_init(&files, "fuzz");
    const int rc = lgn_snapshot_decode((struct lgn_span){(char *)bytes, length}, &head, &files);
    fuzz_check(rc >= 0 || rc == -EBADMSG || rc == -EPROTONOSUPPORT);
    if (rc >= 0)
        read_files();
    lgn_memory_disk_free(&files);
}

void fuzz_one(struct lgn_span input)
{
    static uint8_t object[2 * INPUT_MAX];
    const struct lgn_snapshot_head head = {
        .version = 1, .magic = "LGNBUCKT", .files_length = input.length};
    if (input.length < sizeof head || input.length > INPUT_MAX)
        return;
    memcpy(object, &head, sizeof head);
    decode(object, sizeof head + lgn_compress(object + sizeof head, sizeof object - sizeof head,
                                              input.bytes, input.length));
    memcpy(object, input.bytes, input.length); /* And as a whole snapshot. */
    decode(object, input.length);
}

/* ---- Seeds ---- */

static uint8_t seed[INPUT_MAX];
static int64_t objects_length;

static void add_object(const char *path, struct lgn_span bytes)
{
    uint8_t *at = seed + objects_length;
    stpcpy(stpcpy((char *)at, LGN_OWN_DIRECTORY), strrchr(path, '/'));
    lgn_put_i64(at + LGN_DISK_NAME_MAX, bytes.length);
    memcpy(at + LGN_DISK_NAME_MAX + 8, bytes.bytes, bytes.length);
    objects_length += LGN_DISK_NAME_MAX + 8 + bytes.length;
}

static void add_snapshot(const char *path, struct lgn_span bytes)
{
    const size_t head = sizeof(struct lgn_snapshot_head);
    const int64_t length = lgn_decompress(seed + objects_length, sizeof seed - objects_length,
                                          bytes.bytes + head, bytes.length - head);
    fuzz_check(length > 0);
    fuzz_seed(seed, objects_length + length);
    fuzz_seed(bytes.bytes, bytes.length);
}

void fuzz_seeds(void)
{
    tier_input_each_released("bucket/segments/*/*", add_object);
    tier_input_each_released("bucket/catalog/*", add_snapshot);
}
