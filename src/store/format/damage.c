#include "store/format/damage.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/list.h"

struct lgn_disk_name lgn_damage_note_name(const struct lgn_damage_note *note)
{
    if (note->end < 0)
        return lgn_disk_name(LGN_DAMAGE_DIRECTORY "/%" PRId64 "@%" PRId64 ".damaged", note->id,
                             note->position);
    return lgn_disk_name(LGN_DAMAGE_DIRECTORY "/%" PRId64 "@%" PRId64 "-%" PRId64 ".lost", note->id,
                         note->position, note->end);
}

int lgn_damage_note_write(struct lgn_disk *disk, const struct lgn_damage_note *note, bool syncs)
{
    struct lgn_file file = {0};
    int rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY);
    if (rc >= 0)
        rc = lgn_disk_make_directory(disk, LGN_DAMAGE_DIRECTORY);
    if (rc >= 0)
        rc = lgn_file_open(&file, disk, lgn_damage_note_name(note).text, LGN_DISK_CREATE);
    lgn_file_close(&file);
    if (rc >= 0 && syncs)
        rc = lgn_disk_sync_directory(disk, LGN_DAMAGE_DIRECTORY, LGN_FOR_SET_ASIDE_NAME);
    if (rc >= 0 && syncs)
        rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_SET_ASIDE_NAME);
    return rc;
}

static bool parse(const char *name, struct lgn_damage_note *note)
{
    *note = (struct lgn_damage_note){.id = lgn_name_number(&name), .end = -1};
    if (note->id < 0 || *name++ != '@' || (note->position = lgn_name_number(&name)) < 0)
        return false;
    if (*name != '-')
        return strcmp(name, ".damaged") == 0;
    name++;
    return (note->end = lgn_name_number(&name)) > note->position && strcmp(name, ".lost") == 0;
}

static int add_if_note(void *notes, const char *name)
{
    struct lgn_damage_note parsed;
    if (!parse(name, &parsed))
        return 0;
    struct lgn_damage_note *note = malloc(sizeof *note);
    if (!note || lgn_list_push(notes, note) < 0) {
        free(note);
        return -ENOMEM;
    }
    *note = parsed;
    return 0;
}

int lgn_damage_notes_visit(struct lgn_disk *disk, lgn_damage_visitor *visit, void *context)
{
    struct lgn_list notes = {0};
    int rc = lgn_disk_list(disk, LGN_DAMAGE_DIRECTORY, add_if_note, &notes);
    if (rc == -ENOENT)
        rc = 0;
    struct lgn_damage_note *note = NULL;
    LGN_LIST_EACH (note, &notes) {
        if (rc >= 0)
            rc = visit(context, note);
        free(note);
    }
    lgn_list_free(&notes);
    return rc;
}

bool lgn_damage_note_applies(const struct lgn_damage_note *note,
                             const struct lgn_catalog_entry *entry)
{
    const int64_t stop = lgn_entry_is_active(entry) ? INT64_MAX : entry->stop_position;
    return note->position >= entry->start_position &&
           (note->end < 0 ? note->position < stop : note->position <= stop);
}
