/* Notes of damage and loss, in longeron/damage/. Each is an empty file whose name says it all, so a
 * crash cannot tear one, and an operator who has taken note can delete it.
 *
 * Thread: any, blocking.
 */
#pragma once

#include "store/entry.h"
#include "store/format/names.h"

#define LGN_DAMAGE_DIRECTORY LGN_OWN_DIRECTORY "/damage"

struct lgn_damage_note {
    int64_t id, position;
    /* With an end, the recording was stopped at `position`, and nothing else shows that it once
     * reached further. With -1, it holds damage there, and the note spares a start the search. */
    int64_t end;
};

struct lgn_disk_name lgn_damage_note_name(const struct lgn_damage_note *note);

int lgn_damage_note_write(struct lgn_disk *disk, const struct lgn_damage_note *note, bool syncs);

/* A failure of `visit` ends the listing. It may delete the note that it is given. */
typedef int lgn_damage_visitor(void *context, const struct lgn_damage_note *note);
int lgn_damage_notes_visit(struct lgn_disk *disk, lgn_damage_visitor *visit, void *context);

/* Whether the place is still part of the recording. */
bool lgn_damage_note_applies(const struct lgn_damage_note *note,
                             const struct lgn_catalog_entry *entry);
