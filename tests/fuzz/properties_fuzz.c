/* A .properties file, from its bytes to a checked configuration. */
#include "fuzz/fuzz.h"

#include "base/text.h"
#include "server/settings/properties.h"
#include "server/settings/settings.h"

static int add(void *settings, const char *name, const char *value, int line)
{
    fuzz_check(line > 0);
    const struct lgn_setting *row = lgn_setting_by_name(name);
    if (row && row->offset == offsetof(struct lgn_server_config, log_level))
        return 0; /* The log stays off. */
    if (!row && strlen(value) != 1)
        return 0; /* Finding the nearest known name is slow, so only a few unknown ones go on. */
    return lgn_settings_add(settings, name, value, LGN_FROM_FILE, "file");
}

void fuzz_one(struct lgn_span input)
{
    struct lgn_settings settings = {0};
    struct lgn_server_config config;
    struct lgn_loss_config loss;
    if (lgn_properties_parse(input, "file", add, &settings) == 0 &&
        lgn_settings_resolve(&settings, &config) == 0)
        lgn_server_config_loss(&config, &loss);
    lgn_settings_free(&settings);
}

void fuzz_seeds(void)
{
    static const char syntax[] = "\xef\xbb\xbf# a\r\n! b\naeron.dir : /a\\\n  b\\u00e9\\t\rx\n";
    static const char utf16[] = "\xff\xfe"
                                "a\0=\0\x3d\xd8\0\xde\n";
    static const char loss[] = "aeron.udp.channel.incoming.interceptors=loss\n"
                               "aeron.udp.channel.transport.bindings.loss.args=rate=0.1|seed=1\n";
    fuzz_seed(syntax, sizeof syntax - 1);
    fuzz_seed(utf16, sizeof utf16);
    fuzz_seed(loss, sizeof loss - 1);

    struct lgn_server_config config;
    lgn_server_config_init(&config);
    const struct lgn_setting *row = NULL;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        char value[LGN_SETTING_VALUE_MAX], line[2 * LGN_SETTING_VALUE_MAX];
        lgn_format(line, sizeof line, "%s=%s\n", row->property,
                   lgn_setting_format(row, &config, value));
        fuzz_seed(line, strlen(line));
    }
}
