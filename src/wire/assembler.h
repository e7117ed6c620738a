/* Joins one stream's fragments into whole messages.
 *
 * Invariant: a message is delivered only if its fragments were adjacent, from BEGIN to END.
 */
#pragma once

#include "wire/frame.h"

struct lgn_assembler {
    uint8_t *bytes;
    size_t length, capacity;
    int64_t reserved_value; /* Of the first fragment. */
    int32_t next_offset;    /* Where the next fragment must begin, or -1 between messages. */
};

/* Takes room for the longest message now, so adding never allocates. Unused pages cost nothing. */
int lgn_assembler_init(struct lgn_assembler *assembler, size_t max_message_length);
void lgn_assembler_free(struct lgn_assembler *assembler);

/* Takes a data frame of `length` bytes that is not a whole message. Returns true when it completes
 * one, which is then in `bytes` and `length` until the next call. */
bool lgn_assembler_add(struct lgn_assembler *assembler, const struct lgn_frame *frame,
                       int32_t length);

/* Whether it holds the beginning of a message. A zeroed one does not. */
bool lgn_assembler_is_midway(const struct lgn_assembler *assembler);

/* Forgets that beginning, where what comes next is missing. */
void lgn_assembler_drop(struct lgn_assembler *assembler);

/* Takes back the frame that has just completed a message, so that it can be added again. */
void lgn_assembler_undo(struct lgn_assembler *assembler, const struct lgn_frame *frame,
                        int32_t length);
