#include "server/settings/settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/text.h"
#include "base/thread.h"
#include "server/config.h"
#include "server/settings/properties.h"
#include "server/settings/table.h"

static void free_given(struct lgn_given_setting *given)
{
    free(given->name);
    free(given->value);
    free(given->origin);
    free(given);
}

void lgn_settings_free(struct lgn_settings *settings)
{
    struct lgn_given_setting *given;
    LGN_LIST_EACH (given, &settings->given)
        free_given(given);
    lgn_list_free(&settings->given);
    free(settings->declared);
    settings->declared = NULL;
}

static struct lgn_span trimmed(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    struct lgn_span span = lgn_span_of(text);
    while (span.length > 0 && isspace((unsigned char)text[span.length - 1]))
        span.length--;
    return span;
}

static bool is_flag(const char *name)
{
    return strncmp(name, "--", 2) == 0;
}

static struct lgn_given_setting *find_rival(const struct lgn_settings *settings,
                                            const struct lgn_setting *row, const char *name)
{
    struct lgn_given_setting *given;
    if (row && row->kind == LGN_SETTING_LIST && is_flag(name))
        return NULL;
    const bool by_name = !row || (row->kind == LGN_SETTING_LIST && *name);
    LGN_LIST_EACH (given, &settings->given)
        if (given->row == row && (!by_name || lgn_setting_names_match(given->name, name, SIZE_MAX)))
            return given;
    return NULL;
}

static int rank_of(const struct lgn_settings *settings, const char *name,
                   enum lgn_setting_source source)
{
    if (!settings->is_aeronmd)
        return (int)source;
    if (source == LGN_FROM_FILE)
        return LGN_FROM_FLAG + 1;
    return is_flag(name) ? LGN_FROM_FLAG + 2 : (int)source;
}

int lgn_settings_add(struct lgn_settings *settings, const char *name, const char *value,
                     enum lgn_setting_source source, const char *origin)
{
    const struct lgn_setting *row =
        is_flag(name) ? lgn_setting_by_flag(name + 2) : lgn_setting_by_name(name);
    /* Kubernetes makes variables such as LONGERON_RECORD_PORT for a service of that name. */
    if (row && row->kind == LGN_SETTING_LIST && source == LGN_FROM_ENVIRONMENT &&
        !strstr(value, "aeron"))
        row = NULL;
    struct lgn_given_setting *rival = find_rival(settings, row, name);
    if (rival && rank_of(settings, rival->name, rival->source) > rank_of(settings, name, source))
        return 0;

    struct lgn_given_setting *given = malloc(sizeof *given);
    if (!given)
        return lgn_fail_no_memory();
    *given = (struct lgn_given_setting){row, source, strdup(name), lgn_span_dup(trimmed(value)),
                                        strdup(origin)};
    if (!given->name || !given->value || !given->origin ||
        lgn_list_push(&settings->given, given) < 0) {
        free_given(given);
        return lgn_fail_no_memory();
    }
    if (rival) {
        lgn_list_remove(&settings->given, rival);
        free_given(rival);
    }
    return 0;
}

struct file_source {
    struct lgn_settings *settings;
    const char *path;
};

static int add_property(void *context, const char *name, const char *value, int line)
{
    const struct file_source *file = context;
    char origin[PATH_MAX + 16];
    lgn_format(origin, sizeof origin, "%s:%d", file->path, line);
    return lgn_settings_add(file->settings, name, value, LGN_FROM_FILE, origin);
}

int lgn_settings_add_file(struct lgn_settings *settings, const char *path)
{
    return lgn_properties_read(path, add_property, &(struct file_source){settings, path});
}

static bool is_variable(const char *name)
{
    return strncmp(name, "AERON_", 6) == 0 || strncmp(name, "LONGERON_", 9) == 0;
}

int lgn_settings_add_environment(struct lgn_settings *settings)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        /* An empty variable is an unset one, and does not hide a file's value. */
        if (!is_variable(*entry) || !equals || !equals[1])
            continue;
        char name[LGN_SETTING_NAME_MAX];
        lgn_span_copy((struct lgn_span){*entry, (size_t)(equals - *entry)}, name, sizeof name);
        const int rc =
            lgn_settings_add(settings, name, equals + 1, LGN_FROM_ENVIRONMENT, "environment");
        if (rc < 0)
            return rc;
    }
    return 0;
}

const struct lgn_given_setting *lgn_settings_find(const struct lgn_settings *settings,
                                                  const struct lgn_setting *row)
{
    const struct lgn_given_setting *given = find_rival(settings, row, "");
    return given && *given->value ? given : NULL;
}

const char *lgn_settings_nearest(const char *name, char nearest[LGN_SETTING_NAME_MAX])
{
    size_t best = SIZE_MAX;
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        char known[LGN_SETTING_NAME_MAX];
        if (is_variable(name))
            lgn_setting_variable(row, known);
        else if (is_flag(name))
            lgn_format(known, sizeof known, "--%s", row->flag);
        else
            lgn_format(known, sizeof known, "%s", row->property);
        /* A flag's name, written where a property belongs, leads to that property. */
        const size_t distance = strcmp(name, row->flag) == 0 ? 0 : lgn_edit_distance(name, known);
        if (distance < best) {
            best = distance;
            memcpy(nearest, known, sizeof known);
        }
    }
    return nearest;
}

/* Any other two changes make another word of a short one: HOME is no slip for HOLD. */
static bool may_be_swapped(const char *name, const char *known, size_t prefix_length)
{
    enum { SHORT = 4 };
    const size_t length = strlen(known);
    return strlen(name) == length &&
           (length > prefix_length + SHORT ||
            !known[prefix_length + strspn(known + prefix_length, name + prefix_length)]);
}

/* Whether an unknown name was meant for one of Longeron's own settings. Other variables begin with
 * LONGERON_ too, such as those that Kubernetes makes for a service, so there it must be close. */
static bool is_misspelt(const struct lgn_given_setting *given)
{
    static const char prefix[] = "longeron.";
    const size_t prefix_length = strlen(prefix);
    const bool in_environment = given->source == LGN_FROM_ENVIRONMENT;
    /* Quotes, a stray -D and invisible characters come with copying and pasting. */
    const char *name = given->name + (strncmp(given->name, "-D", 2) == 0 ? 2 : 0);
    while (*name && ((unsigned char)*name >= 0x80 || !isalnum((unsigned char)*name)))
        name++;
    if (!in_environment && strncasecmp(name, prefix, prefix_length - 1) == 0)
        return true;

    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        if (strncmp(row->property, prefix, prefix_length) != 0)
            continue;
        char variable[LGN_SETTING_NAME_MAX];
        const char *known = in_environment ? lgn_setting_variable(row, variable) : row->property;
        const int64_t swap = may_be_swapped(name, known, prefix_length) ? 2 : 1;
        const int64_t slips = lgn_max(swap, (int64_t)(strlen(known) - prefix_length) / 4);
        if ((int64_t)lgn_edit_distance(name, known) <= (in_environment ? slips : 2))
            return true;
    }
    return false;
}

static int judge_stranger(const struct lgn_given_setting *given)
{
    const struct lgn_foreign_setting *foreign = lgn_foreign_setting_by_name(given->name);
    if (!foreign) {
        char nearest[LGN_SETTING_NAME_MAX];
        lgn_set_errmsg("%s (%s) is not a setting; the nearest is %s", given->name, given->origin,
                       lgn_settings_nearest(given->name, nearest));
        if (is_misspelt(given))
            return -EINVAL;
        lgn_log(LGN_LOG_WARNING, "%s", lgn_errmsg());
        return 0;
    }
    if (!*given->value || lgn_is_one_of(given->value, foreign->honoured))
        return 0;
    if (foreign->treatment == LGN_FOREIGN_REFUSED)
        return lgn_fail(-EINVAL, "%s (%s) cannot be honoured: %s. Remove it to start without it",
                        given->name, given->origin, foreign->reason);
    if (foreign->treatment == LGN_FOREIGN_IGNORED)
        lgn_log(LGN_LOG_WARNING, "%s (%s) is ignored: %s", given->name, given->origin,
                foreign->reason);
    return 0;
}

/* Aeron's archive reads these of the driver's settings. */
static void share_with_archive(const struct lgn_settings *settings,
                               struct lgn_server_config *config)
{
    config->archive.aeron_dir = config->driver.dir;
    config->archive.driver_timeout_ns =
        lgn_max(0, lgn_min(config->driver.driver_timeout_ms, INT32_MAX)) * LGN_MS;
    if (!lgn_settings_find(settings, lgn_setting_by_flag("control-mtu")))
        config->archive.control_mtu = config->driver.mtu;
}

/* Two settings name the sync mode, and between them too a flag beats a file. */
static void choose_sync(const struct lgn_settings *settings, struct lgn_server_config *config)
{
    const struct lgn_given_setting *mode = lgn_settings_find(settings, lgn_setting_by_flag("sync"));
    const struct lgn_given_setting *level =
        lgn_settings_find(settings, lgn_setting_by_flag("sync-level"));
    if (!mode || !level || level->source <= mode->source)
        return;
    config->archive.sync = NULL;
    lgn_log(LGN_LOG_WARNING, "%s (%s) is ignored: %s (%s) overrides it", mode->name, mode->origin,
            level->name, level->origin);
}

/* Properties and variables are Aeron's, and keep its spelling, in which 5 is five nanoseconds. */
static int parse_given(const struct lgn_given_setting *given, struct lgn_server_config *config)
{
    const struct lgn_setting *row = given->row;
    if (row->kind == LGN_SETTING_DURATION && is_flag(given->name))
        return lgn_parse_flag_duration(given->value, (void *)((char *)config + row->offset));
    return lgn_setting_parse(row, given->value, config);
}

/* An unknown class or strategy stops stock's drivers too, unless it is a threading mode. */
static bool is_forgiven(const struct lgn_settings *settings, const struct lgn_given_setting *given)
{
    const struct lgn_setting *row = given->row;
    return settings->is_aeronmd && !is_flag(given->name) &&
           strncmp(row->property, "aeron.", 6) == 0 &&
           (!row->choices || strcmp(row->flag, "threading-mode") == 0);
}

static void number_cpus(struct lgn_server_config *config)
{
    struct lgn_thread_config *const threads[] = {&config->conductor, &config->sender,
                                                 &config->receiver,  &config->archive_conductor,
                                                 &config->recorder,  &config->replayer};
    for (size_t i = 0; config->cpus_are_indexes && i < LGN_COUNT_OF(threads); i++)
        threads[i]->cpu = lgn_allowed_cpu(threads[i]->cpu);
}

static int declare_recordings(struct lgn_settings *settings, struct lgn_archive_config *config)
{
    free(settings->declared);
    config->declared = settings->declared =
        calloc(settings->given.count + 1, sizeof *settings->declared);
    if (!settings->declared)
        return lgn_fail_no_memory();
    const struct lgn_given_setting *given;
    LGN_LIST_EACH (given, &settings->given) {
        if (!given->row || given->row->kind != LGN_SETTING_LIST)
            continue;
        if (lgn_server_check_recording(given->value) < 0)
            return lgn_fail(-EINVAL, "%s (%s): %s", given->name, given->origin, lgn_errmsg());
        settings->declared[config->declared_count++] =
            (struct lgn_declared_recording){given->name, given->value};
    }
    return 0;
}

int lgn_settings_resolve(struct lgn_settings *settings, struct lgn_server_config *config)
{
    lgn_server_config_init(config);
    const struct lgn_setting *row;
    const struct lgn_given_setting *given;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        given = lgn_settings_find(settings, row);
        if (!given || parse_given(given, config) >= 0)
            continue;
        lgn_set_errmsg("%s (%s): %s", given->name, given->origin, lgn_errmsg());
        if (!is_forgiven(settings, given))
            return -EINVAL;
        lgn_log(LGN_LOG_WARNING, "%s. The default is used", lgn_errmsg());
    }
    if (lgn_settings_find(settings, lgn_setting_by_flag("log-level")) ||
        lgn_settings_find(settings, lgn_setting_by_flag("log-format")))
        lgn_logging_apply(config);
    LGN_LIST_EACH (given, &settings->given)
        if (!given->row && judge_stranger(given) < 0)
            return -EINVAL;
    config->driver.sparse_is_stated = lgn_settings_find(settings, lgn_setting_by_flag("sparse"));
    number_cpus(config);
    share_with_archive(settings, config);
    choose_sync(settings, config);
    const int rc = declare_recordings(settings, &config->archive);
    return rc < 0 ? rc : lgn_server_config_check(config);
}
