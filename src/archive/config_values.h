/* The settings that are given as words, in the store's terms. Each fails naming its setting. */
#pragma once

#include "archive/config.h"
#include "store/store.h"

int lgn_archive_config_checksum(const struct lgn_archive_config *config,
                                enum lgn_checksum *checksum);
int lgn_archive_config_sync(const struct lgn_archive_config *config, enum lgn_sync_mode *sync);
