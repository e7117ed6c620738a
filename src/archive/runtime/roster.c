#include "archive/runtime/roster.h"

#define QUIET_AFTER_NS LGN_MS

/* A busy thread looks at one quiet session in this time. A look takes a few percent of it. */
#define QUIET_TURN_NS 512

void lgn_roster_init(struct lgn_roster *roster, struct lgn_doorbell *doorbell,
                     enum lgn_named_topic topic)
{
    roster->doorbell = doorbell;
    roster->topic = lgn_named_topic(doorbell, topic);
    lgn_link_init(&roster->busy);
    lgn_link_init(&roster->quiet);
}

void lgn_roster_send(struct lgn_roster *roster, struct lgn_roster_entry *entry)
{
    lgn_mailbox_post(&roster->arrivals, &entry->node);
    lgn_roster_ring(roster);
}

void lgn_roster_ring(struct lgn_roster *roster)
{
    lgn_doorbell_ring(roster->doorbell, roster->topic);
}

int lgn_roster_collect(struct lgn_roster *roster, void (*finished)(struct lgn_roster_entry *entry))
{
    if (lgn_mailbox_is_empty(&roster->departures))
        return 0;
    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&roster->departures); node; count++) {
        struct lgn_roster_entry *entry = LGN_CONTAINER_OF(node, struct lgn_roster_entry, node);
        node = node->next;
        finished(entry);
    }
    return count;
}

static struct lgn_roster_entry *entry_at(struct lgn_link *link)
{
    return LGN_CONTAINER_OF(link, struct lgn_roster_entry, link);
}

static int take_arrivals(struct lgn_roster *roster, int64_t now_ns)
{
    if (lgn_mailbox_is_empty(&roster->arrivals))
        return 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&roster->arrivals); node;
         node = node->next) {
        struct lgn_roster_entry *entry = LGN_CONTAINER_OF(node, struct lgn_roster_entry, node);
        entry->worked_ns = now_ns;
        lgn_link_append(&roster->busy, &entry->link);
    }
    return 1;
}

static void give_back(struct lgn_roster *roster, struct lgn_roster_entry *entry)
{
    lgn_link_remove(&entry->link);
    lgn_mailbox_post(&roster->departures, &entry->node);
    lgn_doorbell_ring(roster->doorbell, lgn_named_topic(roster->doorbell, LGN_TOPIC_ARCHIVE));
}

static void move(struct lgn_roster_entry *entry, struct lgn_link *list)
{
    lgn_link_remove(&entry->link);
    lgn_link_append(list, &entry->link);
}

static int step_busy(struct lgn_roster *roster, struct lgn_time now)
{
    int work = 0;
    for (struct lgn_link *link = roster->busy.next; link != &roster->busy;) {
        struct lgn_roster_entry *entry = entry_at(link);
        link = link->next;
        const int result = roster->step(roster, entry, now);
        work += result != 0;
        if (result == LGN_ROSTER_FINISHED) {
            give_back(roster, entry);
        } else if (result > 0) {
            entry->worked_ns = now.ns;
        } else if (now.ns - entry->worked_ns > QUIET_AFTER_NS) {
            move(entry, &roster->quiet);
            roster->quiet_count++;
        }
    }
    return work;
}

static int step_quiet(struct lgn_roster *roster, int64_t turns, struct lgn_time now)
{
    int work = 0;
    for (; turns > 0; turns--) {
        struct lgn_roster_entry *entry = entry_at(roster->quiet.next);
        const int result = roster->step(roster, entry, now);
        if (result == 0) {
            move(entry, &roster->quiet);
            continue;
        }
        work++;
        roster->quiet_count--;
        entry->worked_ns = now.ns;
        if (result == LGN_ROSTER_FINISHED)
            give_back(roster, entry);
        else
            move(entry, &roster->busy);
    }
    return work;
}

int lgn_roster_work(struct lgn_roster *roster, struct lgn_time now)
{
    int work = take_arrivals(roster, now.ns);
    work += step_busy(roster, now);

    int64_t turns = roster->quiet_count;
    const int64_t passed_ns = atomic_load_explicit(&roster->passed_ns, memory_order_relaxed);
    if (work > 0)
        turns = lgn_min(turns, 1 + (now.ns - passed_ns) / QUIET_TURN_NS);
    atomic_store_explicit(&roster->passed_ns, now.ns, memory_order_relaxed);
    return work + step_quiet(roster, turns, now);
}

static void watch_each(struct lgn_roster *roster, struct lgn_link *list,
                       struct lgn_sleeper *sleeper)
{
    for (struct lgn_link *link = list->next; link != list; link = link->next)
        roster->watch(roster, entry_at(link), sleeper);
}

void lgn_roster_watch(struct lgn_roster *roster, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, roster->topic);
    watch_each(roster, &roster->busy, sleeper);
    watch_each(roster, &roster->quiet, sleeper);
}
