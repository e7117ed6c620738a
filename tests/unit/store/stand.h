/* A test stand: a store with one io and a clock of its own, driven one blocking step at a time. */
#pragma once

#include "store/reader.h"
#include "store/store.h"
#include "store/verify.h"
#include "store/writer.h"
#include "support/test.h"
#include "unit/store/stream.h"

struct stand {
    struct lgn_store_config config;
    enum lgn_store_io_mode mode;
    bool was_longerons; /* What a mark file would say. */
    struct lgn_store *store;
    struct lgn_store_io *io;
    struct lgn_time now;
    struct test_stream stream;
    struct lgn_change last; /* The latest change, as it came back. */
};

enum { STAND_TERM = 64 * 1024, STAND_SEGMENT = 2 * STAND_TERM };

/* Fills in what is zero, a new directory included, and opens the store. */
void stand_open(struct stand *stand);
int stand_try_open(struct stand *stand);
void stand_close(struct stand *stand);

/* Makes a change and waits for its result. */
int64_t stand_change(struct stand *stand, struct lgn_change change);

/* Each returns a started writer. The recording's id is in `last`. */
struct lgn_writer *stand_begin(struct stand *stand, int64_t start_position);
struct lgn_writer *stand_extend(struct stand *stand, int64_t id);

/* Polls the io, and waits a little if that did nothing. */
void stand_poll(struct stand *stand);

/* Records frames until they reach `position` or just beyond, or the writer fails. Returns the
 * position that was accepted, once that is recorded. */
int64_t stand_write(struct stand *stand, struct lgn_writer *writer, int64_t position);

/* Returns the stop position. */
int64_t stand_stop(struct stand *stand, struct lgn_writer *writer);

/* Begins, writes and stops. Returns the id. */
int64_t stand_record(struct stand *stand, int64_t start_position, int64_t position);

/* Lets go of a writer as a killed process would: the recording stays active. */
void stand_abandon(struct stand *stand, struct lgn_writer *writer);

/* Reads through a reader from `*position` to `limit`, checking each frame against the stream.
 * Returns the reader's failure, if any. */
int stand_read(struct stand *stand, int64_t id, int64_t *position, int64_t limit);

/* The recording has these bounds, and all between them reads back. */
void stand_assert_holds(struct stand *stand, int64_t id, int64_t start, int64_t stop);

/* ---- Behind the store's back. Names are within the directory. ---- */

struct lgn_disk *stand_disk(const struct stand *stand);

/* Runs a command, which must succeed. */
void stand_shell(const char *format, ...) LGN_PRINTF(1, 2);

const char *stand_path(const struct stand *stand, const char *name);
const char *stand_segment(int64_t id, int64_t base);
bool stand_has_file(const struct stand *stand, const char *name);
void stand_overwrite(const struct stand *stand, const char *name, int64_t offset, const void *bytes,
                     size_t length);
void stand_peek(const struct stand *stand, const char *name, int64_t offset, void *bytes,
                size_t length);
void stand_flip(const struct stand *stand, const char *name, int64_t offset, int bit);

struct stand_findings {
    struct lgn_verify_totals totals;
    struct lgn_finding first[8]; /* Without their texts. */
    char text[4096];             /* Each file and reason, one to a line. */
};

struct stand_findings stand_verify(const struct stand *stand, bool repair);
void stand_assert_sound(const struct stand *stand);

/* Each gives one end of lgn_store_seek_range(), for a range that has no other. */
int64_t stand_seek_since(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t limit, int64_t epoch_ms);
int64_t stand_seek_until(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t limit, int64_t epoch_ms);

/* Reads the catalog of a store that lgn_store_new() made, and changes nothing. */
int stand_read_catalog(struct lgn_store *store);

/* A cmocka fixture: a stand with the defaults, which must be sound in the end. */
int stand_set_up(void **state);
int stand_tear_down(void **state);
