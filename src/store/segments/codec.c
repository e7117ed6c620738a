#include "store/segments/codec.h"

#include <errno.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

/* An encoding's first byte. Stored: the values never change. */
enum method { METHOD_STORED = 0, METHOD_ZSTD = 1 };

struct lgn_codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
};

struct lgn_codec *lgn_codec_new(void)
{
    return calloc(1, sizeof(struct lgn_codec));
}

void lgn_codec_free(struct lgn_codec *codec)
{
    if (!codec)
        return;
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    free(codec);
}

static int64_t result_of(size_t result)
{
    if (!ZSTD_isError(result))
        return (int64_t)result;
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
}

int32_t lgn_chunk_encode(struct lgn_codec *codec, struct lgn_chunk_place place, const void *plain,
                         int32_t length, void *encoded)
{
    (void)place;
    uint8_t *out = encoded;
    if (!codec->compressor && !(codec->compressor = ZSTD_createCCtx()))
        return -ENOMEM;
    const int64_t size = result_of(
        ZSTD_compressCCtx(codec->compressor, out + 1, (size_t)length, plain, (size_t)length, 1));
    if (size == -ENOMEM)
        return -ENOMEM;
    out[0] = size < 0 ? METHOD_STORED : METHOD_ZSTD;
    if (size < 0)
        memcpy(out + 1, plain, (size_t)length);
    return 1 + (size < 0 ? length : (int32_t)size);
}

int lgn_chunk_decode(struct lgn_codec *codec, struct lgn_chunk_place place, const void *encoded,
                     int32_t encoded_length, void *plain, int32_t length)
{
    (void)place;
    const uint8_t *in = encoded;
    if (encoded_length == length + 1 && in[0] == METHOD_STORED) {
        memcpy(plain, in + 1, (size_t)length);
        return 0;
    }
    if (encoded_length < 1 || in[0] != METHOD_ZSTD)
        return -EBADMSG;
    if (!codec->decompressor && !(codec->decompressor = ZSTD_createDCtx()))
        return -ENOMEM;
    const int64_t size = result_of(ZSTD_decompressDCtx(codec->decompressor, plain, (size_t)length,
                                                       in + 1, (size_t)encoded_length - 1));
    if (size < 0)
        return (int)size;
    return size == length ? 0 : -EBADMSG;
}

int64_t lgn_compress_bound(int64_t length)
{
    return (int64_t)ZSTD_compressBound((size_t)length);
}

int64_t lgn_compress(void *compressed, int64_t capacity, const void *bytes, int64_t length)
{
    return result_of(ZSTD_compress(compressed, (size_t)capacity, bytes, (size_t)length, 1));
}

int64_t lgn_decompress(void *bytes, int64_t capacity, const void *compressed, int64_t length)
{
    return result_of(ZSTD_decompress(bytes, (size_t)capacity, compressed, (size_t)length));
}

int64_t lgn_compress_records(void *compressed, int64_t capacity, const void *records, int64_t count,
                             int32_t size)
{
    return lgn_compress(compressed, capacity, records, count * size);
}

int lgn_decompress_records(void *records, int64_t count, int32_t size, const void *compressed,
                           int64_t length)
{
    const int64_t got = lgn_decompress(records, count * size, compressed, length);
    if (got < 0)
        return (int)got;
    return got == count * size ? 0 : -EBADMSG;
}
