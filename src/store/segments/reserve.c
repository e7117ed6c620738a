#include "store/segments/reserve.h"

#define STEP_MIN (16 * LGN_KIB)

void lgn_reserve_fill(struct lgn_disk *disk, int32_t segment_length)
{
    const int64_t wanted = (int64_t)segment_length + segment_length / 16 + 2 * STEP_MIN;
    struct lgn_file file;
    const int rc =
        lgn_file_open(&file, disk, LGN_RESERVE_NAME, LGN_DISK_CREATE | LGN_DISK_IN_PLACE);
    int64_t length = rc < 0 ? rc : lgn_file_length(&file);
    for (int64_t step = wanted; length >= 0 && length < wanted && step >= STEP_MIN;) {
        const int64_t count = lgn_min(step, wanted - length);
        if (lgn_file_allocate(&file, length, count) >= 0)
            length += count;
        else
            step /= 2;
    }
    lgn_file_close(&file);
}

bool lgn_reserve_draw(struct lgn_disk *disk, int64_t length)
{
    struct lgn_file file;
    const int rc = lgn_file_open(&file, disk, LGN_RESERVE_NAME, LGN_DISK_WRITABLE);
    const int64_t held = rc < 0 ? rc : lgn_file_length(&file);
    const bool has_drawn =
        held > 0 && lgn_file_resize(&file, lgn_max(held - length - STEP_MIN, 0)) >= 0;
    lgn_file_close(&file);
    return has_drawn;
}
