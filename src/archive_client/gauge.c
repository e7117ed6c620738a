#include "archive_client/gauge.h"

#include "wire/archive_counter.h"

struct lgn_gauge lgn_gauge_find(const struct lgn_archive *archive, int32_t type_id,
                                int64_t recording_id)
{
    struct lgn_gauge gauge = {0};
    if (!lgn_archive_shares_driver(archive))
        return gauge;
    const struct lgn_counters *counters = &lgn_client_cnc(archive->client)->counters;
    for (int32_t id = lgn_counters_next(counters, type_id, 0); id != LGN_NO_COUNTER;
         id = lgn_counters_next(counters, type_id, id + 1)) {
        struct lgn_counter_snapshot counter;
        struct lgn_recording_key key;
        if (lgn_counters_read(counters, id, &counter) == 0 &&
            lgn_recording_key_decode(&key, counter.key) && key.recording_id == recording_id &&
            key.archive_id == archive->archive_id &&
            /* An extension's counter can exist beside the last one of the same recording. */
            counter.registration_id >= gauge.registration_id)
            gauge = (struct lgn_gauge){archive, id, counter.registration_id};
    }
    return gauge;
}

int64_t lgn_gauge_read(struct lgn_gauge *gauge)
{
    if (!gauge->archive)
        return -1;
    const struct lgn_counters *counters = &lgn_client_cnc(gauge->archive->client)->counters;
    const struct lgn_counter_value *slot = &counters->values[gauge->id];
    /* Pairs with the recorder's release. The slot is checked afterwards, as it may be reused. */
    const int64_t value = atomic_load_explicit(&slot->value, memory_order_acquire);
    if (lgn_counters_is_allocated(counters, gauge->id) &&
        atomic_load(&slot->registration_id) == gauge->registration_id)
        return value;
    gauge->archive = NULL;
    return -1;
}

void lgn_gauge_watch(const struct lgn_gauge *gauge, struct lgn_sleeper *sleeper)
{
    if (gauge->archive && gauge->archive->is_longeron)
        lgn_sleeper_watch(
            sleeper, lgn_counter_topic(lgn_client_doorbell(gauge->archive->client), gauge->id));
    else
        lgn_sleeper_keep_polling(sleeper);
}
