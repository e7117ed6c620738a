#include "archive/copy/feed.h"

#include <stdlib.h>

#include "base/assert.h"
#include "store/runs.h"
#include "store/scan.h"

/* A follower has one for each active recording, and a few more. */
enum { QUESTIONS_MAX = 1 << 17 };

enum state { DELAYED, PROBING, PROBED, ANSWERED, SENDING, SENT };

struct question {
    struct lgn_transfer transfer;
    struct lgn_feed *feed;
    enum state state;
    struct lgn_copy_message asked, answer;
    bool is_stale; /* The recording has changed since the probe began. */
    int64_t reach;
    struct lgn_job job;
    struct lgn_outcome outcome;
};

/* ---- Listing ---- */

static void send_if_new(struct lgn_feed *feed, enum lgn_copy_type type, struct lgn_span body,
                        uint64_t digest, uint64_t *sent)
{
    if (digest + 1 != *sent)
        lgn_copy_queue_add(&feed->outbox, (struct lgn_copy_message){.type = type}, body);
    *sent = digest + 1;
}

static uint64_t digest_of(struct lgn_span bytes)
{
    return bytes.length == 0 ? 0
                             : (uint64_t)bytes.length << 32 | lgn_crc32c(bytes.bytes, bytes.length);
}

void lgn_feed_send_clock(struct lgn_feed *feed, const struct lgn_clock_history *history)
{
    if (history->count == 0)
        return;
    const size_t length =
        (size_t)((const char *)&history->spans[history->count] - (const char *)history);
    /* The last span grows all the time, which is worth telling once a minute. */
    const int64_t news[] = {history->count, history->shift_ms,
                            lgn_clock_history_now(history) / 60000};
    send_if_new(feed, LGN_COPY_CLOCK, (struct lgn_span){(const char *)history, length},
                lgn_crc32c(news, sizeof news), &feed->clock_digest);
}

void lgn_feed_send_hold(struct lgn_feed *feed, const struct lgn_hold *hold)
{
    const struct lgn_span body = {(const char *)hold, sizeof *hold};
    if (lgn_hold_is_set(hold))
        send_if_new(feed, LGN_COPY_HOLD, body, digest_of(body), &feed->hold_digest);
}

void lgn_feed_send_outages(struct lgn_feed *feed)
{
    struct lgn_gap_records records = {0};
    lgn_store_give_outages(feed->store, &records);
    feed->outbox.has_failed |= records.has_failed;
    const struct lgn_span bytes = lgn_gap_records_bytes(&records);
    send_if_new(feed, LGN_COPY_OUTAGES, bytes, digest_of(bytes), &feed->outages_digest);
    lgn_gap_records_free(&records);
}

void lgn_feed_send_standing(struct lgn_feed *feed, struct lgn_span texts)
{
    send_if_new(feed, LGN_COPY_STANDING, texts, digest_of(texts), &feed->standing_digest);
}

static void send_entry(struct lgn_feed *feed, const struct lgn_catalog_entry *entry, bool is_purged)
{
    const bool is_active = !is_purged && lgn_entry_is_active(entry);
    const int64_t end = is_active ? feed->ops->reach(feed, entry) : entry->stop_position;
    const bool is_unfinished =
        end < 0 || lgn_store_ending(feed->store, entry->id) == LGN_ENDED_NOT_COPIED;
    const struct lgn_copy_message message = {
        .type = LGN_COPY_ENTRY,
        .flags = is_purged
                     ? LGN_COPY_PURGED
                     : (is_unfinished ? LGN_COPY_UNFINISHED : 0) |
                           (lgn_store_is_changing(feed->store, entry->id) ? LGN_COPY_CHANGING : 0),
        .id = entry->id,
        .position = lgn_store_replicated(feed->store, entry) & -LGN_FRAME_HEADER,
        .end = lgn_max(end, entry->start_position)};
    struct lgn_gap_records events = {0};
    struct lgn_copy_queue body = {0};
    /* A backup may still have what a standby has missed. */
    const int64_t from = !feed->is_for_backup ? 0 : is_purged ? INT64_MAX : entry->start_position;
    lgn_store_give_events(feed->store, entry->id, from, &events);
    lgn_copy_entry_encode(&body, entry, lgn_gap_records_bytes(&events));
    feed->outbox.has_failed |= events.has_failed || body.has_failed;
    lgn_copy_queue_add(&feed->outbox, message, lgn_copy_queue_bytes(&body));
    lgn_gap_records_free(&events);
    lgn_copy_queue_free(&body);
}

static void list_all(struct lgn_feed *feed)
{
    for (int64_t id = 0;;) {
        const struct lgn_catalog_entry *live = lgn_store_at_or_after(feed->store, id);
        const struct lgn_catalog_entry *purged = lgn_store_purged_from(feed->store, id);
        const bool is_purged = purged && (!live || purged->id < live->id);
        if (!live && !purged)
            return;
        send_entry(feed, is_purged ? purged : live, is_purged);
        id = (is_purged ? purged : live)->id + 1;
    }
}

static void list_one(struct lgn_feed *feed, int64_t id)
{
    const struct lgn_catalog_entry *live = lgn_store_find(feed->store, id);
    const struct lgn_catalog_entry *purged = lgn_store_purged_from(feed->store, id);
    if (live || (purged && purged->id == id))
        send_entry(feed, live ? live : purged, !live);
    else if (id < lgn_store_next_id(feed->store))
        lgn_copy_queue_add(
            &feed->outbox,
            (struct lgn_copy_message){.type = LGN_COPY_ENTRY, .flags = LGN_COPY_UNKNOWN, .id = id},
            (struct lgn_span){0});
}

static int ascending(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* In order of id, since the follower's catalog is. */
static void list_changed(struct lgn_feed *feed)
{
    int64_t *ids = calloc(feed->changed.count, sizeof *ids);
    size_t count = 0;
    feed->outbox.has_failed |= !ids;
    for (size_t i = 0; ids && i < feed->changed.capacity; i++)
        if (feed->changed.slots[i].value)
            ids[count++] = feed->changed.slots[i].key;
    if (count > 1)
        qsort(ids, count, sizeof *ids, ascending);
    for (size_t i = 0; i < count; i++)
        list_one(feed, ids[i]);
    free(ids);
}

void lgn_feed_list(struct lgn_feed *feed, int64_t now_ms)
{
    if (feed->listings > 0 && feed->changed.count == 0)
        return;
    if (feed->listings++ == 0)
        list_all(feed);
    else
        list_changed(feed);
    lgn_map_free(&feed->changed);
    lgn_copy_queue_add(&feed->outbox,
                       (struct lgn_copy_message){.type = LGN_COPY_LISTED,
                                                 .next = lgn_store_next_id(feed->store),
                                                 .epoch_ms = lgn_max(now_ms, 0)},
                       (struct lgn_span){0});
}

static void wake_outlet(struct lgn_feed *feed)
{
    if (feed->ops->wake_outlet)
        feed->ops->wake_outlet(feed);
}

void lgn_feed_note_change(struct lgn_feed *feed, int64_t id)
{
    feed->outbox.has_failed |= lgn_map_put(&feed->changed, id, feed) < 0;
    struct question *question = lgn_map_get(&feed->questions, id);
    if (!question)
        return;
    question->is_stale = true;
    if (question->state < ANSWERED)
        return;
    struct lgn_transfer *transfer = &question->transfer;
    const struct lgn_catalog_entry *entry = lgn_store_find(feed->store, id);
    const int64_t stop = atomic_load(&transfer->stop);
    const bool is_same = entry && lgn_entries_are_related(entry, &transfer->entry);
    if (is_same && (lgn_entry_is_active(entry) || entry->stop_position >= stop))
        return;
    atomic_store(&transfer->listing, feed->listings + 1);
    if (is_same && stop == INT64_MAX)
        atomic_store(&transfer->stop, entry->stop_position);
    else
        atomic_store(&transfer->is_void, true);
    wake_outlet(feed);
}

/* ---- Probing ---- */

static int find_next_run(const struct lgn_store *store, struct question *question)
{
    const struct lgn_catalog_entry *entry = &question->transfer.entry;
    struct lgn_copy_message *answer = &question->answer;
    const int64_t position = answer->position, reach = question->reach;
    int64_t rc = position < reach ? lgn_store_seek_intact(store, entry, position, reach) : position;
    if (rc < 0)
        return (int)rc;
    answer->next = answer->end = rc;
    if (answer->next > position) /* What stands for damage is of the run that ends it. */
        return lgn_store_run_at(store, entry, answer->next, &answer->run_id);
    if (position < reach &&
        (rc = answer->end = lgn_store_run_end(store, entry, position + LGN_FRAME_HEADER, reach,
                                              &answer->run_id)) < 0)
        return (int)rc;
    if (!lgn_entry_is_active(entry) || answer->end < reach)
        return 0;
    uint64_t active = 0;
    rc = lgn_store_run_at(store, entry, reach + LGN_FRAME_HEADER, &active);
    if (position == reach || active == answer->run_id) {
        answer->run_id = active;
        answer->end = INT64_MAX;
    }
    return (int)rc;
}

static void probe(struct lgn_job *job)
{
    struct question *question = LGN_CONTAINER_OF(job, struct question, job);
    const struct lgn_store *store = question->feed->store;
    const struct lgn_catalog_entry *entry = &question->transfer.entry;
    struct lgn_copy_message *answer = &question->answer;
    int rc = answer->position > entry->start_position
                 ? lgn_store_probe(store, entry, answer->position, answer->flags & LGN_COPY_DIGEST,
                                   &answer->probe)
                 : 0;
    if (rc >= 0)
        rc = find_next_run(store, question);
    lgn_outcome_note(&question->outcome, rc);
}

static void release(struct question *question)
{
    struct lgn_feed *feed = question->feed;
    if (question->transfer.written)
        feed->ops->unfollow(feed, question->asked.id);
    feed->held--;
    free(question);
}

static void delay(struct question *question, enum state state)
{
    question->state = state;
    if (lgn_list_push(&question->feed->delayed, question) < 0)
        question->feed->outbox.has_failed = true;
}

static void on_probed(struct lgn_job *job)
{
    struct question *question = LGN_CONTAINER_OF(job, struct question, job);
    if (atomic_load(&question->transfer.is_dropped))
        release(question);
    else
        delay(question, PROBED);
}

static void send_answer(struct question *question, int64_t now_ms)
{
    struct lgn_feed *feed = question->feed;
    struct lgn_transfer *transfer = &question->transfer;
    struct lgn_span text = {0};
    if (question->outcome.error) {
        question->answer = (struct lgn_copy_message){.flags = LGN_COPY_FAILED};
        text = lgn_span_of(question->outcome.message);
    }
    question->answer.type = LGN_COPY_ANSWER;
    question->answer.id = question->asked.id;
    question->answer.token = transfer->token;
    question->state = ANSWERED;
    transfer->position = question->answer.position;
    transfer->end = lgn_min(question->answer.end, question->asked.end);
    transfer->stop = lgn_entry_is_active(&transfer->entry) ? INT64_MAX : question->reach;
    transfer->is_void = question->answer.flags & (LGN_COPY_FAILED | LGN_COPY_UNKNOWN);
    lgn_feed_list(feed, now_ms);
    lgn_copy_queue_add(&feed->outbox, question->answer, text);
}

/* Returns false if it has to wait. */
static bool pursue(struct question *question, int64_t now_ms)
{
    struct lgn_feed *feed = question->feed;
    const struct lgn_copy_message *asked = &question->asked;
    const struct lgn_catalog_entry *entry = lgn_store_find(feed->store, asked->id);
    if (lgn_store_is_changing(feed->store, asked->id))
        return false;
    if (question->state == PROBED && !question->is_stale) {
        send_answer(question, now_ms);
        return true;
    }
    question->is_stale = false;
    question->outcome.error = 0;
    if (!entry || asked->position < entry->start_position) {
        question->answer = (struct lgn_copy_message){.flags = LGN_COPY_UNKNOWN};
        send_answer(question, now_ms);
        return true;
    }
    question->reach =
        lgn_entry_is_active(entry) ? feed->ops->reach(feed, entry) : entry->stop_position;
    if (question->reach < 0)
        return false;
    memcpy(&question->transfer.entry, entry, LGN_ENTRY_FIXED);
    question->answer =
        (struct lgn_copy_message){.flags = asked->flags & LGN_COPY_DIGEST,
                                  .position = lgn_min(asked->position, question->reach)};
    question->job = (struct lgn_job){.run = probe, .done = on_probed};
    question->state = PROBING;
    if (asked->flags & LGN_COPY_EARLIER)
        question->answer.end = question->reach;
    if (asked->flags & LGN_COPY_EARLIER ||
        lgn_outcome_note(&question->outcome, feed->ops->submit(feed, &question->job)) < 0)
        send_answer(question, now_ms);
    return true;
}

/* ---- The follower's messages ---- */

static void drop(struct question *question)
{
    atomic_store(&question->transfer.is_dropped, true);
    if (question->state == DELAYED || question->state == PROBED)
        lgn_list_remove(&question->feed->delayed, question);
    if (question->state == SENDING)
        wake_outlet(question->feed);
    else if (question->state != PROBING)
        release(question);
}

static int ask(struct lgn_feed *feed, const struct lgn_copy_message *message)
{
    struct question *question = lgn_map_remove(&feed->questions, message->id);
    if (question)
        drop(question);
    if (feed->held >= QUESTIONS_MAX)
        return lgn_fail(-EMFILE, "the follower has asked for more than %d recordings at once",
                        QUESTIONS_MAX);
    question = calloc(1, sizeof *question);
    if (!question || lgn_map_put(&feed->questions, message->id, question) < 0) {
        free(question);
        return lgn_fail_no_memory();
    }
    feed->held++;
    question->feed = feed;
    question->asked = *message;
    question->transfer.token = message->token;
    delay(question, DELAYED);
    return 0;
}

static int begin_sending(struct lgn_feed *feed, struct question *question)
{
    struct lgn_transfer *transfer = &question->transfer;
    if (transfer->stop == INT64_MAX && !transfer->is_void) {
        if (!feed->ops->follow || transfer->end <= question->reach)
            transfer->stop = lgn_min(transfer->end, question->reach);
        else if (!(transfer->written = feed->ops->follow(feed, question->asked.id)))
            return lgn_fail_no_memory();
    }
    question->state = SENDING;
    lgn_mailbox_post(&feed->outlet.arrivals, &transfer->node);
    wake_outlet(feed);
    return 0;
}

static void acknowledge(struct lgn_feed *feed, const struct question *question, int64_t position)
{
    const struct lgn_transfer *transfer = &question->transfer;
    if (feed->ops->acknowledged && !transfer->is_void &&
        !(question->asked.flags & LGN_COPY_EARLIER))
        feed->ops->acknowledged(feed, question->asked.id,
                                lgn_min(position, lgn_min(transfer->end, transfer->stop)));
}

int lgn_feed_take(struct lgn_feed *feed, const struct lgn_copy_message *message)
{
    if (message->type == LGN_COPY_ASK)
        return ask(feed, message);
    if (message->type == LGN_COPY_HAS) {
        const struct lgn_catalog_entry *entry = lgn_store_find(feed->store, message->id);
        if (entry && !lgn_entry_is_active(entry) && feed->ops->acknowledged &&
            lgn_copy_entry_digest(entry) == message->run_id)
            feed->ops->acknowledged(feed, entry->id, entry->stop_position);
        return 0;
    }
    struct question *question = lgn_map_get(&feed->questions, message->id);
    if (!question || question->transfer.token != message->token)
        return 0;
    if (message->type == LGN_COPY_SEND && question->state == ANSWERED)
        return begin_sending(feed, question);
    if (message->type == LGN_COPY_ACK && question->state >= SENDING)
        acknowledge(feed, question, message->position);
    if (message->type == LGN_COPY_DONE)
        drop(lgn_map_remove(&feed->questions, message->id));
    return 0;
}

/* ---- Its life ---- */

int lgn_feed_poll(struct lgn_feed *feed, int64_t now_ms)
{
    int work = 0;
    struct lgn_mailbox *departures = &feed->outlet.departures;
    struct lgn_mailbox_node *node =
        lgn_mailbox_is_empty(departures) ? NULL : lgn_mailbox_take(departures);
    for (; node; work++) {
        struct question *question = LGN_CONTAINER_OF(node, struct question, transfer.node);
        node = node->next;
        question->state = SENT;
        if (atomic_load(&question->transfer.is_dropped))
            release(question);
    }
    size_t kept = 0;
    for (size_t i = 0; i < feed->delayed.count; i++)
        if (!pursue(feed->delayed.items[i], now_ms))
            feed->delayed.items[kept++] = feed->delayed.items[i];
    work += (int)(feed->delayed.count - kept);
    feed->delayed.count = kept;
    return work;
}

int lgn_feed_open(struct lgn_feed *feed, const struct lgn_greeting *greeting)
{
    lgn_copy_queue_add(&feed->outbox, (struct lgn_copy_message){.type = LGN_COPY_GREETING},
                       (struct lgn_span){(const char *)greeting, sizeof *greeting});
    return lgn_outlet_open(&feed->outlet);
}

void lgn_feed_stop(struct lgn_feed *feed)
{
    struct question *question = NULL;
    feed->delayed.count = 0;
    LGN_MAP_EACH (question, &feed->questions)
        drop(question);
    lgn_map_free(&feed->questions);
}

void lgn_feed_close(struct lgn_feed *feed)
{
    LGN_ASSERT(lgn_feed_is_idle(feed));
    lgn_outlet_close(&feed->outlet);
    lgn_copy_queue_free(&feed->outbox);
    lgn_map_free(&feed->changed);
    lgn_map_free(&feed->questions);
    lgn_list_free(&feed->delayed);
}
