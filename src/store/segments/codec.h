/* Compresses one chunk of a segment, by itself. It does no I/O.
 *
 * Invariant: any bytes at all come back exactly. Being frames only makes them smaller.
 * Thread: one at a time for each codec.
 */
#pragma once

#include "store/entry.h"

/* Chunks begin at multiples of this in their segment, and so may begin or end inside a frame. */
enum { LGN_CHUNK_LENGTH = 256 * 1024, LGN_CHUNK_ENCODED_MAX = LGN_CHUNK_LENGTH + 64 };

/* Where a chunk lies, which says what its frames' headers should hold. */
struct lgn_chunk_place {
    int64_t position; /* Of its first byte. A multiple of 32, as is its length. */
    int32_t term_length, initial_term_id;
};

/* Working memory. Each half is allocated when it is first used. */
struct lgn_codec;

/* NULL if memory ran out. */
struct lgn_codec *lgn_codec_new(void);
void lgn_codec_free(struct lgn_codec *codec);

/* `encoded` has room for LGN_CHUNK_ENCODED_MAX bytes. Returns how many it took, or -ENOMEM. */
int32_t lgn_chunk_encode(struct lgn_codec *codec, struct lgn_chunk_place place, const void *plain,
                         int32_t length, void *encoded);

/* Fails with -ENOMEM, or with -EBADMSG unless they are the encoding of exactly `length` bytes. It
 * sets no message, is safe on any input, and has no checksum: the caller's covers `encoded`. */
int lgn_chunk_decode(struct lgn_codec *codec, struct lgn_chunk_place place, const void *encoded,
                     int32_t encoded_length, void *plain, int32_t length);

/* Plain zstd, for what is not frames. Each returns the length, or -ENOMEM or -EBADMSG. */
int64_t lgn_compress_bound(int64_t length);
int64_t lgn_compress(void *compressed, int64_t capacity, const void *bytes, int64_t length);
int64_t lgn_decompress(void *bytes, int64_t capacity, const void *compressed, int64_t length);

/* The same for an array of records, such as an index's blocks, whose fields resemble those of the
 * record before. The compressed length is at most lgn_compress_bound() of theirs. */
int64_t lgn_compress_records(void *compressed, int64_t capacity, const void *records, int64_t count,
                             int32_t size);
int lgn_decompress_records(void *records, int64_t count, int32_t size, const void *compressed,
                           int64_t length);
