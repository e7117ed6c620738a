#include "archive/replay/publications.h"

#include "shm/counter_types.h"

bool lgn_driver_publication_next(struct lgn_client *client,
                                 struct lgn_driver_publication *publication)
{
    const struct lgn_counters *counters = &lgn_client_cnc(client)->counters;
    const int32_t id = lgn_counters_next(counters, LGN_TYPE_PUB_LIMIT, publication->counter_id + 1);
    if (id == LGN_NO_COUNTER)
        return false;
    struct lgn_stream_key key;
    memcpy(&key, counters->meta[id].key, sizeof key);
    *publication = (struct lgn_driver_publication){
        .registration_id = key.registration_id,
        .session_id = key.session_id,
        .stream_id = key.stream_id,
        .counter_id = id,
        .is_archives = lgn_acquire(&counters->values[id].owner_id) == lgn_client_id(client),
    };
    return true;
}
