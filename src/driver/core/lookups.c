#include "driver/core/lookups.h"

static int resolve_name(void *asked)
{
    struct lgn_name_question *question = asked;
    return question->resolver->ops->resolve(question->resolver, &question->name,
                                            &question->address);
}

int lgn_driver_look_up_name(struct lgn_driver *driver, struct lgn_lookup **lookup,
                            const struct lgn_host_port *name)
{
    const struct lgn_name_question question = {driver->config.network->resolver, .name = *name};
    return lgn_lookup_start(lookup, driver->lookups, resolve_name, &question, sizeof question);
}

int lgn_driver_finish_lookup(struct lgn_driver *driver, struct lgn_lookup **lookup, void *question)
{
    int64_t took_ns = 0;
    const int rc = lgn_lookup_finish(lookup, question, &took_ns);
    _Atomic int64_t *longest = lgn_system_value(driver, LGN_SYS_RESOLVER_MAX_TIME);
    if (took_ns > lgn_acquire(longest))
        lgn_release(longest, took_ns);
    if (took_ns > driver->config.resolver_threshold_ns)
        lgn_tally(driver, LGN_SYS_RESOLVER_SLOW_LOOKUPS, 1);
    return rc;
}
