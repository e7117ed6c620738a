#include "store/store.h"

void lgn_store_note(struct lgn_store *store, const struct lgn_gap_event *event)
{
    (void)store, (void)event;
}

enum lgn_ending lgn_store_ending(const struct lgn_store *store, int64_t id)
{
    (void)store, (void)id;
    return 0;
}
