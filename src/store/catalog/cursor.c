#include "store/catalog/cursor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "store/format/names.h"

enum {
    FIRST_OFFSET = sizeof(struct lgn_catalog_header),
    STATE = offsetof(struct lgn_entry_header, state),
    ID = LGN_ENTRY_HEADER + offsetof(struct lgn_catalog_entry, id),
    READ_AHEAD = 64 * 1024,
    TORN_READ_TRIES = 3,
    SPARE_ROOM_TRIES = 256,
};

/* Gives `length` bytes, which are zero beyond the file's end. They last until the next call. */
static int look(struct lgn_catalog_cursor *cursor, int64_t offset, int64_t length,
                const uint8_t **bytes)
{
    if (offset < cursor->window_offset ||
        offset + length > cursor->window_offset + cursor->window_length) {
        const int64_t wanted = length + READ_AHEAD;
        cursor->window_length = 0;
        if (wanted > cursor->window_capacity) {
            free(cursor->window);
            cursor->window = malloc((size_t)(2 * wanted));
            cursor->window_capacity = cursor->window ? 2 * wanted : 0;
        }
        if (!cursor->window)
            return lgn_fail_no_memory();
        const int64_t count = lgn_file_read(&cursor->file, cursor->window, wanted, offset);
        if (count < 0)
            return (int)count;
        memset(cursor->window + count, 0, (size_t)(wanted - count));
        cursor->window_offset = offset;
        cursor->window_length = wanted;
        if (count > 0)
            cursor->length = lgn_max(cursor->length, offset + count);
    }
    *bytes = cursor->window + (offset - cursor->window_offset);
    return 0;
}

static void report(struct lgn_catalog_cursor *cursor, int64_t id, const char *reason)
{
    if (cursor->damaged)
        cursor->damaged(cursor->context, id, reason);
}

/* ---- The intent ---- */

static void free_steps(struct lgn_catalog_cursor *cursor)
{
    lgn_list_free_all(&cursor->steps);
    lgn_list_free(&cursor->applied);
    lgn_map_free(&cursor->steps_by_offset);
}

/* What a server is writing just now is whole in its intent. */
static int look_afresh(struct lgn_catalog_cursor *cursor)
{
    struct lgn_intent intent = {.disk = cursor->disk};
    struct lgn_list steps = {0};
    int rc = lgn_intent_read(&intent, &steps);
    cursor->window_length = 0;
    if (rc >= 0 && intent.sequence != cursor->intent.sequence) {
        free_steps(cursor);
        cursor->intent = intent;
        cursor->steps = steps;
        struct lgn_step *step = NULL;
        LGN_LIST_EACH (step, &steps)
            if (rc >= 0 && lgn_map_put(&cursor->steps_by_offset, step->record.offset, step) < 0)
                rc = lgn_fail_no_memory();
        return rc;
    }
    lgn_list_free_all(&steps);
    return rc;
}

/* The bounds of an active entry look the same in every run, but the request that began it differs.
 * These fields share a sector with the bounds. The session id may not, so it counts only for a step
 * that does not change it. */
static bool is_same_run(const struct lgn_catalog_entry *found, const struct lgn_step *step)
{
    const bool keeps_session = step->record.before.stop_position == LGN_STILL_ACTIVE;
    return found->start_timestamp == step->entry.start_timestamp &&
           found->control_session_id == step->entry.control_session_id &&
           found->correlation_id == step->entry.correlation_id &&
           (!keeps_session || found->session_id == step->entry.session_id);
}

/* Stock may have run since the crash, or the two files be copies from different moments. Then the
 * entry is neither as the step found it nor as the step leaves it, and the step is not done. */
static bool still_applies(const struct lgn_catalog_cursor *cursor, const struct lgn_step *step,
                          const uint8_t *image)
{
    struct lgn_entry_header header;
    struct lgn_catalog_entry entry = {0};
    memcpy(&header, image, sizeof header);
    memcpy(&entry, image + sizeof header, LGN_ENTRY_FIXED);
    const struct lgn_entry_bounds none = {0};
    const struct lgn_entry_bounds found = lgn_entry_bounds_of(&entry);
    const struct lgn_entry_bounds after = lgn_entry_bounds_of(&step->entry);
    const bool is_new = memcmp(&step->record.before, &none, sizeof none) == 0;
    const bool has_length = header.length == step->record.size - LGN_ENTRY_HEADER;
    const bool is_in_place = is_new ? (entry.id == 0 || entry.id == step->entry.id) &&
                                          step->entry.id > cursor->last_id &&
                                          (has_length || header.length == 0)
                                    : entry.id == step->entry.id && has_length;
    return is_in_place && (header.state != LGN_ENTRY_DELETED || step->state == LGN_ENTRY_DELETED) &&
           (memcmp(&found, &step->record.before, sizeof found) == 0 ||
            memcmp(&found, &after, sizeof found) == 0) &&
           (!lgn_entry_is_active(&entry) || is_same_run(&entry, step));
}

int lgn_catalog_cursor_take_steps(struct lgn_catalog_cursor *cursor, struct lgn_list *steps)
{
    if (lgn_list_reserve(steps, steps->count + cursor->applied.count) < 0)
        return lgn_fail_no_memory();
    struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &cursor->steps) {
        if (lgn_list_remove(&cursor->applied, step))
            lgn_list_push(steps, step);
        else
            free(step);
    }
    cursor->steps.count = 0;
    free_steps(cursor);
    return 0;
}

/* ---- One entry ---- */

static bool is_state(int32_t state)
{
    return state >= LGN_ENTRY_INVALID && state <= LGN_ENTRY_DELETED;
}

static bool is_size(const struct lgn_catalog_cursor *cursor, int64_t size)
{
    return size >= LGN_ENTRY_MIN && size <= LGN_ENTRY_MAX && size % cursor->header.alignment == 0 &&
           cursor->offset + size <= cursor->length;
}

/* It reads LGN_ENTRY_MIN bytes. */
static bool begins_entry(const uint8_t *bytes)
{
    struct lgn_catalog_entry entry = {0};
    memcpy(&entry, bytes + LGN_ENTRY_HEADER, LGN_ENTRY_FIXED);
    return lgn_get_i32(bytes) >= LGN_ENTRY_MIN - LGN_ENTRY_HEADER &&
           is_state(lgn_get_i32(bytes + STATE)) && lgn_entry_check(&entry) >= 0;
}

/* The image's length is sound. */
static int decode(struct lgn_catalog_cursor *cursor, const uint8_t *image,
                  struct lgn_stored_entry *stored)
{
    const int32_t state = lgn_get_i32(image + STATE);
    *stored = (struct lgn_stored_entry){.image = image,
                                        .offset = cursor->offset,
                                        .size = LGN_ENTRY_HEADER + lgn_get_i32(image),
                                        .following_id = INT64_MAX};
    if (!is_state(state))
        return lgn_fail(-EBADMSG, "its state, %d, is unknown", state);
    const int rc = lgn_entry_decode_body(&stored->entry, image, lgn_get_i32(image));
    stored->state = (enum lgn_entry_state)state;
    stored->has_body = rc >= 0;
    stored->integrity = lgn_entry_integrity(image, &cursor->usual_checksum);
    stored->checksum = cursor->usual_checksum;
    return rc < 0 && (state == LGN_ENTRY_VALID || cursor->is_astray) ? rc : 1;
}

/* An entry whose channel was shortened has room to spare, but no entry lies in it. */
static bool covers_another(const struct lgn_catalog_cursor *cursor,
                           const struct lgn_stored_entry *stored)
{
    const int32_t alignment = cursor->header.alignment;
    for (int32_t at = stored->has_body ? lgn_entry_size(&stored->entry, alignment) : alignment;
         at < stored->size; at += alignment)
        if (begins_entry(stored->image + at))
            return true;
    return false;
}

/* Returns 1, 0 where the length is zero, or a failure. */
static int read_entry(struct lgn_catalog_cursor *cursor, struct lgn_stored_entry *stored)
{
    const uint8_t *image = NULL;
    int rc = look(cursor, cursor->offset, LGN_ENTRY_MIN, &image);
    if (rc < 0)
        return rc;
    struct lgn_step *step = lgn_map_get(&cursor->steps_by_offset, cursor->offset);
    if (step && step->record.size % cursor->header.alignment == 0 &&
        step->record.size == LGN_ENTRY_HEADER + lgn_get_i32(step->image) &&
        still_applies(cursor, step, image)) {
        rc = decode(cursor, step->image, stored);
        stored->is_changing = true;
        return rc > 0 && lgn_list_push(&cursor->applied, step) < 0 ? lgn_fail_no_memory() : rc;
    }
    const int64_t size = LGN_ENTRY_HEADER + (int64_t)lgn_get_i32(image);
    if (size == LGN_ENTRY_HEADER)
        return 0;
    if (!is_size(cursor, size))
        return lgn_fail(-EBADMSG, "its length, %d, does not fit the file", lgn_get_i32(image));
    if ((rc = look(cursor, cursor->offset, size + LGN_ENTRY_MIN, &image)) < 0)
        return rc;
    if (LGN_ENTRY_HEADER + (int64_t)lgn_get_i32(image) != size)
        return lgn_fail(-EBADMSG, "it changed while it was read");
    if ((rc = decode(cursor, image, stored)) < 0)
        return rc;
    if (stored->integrity >= LGN_CHECKSUM_UNSET && covers_another(cursor, stored))
        return lgn_fail(-EBADMSG, "its length, %d, takes in the next entry", lgn_get_i32(image));
    if (lgn_get_i32(image + size) > 0)
        stored->following_id = lgn_get_i64(image + size + ID);
    return 1;
}

/* A zeroed page reads as the end of the list, and new entries would overwrite those beyond it. */
static int check_nothing_follows(struct lgn_catalog_cursor *cursor)
{
    const int64_t end = lgn_file_data_end(&cursor->file, cursor->offset, cursor->length);
    for (int64_t at = cursor->offset + cursor->header.alignment; at < end;
         at += cursor->header.alignment) {
        const uint8_t *bytes = NULL;
        const int rc = look(cursor, at, LGN_ENTRY_MIN, &bytes);
        if (rc < 0)
            return rc;
        if (lgn_get_i32(bytes + STATE) == LGN_ENTRY_VALID && begins_entry(bytes))
            return lgn_fail(-EBADMSG, "entries are missing between there and offset %" PRId64, at);
    }
    return (int)lgn_min(end, 0);
}

/* ---- Damage ---- */

static bool has_right_checksum(const uint8_t *image)
{
    enum lgn_checksum kind = LGN_CHECKSUM_CRC32C;
    return lgn_entry_integrity(image, &kind) < LGN_CHECKSUM_UNSET;
}

/* The checksum tells which length is right. Without one, it is what the strings need. */
static bool mend_length(const struct lgn_catalog_cursor *cursor, uint8_t *image)
{
    struct lgn_catalog_entry entry;
    if (lgn_entry_decode_body(&entry, image, LGN_ENTRY_MAX - LGN_ENTRY_HEADER) < 0)
        return false;
    const int32_t alignment = cursor->header.alignment;
    const int32_t least = lgn_entry_size(&entry, alignment);
    for (int32_t size = least; size < least + SPARE_ROOM_TRIES * alignment && is_size(cursor, size);
         size += alignment) {
        lgn_put_i32(image, size - LGN_ENTRY_HEADER);
        if (has_right_checksum(image))
            return true;
    }
    lgn_put_i32(image, least - LGN_ENTRY_HEADER);
    return is_size(cursor, least) &&
           lgn_get_i32(image + offsetof(struct lgn_entry_header, checksum)) == 0;
}

/* Returns 1 if one field of the header, or one byte of the body, is all that is wrong. */
static int mend(struct lgn_catalog_cursor *cursor, struct lgn_stored_entry *stored)
{
    const uint8_t *bytes = NULL;
    const int rc = look(cursor, cursor->offset, LGN_ENTRY_MAX, &bytes);
    if (rc < 0)
        return rc;
    if (!cursor->mended && !(cursor->mended = malloc(LGN_ENTRY_MAX)))
        return lgn_fail_no_memory();
    uint8_t *image = memcpy(cursor->mended, bytes, LGN_ENTRY_MAX);
    const int32_t length = lgn_get_i32(image), state = lgn_get_i32(image + STATE);
    const bool has_length = is_size(cursor, LGN_ENTRY_HEADER + (int64_t)length);
    bool is_mended = has_length && !is_state(state);
    if (is_mended)
        lgn_put_i32(image + STATE, state & LGN_ENTRY_VALID); /* The files then decide. */
    else if (!(is_mended = mend_length(cursor, image)) && has_length) {
        lgn_put_i32(image, length);
        is_mended = lgn_entry_correct(image, LGN_CORRECT_BYTE);
    }
    return is_mended && decode(cursor, image, stored) > 0 && stored->has_body;
}

static int read_patiently(struct lgn_catalog_cursor *cursor, struct lgn_stored_entry *stored)
{
    for (int tries = 1;; tries++) {
        int rc = read_entry(cursor, stored);
        if (rc == 0)
            rc = check_nothing_follows(cursor);
        if (rc != -EBADMSG || tries == TORN_READ_TRIES || (rc = look_afresh(cursor)) < 0)
            return rc;
    }
}

static int find_next_entry(struct lgn_catalog_cursor *cursor, struct lgn_stored_entry *stored)
{
    int rc = 0;
    cursor->is_astray = true;
    while ((rc == 0 || rc == -EBADMSG) && cursor->offset < cursor->length) {
        cursor->offset += cursor->header.alignment;
        rc = read_entry(cursor, stored);
    }
    cursor->is_astray = false;
    return rc == -EBADMSG ? 0 : rc;
}

int lgn_catalog_cursor_next(struct lgn_catalog_cursor *cursor, struct lgn_stored_entry *stored)
{
    int rc = read_patiently(cursor, stored);
    if (rc == -EBADMSG) {
        char reason[LGN_ERROR_TEXT_MAX];
        lgn_format(reason, sizeof reason, "the entry at offset %" PRId64 " is unreadable: %s",
                   cursor->offset, lgn_errmsg());
        rc = mend(cursor, stored);
        if (rc >= 0)
            report(cursor, rc > 0 ? stored->entry.id : -1, reason);
        if (rc == 0)
            rc = find_next_entry(cursor, stored);
    }
    if (rc <= 0)
        return rc;
    cursor->offset += stored->size;
    if (stored->has_body && stored->state == LGN_ENTRY_VALID)
        cursor->last_id = stored->entry.id;
    return 1;
}

int lgn_catalog_cursor_find(struct lgn_catalog_cursor *cursor, int64_t id, int64_t offset,
                            struct lgn_stored_entry *stored)
{
    cursor->offset = lgn_max(offset, FIRST_OFFSET);
    int rc = read_entry(cursor, stored);
    if (rc > 0 && stored->has_body && stored->entry.id == id)
        return 1;
    cursor->offset = FIRST_OFFSET;
    while ((rc = lgn_catalog_cursor_next(cursor, stored)) > 0)
        if (stored->has_body && stored->entry.id == id)
            break;
    return rc;
}

/* ---- The file ---- */

/* A catalog that has been ours has not become another version by one bit. */
static int check_version(struct lgn_disk *disk, int32_t version)
{
    const int major = version >> 16, ours = LGN_CATALOG_VERSION >> 16;
    const int compressed = LGN_CATALOG_VERSION_COMPRESSED >> 16;
    if (major == ours || major == compressed || major <= 0 || major >= 10)
        return major == ours || major == compressed;
    const int rc = lgn_is_power_of_two(major ^ ours) || lgn_is_power_of_two(major ^ compressed)
                       ? lgn_disk_has(disk, LGN_OWN_DIRECTORY)
                       : 0;
    if (rc != 0)
        return (int)lgn_min(rc, 0);
    return lgn_fail(-EPROTONOSUPPORT,
                    "cannot read %s/" LGN_CATALOG_NAME ": its format is version %d, and only 3 "
                    "can be read; migrate it with Aeron's ArchiveTool",
                    disk->path, major);
}

static int read_header(struct lgn_catalog_cursor *cursor)
{
    const uint8_t *bytes = NULL;
    struct lgn_catalog_header header;
    int rc = look(cursor, 0, sizeof header, &bytes);
    if (rc < 0)
        return rc;
    if (cursor->length == 0)
        return -ENOENT;
    memcpy(&header, bytes, sizeof header);
    if ((rc = check_version(cursor->disk, header.version)) < 0)
        return rc;
    const bool has_alignment = header.alignment >= 8 &&
                               header.alignment <= LGN_CATALOG_ALIGNMENT_MAX &&
                               lgn_is_power_of_two(header.alignment);
    const bool has_next_id = header.next_id >= 0 && header.next_id < LGN_STORED_MAX;
    if (rc == 0 || header.header_length != sizeof header || !has_alignment || !has_next_id ||
        cursor->length < FIRST_OFFSET)
        report(cursor, -1, "its header is not a catalog's");
    cursor->header = lgn_catalog_header_of(
        has_next_id ? header.next_id : 0, has_alignment ? header.alignment : LGN_CATALOG_ALIGNMENT,
        header.version >> 16 == LGN_CATALOG_VERSION_COMPRESSED >> 16);
    return 0;
}

int lgn_catalog_check_restored(struct lgn_disk *disk)
{
    if (lgn_disk_has(disk, LGN_RESTORING_NAME) > 0 && lgn_disk_has(disk, LGN_CATALOG_NAME) == 0)
        return lgn_fail(-ENOENT, "a restore to %s has not finished; run `longeron restore` again",
                        disk->path);
    return 0;
}

int lgn_catalog_cursor_open(struct lgn_catalog_cursor *cursor)
{
    *cursor = (struct lgn_catalog_cursor){
        .disk = cursor->disk,
        .damaged = cursor->damaged,
        .context = cursor->context,
        .header = lgn_catalog_header_of(0, LGN_CATALOG_ALIGNMENT, false),
        .offset = FIRST_OFFSET,
        .last_id = -1,
        .intent = {.disk = cursor->disk}};
    int64_t rc = look_afresh(cursor);
    if (rc >= 0)
        rc = lgn_file_open(&cursor->file, cursor->disk, LGN_CATALOG_NAME, 0);
    if (rc >= 0 && (rc = cursor->length = lgn_file_length(&cursor->file)) >= 0)
        rc = read_header(cursor);
    if (rc == -ENOENT && lgn_catalog_check_restored(cursor->disk) == 0)
        lgn_set_errmsg("%s has no " LGN_CATALOG_NAME "; check --archive-dir, or if the catalog is "
                       "lost, rebuild it with longeron verify --repair",
                       cursor->disk->path);
    return (int)rc;
}

void lgn_catalog_cursor_close(struct lgn_catalog_cursor *cursor)
{
    lgn_file_close(&cursor->file);
    free_steps(cursor);
    free(cursor->window);
    free(cursor->mended);
    cursor->window = cursor->mended = NULL;
}
