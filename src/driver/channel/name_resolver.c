#include "driver/channel/name_resolver.h"

#include <stdlib.h>

#include "base/log.h"

#define QUIET_NS (5 * LGN_SECOND)

/* The rest is left for clients' commands. */
enum { LOOKUPS_AT_ONCE = LGN_LOOKUPS_MAX / 2 };

struct move {
    struct lgn_agent_command command;
    struct lgn_watched_name *name;
    struct lgn_address address;
};

int lgn_name_watch(struct lgn_name_resolver *resolver, struct lgn_watched_name *name,
                   struct lgn_uri_address *place, struct lgn_agent_context *agent,
                   void (*on_moved)(struct lgn_watched_name *, const struct lgn_address *))
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    if (!place->is_name)
        return 0;
    name->place = place;
    name->agent = agent;
    name->on_moved = on_moved;
    name->looked_up_ns = resolver->conductor->agent.now.ns;
    return lgn_list_push(&resolver->watched, name);
}

void lgn_name_unwatch(struct lgn_name_resolver *resolver, struct lgn_watched_name *name)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    if (!name->place)
        return;
    lgn_lookup_end(&name->lookup);
    lgn_list_remove(&resolver->watched, name);
}

static void deliver(struct lgn_agent_command *command)
{
    struct move *move = LGN_CONTAINER_OF(command, struct move, command);
    move->name->on_moved(move->name, &move->address);
    free(move);
}

static int follow(struct lgn_name_resolver *resolver, struct lgn_watched_name *name,
                  const struct lgn_address *address)
{
    struct lgn_uri_address *place = name->place;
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
    lgn_system_add(&resolver->conductor->agent, LGN_SYS_RESOLUTION_CHANGES, 1);
    lgn_agent_post(name->agent, &move->command, deliver);
    return 0;
}

static int look_up(struct lgn_name_resolver *resolver, struct lgn_watched_name *name)
{
    struct lgn_address address;
    if (lgn_gossip_find(resolver->gossip, &name->place->name, &address)) {
        name->looked_up_ns = resolver->conductor->agent.now.ns;
        return follow(resolver, name, &address);
    }
    if (lgn_lookups_count(resolver->conductor->lookups) >= LOOKUPS_AT_ONCE)
        return 0;
    name->looked_up_ns = resolver->conductor->agent.now.ns;
    return lgn_driver_look_up_name(resolver->conductor, &name->lookup, &name->place->name);
}

static int take_answer(struct lgn_name_resolver *resolver, struct lgn_watched_name *name)
{
    struct lgn_name_question question;
    const int rc = lgn_driver_finish_lookup(resolver->conductor, &name->lookup, &question);
    return rc != 0 ? rc : follow(resolver, name, &question.address);
}

void lgn_name_resolver_tick(struct lgn_name_resolver *resolver)
{
    const int64_t now_ns = resolver->conductor->agent.now.ns;
    const int64_t interval_ns = resolver->conductor->config->reresolution_interval_ns;
    const bool is_due = interval_ns != 0 && now_ns >= resolver->next_check_ns;
    if (is_due)
        resolver->next_check_ns = lgn_add_saturating(now_ns, interval_ns);

    /* A driver that is told to give up on receivers sooner also looks for them sooner. */
    const int64_t quiet_ns = lgn_min(QUIET_NS, resolver->conductor->config->connection_timeout_ns);
    struct lgn_watched_name *name = NULL;
    LGN_LIST_EACH (name, &resolver->watched) {
        int rc = 0;
        if (is_due && !name->lookup &&
            now_ns - lgn_max(lgn_acquire(&name->heard_ns), name->looked_up_ns) >= quiet_ns)
            rc = look_up(resolver, name);
        if (name->lookup)
            rc = take_answer(resolver, name);
        if (rc < 0) /* The old address stays in use, and the name is tried again. */
            lgn_agent_report_warning(&resolver->conductor->agent);
    }
}
