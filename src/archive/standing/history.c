#include "archive/standing/history.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/scan.h"

/* Kept for sessions that have ended: a sender that missed our farewell offers those again. */
enum { ENDED_POINTS_MAX = LGN_RESUME_POINTS_MAX / 4 };

static bool is_its_own(const struct lgn_catalog_entry *entry,
                       const struct lgn_standing_definition *definition)
{
    return entry->stream_id == definition->stream_id && !lgn_entry_is_active(entry) &&
           lgn_standing_definition_wants(definition, entry->session_id) &&
           lgn_standing_definition_has_channel(definition, entry->stripped_channel);
}

struct points {
    const struct lgn_catalog_entry *entries[LGN_RESUME_POINTS_MAX];
    int count;
};

/* Of one session's recordings, the one that gets furthest counts. */
static void add_point(struct points *points, const struct lgn_catalog_entry *entry, int most)
{
    int index = 0;
    while (index < points->count &&
           (points->entries[index]->session_id != entry->session_id ||
            points->entries[index]->initial_term_id != entry->initial_term_id))
        index++;
    if (index < points->count ? points->entries[index]->stop_position < entry->stop_position
                              : index < most) {
        points->entries[index] = entry;
        points->count += index == points->count;
    }
}

const char *lgn_standing_resume_points(const struct lgn_store *store,
                                       const struct lgn_standing_definition *definition,
                                       char text[LGN_RESUME_TEXT_MAX])
{
    struct points points = {.count = 0};
    for (int pass = 0; pass < 2; pass++)
        for (int64_t index = lgn_store_count(store) - 1; index >= 0; index--) {
            const struct lgn_catalog_entry *entry = lgn_store_at(store, index);
            if (is_its_own(entry, definition) &&
                (pass == 1 || lgn_store_ending(store, entry->id) > LGN_ENDED_ASKED))
                add_point(&points, entry, LGN_RESUME_POINTS_MAX - (pass ? 0 : ENDED_POINTS_MAX));
        }
    lgn_format(text, LGN_RESUME_TEXT_MAX, "none");
    for (size_t i = 0, used = 0; i < (size_t)points.count; i++, used = strlen(text)) {
        const struct lgn_catalog_entry *entry = points.entries[i];
        char end[8] = "";
        if (lgn_store_ending(store, entry->id) == LGN_ENDED_WHOLE)
            lgn_format(end, sizeof end, ":%d", __builtin_ctz((unsigned)entry->term_length));
        lgn_format(text + used, LGN_RESUME_TEXT_MAX - used,
                   "%s%" PRId32 ":%" PRId32 ":%" PRId64 "%s", i ? "," : "", entry->session_id,
                   entry->initial_term_id, entry->stop_position, end);
    }
    return text;
}

int64_t lgn_standing_last_arrival(const struct lgn_store *store,
                                  const struct lgn_standing_definition *definition)
{
    const struct lgn_catalog_entry *last = NULL;
    for (int64_t index = lgn_store_count(store) - 1; index >= 0; index--) {
        const struct lgn_catalog_entry *entry = lgn_store_at(store, index);
        if (entry->stop_position > entry->start_position &&
            (!last || entry->stop_timestamp > last->stop_timestamp) &&
            is_its_own(entry, definition))
            last = entry;
    }
    if (!last)
        return 0;
    int64_t position = last->stop_position - LGN_FRAME_HEADER;
    struct lgn_arrival arrival;
    return lgn_store_arrivals(store, last, last->stop_position, &position, &arrival, 1) == 1
               ? arrival.time_ns / LGN_MS
               : last->stop_timestamp;
}
