/* A made-up stream, in which a seed fixes every frame, so that any byte read back can be checked.
 */
#pragma once

#include "store/entry.h"

struct test_stream {
    uint64_t seed;
    int32_t max_payload;
    struct lgn_catalog_entry entry; /* For its terms and its session and stream ids. */
    bool is_sparse;     /* Padding often fills the rest of a term, so that few bytes go far. */
    bool is_fragmented; /* Every message is then four frames of 256 bytes. */
    int32_t cut_odds;   /* One of this many is then a whole message or padding instead, or none. */
};

/* An entry for a stream of 64 KiB terms, two to a segment. */
struct lgn_catalog_entry test_stream_entry(int64_t start_position);

/* The header of the frame that starts at `position`. Now and then it is padding. */
struct lgn_frame test_stream_header(const struct test_stream *stream, int64_t position);

/* The position after `count` frames. */
int64_t test_stream_skip(const struct test_stream *stream, int64_t position, int count);

/* Writes the frames from `position` to `end`, in one term, as a publisher would. Padding's body
 * starts with rubbish, which must not be stored. */
void test_stream_fill(const struct test_stream *stream, int64_t position, int64_t end,
                      struct lgn_frame *log);

/* Whether `frame` is the one that starts at `position`, in all but its session id. */
bool test_stream_matches(const struct test_stream *stream, int64_t position,
                         const struct lgn_frame *frame);
