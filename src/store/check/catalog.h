/* Checks the catalog, and rebuilds it from what survives: its own intact entries first, then the
 * indexes' copies, then what the segments themselves show. */
#pragma once

#include "store/change/catalog_file.h"
#include "store/check/checker.h"

/* Also counts the bytes to check. Returns whether there is a recording to check. */
int lgn_check_catalog(struct lgn_checker *checker);

int lgn_repair_catalog(struct lgn_checker *checker, struct lgn_catalog_file *file);
