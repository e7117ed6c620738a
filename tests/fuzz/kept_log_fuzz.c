/* Kept logs: their metadata, their marks, and the frames that a rescue takes from them. An input is
 * the metadata page and then the bytes on either side of the first term's end. */
#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <unistd.h>

#include "archive/rescue/scan.h"
#include "archive/rescue/target.h"

enum { TERM = LGN_TERM_LENGTH_MIN, BYTES = 2048, FIRST = TERM - BYTES / 2, FRAME = 128 };

/* The writer must take all that it is given, or a rescue would never end. */
static void check_frames(struct lgn_rescue_scan *scan)
{
    const struct lgn_terms terms = scan->log->terms;
    int64_t position = scan->from;
    while (position < scan->end) {
        const struct lgn_frame *frame = NULL;
        const int32_t limit = lgn_rescue_scan_frames(scan, position, &frame);
        fuzz_check(limit > 0 && limit <= terms.length - lgn_term_offset(terms, position));
        fuzz_check(frame->length >= LGN_FRAME_HEADER && frame->length <= limit);
        fuzz_check(frame->term_id == lgn_term_id(terms, position) &&
                   frame->term_offset == lgn_term_offset(terms, position));
        position += lgn_frame_extent(frame->length);
    }
    fuzz_check(position == scan->end && scan->lost_to >= scan->end);
    fuzz_check(scan->resume_position == -1 || scan->resume_position > scan->end);
}

void fuzz_one(struct lgn_span input)
{
    char path[PATH_MAX];
    if (input.length < LGN_LOG_META_LENGTH || input.length > LGN_LOG_META_LENGTH + TERM)
        return;
    fuzz_check(lgn_path_join(path, fuzz_directory(), "log") == 0);
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    fuzz_check(pwrite(fd, input.bytes, LGN_LOG_META_LENGTH, (off_t)LGN_PARTITIONS * TERM) > 0);
    fuzz_check(pwrite(fd, input.bytes + LGN_LOG_META_LENGTH, input.length - LGN_LOG_META_LENGTH,
                      FIRST) >= 0);
    close(fd);

    struct lgn_kept_log log;
    fuzz_check(lgn_kept_log_open(&log, path) == 0);
    const struct lgn_log_mark *mark = lgn_log_mark_at(&log.meta, 0);
    if (lgn_kept_log_check(&log) == 0 && lgn_mark_check(mark, &log) == 0 &&
        mark->read_position >= log.cleaned) {
        struct lgn_rescue_scan scan;
        fuzz_check(lgn_rescue_scan_make(&scan, &log, mark->read_position,
                                        mark->flags & LGN_LOG_MARK_CLOSED) == 0);
        check_frames(&scan);
        lgn_rescue_scan_close(&scan);
    }
    lgn_kept_log_close(&log);
}

void fuzz_seeds(void)
{
    static const uint8_t flags[] = {LGN_FRAME_WHOLE, LGN_FRAME_BEGIN, 0, LGN_FRAME_END};
    static struct {
        struct lgn_log_meta meta;
        struct lgn_frame frames[BYTES / LGN_FRAME_HEADER];
    } seed = {.meta = {.tails = {TERM, (INT64_C(1) << 32) + BYTES / 2},
                       .active_term_count = 1,
                       .end_of_stream_position = INT64_MAX,
                       .mtu = FRAME,
                       .term_length = TERM,
                       .page_size = LGN_PAGE_SIZE_MIN,
                       .receiver_window = BYTES}};
    struct lgn_log_mark *mark = lgn_log_mark_at(&seed.meta, 0);
    mark->flags = LGN_LOG_MARK_CLOSED;
    mark->read_position = FIRST;
    memcpy(mark->channel, "aeron:ipc", sizeof "aeron:ipc");
    for (int32_t at = 0; at < BYTES; at += FRAME)
        seed.frames[at / LGN_FRAME_HEADER] =
            (struct lgn_frame){.length = at == 3 * FRAME ? -FRAME : FRAME,
                               .flags = flags[at / FRAME % 4],
                               .type = LGN_FRAME_DATA,
                               .term_offset = (FIRST + at) % TERM,
                               .term_id = (FIRST + at) / TERM};
    for (seed.meta.type = 0; seed.meta.type <= LGN_LOG_TYPE_IMAGE; seed.meta.type++)
        fuzz_seed(&seed, sizeof seed);
}
