#include "store/tier/survey.h"

#include "store/catalog/cursor.h"
#include "store/clock/dating.h"

static int read_catalog(struct lgn_survey *survey)
{
    struct lgn_catalog_cursor cursor = {.disk = survey->disk};
    struct lgn_stored_entry stored;
    int64_t last_id = -1;
    lgn_catalog_free(&survey->catalog);
    int rc = lgn_catalog_cursor_open(&cursor);
    while (rc >= 0 && (rc = lgn_catalog_cursor_next(&cursor, &stored)) > 0) {
        struct lgn_catalog_entry entry = {0};
        memcpy(&entry, &stored.entry, LGN_ENTRY_FIXED);
        if (stored.state != LGN_ENTRY_VALID || entry.id <= last_id || lgn_entry_check(&entry) < 0)
            continue;
        last_id = entry.id;
        rc = lgn_catalog_append(&survey->catalog, lgn_catalog_slot_new(&entry, stored.offset, 0));
    }
    survey->catalog.next_id = cursor.header.next_id;
    survey->has_catalog = rc >= 0;
    lgn_catalog_cursor_close(&cursor);
    return rc;
}

int lgn_survey_find(struct lgn_survey *survey, int64_t id, const struct lgn_catalog_slot **slot)
{
    const int rc = survey->has_catalog ? 0 : read_catalog(survey);
    *slot = rc < 0 ? NULL : lgn_catalog_find(&survey->catalog, id);
    return rc < 0 ? rc : *slot != NULL;
}

void lgn_survey_free(struct lgn_survey *survey)
{
    lgn_segment_list_free(&survey->segments);
    lgn_catalog_free(&survey->catalog);
    survey->has_catalog = false;
}

int lgn_segment_is_older(struct lgn_disk *disk, const struct lgn_clock_history *history,
                         const struct lgn_catalog_entry *entry, int64_t base, int64_t age_ms)
{
    const int64_t limit_ms = lgn_clock_history_now(history) - age_ms;
    if (age_ms == 0)
        return 1;
    if (lgn_clock_history_date(history, entry->start_timestamp) > limit_ms)
        return 0;
    const int64_t end = base + entry->segment_length;
    int64_t written_ms = 0;
    const int rc = lgn_segment_date(
        disk, history, entry, base,
        lgn_entry_is_active(entry) ? end : lgn_min(end, entry->stop_position), &written_ms);
    return rc < 0 ? rc : written_ms <= limit_ms;
}
