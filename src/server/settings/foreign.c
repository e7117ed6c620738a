#include "server/settings/foreign.h"

#include "server/settings/table.h"

#define SKIPPED(name)                                                                              \
    {                                                                                              \
        name, LGN_FOREIGN_SKIPPED, "", ""                                                          \
    }
#define IGNORED LGN_FOREIGN_IGNORED
#define REFUSED LGN_FOREIGN_REFUSED

static const char batches[] = "batches are sized by the traffic";
static const char no_resolvers[] = "names come from gossip and the system's resolver only";
static const char no_idling[] = "worker threads sleep until needed";
static const char no_tracing[] = "there is no event log; use --log-level debug";
static const char no_plugins[] = "Longeron loads no transport plug-ins, so traffic would go "
                                 "without what they add, such as encryption";
static const char no_unicast_choice[] = "unicast flow control cannot be replaced";

static const struct lgn_foreign_setting foreign[] = {
    {"aeron.transport.security.", REFUSED, no_plugins, ""},
    {"aeron.udp.channel.outgoing.interceptors", REFUSED, no_plugins, ""},
    {"aeron.udp.channel.transport.bindings.media", REFUSED, no_plugins, "default"},
    {"aeron.driver.dynamic.libraries", REFUSED, no_plugins, ""},
    {"aeron.unicast.FlowControl.supplier", REFUSED, no_unicast_choice,
     "io.aeron.driver.DefaultUnicastFlowControlSupplier unicast_max "
     "aeron_unicast_flow_control_strategy_supplier"},
    {"aeron.unicast.flow.control.strategy", REFUSED, no_unicast_choice,
     "io.aeron.driver.UnicastFlowControl"},

    {"aeron.dir.delete.on.start", IGNORED,
     "a dead driver's files are always removed, and a live one's never", "true false on off 1 0"},
    {"aeron.perform.storage.checks", IGNORED, "log buffers that are not sparse are always reserved",
     "true on 1"},
    {"aeron.enable.experimental.features", IGNORED, "response channels are always on",
     "true false on off 1 0"},
    {"aeron.archive.catalog.file.sync.level", IGNORED,
     "the catalog is synced in every mode but --sync never", "0 1 2"},
    {"aeron.archive.replay.checksum", IGNORED, "a replay always verifies the stored checksum",
     "CRC-32 CRC-32C io.aeron.archive.checksum.Crc32 io.aeron.archive.checksum.Crc32c "
     "org.agrona.checksum.Crc32 org.agrona.checksum.Crc32c"},
    {"aeron.archive.catalog.capacity", IGNORED, "the catalog grows by itself", ""},
    {"aeron.archive.max.catalog.entries", IGNORED, "the catalog grows by itself", ""},
    {"aeron.driver.resource.free.limit", IGNORED, "log buffers are freed on a worker thread", ""},
    {"aeron.send.to.status.poll.ratio", IGNORED, batches, ""},
    {"aeron.sender.io.vector.capacity", IGNORED, batches, ""},
    {"aeron.receiver.io.vector.capacity", IGNORED, batches, ""},
    {"aeron.network.publication.max.messages.per.send", IGNORED, batches, ""},
    {"aeron.name.resolver.supplier", IGNORED, no_resolvers, "default driver"},
    {"aeron.name.resolver.init.args", IGNORED, no_resolvers, ""},
    {"aeron.native.resource.agent.idle.strategy", IGNORED, no_idling, ""},
    {"aeron.driver.async.executor.idle.strategy", IGNORED, no_idling, ""},
    {"aeron.driver.async.executor.enabled", IGNORED, "slow work always has threads of its own",
     "true on 1"},
    {"aeron.driver.native.resource.agent.", IGNORED,
     "worker threads sleep until needed, on any core", ""},
    {"aeron.driver.cpuset.warnings.as.errors", IGNORED,
     "a CPU that cannot be had always stops the start", "true false on off 1 0"},
    {"aeron.thread.naming", IGNORED, "threads have names of their own", "classic"},
    {"aeron.event.", IGNORED, no_tracing, ""},

    SKIPPED("aeron.client.name"),
    SKIPPED("aeron.client.idle.sleep.duration"),
    SKIPPED("aeron.client.resource.linger.duration"),
    SKIPPED("aeron.client.pre.touch.mapped.memory"),
    SKIPPED("aeron.pre.touch.mapped.memory"),
    SKIPPED("aeron.archive.client.name"),
    SKIPPED("aeron.archive.message.retry.attempts"),
    SKIPPED("aeron.cluster."),
    SKIPPED("aeron.sample."),
    SKIPPED("agrona."),
    SKIPPED("java."),
    SKIPPED("longeron.login"),
    SKIPPED("longeron.source.login"),
};

const struct lgn_foreign_setting *lgn_foreign_setting_by_name(const char *name)
{
    for (size_t i = 0; i < LGN_COUNT_OF(foreign); i++) {
        const size_t length = strlen(foreign[i].property);
        const bool is_prefix = foreign[i].property[length - 1] == '.';
        if (lgn_setting_names_match(foreign[i].property, name, is_prefix ? length : SIZE_MAX))
            return &foreign[i];
    }
    return NULL;
}
