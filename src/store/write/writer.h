/* For the store, which makes a writer and takes it back. */
#pragma once

#include "store/write/state.h"

/* `last` is the index's last block, or zero. */
struct lgn_writer *lgn_writer_new(const struct lgn_store_config *config,
                                  const struct lgn_catalog_entry *entry,
                                  const struct lgn_index_state *run, const struct lgn_block *last);
void lgn_writer_free(struct lgn_writer *writer);
