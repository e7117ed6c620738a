/* CRC-32C and CRC-32, as Aeron uses them. ISA-L is fastest on long runs, but on short ones the
 * processor's own instruction, inlined, is about five times as fast. */
#pragma once

#include "store/entry.h"

enum { LGN_CRC_SHORT = 256 };

uint32_t lgn_crc32c(const void *bytes, size_t length);

/* 0 for LGN_CHECKSUM_NONE. */
uint32_t lgn_checksum_of(enum lgn_checksum kind, const void *bytes, size_t length);

/* CRC-32C of a multiple of 32 bytes. */
static inline uint32_t lgn_crc32c_aligned(const void *bytes, size_t length)
{
#if defined(__x86_64__)
    if (length <= LGN_CRC_SHORT && __builtin_cpu_supports("sse4.2")) {
        uint64_t crc = UINT32_MAX;
        for (const char *at = bytes, *end = at + length; at < end; at += 32)
            __asm__("crc32q %1, %0; crc32q %2, %0; crc32q %3, %0; crc32q %4, %0"
                    : "+&r"(crc)
                    : "rm"(lgn_get_i64(at)), "rm"(lgn_get_i64(at + 8)), "rm"(lgn_get_i64(at + 16)),
                      "rm"(lgn_get_i64(at + 24)));
        return ~(uint32_t)crc;
    }
#endif
    return lgn_crc32c(bytes, length);
}

/* What a data frame stores in place of its session id. It covers the alignment bytes too. */
static inline int32_t lgn_frame_checksum(enum lgn_checksum kind, const struct lgn_frame *frame,
                                         int32_t extent)
{
    const size_t length = (size_t)extent - LGN_FRAME_HEADER;
    return (int32_t)(kind == LGN_CHECKSUM_CRC32C ? lgn_crc32c_aligned(frame + 1, length)
                                                 : lgn_checksum_of(kind, frame + 1, length));
}

/* Each record of our own formats starts with the CRC-32C of the rest of it. */
static inline void lgn_record_stamp(void *record, size_t size)
{
    lgn_put_i32(record, (int32_t)lgn_crc32c((const char *)record + 4, size - 4));
}

static inline bool lgn_record_is_intact(const void *record, size_t size)
{
    return lgn_get_i32(record) == (int32_t)lgn_crc32c((const char *)record + 4, size - 4);
}
