/* Tells an Aeron Cluster's recordings by their channels. Stream ids alone say nothing: a cluster
 * can be given others, and anyone may use its defaults. */
#pragma once

#include "shm/counters.h"
#include "store/entry.h"

enum lgn_cluster_part {
    LGN_CLUSTER_NONE,
    LGN_CLUSTER_LOG,
    LGN_CLUSTER_SNAPSHOT,
    LGN_CLUSTER_MAYBE_SNAPSHOT, /* It is one if the archive serves a cluster. */
};

enum lgn_cluster_part lgn_cluster_part_of(const struct lgn_catalog_entry *entry);

static inline bool lgn_cluster_owns(enum lgn_cluster_part part, bool archive_has_cluster)
{
    return part == LGN_CLUSTER_MAYBE_SNAPSHOT ? archive_has_cluster : part != LGN_CLUSTER_NONE;
}

/* Whether a consensus module or a cluster backup is using this driver. */
bool lgn_cluster_is_running(const struct lgn_counters *counters);
