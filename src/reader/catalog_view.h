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

/* The same for the streams that `wants` accepts, but damage may end it half way. */
int lgn_catalog_view_each_of(const struct lgn_catalog_view *catalog, int32_t stream_id,
                             bool (*wants)(void *context, int32_t stream_id),
                             lgn_recording_visitor *visit, void *context);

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
