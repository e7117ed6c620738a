#include "driver/channel/names.h"

#include <stdlib.h>

#include "base/log.h"
#include "driver/gossip/gossip.h"

#define QUIET_NS (5 * LGN_SECOND)

/* The rest is left for clients' commands. */
enum { LOOKUPS_AT_ONCE = LGN_LOOKUPS_MAX / 2 };

struct move {
    struct lgn_errand errand;
    struct lgn_watched_name *name;
    struct lgn_address address;
};

int lgn_name_watch(struct lgn_driver *driver, struct lgn_watched_name *name,
                   struct lgn_place *place, struct lgn_station *station,
                   void (*on_moved)(struct lgn_watched_name *, const struct lgn_address *))
{
    if (!place->is_name)
        return 0;
    name->place = place;
    name->station = station;
    name->on_moved = on_moved;
    name->looked_up_ns = driver->conductor.now.ns;
    return lgn_list_push(&driver->watched_names, name);
}

void lgn_name_unwatch(struct lgn_driver *driver, struct lgn_watched_name *name)
{
    if (!name->place)
        return;
    lgn_lookup_end(&name->lookup);
    lgn_list_remove(&driver->watched_names, name);
}

static void deliver(struct lgn_errand *errand)
{
    struct move *move = LGN_CONTAINER_OF(errand, struct move, errand);
    move->name->on_moved(move->name, &move->address);
    free(move);
}

static int follow(struct lgn_driver *driver, struct lgn_watched_name *name,
                  const struct lgn_address *address)
{
    struct lgn_place *place = name->place;
    char text[LGN_ADDRESS_TEXT_MAX];
    if (lgn_address_equals(address, &place->address))
        return 0;
    if (lgn_is_address(&place->address) && address->any.sa_family != place->address.any.sa_family)
        return lgn_fail(-EAFNOSUPPORT,
                        "host \"%s\" has moved to %s, which its socket's address family cannot "
                        "reach; close the channel and add it again",
                        place->name.host, lgn_address_format(address, text));
    struct move *move = malloc(sizeof *move);
    if (!move)
        return lgn_fail_no_memory();
    *move = (struct move){.name = name, .address = *address};
    place->address = *address;
    lgn_log(LGN_LOG_INFO, "driver: host \"%s\" is now %s", place->name.host,
            lgn_address_format(address, text));
    lgn_tally(driver, LGN_SYS_RESOLUTION_CHANGES, 1);
    lgn_station_post(name->station, &move->errand, deliver);
    return 0;
}

static int look_up(struct lgn_driver *driver, struct lgn_watched_name *name)
{
    struct lgn_address address;
    if (lgn_gossip_find(driver->gossip, &name->place->name, &address)) {
        name->looked_up_ns = driver->conductor.now.ns;
        return follow(driver, name, &address);
    }
    if (lgn_lookups_count(driver->lookups) >= LOOKUPS_AT_ONCE)
        return 0;
    name->looked_up_ns = driver->conductor.now.ns;
    return lgn_driver_look_up_name(driver, &name->lookup, &name->place->name);
}

static int take_answer(struct lgn_driver *driver, struct lgn_watched_name *name)
{
    struct lgn_name_question question;
    const int rc = lgn_driver_finish_lookup(driver, &name->lookup, &question);
    return rc != 0 ? rc : follow(driver, name, &question.address);
}

void lgn_names_tick(struct lgn_driver *driver)
{
    const int64_t now_ns = driver->conductor.now.ns;
    const int64_t interval_ns = driver->config.reresolution_interval_ns;
    const bool is_due = interval_ns != 0 && now_ns >= driver->next_name_check_ns;
    if (is_due)
        driver->next_name_check_ns = lgn_add_saturating(now_ns, interval_ns);

    /* A driver that is told to give up on receivers sooner also looks for them sooner. */
    const int64_t quiet_ns = lgn_min(QUIET_NS, driver->config.connection_timeout_ns);
    struct lgn_watched_name *name = NULL;
    LGN_LIST_EACH (name, &driver->watched_names) {
        int rc = 0;
        if (is_due && !name->lookup &&
            now_ns - lgn_max(lgn_acquire(&name->heard_ns), name->looked_up_ns) >= quiet_ns)
            rc = look_up(driver, name);
        if (name->lookup)
            rc = take_answer(driver, name);
        if (rc < 0) /* The old address stays in use, and the name is tried again. */
            lgn_driver_report_warning(driver, &driver->conductor);
    }
}
