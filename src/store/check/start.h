/* What a start can find out about damage without reading every recording. Blocking. */
#pragma once

#include "store/segments/list.h"
#include "store/store.h"

/* Logs what the notes say, which segments are missing, and whether the recordings that stopped last
 * end as they should. Deletes the notes that no longer apply. Nothing here keeps a server from
 * starting, so a failure is logged too. */
void lgn_check_at_start(const struct lgn_store *store, struct lgn_segment_list *segments);
