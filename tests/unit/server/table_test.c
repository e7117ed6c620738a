#include "support/test.h"

#include "server/settings/table.h"

static void each_name_leads_to_its_own_row(void **state)
{
    const struct lgn_setting *row;
    char variable[LGN_SETTING_NAME_MAX];
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        assert_ptr_equal(lgn_setting_by_flag(row->flag), row);
        assert_ptr_equal(lgn_setting_by_name(row->property), row);
        assert_ptr_equal(lgn_setting_by_name(lgn_setting_variable(row, variable)), row);
        assert_null(lgn_foreign_setting_by_name(row->property));
    }
}

static void our_own_properties_are_named_after_their_flags(void **state)
{
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        if (strncmp(row->property, "longeron.", 9) != 0)
            continue;
        char flag[LGN_SETTING_NAME_MAX] = "";
        /* The user chooses the last part of a list's properties. */
        for (size_t j = 0; row->property[9 + j] && strcmp(row->property + 9 + j, ".NAME") != 0; j++)
            flag[j] = (char)(row->property[9 + j] == '.' ? '-' : row->property[9 + j]);
        assert_string_equal(row->flag, flag);
    }
}

static void every_default_that_is_shown_can_be_typed_back(void **state)
{
    struct lgn_server_config defaults, config;
    lgn_server_config_init(&defaults);
    const struct lgn_setting *row;
    for (size_t i = 0; (row = lgn_setting_at(i)); i++) {
        char shown[LGN_SETTING_VALUE_MAX], again[LGN_SETTING_VALUE_MAX];
        if (row->automatic || !*lgn_setting_format(row, &defaults, shown))
            continue;
        config = (struct lgn_server_config){0};
        assert_ok(lgn_setting_parse(row, shown, &config));
        assert_string_equal(lgn_setting_format(row, &config, again), shown);
    }
}

static void java_s_loss_rates_count_only_beside_their_debug_endpoint(void **state)
{
    struct lgn_server_config config;
    struct lgn_loss_config loss;
    lgn_server_config_init(&config);
    assert_ok(
        lgn_setting_parse(lgn_setting_by_name("aeron.debug.send.data.loss.rate"), "0.5", &config));
    assert_ok(lgn_server_config_loss(&config, &loss));
    assert_false(lgn_loss_is_enabled(&loss));

    assert_ok(lgn_setting_parse(lgn_setting_by_name("aeron.SendChannelEndpoint.supplier"),
                                "io.aeron.driver.ext.DebugSendChannelEndpointSupplier", &config));
    assert_ok(lgn_server_config_loss(&config, &loss));
    assert_true(loss.random[LGN_LOSS_SEND_DATA].rate == 0.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_leads_to_its_own_row),
        cmocka_unit_test(our_own_properties_are_named_after_their_flags),
        cmocka_unit_test(every_default_that_is_shown_can_be_typed_back),
        cmocka_unit_test(java_s_loss_rates_count_only_beside_their_debug_endpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
