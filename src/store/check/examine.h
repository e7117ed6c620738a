/* Runs the checks of one recording, again if a server changes it meanwhile. */
#pragma once

#include "store/check/checker.h"

/* `is_mended`: the slot is not what the catalog's file has, or nothing can be changing the
 * directory. */
int lgn_examine(struct lgn_checker *checker, const struct lgn_catalog_slot *slot, bool is_mended);
