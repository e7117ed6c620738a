#include "archive/standby/confirmation.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/copying.h"

/* How often the positions of active recordings go into the gap log. */
#define KEEP_INTERVAL_NS (10 * LGN_SECOND)

enum { WAITERS_MAX = 1 << 16 };

struct acknowledged {
    int64_t id, position;
};

struct waiter {
    struct lgn_requester requester;
    int64_t id, from, position, deadline_ns; /* It needs all between the two positions. */
};

/* ---- Confirming ---- */

void lgn_confirmation_show(struct lgn_confirmation *confirmation, int64_t id)
{
    const struct lgn_archive_catalog *catalog = confirmation->catalog;
    struct lgn_open_recording *open = lgn_open_recording_find(catalog, id);
    const struct lgn_catalog_entry *entry = open ? lgn_store_find(catalog->store, id) : NULL;
    if (!entry)
        return;
    atomic_store(&open->replicated, lgn_store_replicated(catalog->store, entry));
    if (open->replays.count > 0)
        lgn_session_worker_ring(&confirmation->replays->replayer->worker);
}

static int64_t durable_position(const struct lgn_archive_catalog *catalog,
                                const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return lgn_durable_stop_position(catalog, entry);
    const struct lgn_recording_session *recording = lgn_writing_session(catalog, entry->id);
    return recording ? lgn_recording_session_durable(recording) : entry->start_position;
}

/* Returns whether any of it is left for later. */
static bool confirm(struct lgn_confirmation *confirmation, const struct acknowledged *acknowledged,
                    int *work)
{
    const struct lgn_archive_catalog *catalog = confirmation->catalog;
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, acknowledged->id);
    if (!entry)
        return false;
    const int64_t durable = durable_position(catalog, entry);
    const int64_t position = lgn_min(acknowledged->position, durable);
    if (position > lgn_store_replicated(catalog->store, entry)) {
        lgn_store_raise_replicated(catalog->store, entry->id, position);
        if (!lgn_entry_is_active(entry))
            lgn_store_keep_replicated(catalog->store, entry->id);
        (void)lgn_map_put(&confirmation->raised, entry->id, confirmation);
        lgn_confirmation_show(confirmation, entry->id);
        (*work)++;
    }
    return position < acknowledged->position && lgn_entry_is_active(entry);
}

static bool may_confirm(const struct lgn_confirmation *confirmation)
{
    return confirmation->catalog->archive->now.ns < confirmation->until_ns;
}

static int confirm_all(struct lgn_confirmation *confirmation)
{
    struct lgn_list *list = &confirmation->unconfirmed;
    int work = 0;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct acknowledged *acknowledged = list->items[i];
        if (confirm(confirmation, acknowledged, &work))
            list->items[kept++] = acknowledged;
        else
            free(lgn_map_remove(&confirmation->acknowledged, acknowledged->id));
    }
    list->count = kept;
    return work;
}

/* For want of memory it is dropped, which only leaves something unconfirmed. */
void lgn_confirmation_acknowledge(struct lgn_confirmation *confirmation, int64_t id,
                                  int64_t position)
{
    struct acknowledged *acknowledged = lgn_map_get(&confirmation->acknowledged, id);
    if (!acknowledged) {
        if (!(acknowledged = lgn_list_push_new(&confirmation->unconfirmed, sizeof *acknowledged)))
            return;
        if (lgn_map_put(&confirmation->acknowledged, id, acknowledged) < 0) {
            confirmation->unconfirmed.count--;
            free(acknowledged);
            return;
        }
    }
    *acknowledged = (struct acknowledged){id, lgn_max(acknowledged->position, position)};
}

void lgn_confirmation_forget(struct lgn_confirmation *confirmation)
{
    lgn_list_free_all(&confirmation->unconfirmed);
    lgn_map_free(&confirmation->acknowledged);
    lgn_map_free(&confirmation->raised);
}

void lgn_confirmation_note_change(struct lgn_confirmation *confirmation, int64_t id)
{
    struct lgn_store *store = confirmation->catalog->store;
    const struct lgn_catalog_entry *entry = lgn_store_find(store, id);
    struct acknowledged *acknowledged = lgn_map_get(&confirmation->acknowledged, id);
    /* Other frames may come to stand where these were. */
    if (acknowledged && entry && !lgn_entry_is_active(entry))
        acknowledged->position = entry->stop_position > entry->start_position
                                     ? lgn_min(acknowledged->position, entry->stop_position)
                                     : 0;
    if (entry)
        lgn_store_keep_replicated(store, id);
    lgn_confirmation_show(confirmation, id);
}

/* ---- Waiting ---- */

/* The first range from the waiter's on that the standby will never have; or one from INT64_MAX. */
static struct lgn_missed first_hole(const struct lgn_store *store,
                                    const struct lgn_catalog_entry *entry,
                                    const struct waiter *waiter)
{
    if (waiter->position == 0) /* It only asks. */
        return (struct lgn_missed){.from = INT64_MAX};
    const struct lgn_missed *missed =
        lgn_store_missed_after(store, entry->id, lgn_min(waiter->from, waiter->position - 1));
    /* What a user has purged is no gap, so it is not on record. */
    const int64_t unconfirmed = lgn_max(lgn_store_confirmed(store, entry->id), waiter->from);
    if (unconfirmed < entry->start_position && (!missed || missed->from > unconfirmed))
        return (struct lgn_missed){.from = unconfirmed, .to = entry->start_position};
    return missed ? *missed : (struct lgn_missed){.from = INT64_MAX};
}

static int check(const struct lgn_archive_catalog *catalog, const struct lgn_catalog_entry *entry,
                 int64_t position, const struct lgn_missed *hole, enum lgn_archive_error *error)
{
    const int64_t replicated = lgn_store_replicated(catalog->store, entry);
    *error = LGN_ARC_ERROR_NO_STANDBY;
    if (!(catalog->archive->role.flags & LGN_ROLE_IS_PAIRED) && position > 0 &&
        (position > replicated || replicated == entry->start_position))
        return lgn_fail(-ENOLINK,
                        "this archive has no standby, so nothing is replicated; start one "
                        "with `longeron serve --standby-of`, or wait for less");
    *error = LGN_ARC_ERROR_INCOMPLETE;
    if (hole->from < position)
        return lgn_fail(-ENODATA,
                        "positions %" PRId64 " to %" PRId64 " of recording %" PRId64
                        " were gone before the standby had them; if they are still wanted, send "
                        "them again on a new publication",
                        hole->from, hole->to, entry->id);
    return 0;
}

/* Returns false if it is to go on waiting. */
static bool answer(const struct lgn_archive_catalog *catalog, const struct waiter *waiter)
{
    enum lgn_archive_error error = LGN_ARC_ERROR_GENERIC;
    const struct lgn_catalog_entry *entry = lgn_require_entry(catalog, waiter->id, &error);
    const struct lgn_missed hole =
        entry ? first_hole(catalog->store, entry, waiter) : (struct lgn_missed){0};
    if (!entry || check(catalog, entry, waiter->position, &hole, &error) < 0) {
        lgn_reply_error(&waiter->requester, error);
        return true;
    }
    const int64_t replicated = lgn_store_replicated(catalog->store, entry);
    if (replicated < waiter->position && catalog->archive->now.ns < waiter->deadline_ns &&
        replicated != entry->stop_position)
        return false;
    lgn_reply_ok(&waiter->requester, lgn_min(replicated, hole.from));
    return true;
}

int lgn_confirmation_await(struct lgn_confirmation *confirmation,
                           struct lgn_control_request *request)
{
    const struct lgn_archive_catalog *catalog = confirmation->catalog;
    const bool has_room = confirmation->waiters.count < WAITERS_MAX;
    const int64_t position = lgn_max(request->message->position, 0);
    const struct waiter waiter = {
        request->requester, request->message->recording_id,
        position - lgn_max(request->message->length, 0), position,
        lgn_archive_deadline(catalog->archive, has_room ? LGN_REPLICATED_PATIENCE_MS * LGN_MS : 0)};
    if (answer(catalog, &waiter))
        return 0;
    struct waiter *kept = lgn_list_push_new(&confirmation->waiters, sizeof *kept);
    if (!kept)
        return -ENOMEM;
    *kept = waiter;
    return 0;
}

static int answer_all(struct lgn_confirmation *confirmation)
{
    struct lgn_list *waiters = &confirmation->waiters;
    size_t kept = 0;
    for (size_t i = 0; i < waiters->count; i++)
        if (answer(confirmation->catalog, waiters->items[i]))
            free(waiters->items[i]);
        else
            waiters->items[kept++] = waiters->items[i];
    const int answered = (int)(waiters->count - kept);
    waiters->count = kept;
    return answered;
}

/* ---- Running ---- */

int lgn_confirmation_poll(struct lgn_confirmation *confirmation)
{
    const struct lgn_archive_catalog *catalog = confirmation->catalog;
    const int work = may_confirm(confirmation) ? confirm_all(confirmation) : 0;
    if (catalog->archive->now.ns >= confirmation->keep_ns) {
        confirmation->keep_ns = lgn_archive_deadline(catalog->archive, KEEP_INTERVAL_NS);
        const struct lgn_open_recording *open = NULL;
        LGN_MAP_EACH (open, &catalog->open)
            lgn_store_keep_replicated(catalog->store, open->recording_id);
    }
    return work + answer_all(confirmation);
}

void lgn_confirmation_watch(const struct lgn_confirmation *confirmation,
                            struct lgn_sleeper *sleeper)
{
    const struct lgn_archive_catalog *catalog = confirmation->catalog;
    const struct waiter *oldest = lgn_list_at(&confirmation->waiters, 0);
    if (oldest)
        lgn_sleeper_wake_by(sleeper, oldest->deadline_ns);
    const struct acknowledged *acknowledged = NULL;
    LGN_LIST_EACH (acknowledged, &confirmation->unconfirmed) {
        if (!may_confirm(confirmation))
            return;
        const struct lgn_recording_session *recording =
            lgn_writing_session(catalog, acknowledged->id);
        if (recording && recording->announced && recording->input.durable_counter)
            lgn_sleeper_watch(sleeper,
                              lgn_counter_topic(catalog->archive->doorbell,
                                                lgn_counter_id(recording->input.durable_counter)));
    }
}

void lgn_confirmation_close(struct lgn_confirmation *confirmation)
{
    lgn_confirmation_forget(confirmation);
    lgn_list_free_all(&confirmation->waiters);
}
