/* What stands behind the public struct lgn_source. */
#pragma once

#include "reader/catalog_view.h"
#include <longeron/reader.h>

struct lgn_source {
    struct lgn_catalog_view catalog;
    char directory[];
};
