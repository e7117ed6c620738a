#include "store/tier/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "store/format/checksum.h"
#include "store/format/names.h"
#include "store/segments/codec.h"

#define MAGIC "LGNBUCKT"
#define LENGTH_MAX (4 * LGN_GIB)

enum { VERSION = 1, KEY_DIGITS = 16, KEYS_LOOKED_AT = 16, TRIES = 5 };

enum { RATIO_MAX = 32768 }; /* zstd takes at least 4 bytes for a block of 128 KiB. */

/* The file's bytes follow it. */
struct file_header {
    struct lgn_disk_name name;
    int64_t length;
};

struct lgn_object_key lgn_snapshot_key(int64_t sequence)
{
    struct lgn_object_key key;
    lgn_format(key.text, sizeof key.text, LGN_SNAPSHOT_KEYS "%0*" PRIx64, KEY_DIGITS,
               (uint64_t)(INT64_MAX - sequence));
    return key;
}

int64_t lgn_snapshot_sequence_of(const char *key)
{
    const char *digits = key + strlen(LGN_SNAPSHOT_KEYS);
    if (strncmp(key, LGN_SNAPSHOT_KEYS, strlen(LGN_SNAPSHOT_KEYS)) != 0 ||
        strlen(digits) != KEY_DIGITS || strspn(digits, "0123456789abcdef") != KEY_DIGITS)
        return 0;
    const uint64_t sequence = (uint64_t)INT64_MAX - strtoull(digits, NULL, 16);
    return sequence < (uint64_t)LGN_STORED_MAX ? (int64_t)sequence : 0;
}

struct newest {
    int64_t sequence, length;
};

static int keep_newest(void *context, const char *key, int64_t length)
{
    struct newest *newest = context;
    const int64_t sequence = lgn_snapshot_sequence_of(key);
    if (sequence > newest->sequence)
        *newest = (struct newest){sequence, length};
    return 0;
}

int64_t lgn_snapshot_find_newest(struct lgn_objects *objects, int64_t *length)
{
    struct newest newest = {0};
    const int rc =
        objects->list(objects, LGN_SNAPSHOT_KEYS, "", KEYS_LOOKED_AT, keep_newest, &newest);
    if (length)
        *length = newest.length;
    return rc < 0 ? rc : newest.sequence;
}

/* ---- Reading ---- */

/* A restore makes these files, so none may lie outside the directory. */
static bool is_own_name(const struct lgn_disk_name *name)
{
    return memchr(name->text, 0, sizeof name->text) && !strstr(name->text, "..") &&
           (strcmp(name->text, LGN_CATALOG_NAME) == 0 ||
            strncmp(name->text, LGN_OWN_DIRECTORY "/", sizeof LGN_OWN_DIRECTORY) == 0);
}

static int take_files(const uint8_t *bytes, int64_t length, struct lgn_memory_disk *files)
{
    int rc = 0;
    for (struct file_header header; rc >= 0 && length > 0;) {
        if (length < (int64_t)sizeof header)
            return -EBADMSG;
        memcpy(&header, bytes, sizeof header);
        bytes += sizeof header;
        length -= (int64_t)sizeof header;
        if (!is_own_name(&header.name) || header.length < 0 || header.length > length)
            return -EBADMSG;
        rc = lgn_memory_disk_put(files, header.name.text, bytes, header.length);
        bytes += header.length;
        length -= header.length;
    }
    return rc;
}

int lgn_snapshot_decode(struct lgn_span bytes, struct lgn_snapshot_head *head,
                        struct lgn_memory_disk *files)
{
    if (bytes.length < sizeof *head || !lgn_record_is_intact(bytes.bytes, bytes.length))
        return -EBADMSG;
    memcpy(head, bytes.bytes, sizeof *head);
    if (memcmp(head->magic, MAGIC, sizeof head->magic) != 0)
        return -EBADMSG;
    if (head->version != VERSION)
        return -EPROTONOSUPPORT;
    if (head->files_length <= 0 || head->files_length > LENGTH_MAX ||
        head->files_length / RATIO_MAX > (int64_t)bytes.length || head->epoch.number < 0 ||
        head->epoch.number > LGN_STORED_MAX)
        return -EBADMSG;
    uint8_t *plain = malloc((size_t)head->files_length);
    int64_t rc = plain ? lgn_decompress(plain, head->files_length, bytes.bytes + sizeof *head,
                                        (int64_t)(bytes.length - sizeof *head))
                       : -ENOMEM;
    if (rc >= 0)
        rc = rc == head->files_length ? take_files(plain, rc, files) : -EBADMSG;
    free(plain);
    return rc == -ENOMEM ? lgn_fail_no_memory() : (int)rc;
}

static int get(struct lgn_objects *objects, struct newest newest, struct lgn_snapshot_head *head,
               struct lgn_memory_disk *files)
{
    const struct lgn_object_key key = lgn_snapshot_key(newest.sequence);
    const int64_t length = lgn_min(lgn_max(newest.length, 1), LENGTH_MAX);
    char *bytes = malloc((size_t)length);
    int64_t rc = bytes ? objects->get(objects, key.text, bytes, length, 0) : lgn_fail_no_memory();
    if (rc >= 0)
        rc = lgn_snapshot_decode((struct lgn_span){bytes, (size_t)rc}, head, files);
    free(bytes);
    if (rc == -EPROTONOSUPPORT)
        return lgn_fail((int)rc, "%s/%s was written by a later Longeron; use that release",
                        objects->url, key.text);
    if (rc == -EBADMSG || (rc >= 0 && head->sequence != newest.sequence))
        return lgn_fail(-EBADMSG, "%s/%s is damaged; delete it, and the one before it counts",
                        objects->url, key.text);
    return rc < 0 ? (int)rc : 1;
}

/* Its server deletes one soon after it has written two more. */
int lgn_snapshot_get_newest(struct lgn_objects *objects, struct lgn_snapshot_head *head,
                            struct lgn_memory_disk *files)
{
    int rc = -ENOENT;
    for (int tries = 0; rc == -ENOENT && tries < TRIES; tries++) {
        struct newest newest;
        if ((newest.sequence = lgn_snapshot_find_newest(objects, &newest.length)) <= 0)
            return (int)newest.sequence;
        rc = get(objects, newest, head, files);
    }
    return rc;
}

/* ---- Writing ---- */

/* Returns their length. With NULL, that is all that it does. */
static int64_t put_files(uint8_t *bytes, const struct lgn_memory_disk *files)
{
    int64_t length = 0;
    const struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &files->files) {
        struct file_header header = {.length = file->length};
        if (!*file->name.text)
            continue;
        stpcpy(header.name.text, file->name.text);
        if (bytes)
            memcpy(bytes + length, &header, sizeof header);
        if (bytes && file->length > 0)
            memcpy(bytes + length + sizeof header, file->bytes, (size_t)file->length);
        length += (int64_t)sizeof header + file->length;
    }
    return length;
}

static int read_bytes(void *context, void *bytes, int64_t length, int64_t offset)
{
    memcpy(bytes, (const char *)context + offset, (size_t)length);
    return 0;
}

int lgn_snapshot_put(struct lgn_objects *objects, struct lgn_snapshot_head head,
                     const struct lgn_memory_disk *files)
{
    head.version = VERSION;
    memcpy(head.magic, MAGIC, sizeof head.magic);
    head.files_length = put_files(NULL, files);
    const int64_t capacity = lgn_compress_bound(head.files_length);
    uint8_t *plain = malloc((size_t)head.files_length + 1);
    uint8_t *object = malloc(sizeof head + (size_t)capacity);
    int64_t rc = plain && object
                     ? lgn_compress(object + sizeof head, capacity, plain, put_files(plain, files))
                     : -ENOMEM;
    free(plain);
    if (rc >= 0) {
        const struct lgn_object_key key = lgn_snapshot_key(head.sequence);
        const struct lgn_object_upload upload = {key.text, (int64_t)sizeof head + rc, read_bytes,
                                                 object, 0};
        memcpy(object, &head, sizeof head);
        lgn_record_stamp(object, (size_t)upload.length);
        rc = objects->put(objects, &upload);
    } else {
        rc = lgn_fail_no_memory();
    }
    free(object);
    return (int)rc;
}
