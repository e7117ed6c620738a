#include "server/settings/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "server/settings/rows.h"

static const struct lgn_setting_group *const parts[] = {
    lgn_server_setting_groups, lgn_archive_setting_groups, lgn_driver_setting_groups,
    lgn_thread_setting_groups, lgn_testing_setting_groups,
};

const struct lgn_setting_group *lgn_setting_group_at(size_t index)
{
    for (size_t i = 0; i < LGN_COUNT_OF(parts); i++)
        for (const struct lgn_setting_group *group = parts[i]; group->title; group++)
            if (index-- == 0)
                return group;
    return NULL;
}

const struct lgn_setting *lgn_setting_at(size_t index)
{
    const struct lgn_setting_group *group;
    for (size_t i = 0; (group = lgn_setting_group_at(i)); i++) {
        if (index < group->count)
            return &group->rows[index];
        index -= group->count;
    }
    return NULL;
}

const struct lgn_setting *lgn_setting_by_flag(const char *flag)
{
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++)
        if (strcmp(row->flag, flag) == 0)
            return row;
    return NULL;
}

static char as_in_variable(char letter)
{
    return (char)(letter == '.' ? '_' : toupper((unsigned char)letter));
}

bool lgn_setting_names_match(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length && (a[i] || b[i]); i++)
        if (as_in_variable(a[i]) != as_in_variable(b[i]))
            return false;
    return true;
}

static size_t compared_length(const struct lgn_setting *row, const char *name)
{
    const size_t stem = strlen(row->property) - strlen("NAME");
    return row->kind == LGN_SETTING_LIST && strlen(name) > stem ? stem : SIZE_MAX;
}

const struct lgn_setting *lgn_setting_by_name(const char *name)
{
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++)
        if (lgn_setting_names_match(row->property, name, compared_length(row, name)) ||
            (row->variable && lgn_setting_names_match(row->variable, name, SIZE_MAX)))
            return row;
    return NULL;
}

const char *lgn_setting_variable(const struct lgn_setting *row, char name[LGN_SETTING_NAME_MAX])
{
    lgn_format(name, LGN_SETTING_NAME_MAX, "%s", row->variable ? row->variable : row->property);
    for (char *letter = name; *letter; letter++)
        *letter = as_in_variable(*letter);
    return name;
}

static const char *list_choices(const struct lgn_choice *choice, const char *separator,
                                char text[LGN_SETTING_NAME_MAX])
{
    text[0] = '\0';
    for (; choice->value; choice++) {
        const size_t used = strlen(text);
        if (*choice->value)
            lgn_format(text + used, LGN_SETTING_NAME_MAX - used, "%s%s", used ? separator : "",
                       choice->value);
    }
    return text;
}

const char *lgn_setting_placeholder(const struct lgn_setting *row, char text[LGN_SETTING_NAME_MAX])
{
    static const char *const by_kind[] = {
        [LGN_SETTING_TEXT] = "TEXT", [LGN_SETTING_BOOL] = "BOOL",     [LGN_SETTING_NUMBER] = "N",
        [LGN_SETTING_SIZE] = "SIZE", [LGN_SETTING_DURATION] = "TIME", [LGN_SETTING_RATE] = "RATE",
    };
    if (row->placeholder)
        return row->placeholder;
    if (row->choices && row->kind == LGN_SETTING_TEXT)
        return list_choices(row->choices, "|", text);
    return by_kind[row->kind];
}

static int choose(const struct lgn_choice *choices, const char **text)
{
    for (const struct lgn_choice *choice = choices; choice->value; choice++) {
        if (strcasecmp(*text, choice->value) == 0 || lgn_is_one_of(*text, choice->spellings)) {
            *text = choice->value;
            return 0;
        }
    }
    char list[LGN_SETTING_NAME_MAX];
    return lgn_fail(-EINVAL, "\"%s\" is not known; use one of %s", *text,
                    list_choices(choices, ", ", list));
}

/* Stock reads 0x10 and 020 as 16. */
static int parse_number(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    const long long parsed = strtoll(text, &end, 0);
    if (end == text || *end || errno)
        return lgn_fail(-EINVAL, "\"%s\" is not a whole number; write one such as 20", text);
    *value = parsed;
    return 0;
}

int lgn_setting_parse(const struct lgn_setting *row, const char *text,
                      struct lgn_server_config *config)
{
    void *field = (char *)config + row->offset;
    if (*text == '"' || *text == '\'')
        return lgn_fail(-EINVAL, "the quotes in %s would be part of the value; remove them", text);
    if (row->choices && choose(row->choices, &text) < 0)
        return -EINVAL;
    if (!*text)
        return 0;
    switch (row->kind) {
    case LGN_SETTING_BOOL:
        return lgn_parse_bool(text, field);
    case LGN_SETTING_NUMBER:
        return parse_number(text, field);
    case LGN_SETTING_SIZE:
        return lgn_parse_size(text, field);
    case LGN_SETTING_DURATION:
        return lgn_parse_duration(text, field);
    case LGN_SETTING_RATE:
        return lgn_loss_parse_rate(text, field);
    case LGN_SETTING_TEXT:
        *(const char **)field = text;
        break;
    case LGN_SETTING_LIST:
        break;
    }
    return 0;
}

/* Writes `value` in the largest of four units that divides it, each `step` times the last. */
static void format_in_units(int64_t value, int64_t step, const char *const units[4], char *text)
{
    int unit = 0;
    for (; unit < 3 && value != 0 && value % step == 0; unit++)
        value /= step;
    lgn_format(text, LGN_SETTING_VALUE_MAX, "%" PRId64 "%s", value, value ? units[unit] : "");
}

const char *lgn_setting_format(const struct lgn_setting *row,
                               const struct lgn_server_config *config,
                               char text[LGN_SETTING_VALUE_MAX])
{
    const void *field = (const char *)config + row->offset;
    switch (row->kind) {
    case LGN_SETTING_TEXT:
        lgn_span_copy(lgn_span_of(*(const char *const *)field), text, LGN_SETTING_VALUE_MAX);
        break;
    case LGN_SETTING_LIST:
        text[0] = '\0';
        break;
    case LGN_SETTING_BOOL:
        lgn_format(text, LGN_SETTING_VALUE_MAX, "%s", *(const bool *)field ? "true" : "false");
        break;
    case LGN_SETTING_NUMBER:
        lgn_format(text, LGN_SETTING_VALUE_MAX, "%" PRId64, lgn_get_i64(field));
        break;
    case LGN_SETTING_SIZE:
        format_in_units(lgn_get_i64(field), LGN_KIB, (const char *[]){"", "k", "m", "g"}, text);
        break;
    case LGN_SETTING_DURATION:
        format_in_units(lgn_get_i64(field), LGN_US, (const char *[]){"ns", "us", "ms", "s"}, text);
        break;
    case LGN_SETTING_RATE:
        lgn_format(text, LGN_SETTING_VALUE_MAX, "%g", *(const double *)field);
        break;
    }
    return text;
}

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
     "a dead driver's files are always removed, but for unrecorded messages",
     "true false on off 1 0"},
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
