#include "archive_client/session/rec_counter.h"

#include "wire/archive_counter.h"

struct lgn_rec_counter lgn_rec_counter_find(const struct lgn_archive *archive, int32_t type_id,
                                            int64_t recording_id)
{
    struct lgn_rec_counter counter = {0};
    if (!lgn_archive_shares_driver(archive))
        return counter;
    const struct lgn_counters *counters = &lgn_client_cnc(archive->client)->counters;
    for (int32_t id = lgn_counters_next(counters, type_id, 0); id != LGN_NO_COUNTER;
         id = lgn_counters_next(counters, type_id, id + 1)) {
        struct lgn_counter_snapshot found;
        struct lgn_recording_key key;
        if (lgn_counters_read(counters, id, &found) == 0 &&
            lgn_recording_key_decode(&key, found.key) && key.recording_id == recording_id &&
            key.archive_id == archive->archive_id &&
            /* An extension's counter can exist beside the last one of the same recording. */
            found.registration_id >= counter.registration_id)
            counter = (struct lgn_rec_counter){archive, id, found.registration_id};
    }
    return counter;
}

int64_t lgn_rec_counter_read(struct lgn_rec_counter *counter)
{
    if (!counter->archive)
        return -1;
    const struct lgn_counters *counters = &lgn_client_cnc(counter->archive->client)->counters;
    const struct lgn_counter_value *slot = &counters->values[counter->id];
    /* Pairs with the recorder's release. The slot is checked afterwards, as it may be reused. */
    const int64_t value = atomic_load_explicit(&slot->value, memory_order_acquire);
    if (lgn_counters_is_allocated(counters, counter->id) &&
        atomic_load(&slot->registration_id) == counter->registration_id)
        return value;
    counter->archive = NULL;
    return -1;
}

void lgn_rec_counter_watch(const struct lgn_rec_counter *counter, struct lgn_sleeper *sleeper)
{
    if (counter->archive && counter->archive->is_longeron)
        lgn_sleeper_watch(
            sleeper, lgn_counter_topic(lgn_client_doorbell(counter->archive->client), counter->id));
    else
        lgn_sleeper_keep_polling(sleeper);
}
