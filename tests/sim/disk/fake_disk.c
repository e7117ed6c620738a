#include "sim/disk/fake_disk.h"

#include <assert.h>
#include <stdlib.h>

#include "archive/standing/file.h"
#include "base/span.h"
#include "store/format/damage.h"

static const char *const directories[] = {".", LGN_OWN_DIRECTORY, LGN_SET_ASIDE_DIRECTORY,
                                          LGN_DAMAGE_DIRECTORY, LGN_STANDING_DIRECTORY};

static bool one_in(struct fake_disk *fake, int64_t count)
{
    return count > 0 && lgn_random_below(&fake->random, count) == 0;
}

static void io_point(struct fake_disk *fake)
{
    if (!fake->at_io_point)
        return;
    char message[LGN_ERROR_TEXT_MAX];
    lgn_span_copy(lgn_span_of(lgn_errmsg()), message, sizeof message);
    fake->at_io_point(fake->context);
    lgn_set_errmsg("%s", message);
}

/* ---- Names ---- */

/* The index of the directory that holds a name. */
static int directory_of(const char *name)
{
    for (int index = LGN_COUNT_OF(directories) - 1; index > 0; index--) {
        const size_t length = strlen(directories[index]);
        if (strncmp(name, directories[index], length) == 0 && name[length] == '/')
            return index;
    }
    return 0;
}

static struct fake_name *find(struct fake_names *names, const char *text)
{
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->names[i].text, text) == 0)
            return &names->names[i];
    return NULL;
}

static bool has_directory(struct fake_names *names, int index)
{
    return index == 0 || (find(names, directories[index]) && find(names, LGN_OWN_DIRECTORY));
}

static void apply(struct fake_names *names, const struct fake_name_change *change)
{
    struct fake_name *name = find(names, change->removed.text);
    if (name && name->inode == change->removed.inode)
        *name = names->names[--names->count];
    if (!change->added.text[0])
        return;
    if (!(name = find(names, change->added.text))) {
        assert(names->count < FAKE_FILES);
        name = &names->names[names->count++];
    }
    *name = change->added;
}

static int directory_of_change(const struct fake_name_change *change)
{
    return directory_of(change->added.text[0] ? change->added.text : change->removed.text);
}

static void sync_directory(struct fake_disk *fake, int directory)
{
    int kept = 0;
    for (int i = 0; i < fake->change_count; i++) {
        if (directory_of_change(&fake->changes[i]) == directory)
            apply(&fake->stable_names, &fake->changes[i]);
        else
            fake->changes[kept++] = fake->changes[i];
    }
    fake->change_count = kept;
}

static int change_name(struct fake_disk *fake, const struct fake_name *removed, const char *added,
                       int inode)
{
    if (added && !has_directory(&fake->names, directory_of(added)))
        return -ENOENT;
    if (!removed && (fake->names.count >= fake->max_files || (fake->is_full && one_in(fake, 2))))
        return -ENOSPC;
    for (int directory = 0; fake->change_count == FAKE_NAME_CHANGES; directory++)
        sync_directory(fake, directory);
    struct fake_name_change *change = &fake->changes[fake->change_count++];
    *change = (struct fake_name_change){.added.inode = inode};
    if (removed)
        change->removed = *removed;
    lgn_span_copy(lgn_span_of(added), change->added.text, sizeof change->added.text);
    apply(&fake->names, change);
    return 0;
}

static int directory_index(struct fake_disk *fake, const char *name)
{
    for (int index = 0; index < (int)LGN_COUNT_OF(directories); index++)
        if (strcmp(name, directories[index]) == 0 && has_directory(&fake->names, index))
            return index;
    return -ENOENT;
}

static int list(struct fake_disk *fake, const struct lgn_disk_op *op)
{
    const int directory = directory_index(fake, op->name);
    int rc = lgn_min(directory, 0);
    for (int i = 0; rc >= 0 && i < fake->names.count; i++) {
        const char *text = fake->names.names[i].text;
        if (directory_of(text) == directory)
            rc = op->visit(op->context, directory ? strrchr(text, '/') + 1 : text);
    }
    return rc;
}

static int open_handle(struct fake_disk *fake, int target)
{
    int handle = 0;
    while (fake->is_open[handle])
        handle++;
    assert(handle < FAKE_HANDLES - 1);
    fake->is_open[handle] = true;
    fake->has_error[handle] = false;
    fake->handles[handle] = target;
    return handle;
}

static int open_name(struct fake_disk *fake, const struct lgn_disk_op *op)
{
    if (op->flags & LGN_DISK_DIRECTORY) {
        const int directory = directory_index(fake, op->name);
        return directory < 0 ? directory : open_handle(fake, -1 - directory);
    }
    const struct fake_name *name = find(&fake->names, op->name);
    if (name)
        return open_handle(fake, name->inode);
    if ((op->flags & LGN_DISK_CREATE) != LGN_DISK_CREATE)
        return -ENOENT;
    const int rc = change_name(fake, NULL, op->name, fake->inodes.count);
    if (rc < 0)
        return rc;
    lgn_list_push(&fake->inodes, calloc(1, sizeof(struct fake_inode)));
    io_point(fake);
    return open_handle(fake, fake->inodes.count - 1);
}

static int on_name(struct fake_disk *fake, const struct lgn_disk_op *op)
{
    const struct fake_name *name = find(&fake->names, op->name);
    if (op->verb == LGN_DISK_MAKE_DIR)
        return name ? 0 : change_name(fake, NULL, op->name, -1);
    if (!name)
        return -ENOENT;
    return change_name(fake, name, op->verb == LGN_DISK_RENAME ? op->new_name : NULL, name->inode);
}

/* ---- Files ---- */

static int64_t read_file(struct fake_disk *fake, const struct fake_inode *inode,
                         const struct lgn_disk_op *op)
{
    int64_t count = lgn_max(lgn_min(op->length, inode->length - op->offset), 0);
    if (op->flags & LGN_DISK_NO_WAIT && one_in(fake, 4) &&
        (count = lgn_random_below(&fake->random, count + 1)) == 0)
        return -EAGAIN;
    const int64_t word = op->first_word ? lgn_min(count, 4) : 0;
    fake_inode_read(inode, op->offset, (uint8_t *)op->first_word, word);
    fake_inode_read(inode, op->offset + word, (uint8_t *)op->bytes + word, count - word);
    return count;
}

static int sync_file(struct fake_disk *fake, struct fake_inode *inode, bool fails)
{
    for (int page = 0; page < FAKE_PAGES; page++) {
        if (fails && inode->dirty[page] && one_in(fake, 2))
            inode->dirty[page] = 0;
        fake_inode_write_back(inode, page, 0xFF);
    }
    if (!fails)
        inode->stable_length = inode->length;
    return fails ? -EIO : 0;
}

/* As fsync(2) says, a failure is reported once to each descriptor that has the file open. */
static int sync_by(struct fake_disk *fake, int handle, bool fails)
{
    const int rc = sync_file(fake, fake->inodes.items[fake->handles[handle]], fails);
    const bool had_error = fake->has_error[handle];
    for (int other = 0; fails && other < FAKE_HANDLES; other++)
        fake->has_error[other] |= fake->handles[other] == fake->handles[handle];
    fake->has_error[handle] = false;
    fake->failures += had_error;
    return had_error ? -EIO : rc;
}

static int64_t write_file(struct fake_disk *fake, struct fake_inode *inode,
                          const struct lgn_disk_op *op, bool fails)
{
    for (int64_t done = 0, count = 0; done < op->length; done += count) {
        const int64_t at = op->offset + done;
        const int page = at / LGN_DISK_PAGE;
        count = lgn_min(op->length - done, LGN_DISK_PAGE - at % LGN_DISK_PAGE);
        if (fails && (done + count == op->length || one_in(fake, 2)))
            return -EIO;
        if (fake->is_full && !inode->allocated[page])
            return -ENOSPC;
        if (done > 0)
            io_point(fake);
        if (one_in(fake, 8)) /* The kernel may write back at any time. */
            fake_inode_write_back(inode, page, 0xFF);
        fake_inode_write(inode, at, (const uint8_t *)op->bytes + done, count);
        inode->length = lgn_max(inode->length, at + count);
    }
    if (op->flags & LGN_DISK_SYNCED && (int)op->purpose != fake->omitted_sync) {
        io_point(fake);
        sync_file(fake, inode, false);
    }
    return op->length;
}

static int allocate(const struct fake_disk *fake, struct fake_inode *inode,
                    const struct lgn_disk_op *op)
{
    for (int page = op->offset / LGN_DISK_PAGE; page * LGN_DISK_PAGE < op->offset + op->length;
         page++) {
        if (fake->is_full && !inode->allocated[page])
            return -ENOSPC;
        inode->allocated[page] = true;
    }
    inode->length = lgn_max(inode->length, op->offset + op->length);
    return 0;
}

static int64_t find_data(const struct fake_inode *inode, int64_t offset)
{
    for (int64_t page = offset / LGN_DISK_PAGE; offset < inode->length;
         offset = ++page * LGN_DISK_PAGE)
        if (inode->pages[page])
            return offset;
    return -ENXIO;
}

static int64_t on_file(struct fake_disk *fake, struct fake_inode *inode,
                       const struct lgn_disk_op *op, bool fails)
{
    const bool grows =
        op->verb == LGN_DISK_RESIZE || op->verb == LGN_DISK_WRITE || op->verb == LGN_DISK_ALLOCATE;
    if (op->offset < 0 || op->length < 0)
        return -EINVAL;
    if (grows && op->offset + op->length > FAKE_PAGES * LGN_DISK_PAGE)
        return -EFBIG;
    switch (op->verb) {
    case LGN_DISK_LENGTH:
        return inode->length;
    case LGN_DISK_RESIZE:
        fake_inode_write(inode, op->length, NULL, inode->length - op->length);
        inode->length = op->length;
        return 0;
    case LGN_DISK_READ:
        return read_file(fake, inode, op);
    case LGN_DISK_WRITE:
        return write_file(fake, inode, op, fails);
    case LGN_DISK_ALLOCATE:
        return allocate(fake, inode, op);
    case LGN_DISK_PUNCH:
        fake_inode_write(inode, op->offset, NULL, lgn_min(op->length, inode->length - op->offset));
        return 0;
    case LGN_DISK_FIND_DATA:
        return find_data(inode, op->offset);
    default:
        return (int)op->purpose == fake->omitted_sync ? 0 : sync_by(fake, op->handle, fails);
    }
}

static int64_t dispatch(struct fake_disk *fake, const struct lgn_disk_op *op, bool fails)
{
    const bool has_handle = op->verb >= LGN_DISK_CLOSE;
    assert(!has_handle || op->handle == LGN_DISK_ROOT || fake->is_open[op->handle]);
    const int target = has_handle && op->handle != LGN_DISK_ROOT ? fake->handles[op->handle] : -1;
    if (fake->shortage_ns > 0 && (op->verb == LGN_DISK_OPEN || op->verb == LGN_DISK_LIST))
        return -EMFILE;
    if (fails && (target < 0 || (op->verb != LGN_DISK_WRITE && op->verb != LGN_DISK_SYNC)))
        return -EIO;
    switch (op->verb) {
    case LGN_DISK_LOCK:
        return 0;
    case LGN_DISK_LIST:
        return list(fake, op);
    case LGN_DISK_OPEN:
        return open_name(fake, op);
    case LGN_DISK_CLOSE:
        fake->is_open[op->handle] = false;
        return 0;
    case LGN_DISK_IDENTIFY:
        return target + 1;
    case LGN_DISK_CHECK:
        return 0;
    default:
        break;
    }
    if (!has_handle)
        return on_name(fake, op);
    if (target >= 0)
        return on_file(fake, fake->inodes.items[target], op, fails);
    if ((int)op->purpose != fake->omitted_sync)
        sync_directory(fake, -1 - target);
    return 0;
}

static bool is_in_place(struct fake_disk *fake, const struct lgn_disk_op *op)
{
    if (!op->pin.identity ||
        (op->verb != LGN_DISK_WRITE && op->verb != LGN_DISK_SYNC && op->verb != LGN_DISK_CHECK))
        return true;
    const struct fake_name *name = find(&fake->names, op->name);
    const struct fake_inode *inode = name ? fake->inodes.items[name->inode] : NULL;
    return inode && name->inode + 1 == op->pin.identity && inode->length >= op->pin.least_length;
}

static int64_t execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    static const bool changes[LGN_DISK_CALL] = {
        [LGN_DISK_MAKE_DIR] = true, [LGN_DISK_RENAME] = true, [LGN_DISK_REMOVE] = true,
        [LGN_DISK_RESIZE] = true,   [LGN_DISK_WRITE] = true,  [LGN_DISK_PUNCH] = true,
        [LGN_DISK_SYNC] = true};
    struct fake_disk *fake = LGN_CONTAINER_OF(disk, struct fake_disk, disk);
    const bool fails = op->verb != LGN_DISK_CLOSE && one_in(fake, fake->fail_one_in);
    int64_t result = dispatch(fake, op, fails);
    if (result >= 0 && !is_in_place(fake, op))
        result = -ESTALE;
    fake->operations++;
    fake->failures += fails || result == -ENOSPC;
    if (changes[op->verb])
        io_point(fake);
    return result;
}

static void pause_for(struct lgn_disk *disk, int64_t duration_ns)
{
    struct fake_disk *fake = LGN_CONTAINER_OF(disk, struct fake_disk, disk);
    fake->shortage_ns = lgn_max(fake->shortage_ns - duration_ns, 0);
}

static bool is_scarce(struct lgn_disk *disk, int handle)
{
    return handle >= FAKE_HANDLES * 3 / 4;
}

/* ---- Lives ---- */

struct fake_disk *fake_disk_new(uint64_t seed)
{
    struct fake_disk *fake = calloc(1, sizeof *fake);
    fake->disk = (struct lgn_disk){.execute = execute,
                                   .open_queue = fake_queue_open,
                                   .pause = pause_for,
                                   .is_scarce = is_scarce,
                                   .path = "fake",
                                   .boot_id = 1,
                                   .directory_id = 1};
    fake->random.state = seed;
    fake->omitted_sync = -1;
    fake->max_files = 80;
    return fake;
}

void fake_disk_free(struct fake_disk *fake)
{
    struct fake_inode *inode = NULL;
    LGN_LIST_EACH (inode, &fake->inodes)
        fake_inode_free(inode);
    lgn_list_free(&fake->inodes);
    free(fake);
}

struct fake_disk *fake_disk_after_kill(const struct fake_disk *fake, uint64_t seed)
{
    struct fake_disk *copy = malloc(sizeof *copy);
    *copy = *fake;
    copy->random.state = seed;
    copy->disk.registry = NULL; /* That was in the memory of the process. */
    copy->inodes = (struct lgn_list){0};
    const struct fake_inode *inode = NULL;
    LGN_LIST_EACH (inode, &fake->inodes)
        lgn_list_push(&copy->inodes, fake_inode_copy(inode));
    memset(copy->is_open, 0, sizeof copy->is_open);
    copy->at_io_point = NULL;
    copy->fail_one_in = 0;
    copy->is_full = false;
    copy->shortage_ns = 0;
    return copy;
}

static void cut_power_to(struct fake_disk *fake, struct fake_inode *inode)
{
    enum { LOSES_ALL, KEEPS_ALL, BY_PAGE, BY_SECTOR, FATES };
    const int fate = lgn_random_below(&fake->random, FATES);
    for (int page = 0; page < FAKE_PAGES && fate != LOSES_ALL; page++) {
        if (!inode->dirty[page] || (fate == BY_PAGE && one_in(fake, 3)))
            continue;
        fake_inode_write_back(inode, page,
                              fate == BY_SECTOR ? lgn_random_next(&fake->random) : 0xFF);
    }
    if (fate == KEEPS_ALL || one_in(fake, 2))
        inode->stable_length = inode->length;
    fake_inode_forget_cache(inode);
}

struct fake_disk *fake_disk_after_power_cut(const struct fake_disk *before, uint64_t seed)
{
    struct fake_disk *fake = fake_disk_after_kill(before, seed);
    struct fake_inode *inode = NULL;
    LGN_LIST_EACH (inode, &fake->inodes)
        cut_power_to(fake, inode);
    for (int i = 0; i < fake->change_count; i++)
        if (one_in(fake, 2))
            apply(&fake->stable_names, &fake->changes[i]);
    fake->change_count = fake->names.count = 0;
    for (int i = 0; i < fake->stable_names.count; i++)
        if (has_directory(&fake->stable_names, directory_of(fake->stable_names.names[i].text)))
            fake->names.names[fake->names.count++] = fake->stable_names.names[i];
    fake->stable_names = fake->names;
    fake->disk.boot_id++;
    return fake;
}

struct fake_disk *fake_disk_after_losing_pages(const struct fake_disk *before, uint64_t seed,
                                               const char *suffix)
{
    struct fake_disk *fake = fake_disk_after_kill(before, seed);
    for (int i = 0; i < fake->names.count; i++) {
        const struct fake_name *name = &fake->names.names[i];
        if (name->inode >= 0 && strstr(name->text, suffix))
            cut_power_to(fake, fake->inodes.items[name->inode]);
    }
    return fake;
}

static void copy_file(struct fake_disk *copy, const struct fake_disk *from,
                      const struct fake_name *name)
{
    struct fake_name_change change = {.added = *name};
    if (name->inode >= 0) {
        change.added.inode = copy->inodes.count;
        lgn_list_push(&copy->inodes, fake_inode_copy(from->inodes.items[name->inode]));
    }
    apply(&copy->names, &change);
}

struct fake_disk *fake_disk_copied(struct fake_disk *const *moments, int count, uint64_t seed)
{
    struct fake_disk *copy = fake_disk_new(seed);
    copy->disk.boot_id = moments[0]->disk.boot_id + one_in(copy, 2);
    copy->disk.directory_id = moments[0]->disk.directory_id + 1;
    const struct fake_names *listed = &moments[0]->names;
    for (int i = 0; i < listed->count; i++) {
        struct fake_disk *from = moments[lgn_random_below(&copy->random, count)];
        const struct fake_name *name = find(&from->names, listed->names[i].text);
        if (name)
            copy_file(copy, from, name);
    }
    return copy;
}

struct fake_inode *fake_disk_inode(struct fake_disk *fake, const char *text)
{
    const struct fake_name *name = find(&fake->names, text);
    return name ? lgn_list_at(&fake->inodes, name->inode) : NULL;
}

void fake_disk_remove(struct fake_disk *fake, const char *text)
{
    const struct fake_name *name = find(&fake->names, text);
    if (name && change_name(fake, name, NULL, name->inode) == 0)
        sync_directory(fake, directory_of(text));
}

void fake_disk_flip(struct fake_disk *fake, const char *text, int64_t offset)
{
    struct fake_inode *inode = fake_disk_inode(fake, text);
    if (!inode || offset >= inode->length)
        return;
    uint8_t byte;
    fake_inode_read(inode, offset, &byte, 1);
    byte ^= 1 << lgn_random_below(&fake->random, 8);
    fake_inode_write(inode, offset, &byte, 1);
    fake_inode_write_back(inode, offset / LGN_DISK_PAGE, 1 << offset % LGN_DISK_PAGE / 512);
}

int fake_disk_open_handles(const struct fake_disk *fake)
{
    int count = 0;
    for (int handle = 0; handle < FAKE_HANDLES; handle++)
        count += fake->is_open[handle];
    return count;
}
