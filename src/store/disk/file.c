#include "store/disk/file.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"

#define PATIENCE_NS (5 * LGN_SECOND)
#define PAUSE_MAX_NS (50 * LGN_MS)

int64_t lgn_disk_execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    int64_t result = disk->execute(disk, op);
    if (!lgn_is_shortage(result) || op->verb == LGN_DISK_SYNC || op->verb == LGN_DISK_CLOSE)
        return result;
    if (op->flags & LGN_DISK_NO_WAIT)
        return -EAGAIN;
    for (int64_t waited_ns = 0;
         disk->pause && lgn_is_shortage(result) && waited_ns < PATIENCE_NS;) {
        const int64_t pause_ns = lgn_min(waited_ns + LGN_MS, PAUSE_MAX_NS);
        disk->pause(disk, pause_ns);
        waited_ns += pause_ns;
        result = disk->execute(disk, op);
    }
    return result;
}

struct lgn_disk_name lgn_disk_name(const char *format, ...)
{
    struct lgn_disk_name name;
    LGN_FORMAT_ARGUMENTS(name.text, format);
    return name;
}

static const char *remedy(int code)
{
    switch (code) {
    case -ENOSPC:
        return "free some space, or purge recordings";
    case -EMFILE:
    case -ENFILE:
        return "raise ulimit -n";
    case -EACCES:
    case -EPERM:
    case -EROFS:
        return "check the directory's permissions";
    case -ENOMEM:
    case -ENOBUFS:
    case -EAGAIN:
        return "free some memory";
    case -EFBIG:
        return "raise ulimit -f, or lower --segment-length";
    case -ESTALE:
        return "put it back, and keep other programs out of the archive directory";
    case -ENOLCK:
        return "restart this server once no other uses it";
    default:
        return "check the disk, then run longeron verify";
    }
}

static const char *cause(int code)
{
    if (code == -ESTALE)
        return "it has been deleted, renamed, replaced or cut";
    return code == -ENOLCK ? "the directory is not this server's" : strerror(-code);
}

int lgn_disk_fail(const struct lgn_disk *disk, int64_t result, const char *action, const char *name)
{
    if (disk->explains_failures && result != -ENOENT)
        return (int)result;
    const int code = result == -EDQUOT ? -ENOSPC : (int)result;
    return lgn_fail(code, "cannot %s %s/%s: %s; %s", action, disk->path, name, cause((int)result),
                    remedy(code));
}

static int64_t on_name(struct lgn_disk *disk, const char *action, const struct lgn_disk_op *op)
{
    const int64_t result = lgn_disk_execute(disk, op);
    return result < 0 ? lgn_disk_fail(disk, result, action, op->name) : result;
}

static int64_t on_file(const struct lgn_file *file, const char *action, struct lgn_disk_op *op)
{
    op->handle = file->handle;
    op->name = file->name.text;
    op->pin = file->pin;
    return on_name(file->disk, action, op);
}

static int existed(int64_t result)
{
    if (result == -ENOENT)
        return 0;
    return result < 0 ? (int)result : 1;
}

int lgn_disk_make_directory(struct lgn_disk *disk, const char *name)
{
    return (int)on_name(disk, "create",
                        &(struct lgn_disk_op){.verb = LGN_DISK_MAKE_DIR, .name = name});
}

int lgn_disk_list(struct lgn_disk *disk, const char *name,
                  int (*visit)(void *context, const char *name), void *context)
{
    const struct lgn_disk_op op = {
        .verb = LGN_DISK_LIST, .name = name, .visit = visit, .context = context};
    return (int)on_name(disk, "list", &op);
}

int lgn_disk_sync_directory(struct lgn_disk *disk, const char *name, enum lgn_sync_purpose purpose)
{
    struct lgn_disk_op op = {.verb = LGN_DISK_SYNC,
                             .flags = LGN_DISK_DIRECTORY,
                             .handle = LGN_DISK_ROOT,
                             .purpose = purpose,
                             .name = name};
    if (strcmp(name, ".") == 0) /* Making a recording durable needs no new descriptor. */
        return (int)on_name(disk, "sync", &op);
    struct lgn_file directory;
    int rc = lgn_file_open(&directory, disk, name, LGN_DISK_DIRECTORY);
    if (rc < 0)
        return rc;
    rc = (int)on_file(&directory, "sync", &op);
    lgn_file_close(&directory);
    return rc;
}

int lgn_disk_remove(struct lgn_disk *disk, const char *name)
{
    return existed(
        on_name(disk, "delete", &(struct lgn_disk_op){.verb = LGN_DISK_REMOVE, .name = name}));
}

void lgn_disk_discard(struct lgn_disk *disk, const char *name)
{
    disk->execute(disk, &(struct lgn_disk_op){.verb = LGN_DISK_REMOVE, .name = name});
}

int lgn_disk_rename(struct lgn_disk *disk, const char *name, const char *new_name)
{
    const struct lgn_disk_op op = {.verb = LGN_DISK_RENAME, .name = name, .new_name = new_name};
    return existed(on_name(disk, "rename", &op));
}

int lgn_disk_has(struct lgn_disk *disk, const char *name)
{
    struct lgn_file file;
    const int rc = lgn_file_open(&file, disk, name, 0);
    lgn_file_close(&file);
    return existed(rc);
}

int lgn_file_open(struct lgn_file *file, struct lgn_disk *disk, const char *name, int flags)
{
    const int64_t handle = on_name(
        disk, "open", &(struct lgn_disk_op){.verb = LGN_DISK_OPEN, .name = name, .flags = flags});
    file->disk = handle < 0 ? NULL : disk;
    file->handle = (int)handle;
    file->pin = (struct lgn_disk_pin){0};
    lgn_span_copy(lgn_span_of(name), file->name.text, sizeof file->name.text);
    return handle < 0 ? (int)handle : 0;
}

void lgn_file_close(struct lgn_file *file)
{
    if (file->disk)
        file->disk->execute(file->disk,
                            &(struct lgn_disk_op){.verb = LGN_DISK_CLOSE, .handle = file->handle});
    file->disk = NULL;
}

int lgn_file_pin(struct lgn_file *file, int64_t least_length)
{
    const int64_t identity =
        on_file(file, "examine", &(struct lgn_disk_op){.verb = LGN_DISK_IDENTIFY});
    file->pin = (struct lgn_disk_pin){lgn_max(identity, 0), least_length};
    return (int)lgn_min(identity, 0);
}

int lgn_disk_check(struct lgn_disk *disk)
{
    const struct lgn_disk_op op = {.verb = LGN_DISK_CHECK, .handle = LGN_DISK_ROOT, .name = ""};
    return (int)on_name(disk, "use", &op);
}

int64_t lgn_file_length(const struct lgn_file *file)
{
    return on_file(file, "measure", &(struct lgn_disk_op){.verb = LGN_DISK_LENGTH});
}

int lgn_file_resize(const struct lgn_file *file, int64_t length)
{
    return (int)on_file(file, "resize",
                        &(struct lgn_disk_op){.verb = LGN_DISK_RESIZE, .length = length});
}

int lgn_file_allocate(const struct lgn_file *file, int64_t offset, int64_t length)
{
    struct lgn_disk_op op = {.verb = LGN_DISK_ALLOCATE, .offset = offset, .length = length};
    return (int)on_file(file, "reserve space for", &op);
}

int lgn_file_write(const struct lgn_file *file, const void *bytes, int64_t length, int64_t offset)
{
    struct lgn_disk_op op = {
        .verb = LGN_DISK_WRITE, .bytes = (void *)bytes, .offset = offset, .length = length};
    return (int)lgn_min(on_file(file, "write", &op), 0);
}

int lgn_file_sync(const struct lgn_file *file, enum lgn_sync_purpose purpose)
{
    return (int)on_file(file, "sync",
                        &(struct lgn_disk_op){.verb = LGN_DISK_SYNC, .purpose = purpose});
}

int64_t lgn_file_read(const struct lgn_file *file, void *bytes, int64_t length, int64_t offset)
{
    struct lgn_disk_op op = {
        .verb = LGN_DISK_READ, .bytes = bytes, .offset = offset, .length = length};
    return on_file(file, "read", &op);
}

int64_t lgn_file_read_all(struct lgn_disk *disk, const char *name, uint8_t **bytes)
{
    *bytes = NULL;
    struct lgn_file file;
    int64_t length = lgn_file_open(&file, disk, name, 0);
    if (length >= 0)
        length = lgn_file_length(&file);
    if (length >= 0) {
        *bytes = malloc((size_t)length + 1);
        length = *bytes ? lgn_file_read(&file, *bytes, length, 0) : lgn_fail_no_memory();
    }
    lgn_file_close(&file);
    if (length < 0) {
        free(*bytes);
        *bytes = NULL;
    }
    return length;
}

int lgn_file_copy(const struct lgn_file *from, int64_t offset, int64_t end,
                  const struct lgn_file *to, int64_t to_offset)
{
    uint8_t bytes[16 * LGN_DISK_PAGE];
    for (int64_t at = offset; at < end;) {
        const int64_t count = lgn_file_read(from, bytes, lgn_min(sizeof bytes, end - at), at);
        const int rc =
            count <= 0 ? (int)count : lgn_file_write(to, bytes, count, to_offset + at - offset);
        if (rc < 0 || count == 0)
            return rc;
        at += count;
    }
    return 0;
}

bool lgn_file_punch(const struct lgn_file *file, int64_t offset, int64_t length)
{
    const struct lgn_disk_op op = {
        .verb = LGN_DISK_PUNCH, .handle = file->handle, .offset = offset, .length = length};
    return length <= 0 || file->disk->execute(file->disk, &op) >= 0;
}

static int64_t without_trailing_zeros(const uint8_t *bytes, int64_t length)
{
    if (bytes[0] == 0 && memcmp(bytes, bytes + 1, (size_t)length - 1) == 0)
        return 0;
    while (bytes[length - 1] == 0)
        length--;
    return length;
}

int64_t lgn_file_data_end(const struct lgn_file *file, int64_t from, int64_t to)
{
    uint8_t bytes[8 * LGN_DISK_PAGE];
    int64_t end = from;
    while (from < to) {
        const struct lgn_disk_op find = {
            .verb = LGN_DISK_FIND_DATA, .handle = file->handle, .offset = from};
        const int64_t data = file->disk->execute(file->disk, &find);
        if (data == -ENXIO || data >= to)
            break;
        from = lgn_max(from, data); /* If holes cannot be found, they are read. */
        const int64_t count = lgn_file_read(file, bytes, lgn_min(sizeof bytes, to - from), from);
        if (count <= 0)
            return count < 0 ? count : end;
        const int64_t used = without_trailing_zeros(bytes, count);
        if (used > 0)
            end = from + used;
        from += count;
    }
    return end;
}

int lgn_outcome_note(struct lgn_outcome *outcome, int64_t result)
{
    if (result < 0 && !outcome->error) {
        outcome->error = (int)result;
        lgn_span_copy(lgn_span_of(lgn_errmsg()), outcome->message, sizeof outcome->message);
    }
    return outcome->error;
}

int lgn_outcome_raise(const struct lgn_outcome *outcome)
{
    return outcome->error ? lgn_fail(outcome->error, "%s", outcome->message) : 0;
}
