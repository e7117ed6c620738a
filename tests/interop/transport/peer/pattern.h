/* Messages that show any damage: each byte follows from the header. Pattern.java is the twin. */
#ifndef LONGERON_TESTS_PATTERN_H
#define LONGERON_TESTS_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct pattern_header {
    int32_t writer, length;
    int64_t sequence;
    int64_t stamps[2]; /* Sent as zero and never checked, so drivers may put timestamps here. */
};

static inline size_t pattern_length(int64_t sequence, int64_t min, int64_t max)
{
    return (size_t)(min + sequence * 7919 % (max - min + 1));
}

static inline uint8_t pattern_byte(size_t index, const struct pattern_header *header)
{
    return (uint8_t)(index + (index >> 8) + (size_t)header->writer * 101 +
                     (size_t)header->sequence * 31);
}

static inline void pattern_write(uint8_t *message, size_t length, int32_t writer, int64_t sequence)
{
    const struct pattern_header header = {writer, (int32_t)length, sequence, {0, 0}};
    memcpy(message, &header, sizeof header);
    for (size_t i = sizeof header; i < length; i++)
        message[i] = pattern_byte(i, &header);
}

/* Returns false if the message is damaged. */
static inline bool pattern_read(const uint8_t *message, size_t length,
                                struct pattern_header *header)
{
    if (length < sizeof *header)
        return false;
    memcpy(header, message, sizeof *header);
    for (size_t i = sizeof *header; i < length; i++) {
        if (message[i] != pattern_byte(i, header))
            return false;
    }
    return (size_t)header->length == length;
}

#endif
