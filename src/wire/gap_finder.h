/* Works out an archive's gaps from its recordings and what is on record of each. Pure: no I/O.
 *
 * Recordings are shown to it twice, in order of id: to notice the sessions that may have gaps, and
 * then to take theirs. So its memory grows with those, and not with the catalog.
 * Thread: any one at a time.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "base/span.h"
#include "wire/ending.h"
#include <longeron/archive.h>

/* What the events say of a recording. Zero is that of one that stock made. */
struct lgn_recording_facts {
    int64_t began, origin;            /* If `has_begun`. The second may be -1. */
    int64_t ended, lost_to, ended_ms; /* If it has an `ending`. */
    enum lgn_ending ending;
    bool has_begun;
    bool owes_ending; /* It has been written to since `ended`, by a version that notes endings. */
    bool was_continued;
};

struct lgn_recording_summary {
    int64_t id, start, stop; /* The stop is -1 while it is active. */
    int64_t start_ms, stop_ms;
    int32_t stream_id, session_id, initial_term_id, term_length, segment_length;
    bool is_purged;
    bool is_interrupted; /* A crash left it active, and `stop` is where its data ends. */
    struct lgn_span channel;
    struct lgn_recording_facts facts;

    /* The finder's own. */
    int64_t earlier_stop_ms; /* Of the stream's recording before it, or -1. */
};

/* Zero is an empty one. */
struct lgn_gap_finder {
    bool takes_all; /* For recordings that can be shown only once. */
    bool has_failed;
    struct lgn_map sessions, starts, streams; /* What has been noticed. */
    struct lgn_list recordings;               /* struct lgn_recording_summary. */
    struct lgn_list gaps;                     /* struct lgn_gap, in order once it is concluded. */
};

void lgn_gap_finder_free(struct lgn_gap_finder *finder);

/* Whether a gap may lie next to the recording, going by it alone. */
bool lgn_recording_summary_is_suspect(const struct lgn_recording_summary *recording);

/* A want of memory in these three shows when the finder is concluded. The last two copy. */
void lgn_gap_finder_notice(struct lgn_gap_finder *finder,
                           const struct lgn_recording_summary *recording);
void lgn_gap_finder_take(struct lgn_gap_finder *finder,
                         const struct lgn_recording_summary *recording);
void lgn_gap_finder_add(struct lgn_gap_finder *finder, struct lgn_gap gap, struct lgn_span channel);

/* Whether a change to this recording could alter what the finder has found. */
bool lgn_gap_finder_concerns(const struct lgn_gap_finder *finder,
                             const struct lgn_recording_summary *recording);

int lgn_gap_finder_conclude(struct lgn_gap_finder *finder);

/* Passes on the gaps that the options select, and returns how many. */
int lgn_gap_finder_each(const struct lgn_gap_finder *finder, const struct lgn_gap_options *options,
                        lgn_gap_handler *handler, void *context);

/* Copies a caller's options, and checks them. */
int lgn_gap_options_take(struct lgn_gap_options *options, const struct lgn_gap_options *given);

bool lgn_gap_is_selected(const struct lgn_gap *gap, const struct lgn_gap_options *options);

/* Oldest first. It does not read the channel. */
int lgn_gap_compare(const struct lgn_gap *a, const struct lgn_gap *b);
