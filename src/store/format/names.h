/* Names in an archive directory. Those of segments are known only in store/segments/. */
#pragma once

#include "store/disk/file.h"

#define LGN_CATALOG_NAME "archive.catalog"
#define LGN_OWN_DIRECTORY "longeron"
#define LGN_SET_ASIDE_DIRECTORY LGN_OWN_DIRECTORY "/set-aside"

/* Parses the unpadded decimal number that `*text` starts with, and moves past it. Else -1. */
int64_t lgn_name_number(const char **text);
