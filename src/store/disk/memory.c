#include "store/disk/memory.h"

#include <stdlib.h>

static int find(const struct lgn_memory_disk *memory, const char *name)
{
    const struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &memory->files)
        if (strcmp(file->name.text, name) == 0)
            return (int)file_index;
    return -ENOENT;
}

static int open_file(struct lgn_memory_disk *memory, const struct lgn_disk_op *op)
{
    if (op->flags & LGN_DISK_DIRECTORY)
        return INT32_MAX;
    const int handle = find(memory, op->name);
    if (handle >= 0 || (op->flags & LGN_DISK_CREATE) != LGN_DISK_CREATE)
        return handle;
    struct lgn_memory_file *file = lgn_list_push_new(&memory->files, sizeof *file);
    if (!file)
        return -ENOMEM;
    file->name = lgn_disk_name("%s", op->name);
    return (int)memory->files.count - 1;
}

static int list(const struct lgn_memory_disk *memory, const struct lgn_disk_op *op)
{
    const struct lgn_disk_name prefix = lgn_disk_name("%s/", op->name);
    const size_t length = strcmp(op->name, ".") == 0 ? 0 : strlen(prefix.text);
    const struct lgn_memory_file *file = NULL;
    int rc = 0;
    LGN_LIST_EACH (file, &memory->files)
        if (rc >= 0 && *file->name.text && strncmp(file->name.text, prefix.text, length) == 0 &&
            !strchr(file->name.text + length, '/'))
            rc = op->visit(op->context, file->name.text + length);
    return (int)lgn_min(rc, 0);
}

static int rename_file(struct lgn_memory_disk *memory, const char *name, const char *new_name)
{
    struct lgn_memory_file *file = lgn_list_at(&memory->files, (size_t)find(memory, name));
    struct lgn_memory_file *old = lgn_list_at(&memory->files, (size_t)find(memory, new_name));
    if (file && old)
        *old->name.text = '\0';
    if (file)
        file->name = lgn_disk_name("%s", new_name);
    return file ? 0 : -ENOENT;
}

static int resize(struct lgn_memory_file *file, int64_t length)
{
    if (length > file->capacity) {
        const int64_t capacity = lgn_max(length, 2 * file->capacity);
        uint8_t *bytes = realloc(file->bytes, (size_t)capacity);
        if (!bytes)
            return -ENOMEM;
        file->bytes = bytes;
        file->capacity = capacity;
    }
    if (length > file->length)
        memset(file->bytes + file->length, 0, (size_t)(length - file->length));
    file->length = length;
    return 0;
}

static int64_t write_file(struct lgn_memory_file *file, const struct lgn_disk_op *op)
{
    const int rc = resize(file, lgn_max(file->length, op->offset + op->length));
    if (rc == 0 && op->length > 0)
        memcpy(file->bytes + op->offset, op->bytes, (size_t)op->length);
    return rc < 0 ? rc : op->length;
}

static int64_t read_file(const struct lgn_memory_file *file, const struct lgn_disk_op *op)
{
    const int64_t count = lgn_max(lgn_min(op->length, file->length - op->offset), 0);
    if (count > 0)
        memcpy(op->bytes, file->bytes + op->offset, (size_t)count);
    return count;
}

static int64_t execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct lgn_memory_disk *memory = LGN_CONTAINER_OF(disk, struct lgn_memory_disk, disk);
    struct lgn_memory_file *file = lgn_list_at(&memory->files, (size_t)op->handle);
    switch (op->verb) {
    case LGN_DISK_LIST:
        return list(memory, op);
    case LGN_DISK_RENAME:
        return rename_file(memory, op->name, op->new_name);
    case LGN_DISK_REMOVE:
        return rename_file(memory, op->name, "");
    case LGN_DISK_OPEN:
        return open_file(memory, op);
    case LGN_DISK_IDENTIFY:
        return op->handle + 1;
    case LGN_DISK_LENGTH:
        return file->length;
    case LGN_DISK_RESIZE:
        return resize(file, op->length);
    case LGN_DISK_READ:
        return read_file(file, op);
    case LGN_DISK_WRITE:
        return write_file(file, op);
    case LGN_DISK_FIND_DATA:
        return op->offset < file->length ? op->offset : -ENXIO;
    case LGN_DISK_PUNCH:
        return -EOPNOTSUPP;
    default:
        return 0;
    }
}

static bool is_never_scarce(struct lgn_disk *disk, int handle)
{
    (void)disk, (void)handle;
    return false;
}

void lgn_memory_disk_init(struct lgn_memory_disk *memory, const char *path)
{
    *memory = (struct lgn_memory_disk){
        .disk = {
            .execute = execute, .is_scarce = is_never_scarce, .path = path, .directory_id = 1}};
}

void lgn_memory_disk_free(struct lgn_memory_disk *memory)
{
    struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &memory->files)
        free(file->bytes);
    lgn_list_free_all(&memory->files);
}

int lgn_memory_disk_put(struct lgn_memory_disk *memory, const char *name, const void *bytes,
                        int64_t length)
{
    struct lgn_file file;
    const int rc = lgn_file_open(&file, &memory->disk, name, LGN_DISK_CREATE);
    return rc < 0 ? rc : lgn_file_write(&file, bytes, length, 0);
}
