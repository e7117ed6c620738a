/* What the status page shows, as JSON. Only that page reads it, so it may change with the page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "monitor/watch.h"

/* The newest entries of the catalog, which is too large to read for every request. */
struct lgn_shelf {
    json_t *newest;
    int64_t count, due_ns;
};

/* A catalog that cannot be read leaves the shelf as it was. */
void lgn_shelf_refresh(struct lgn_shelf *shelf, const char *archive_dir, int64_t now_ns);
void lgn_shelf_free(struct lgn_shelf *shelf);

int lgn_state_write(const struct lgn_watch *watch, const struct lgn_shelf *shelf, FILE *out);
