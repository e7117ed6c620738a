/* What the catalog says of one recording just now, for a reader beside a server. Blocking. */
#pragma once

#include "store/catalog/cursor.h"

/* Zero it, and set the id and where the entry last lay, or 0. */
struct lgn_latest {
    int64_t id, offset;
    bool is_live, is_changing;
    bool is_sound;                 /* It is marked valid, and its checksum is not wrong. */
    int64_t sequence;              /* The intent's, which every change of Longeron's moves on. */
    struct lgn_catalog_slot *slot; /* To free(). NULL if the file has no such entry. */
};

int lgn_latest_read(struct lgn_latest *latest, struct lgn_disk *disk);
