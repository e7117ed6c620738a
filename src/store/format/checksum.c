#include "store/format/checksum.h"

#include <isa-l/crc.h>

/* ISA-L's AVX-512 code leaves the upper halves of the vector registers in use, which slows the SSE
 * code that follows it on many processors. */
static void release_vector_registers(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
#endif
}

uint32_t lgn_crc32c(const void *bytes, size_t length)
{
    const uint32_t crc = ~crc32_iscsi((unsigned char *)bytes, (int)length, UINT32_MAX);
    release_vector_registers();
    return crc;
}

uint32_t lgn_checksum_of(enum lgn_checksum kind, const void *bytes, size_t length)
{
    if (kind != LGN_CHECKSUM_CRC32)
        return kind == LGN_CHECKSUM_CRC32C ? lgn_crc32c(bytes, length) : 0;
    const uint32_t crc = crc32_gzip_refl(0, bytes, length);
    release_vector_registers();
    return crc;
}
