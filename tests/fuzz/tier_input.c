#include "fuzz/tier_input.h"

#include <glob.h>
#include <limits.h>

#include "base/text.h"
#include "store/format/checksum.h"
#include "store/segments/compressed.h"

enum { TABLE_HEADER = 1064, TABLE_COUNTS = 32 };

void tier_input_stamp_compressed(uint8_t *bytes, int64_t length)
{
    struct lgn_compressed_head head;
    struct lgn_compressed_part part;
    if (length < (int64_t)sizeof head)
        return;
    memcpy(&head, bytes, sizeof head);
    const int64_t room = (length - sizeof head) / sizeof part;
    const bool is_countable =
        (uint64_t)head.data_end <= LGN_GIB && (uint64_t)head.block_count <= LGN_GIB;
    const int64_t count = is_countable ? lgn_min(lgn_compressed_parts(&head), room) : 0;
    for (int64_t i = 0; i < count; i++) {
        uint8_t *at = bytes + sizeof head + i * sizeof part;
        memcpy(&part, at, sizeof part);
        if (part.offset >= 0 && part.length >= 0 && part.offset <= length - part.length)
            part.crc = lgn_crc32c(bytes + part.offset, part.length);
        memcpy(at, &part, sizeof part);
    }
    head.table_crc = lgn_crc32c(bytes + sizeof head, count * sizeof part);
    lgn_record_stamp(&head, sizeof head);
    memcpy(bytes, &head, sizeof head);
}

void tier_input_stamp_table(uint8_t *bytes, int64_t length)
{
    uint32_t counts[2];
    if (length < TABLE_HEADER)
        return;
    memcpy(counts, bytes + TABLE_COUNTS, sizeof counts);
    const int64_t extents = ((int64_t)counts[0] + counts[1]) * sizeof(struct lgn_extent);
    lgn_record_stamp(bytes, lgn_min(TABLE_HEADER + extents, length));
}

void tier_input_each_released(const char *pattern,
                              void (*take)(const char *path, struct lgn_span bytes))
{
    static char path[PATH_MAX], bytes[16384];
    glob_t found;
    lgn_format(path, sizeof path, "%s/tier-1/%s", RELEASED_DIR, pattern);
    fuzz_check(glob(path, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rb");
        fuzz_check(file);
        take(found.gl_pathv[i], (struct lgn_span){bytes, fread(bytes, 1, sizeof bytes, file)});
        fuzz_check(feof(file) && fclose(file) == 0);
    }
    globfree(&found);
}
