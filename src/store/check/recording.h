/* Checks one recording: its frames, its files and its index. */
#pragma once

#include "store/check/checker.h"

int lgn_check_frames(struct lgn_checker *checker, const struct lgn_catalog_entry *entry,
                     int64_t end);
int lgn_check_files(struct lgn_checker *checker, const struct lgn_catalog_entry *entry);
int lgn_check_index(struct lgn_checker *checker, const struct lgn_catalog_slot *slot);
