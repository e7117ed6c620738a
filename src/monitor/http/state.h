/* What the status page shows, as JSON. Only that page reads it, so it may change with the page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "monitor/watch.h"

/* The newest entries of the catalog, which is too large to read for every request. */
struct lgn_newest_recordings {
    json_t *entries; /* The owner's to release. */
    int64_t count, due_ns;
};

/* A catalog that cannot be read leaves them as they were. */
void lgn_newest_recordings_refresh(struct lgn_newest_recordings *newest, const char *archive_dir,
                                   int64_t now_ns);

int lgn_state_write(const struct lgn_watch *watch, const struct lgn_newest_recordings *newest,
                    FILE *out);
