/* The segments that a writer has open, and the space ahead of it. */
#pragma once

#include "store/write/state.h"

/* Whether there is a file for the accepted position. */
static inline bool lgn_writer_has_segment(const struct lgn_writer *writer)
{
    return lgn_segment_is_open(&writer->segments.current) &&
           writer->progress.accepted < writer->segments.current.base + writer->entry.segment_length;
}

/* Closes, opens and allocates what is due. */
void lgn_writer_step_segments(struct lgn_writer *writer);

/* Nothing may be in flight. */
void lgn_writer_close_segments(struct lgn_writer *writer);
