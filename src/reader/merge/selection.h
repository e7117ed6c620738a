/* Which recordings, and which range of time, a reader has asked for. Pure: no I/O. */
#pragma once

#include "base/map.h"
#include "wire/uri.h"
#include <longeron/reader.h>

struct lgn_selection {
    struct lgn_reader_options options; /* With arrays and text of its own. The ids rise. */
    bool is_uri;                       /* The channel is one. */
    struct lgn_uri uri;
};

/* Copies and checks a caller's options. Free it whatever the result. */
int lgn_selection_init(struct lgn_selection *selection, const struct lgn_reader_options *options);
void lgn_selection_free(struct lgn_selection *selection);

bool lgn_selection_has_stream(const struct lgn_selection *selection, int32_t stream_id);
bool lgn_selection_has_recording(const struct lgn_selection *selection,
                                 const struct lgn_recording_info *info);

/* For a gap that names no recording. */
bool lgn_selection_has_outage(const struct lgn_selection *selection, const struct lgn_gap *gap);

/* The stream to ask a catalog for: the only one that is named, or 0 for all. */
static inline int32_t lgn_selection_stream(const struct lgn_selection *selection)
{
    return selection->options.stream_count == 1 ? selection->options.stream_ids[0] : 0;
}

static inline bool lgn_selection_has_range(const struct lgn_selection *selection)
{
    return selection->options.since_epoch_ns || selection->options.until_epoch_ns;
}

/* The range in whole milliseconds, which is no narrower. 0 is no bound. */
int64_t lgn_selection_since_ms(const struct lgn_selection *selection);
int64_t lgn_selection_until_ms(const struct lgn_selection *selection);

/* Fails with -ENOTSUP if what is asked for needs times, which this recording lacks. */
int lgn_selection_allows_no_times(const struct lgn_selection *selection, int64_t recording_id);
