#include "archive/standing/file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "store/format/checksum.h"

#define MAGIC "longeron-standing "
#define ASKED MAGIC "1 asked\n"
#define DECLARED MAGIC "1 declared\n"
#define SUFFIX ".standing"
#define UNFINISHED LGN_STANDING_DIRECTORY "/new"

struct contents {
    char text[LGN_STANDING_TEXT_MAX + sizeof DECLARED + 1];
    struct lgn_disk_name name;
};

static void compose(struct contents *contents, const struct lgn_standing_definition *definition,
                    bool is_declared)
{
    char line[LGN_STANDING_TEXT_MAX];
    lgn_format(contents->text, sizeof contents->text, "%s%s\n", is_declared ? DECLARED : ASKED,
               lgn_standing_definition_format(definition, line));
    contents->name =
        lgn_disk_name(LGN_STANDING_DIRECTORY "/%" PRId32 "_%08" PRIx32 SUFFIX,
                      definition->stream_id, lgn_crc32c(contents->text, strlen(contents->text)));
}

static int write_unfinished(struct lgn_disk *disk, const char *text)
{
    struct lgn_file file = {0};
    int rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY);
    if (rc >= 0 && (rc = lgn_disk_make_directory(disk, LGN_STANDING_DIRECTORY)) >= 0 &&
        (rc = lgn_file_open(&file, disk, UNFINISHED, LGN_DISK_CREATE)) >= 0 &&
        (rc = lgn_file_resize(&file, 0)) >= 0 &&
        (rc = lgn_file_write(&file, text, (int64_t)strlen(text), 0)) >= 0)
        rc = lgn_file_sync(&file, LGN_FOR_CHECKPOINT);
    lgn_file_close(&file);
    return rc;
}

static int sync_names(struct lgn_disk *disk)
{
    static const char *const parents[] = {LGN_STANDING_DIRECTORY, LGN_OWN_DIRECTORY, "."};
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < LGN_COUNT_OF(parents); i++)
        rc = lgn_disk_sync_directory(disk, parents[i], LGN_FOR_OWN_NAMES_BEFORE);
    return rc;
}

int lgn_standing_file_write(struct lgn_disk *disk, const struct lgn_standing_definition *definition,
                            bool is_declared)
{
    struct contents contents;
    compose(&contents, definition, is_declared);
    int rc = write_unfinished(disk, contents.text);
    if (rc >= 0)
        rc = lgn_disk_rename(disk, UNFINISHED, contents.name.text);
    if (rc >= 0)
        rc = sync_names(disk);
    if (rc < 0) {
        lgn_disk_discard(disk, UNFINISHED);
        lgn_disk_discard(disk, contents.name.text);
    }
    return (int)lgn_min(rc, 0);
}

int lgn_standing_file_remove(struct lgn_disk *disk,
                             const struct lgn_standing_definition *definition, bool is_declared)
{
    struct contents contents;
    compose(&contents, definition, is_declared);
    int rc = lgn_disk_remove(disk, contents.name.text);
    if (rc >= 0)
        rc = lgn_disk_sync_directory(disk, LGN_STANDING_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
    return rc == -ENOENT ? 0 : rc;
}

static int add_name(void *names, const char *name)
{
    const size_t length = strlen(name);
    if (name[0] == '.' || length < sizeof SUFFIX ||
        strcmp(name + length - strlen(SUFFIX), SUFFIX) != 0)
        return 0;
    struct lgn_disk_name *path = lgn_list_push_new(names, sizeof *path);
    if (!path)
        return -ENOMEM;
    *path = lgn_disk_name(LGN_STANDING_DIRECTORY "/%s", name);
    return 0;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

int lgn_standing_files_list(struct lgn_disk *disk, struct lgn_list *names)
{
    const int rc = lgn_disk_list(disk, LGN_STANDING_DIRECTORY, add_name, names);
    /* A server may have died before it synced what is found here, which now counts as made. */
    if (rc >= 0)
        (void)sync_names(disk);
    if (names->count > 1)
        qsort((void *)names->items, names->count, sizeof *names->items, by_text);
    return rc == -ENOENT ? 0 : (int)lgn_min(rc, 0);
}

static bool take_prefix(struct lgn_span *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->bytes, prefix, length) != 0)
        return false;
    *text = (struct lgn_span){text->bytes + length, text->length - length};
    return true;
}

static bool has_own_checksum(const char *name, struct lgn_span text)
{
    char ending[32];
    lgn_format(ending, sizeof ending, "_%08" PRIx32 SUFFIX, lgn_crc32c(text.bytes, text.length));
    return strstr(name, ending) != NULL;
}

static int decode(const struct lgn_disk *disk, const char *name, struct lgn_span text,
                  struct lgn_standing_definition *definition, bool *is_declared)
{
    if (!has_own_checksum(name, text))
        return lgn_fail(-EBADMSG,
                        "%s/%s is damaged, so a standing recording is not being made; ask for that "
                        "again with `longeron record`, and delete the file",
                        disk->path, name);
    *is_declared = take_prefix(&text, DECLARED);
    if ((!*is_declared && !take_prefix(&text, ASKED)) || text.length == 0)
        return lgn_fail(-ENOTSUP, "%s/%s is of a later Longeron; use that version", disk->path,
                        name);
    text.length--;
    return lgn_standing_definition_parse(definition, text);
}

int lgn_standing_file_read(struct lgn_disk *disk, const char *name,
                           struct lgn_standing_definition *definition, bool *is_declared)
{
    uint8_t *bytes = NULL;
    const int64_t length = lgn_file_read_all(disk, name, &bytes);
    const int rc = length < 0 ? (int)length
                              : decode(disk, name, (struct lgn_span){(char *)bytes, (size_t)length},
                                       definition, is_declared);
    free(bytes);
    return rc;
}

/* ---- For copies of the archive ---- */

int lgn_standing_files_give(struct lgn_disk *disk,
                            int (*add)(void *context, const void *bytes, size_t length),
                            void *context)
{
    struct lgn_list names = {0};
    int rc = lgn_standing_files_list(disk, &names);
    for (size_t i = 0; rc >= 0 && i < names.count; i++) {
        struct lgn_standing_definition definition;
        char line[LGN_STANDING_TEXT_MAX];
        bool is_declared = false;
        if ((rc = lgn_standing_file_read(disk, names.items[i], &definition, &is_declared)) < 0) {
            rc = rc == -EBADMSG || rc == -ENOENT ? 0 : rc;
            continue;
        }
        lgn_standing_definition_format(&definition, line);
        rc = add(context, line, strlen(line) + 1);
        lgn_standing_definition_free(&definition);
    }
    lgn_list_free_all(&names);
    return rc;
}

static bool is_among(const struct lgn_standing_definition *definition,
                     const struct lgn_declared_recording *declared, size_t count)
{
    bool is_found = false;
    for (size_t i = 0; !is_found && i < count; i++) {
        struct lgn_standing_definition other;
        if (lgn_standing_definition_parse(&other, lgn_span_of(declared[i].text)) < 0)
            continue;
        is_found = strcmp(other.key, definition->key) == 0;
        lgn_standing_definition_free(&other);
    }
    return is_found;
}

/* Takes its name out of those that are to go, or else writes it. */
static int keep_asked(struct lgn_disk *disk, const struct lgn_standing_definition *definition,
                      struct lgn_list *names)
{
    struct contents contents;
    compose(&contents, definition, false);
    char *name = NULL;
    LGN_LIST_EACH (name, names) {
        if (strcmp(name, contents.name.text) != 0)
            continue;
        lgn_list_remove_at(names, name_index);
        free(name);
        return 0;
    }
    return lgn_standing_file_write(disk, definition, false);
}

static int remove_if_asked(struct lgn_disk *disk, const char *name)
{
    struct lgn_standing_definition definition;
    bool is_declared = false;
    int rc = lgn_standing_file_read(disk, name, &definition, &is_declared);
    if (rc < 0)
        return rc == -EBADMSG ? 0 : rc;
    rc = is_declared ? 0 : lgn_standing_file_remove(disk, &definition, false);
    lgn_standing_definition_free(&definition);
    return rc;
}

int lgn_standing_files_take(struct lgn_disk *disk, struct lgn_span texts,
                            const struct lgn_declared_recording *declared, size_t declared_count)
{
    struct lgn_list names = {0};
    int rc = lgn_standing_files_list(disk, &names);
    for (size_t at = 0, length = 0; rc >= 0 && at < texts.length; at += length + 1) {
        struct lgn_standing_definition definition;
        length = strnlen(texts.bytes + at, texts.length - at);
        rc =
            lgn_standing_definition_parse(&definition, (struct lgn_span){texts.bytes + at, length});
        if (rc < 0)
            break;
        if (!is_among(&definition, declared, declared_count))
            rc = keep_asked(disk, &definition, &names);
        lgn_standing_definition_free(&definition);
    }
    for (size_t i = 0; rc >= 0 && i < names.count; i++)
        rc = remove_if_asked(disk, names.items[i]);
    lgn_list_free_all(&names);
    return rc;
}
