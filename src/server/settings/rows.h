/* Shorthand for the files that hold the table's rows. */
#pragma once

#include "server/settings/table.h"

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
