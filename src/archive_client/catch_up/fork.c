#include "archive_client/catch_up/fork.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/catch_up/role.h"
#include "base/text.h"

/* A recording as the reader knows it. */
struct known {
    struct lgn_cursor place; /* Its third number tells the recording, unless it is 0. */
    bool is_named, was_read, is_lost;
};

struct search {
    struct lgn_catch_up_conductor *conductor;
    struct known *items; /* By falling id. */
    size_t count;
    bool has_lost, has_lost_named;
    const struct known *first_read; /* The lowest that was read and is lost, or NULL. */
    int64_t kept_id, kept_start_ms; /* The highest that is not lost, or -1 and 0. */
};

/* ---- Asking the archive ---- */

static void take_next(void *next, const struct lgn_recording_info *info)
{
    *(struct lgn_recording_info *)next = *info;
}

/* Returns 1 if the archive has never had the recording. `next` is what it has from that id on. */
static int is_lost(struct lgn_catch_up_connection *connection, struct lgn_cursor place,
                   struct lgn_recording_info *next)
{
    const int rc = LGN_CATCH_UP_ASK(connection, lgn_archive_list_with_purged_async,
                                    LGN_LIST_OPTIONS(.from = place.recording_id, .count = 1),
                                    take_next, take_next, next);
    if (rc <= 0)
        return rc < 0 ? rc : 1;
    return next->recording_id == place.recording_id &&
           !lgn_fingerprint_has_start(place.start_epoch_ms, next->start_epoch_ms);
}

static int is_listing_stale(struct lgn_stream_listing *listing)
{
    struct lgn_recording_info next = {0};
    return listing->last_listed.start_epoch_ms && lgn_catch_up_may_be_ahead(listing->connection)
               ? is_lost(listing->connection, listing->last_listed, &next)
               : 0;
}

int lgn_fork_check_listing(struct lgn_stream_listing *listing)
{
    const int rc = is_listing_stale(listing);
    return rc > 0 ? lgn_fail(-EAGAIN, "the archive has given up its last recordings") : rc;
}

/* ---- Finding them ---- */

static void add(struct search *search, const struct lgn_known_recording *recording,
                struct lgn_cursor place)
{
    search->items[search->count++] = (struct known){
        .place = {recording->id, place.position,
                  recording->start_epoch_ms ? recording->start_epoch_ms : place.start_epoch_ms},
        .was_read = recording->was_read || lgn_is_fingerprint(place.start_epoch_ms) ||
                    (place.position > 0 && place.start_epoch_ms == 0)};
}

static int by_falling_id(const void *left, const void *right)
{
    const int64_t a = ((const struct known *)left)->place.recording_id,
                  b = ((const struct known *)right)->place.recording_id;
    return (a < b) - (a > b);
}

static bool awaits_named(const struct lgn_catch_up_conductor *conductor)
{
    return !conductor->has_named && conductor->connection->options->position > 0;
}

static int gather(struct search *search)
{
    const struct lgn_catch_up_conductor *conductor = search->conductor;
    const struct lgn_catch_up_options *options = conductor->connection->options;
    const struct lgn_stream_listing *listing = &conductor->listing;
    search->items = calloc(conductor->merge.open.count + listing->upcoming.count +
                               listing->passed.by_id.count + 1,
                           sizeof *search->items);
    if (!search->items)
        return lgn_fail_no_memory();
    if (awaits_named(conductor))
        search->items[search->count++] =
            (struct known){{options->recording_id, options->position, options->start_epoch_ms},
                           .is_named = true,
                           .was_read = true};
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH (open, &conductor->merge.open)
        add(search, lgn_open_known(open),
            (struct lgn_cursor){0, open->followed.current.position,
                                open->followed.current.fingerprint
                                    ? open->followed.current.fingerprint
                                    : lgn_open_known(open)->start_epoch_ms});
    const struct lgn_known_recording *recording = NULL;
    LGN_LIST_EACH (recording, &listing->upcoming)
        add(search, recording, recording->queued);
    LGN_MAP_EACH (recording, &listing->passed.by_id)
        add(search, recording, recording->left.cursor);
    qsort(search->items, search->count, sizeof *search->items, by_falling_id);
    return 0;
}

/* Ids are given out in order, so all below a recording that both servers had is common too. But a
 * cursor that has not moved since a failover can lie below places that have. */
static int find_lost(struct search *search)
{
    struct lgn_catch_up_conductor *conductor = search->conductor;
    const int64_t named_id =
        awaits_named(conductor) ? conductor->connection->options->recording_id : INT64_MAX;
    for (struct known *known = search->items; known < search->items + search->count; known++) {
        const int64_t id = known->place.recording_id;
        if (id < search->kept_id && id < named_id)
            break;
        struct lgn_recording_info next = {0};
        const int rc = is_lost(conductor->connection, known->place, &next);
        if (rc < 0)
            return rc;
        known->is_lost = rc > 0;
        search->has_lost |= known->is_lost;
        search->has_lost_named |= known->is_lost && known->is_named;
        if (known->is_lost && known->was_read)
            search->first_read = known;
        if (known->is_lost && known->is_named)
            search->kept_id = -1;
        if (!known->is_lost && known->place.start_epoch_ms && search->kept_id < 0) {
            search->kept_id = id;
            search->kept_start_ms = next.recording_id == id ? next.start_epoch_ms : 0;
        }
    }
    return 0;
}

/* ---- Dropping them ---- */

static int report(const struct search *search)
{
    struct lgn_catch_up_connection *connection = search->conductor->connection;
    const int rc = lgn_catch_up_rule_out_lag(connection);
    if (rc < 0)
        return rc;
    const bool begins_again = search->kept_id < 0 && connection->options->position > 0;
    char gap[LGN_GAP_TEXT_MAX];
    lgn_format(gap, sizeof gap,
               "the reader is ahead of a failover, or its cursor is of another archive: it has "
               "read recording %" PRId64 " to position %" PRId64 ", and this server never had that "
               "recording, nor any later one of the old primary%s",
               search->first_read->place.recording_id, search->first_read->place.position,
               begins_again && connection->options->channel
                   ? "; with no earlier place, it can only go on from the stream's start"
                   : "");
    if (!connection->options->channel)
        return lgn_fail(-ERANGE, "%s; `longeron list` shows what it has", gap);
    return lgn_catch_up_report_purge(connection, true, gap);
}

static bool is_dropped(const struct search *search, const struct lgn_known_recording *recording)
{
    const int64_t start = recording->start_epoch_ms ? recording->start_epoch_ms
                                                    : recording->left.cursor.start_epoch_ms;
    for (size_t i = 0; i < search->count && search->items[i].place.recording_id >= recording->id;
         i++)
        if (search->items[i].place.recording_id == recording->id &&
            search->items[i].place.start_epoch_ms == start)
            return search->items[i].is_lost;
    return false;
}

static int drop(const struct search *search)
{
    struct lgn_catch_up_conductor *conductor = search->conductor;
    struct lgn_stream_listing *listing = &conductor->listing;
    struct lgn_open_recording *open = NULL;
    LGN_LIST_EACH_REVERSE (open, &conductor->merge.open)
        if (is_dropped(search, lgn_open_known(open)))
            lgn_catch_up_merge_close(&conductor->merge, open);
    struct lgn_known_recording *upcoming = NULL;
    LGN_LIST_EACH_REVERSE (upcoming, &listing->upcoming)
        if (is_dropped(search, upcoming))
            lgn_stream_listing_drop(listing, upcoming);
    conductor->has_named &= conductor->connection->options->channel != NULL;
    conductor->at_gap = NULL;
    conductor->merge.outlet.is_held = listing->is_summed_up = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < search->count; i++) {
        const int64_t id = search->items[i].place.recording_id;
        const struct lgn_known_recording *passed = lgn_map_get(&listing->passed.by_id, id);
        if (search->items[i].is_lost && passed && !is_dropped(search, passed))
            rc = lgn_passed_tell(&listing->passed, passed->left);
        else if (search->items[i].is_lost)
            rc = lgn_passed_forget(&listing->passed, id);
    }
    return rc;
}

/* A cursor stands for every recording below its own. Without it, only those with a place do. */
static void give_up_cursor(const struct search *search)
{
    struct lgn_catch_up_conductor *conductor = search->conductor;
    struct lgn_catch_up_options *options = conductor->connection->options;
    options->recording_id = options->position = 0;
    options->start_epoch_ms = 1; /* It is owed all that it finds. */
    conductor->listing.resumed_start_ms = search->kept_start_ms;
    conductor->connection->has_read_any = true;
    if (!conductor->crossing.has_listed)
        conductor->crossing.mentioned_ms = search->kept_start_ms;
    conductor->crossing.has_listed = true;
    if (!conductor->listing.has_listed)
        conductor->listing.unlisted_id = 0;
}

static void list_again(const struct search *search)
{
    struct lgn_catch_up_conductor *conductor = search->conductor;
    const struct lgn_catch_up_options *options = conductor->connection->options;
    struct lgn_stream_listing *listing = &conductor->listing;
    const int64_t unknown_id =
        lgn_max(search->kept_id + 1, options->position == 0 ? options->recording_id : 0);
    if (options->position > 0 && (search->has_lost_named || options->recording_id >= unknown_id))
        give_up_cursor(search);
    listing->unlisted_id = lgn_min(listing->unlisted_id, unknown_id);
    listing->read_below_id = lgn_min(listing->read_below_id, unknown_id);
    listing->passed.highest_id = lgn_min(listing->passed.highest_id, search->kept_id);
    listing->last_listed = (struct lgn_cursor){0};
    conductor->crossing.listed_below_id = 0;
    struct lgn_places *places = &conductor->merge.outlet.places;
    const struct lgn_known_recording *kept = lgn_map_get(&listing->passed.by_id, search->kept_id);
    if (places->furthest.recording_id <= search->kept_id)
        return;
    places->furthest = (struct lgn_place){.recording_id = lgn_max(search->kept_id, 0)};
    if (kept)
        lgn_places_leave(places, kept);
}

int lgn_fork_drop_lost(struct lgn_catch_up_conductor *conductor)
{
    if (!lgn_catch_up_may_be_ahead(conductor->connection))
        return 0;
    struct search search = {.conductor = conductor, .kept_id = -1};
    const int is_stale = is_listing_stale(&conductor->listing);
    int rc = is_stale < 0 ? is_stale : gather(&search);
    if (rc == 0)
        rc = find_lost(&search);
    if (rc == 0 && search.first_read)
        rc = report(&search);
    const bool has_changed = rc == 0 && (is_stale || search.has_lost);
    if (has_changed && (rc = drop(&search)) == 0)
        list_again(&search);
    free(search.items);
    return rc < 0 ? rc : has_changed;
}
