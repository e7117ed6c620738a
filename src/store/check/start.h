/* What a start can find out about damage without reading every recording. Blocking. */
#pragma once

#include "store/catalog/slots.h"
#include "store/segments/list.h"

/* Logs what the notes say, which segments are missing, and whether the recordings that stopped last
 * end as they should. Deletes the notes that no longer apply. Nothing here keeps a server from
 * starting, so a failure is logged too. */
void lgn_check_at_start(struct lgn_disk *disk, const struct lgn_catalog *catalog,
                        struct lgn_segment_list *segments);
