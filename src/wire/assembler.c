#include "wire/assembler.h"

#include <stdlib.h>

#include "base/error.h"

enum { BETWEEN_MESSAGES = -1 };

int lgn_assembler_init(struct lgn_assembler *assembler, size_t max_message_length)
{
    *assembler = (struct lgn_assembler){.bytes = malloc(max_message_length),
                                        .capacity = max_message_length,
                                        .next_offset = BETWEEN_MESSAGES};
    return assembler->bytes ? 0 : lgn_fail_no_memory();
}

void lgn_assembler_free(struct lgn_assembler *assembler)
{
    free(assembler->bytes);
    assembler->bytes = NULL;
}

bool lgn_assembler_add(struct lgn_assembler *assembler, const struct lgn_frame *frame,
                       int32_t length)
{
    const size_t payload_length = (size_t)length - LGN_FRAME_HEADER;
    const bool begins = frame->flags & LGN_FRAME_BEGIN;
    if (begins) {
        assembler->length = 0;
        assembler->reserved_value = frame->reserved_value;
    }
    const bool continues =
        assembler->next_offset != BETWEEN_MESSAGES && frame->term_offset == assembler->next_offset;
    assembler->next_offset = BETWEEN_MESSAGES;
    if (!(begins || continues) || payload_length > assembler->capacity - assembler->length)
        return false;

    memcpy(assembler->bytes + assembler->length, frame + 1, payload_length);
    assembler->length += payload_length;
    if (frame->flags & LGN_FRAME_END)
        return true;
    assembler->next_offset = (int32_t)((int64_t)frame->term_offset + lgn_frame_extent(length));
    return false;
}

bool lgn_assembler_is_midway(const struct lgn_assembler *assembler)
{
    return assembler->bytes && assembler->next_offset != BETWEEN_MESSAGES;
}

void lgn_assembler_drop(struct lgn_assembler *assembler)
{
    assembler->next_offset = BETWEEN_MESSAGES;
}

void lgn_assembler_undo(struct lgn_assembler *assembler, const struct lgn_frame *frame,
                        int32_t length)
{
    assembler->length -= (size_t)length - LGN_FRAME_HEADER;
    assembler->next_offset = frame->term_offset;
}
