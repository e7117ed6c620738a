/* Retention rules, as the settings give them, and what they say about one recording. */
#pragma once

#include "archive/config.h"
#include "store/entry.h"

enum { LGN_RETENTION_STREAMS_MAX = 64 };

/* Zero is no limit. */
struct lgn_retention_limits {
    int64_t bytes, age_ms;
};

struct lgn_retention_stream {
    int32_t id;
    bool keep;
    struct lgn_retention_limits limits; /* Each that is set replaces the archive's. */
};

struct lgn_retention_rules {
    struct lgn_retention_limits limits;
    int64_t min_free;
    struct lgn_retention_stream streams[LGN_RETENTION_STREAMS_MAX];
    int stream_count;
};

/* Recordings that share a limit on bytes are a pool: 0 is the archive's, and n + 1 stream n's. */
enum { LGN_RETENTION_POOLS = LGN_RETENTION_STREAMS_MAX + 1 };

struct lgn_retention_terms {
    int pool;
    struct lgn_retention_limits limits;
};

/* Fails with -EINVAL and names the setting. */
int lgn_retention_rules_parse(struct lgn_retention_rules *rules,
                              const struct lgn_archive_config *config);

/* Whether any rule could delete something. */
bool lgn_retention_rules_are_set(const struct lgn_retention_rules *rules);

/* False if the recording is exempt: it is then neither deleted nor counted. */
bool lgn_retention_terms_of(const struct lgn_retention_rules *rules,
                            const struct lgn_catalog_entry *entry,
                            struct lgn_retention_terms *terms);
