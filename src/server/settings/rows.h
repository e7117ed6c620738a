/* The table's groups of rows, and shorthand for the files that hold them. */
#pragma once

#include "server/settings/row.h"

extern const struct lgn_setting_group lgn_server_setting_groups[], lgn_driver_setting_groups[],
    lgn_archive_setting_groups[], lgn_thread_setting_groups[], lgn_testing_setting_groups[];

/* After the field come the help and then any other members, by name. */
#define ROW(flag_, property_, kind_, field, ...)                                                   \
    {                                                                                              \
        .flag = (flag_), .property = (property_), .kind = LGN_SETTING_##kind_,                     \
        .offset = offsetof(struct lgn_server_config, field), .help = __VA_ARGS__                   \
    }

#define GROUP(title_, rows_)                                                                       \
    {                                                                                              \
        .title = (title_), .rows = (rows_), .count = LGN_COUNT_OF(rows_)                           \
    }
