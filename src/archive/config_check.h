/* Checks the settings, and reads those that are words. Each fails with -EINVAL, naming one. */
#pragma once

#include "archive/config.h"
#include "store/store.h"
#include "store/tier.h"

/* Opening does this too. */
int lgn_archive_config_check(const struct lgn_archive_config *config);

int lgn_archive_config_checksum(const struct lgn_archive_config *config,
                                enum lgn_checksum *checksum);
int lgn_archive_config_sync(const struct lgn_archive_config *config, enum lgn_sync_mode *sync);

/* Gives -1 if it is not set. */
int lgn_archive_config_hold(const struct lgn_archive_config *config, int64_t *age_ms);

int lgn_archive_config_tier(const struct lgn_archive_config *config, struct lgn_tier_config *tier);
