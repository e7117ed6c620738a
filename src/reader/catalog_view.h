/* What an archive holds, asked of a running one or read from its files. All of it blocks. */
#pragma once

#include "base/list.h"
#include "store/store.h"
#include <longeron/archive.h>

/* One block that holds its strings too, so free() frees it. */
struct lgn_listed_recording {
    struct lgn_recording_info info;
    int64_t end;            /* The stop position, or how far an active recording has got. */
    bool interrupted;       /* A crash left it active. Its stop position is where its data ends. */
    bool is_purged;         /* Only a listing that asks for those has any. */
    int64_t catalog_offset; /* From a listing of files, for lgn_catalog_view_find_at(). */
};

/* An archive's session or its files: one of the two. */
struct lgn_catalog_view {
    struct lgn_archive *archive;
    struct lgn_store *store;
    const char *directory; /* The store's. */
    bool has_server;       /* Whether one was alive in the directory at the last look. */
};

/* No server need run there. Close it whatever the result. A session's view needs no opening. */
int lgn_catalog_view_open(struct lgn_catalog_view *catalog, const char *directory);
void lgn_catalog_view_close(struct lgn_catalog_view *catalog);

/* Looks again whether a server is alive in the directory. */
void lgn_catalog_view_look_for_server(struct lgn_catalog_view *catalog);

/* In a directory, lgn_store_find() then gives this recording's entry, until the next call. Asking
 * for the same one again is quick, and gives it as it is now. */
int lgn_catalog_view_find(const struct lgn_catalog_view *catalog, int64_t id,
                          struct lgn_listed_recording **recording);

/* The same, and as quick for one of many. `offset` is from its listing, or 0. */
int lgn_catalog_view_find_at(const struct lgn_catalog_view *catalog, int64_t id, int64_t offset,
                             struct lgn_listed_recording **recording);

/* As lgn_store_run_at(), for the recording that was found last. */
int lgn_catalog_view_run_at(const struct lgn_catalog_view *catalog, int64_t id, int64_t position,
                            uint64_t *run);

/* As lgn_store_seek_last(), likewise. A stock server fails it with -ENOTSUP. */
int64_t lgn_catalog_view_seek_last(const struct lgn_catalog_view *catalog, int64_t id,
                                   int64_t before, int64_t count);

/* The sum of the steps that the archive's clock has made by now. A server is asked about the
 * recording `id`, which may be any. */
int lgn_catalog_view_clock_shift(const struct lgn_catalog_view *catalog, int64_t id,
                                 int64_t *shift_ns);

/* If so, what is being recorded gets times. */
bool lgn_catalog_view_is_served_by_longeron(const struct lgn_catalog_view *catalog);

/* The recording lasts for the call. A failure ends the listing. */
typedef int lgn_recording_visitor(void *context, const struct lgn_listed_recording *recording);

/* Visits those of one stream, or for 0 of all, in memory that does not grow with their number. The
 * visitor may take its time, and may use the archive. */
int lgn_catalog_view_each(const struct lgn_catalog_view *catalog, int32_t stream_id,
                          lgn_recording_visitor *visit, void *context);

struct lgn_catalog_listing {
    int32_t stream_id;                               /* Or 0 for all. */
    bool (*wants)(void *context, int32_t stream_id); /* Or NULL for all. */
    bool has_purged;                                 /* Those that the archive remembers. */
    int64_t from_id;                                 /* Those below it may be left out. */
    lgn_recording_visitor *visit;
    void *context;
};

/* The same with more choice, but damage may end it half way. */
int lgn_catalog_view_each_of(const struct lgn_catalog_view *catalog,
                             const struct lgn_catalog_listing *listing);

/* Returns 1 if the recording that was found last is known to have lost its first segments. */
int lgn_catalog_view_is_trimmed(const struct lgn_catalog_view *catalog, int64_t id);

/* As lgn_archive_list_gaps(). */
int lgn_catalog_view_gaps(const struct lgn_catalog_view *catalog,
                          const struct lgn_gap_options *options, lgn_gap_handler *handler,
                          void *context);

/* The same into a list of struct lgn_gap, for a caller that takes its time over them. Free it with
 * lgn_list_free_all() whatever the result. */
int lgn_catalog_view_gather_gaps(const struct lgn_catalog_view *catalog,
                                 const struct lgn_gap_options *options, struct lgn_list *gaps);

/* Fails with -ERANGE unless a frame of the recording could begin or end at `position`. */
int lgn_check_recorded_position(const struct lgn_listed_recording *recording, int64_t position);
