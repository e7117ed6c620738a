#include "driver/channel/names.h"

#include <stdlib.h>

#define QUIET_NS (5 * LGN_SECOND)

struct lgn_name_lookup {
    struct lgn_chore chore;
    struct lgn_errand errand;
    struct lgn_watched_name *name; /* NULL once nobody cares. */
    struct lgn_host_port question;
    struct lgn_address answer;
};

int lgn_name_watch(struct lgn_driver *driver, struct lgn_watched_name *name,
                   const struct lgn_place *place, struct lgn_station *station,
                   void (*on_moved)(struct lgn_watched_name *, const struct lgn_address *))
{
    if (!place->is_name)
        return 0;
    name->place = *place;
    name->station = station;
    name->on_moved = on_moved;
    name->looked_up_ns = driver->conductor.now.ns;
    return lgn_list_push(&driver->watched_names, name);
}

void lgn_name_unwatch(struct lgn_driver *driver, struct lgn_watched_name *name)
{
    if (!name->place.is_name)
        return;
    if (name->lookup)
        name->lookup->name = NULL;
    name->lookup = NULL;
    lgn_list_remove(&driver->watched_names, name);
}

static int look_up(struct lgn_chore *chore)
{
    struct lgn_name_lookup *lookup = LGN_CONTAINER_OF(chore, struct lgn_name_lookup, chore);
    return lgn_resolve_name(chore->driver, &lookup->question, &lookup->answer);
}

static void deliver(struct lgn_errand *errand)
{
    struct lgn_name_lookup *lookup = LGN_CONTAINER_OF(errand, struct lgn_name_lookup, errand);
    lookup->name->on_moved(lookup->name, &lookup->answer);
    free(lookup);
}

static void looked_up(struct lgn_chore *chore)
{
    struct lgn_name_lookup *lookup = LGN_CONTAINER_OF(chore, struct lgn_name_lookup, chore);
    struct lgn_watched_name *name = lookup->name;
    if (name) {
        name->lookup = NULL;
        if (lgn_chore_result(chore) < 0) {
            lgn_driver_report(chore->driver, &chore->driver->conductor);
        } else if (!lgn_address_equals(&lookup->answer, &name->place.address)) {
            name->place.address = lookup->answer;
            lgn_tally(chore->driver, LGN_SYS_RESOLUTION_CHANGES, 1);
            lgn_station_post(name->station, &lookup->errand, deliver);
            return;
        }
    }
    free(lookup);
}

void lgn_names_tick(struct lgn_driver *driver)
{
    const int64_t now_ns = driver->conductor.now.ns;
    const int64_t interval_ns = driver->config.reresolution_interval_ns;
    if (interval_ns == 0 || now_ns < driver->next_name_check_ns)
        return;
    driver->next_name_check_ns = lgn_add_saturating(now_ns, interval_ns);

    /* A driver that is told to give up on receivers sooner also looks for them sooner. */
    const int64_t quiet_ns = lgn_min(QUIET_NS, driver->config.connection_timeout_ns);
    struct lgn_watched_name *name = NULL;
    LGN_LIST_EACH (name, &driver->watched_names) {
        if (name->lookup ||
            now_ns - lgn_max(lgn_acquire(&name->heard_ns), name->looked_up_ns) < quiet_ns)
            continue;
        name->lookup = calloc(1, sizeof *name->lookup);
        if (!name->lookup)
            return;
        name->looked_up_ns = now_ns;
        name->lookup->name = name;
        name->lookup->question = name->place.name;
        lgn_chore_start(&name->lookup->chore, driver, LGN_CHORE_RELOOKUP, look_up, looked_up);
    }
}
