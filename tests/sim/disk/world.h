/* One life of a server on a fake disk, beside a model of what it has promised.
 *
 * At an I/O point the world forks: a copy of the disk suffers a power cut or a kill, and a new
 * world recovers it, is checked against the model, and may live on and be forked in turn.
 */
#pragma once

#include "sim/disk/fake_disk.h"
#include "store/store.h"
#include "store/writer.h"
#include "unit/store/stream.h"

enum { WORLD_RECORDINGS = 6, WORLD_PIECES = 24, WORLD_DOUBTS = 24, WORLD_MOMENTS = 3 };

/* The caller sets the first four. */
struct simulation {
    uint64_t seed;
    int crash_one_in; /* I/O points. */
    int omitted_sync; /* As in fake_disk. */
    bool has_mishaps; /* Those of mishaps.c, shortages of descriptors, and steps of the clock. */
    int64_t crashes, mishaps, reported_losses;
    char failure[1024]; /* The first, or empty. */
};

/* Returns whether every check held. */
bool simulate(struct simulation *simulation);

struct extent {
    bool exists;
    /* A loose recording may be found to stop anywhere from its promise to `accepted`. */
    bool is_loose;
    int64_t start, stop;
};

/* Frames in [from, to) come from this seed. A later piece overrides an earlier one. */
struct piece {
    int64_t from, to;
    uint64_t seed;
};

/* What the clock read when the frames up to a position were taken. */
struct stamp {
    int64_t position, epoch_ms;
    int64_t time_ns; /* That the writer gave them. */
};

struct modelled {
    struct extent extent;
    int64_t durable, recorded, accepted;
    struct piece pieces[WORLD_PIECES];
    int piece_count;
    struct lgn_writer *writer;
    uint64_t boot_id; /* Of its last run. */
    struct stamp stamp;
    bool has_frames_beyond; /* Its last writer failed, and stopped short of what it had taken. */
    bool is_harmed;         /* Something has happened that may have cost it data. */
};

/* A change whose fate a crash may decide either way, though only as a whole. */
struct doubt {
    int count;
    int64_t ids[2];
    struct extent extents[2];
};

/* Bytes left beyond a stop position, which must never be destroyed. */
struct stray {
    bool exists, is_in_place;
    int64_t id, position;
};
#define WORLD_STRAY_BYTES "leftover"

/* What has been confirmed, and not given up since. */
struct debt {
    int64_t start, end;
};

/* A copy of the directory that is being made. */
struct copying {
    bool is_steady[WORLD_RECORDINGS]; /* It has not stopped, or had stray bytes, meanwhile. */
    struct fake_disk *moments[WORLD_MOMENTS];
    int count;
    struct debt debts[WORLD_RECORDINGS];
    bool is_rewritten[WORLD_RECORDINGS]; /* Meanwhile, so either version's frames may be there. */
};

struct world {
    struct simulation *simulation;
    int depth;
    struct lgn_random random;
    struct fake_disk *fake;
    struct lgn_store_config config;
    struct lgn_store *store;
    struct lgn_store_io *io;
    struct lgn_time now;
    int64_t start_timestamp;

    struct modelled recordings[WORLD_RECORDINGS];
    struct doubt doubts[WORLD_DOUBTS];
    int doubt_count;
    bool is_unfinished[WORLD_RECORDINGS]; /* The store has steps of a change left to apply. */
    struct stray stray;
    bool has_been_full, is_losing_files;
    struct copying copying;
};

static inline int64_t world_below(struct world *world, int64_t bound)
{
    return lgn_random_below(&world->random, bound);
}

static inline bool world_has_failed(const struct world *world)
{
    return world->simulation->failure[0] != '\0';
}

/* Without syncs, or without checksums, the promises hold only for a kill. */
static inline bool world_can_lose_power(const struct world *world)
{
    return world->config.sync != LGN_SYNC_NEVER && world->config.checksum != LGN_CHECKSUM_NONE;
}

/* Returns false. */
bool world_fail(const struct world *world, const char *format, ...) LGN_PRINTF(2, 3);

struct test_stream world_stream(const struct modelled *recording, int64_t position);

/* Takes the writers' positions into the model. */
void world_note_progress(struct world *world);

/* actions.c: does one thing at random; and stops every recording. */
void world_act(struct world *world);
void world_stop_all(struct world *world);
void world_write_to_all(struct world *world);

/* mishaps.c: each has something befall a copy of the disk, and holds that to the promise. The
 * second first removes a file under the running server, whose life that ends. */
void world_try_mishap(struct world *world);
void world_lose_a_file(struct world *world);
void world_abandon_copy(struct world *world);

/* checks.c. The first compares a recovered catalog with the model, which then adopts it. */
bool world_check_catalog(struct world *world);
bool world_check_frames(struct world *world, int64_t id, int64_t start, int64_t end);
/* Returns how far the frames could be read. */
int64_t world_read_frames(struct world *world, int64_t id, int64_t start, int64_t end);
bool world_check_directory(struct world *world);
