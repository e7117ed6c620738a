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
    struct lgn_retention_limits extra; /* What is added to each, for data that a standby lacks. */
    struct lgn_retention_stream streams[LGN_RETENTION_STREAMS_MAX];
    int stream_count;
};

/* Recordings that share a limit on bytes are a pool: 0 is the archive's, and n + 1 stream n's. */
enum { LGN_RETENTION_POOLS = LGN_RETENTION_STREAMS_MAX + 1 };

struct lgn_retention_terms {
    int rule; /* 0 for the archive's, and n + 1 for stream n's. */
    int pool;
    struct lgn_retention_limits limits;
};

/* Fails with -EINVAL and names the setting. */
int lgn_retention_rules_parse(struct lgn_retention_rules *rules,
                              const struct lgn_archive_config *config);

/* Whether any rule could delete something. */
bool lgn_retention_rules_are_set(const struct lgn_retention_rules *rules);

/* An exempt recording is neither deleted nor counted. */
enum lgn_retention_standing { LGN_RETENTION_APPLIES, LGN_RETENTION_KEPT, LGN_RETENTION_CLUSTERS };

enum lgn_retention_standing lgn_retention_terms_of(const struct lgn_retention_rules *rules,
                                                   int32_t stream_id, bool is_clusters,
                                                   struct lgn_retention_terms *terms);
struct lgn_retention_terms lgn_retention_terms_by(const struct lgn_retention_rules *rules,
                                                  int rule);

/* The limits on data that a standby lacks. */
struct lgn_retention_limits lgn_retention_limits_plus(struct lgn_retention_limits limits,
                                                      struct lgn_retention_limits extra);

/* The flag of the rule that wants a segment, or NULL. The times are steady ones. */
const char *lgn_retention_reason(const struct lgn_retention_limits *limits, int64_t written_ms,
                                 int64_t now_ms, bool takes_room, int64_t pool_bytes,
                                 int64_t shortfall);
