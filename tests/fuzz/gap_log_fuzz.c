/* The gap log. If the first byte is odd, the records' CRCs are put right, so that the input reaches
 * the code behind them. */
#include "fuzz/archive_image.h"
#include "store/format/checksum.h"
#include "store/gap_search.h"
#include "store/gaps/log.h"
#include "wire/gap_text.h"

enum { INPUT_MAX = 8192 };

static void check_gap(void *context, const struct lgn_gap *gap)
{
    char text[LGN_GAP_WORDS_MAX];
    fuzz_check(*lgn_gap_words(gap, text));
    fuzz_check(gap->to_position < 0 || gap->from_position < gap->to_position);
    fuzz_check(gap->until_epoch_ms < 0 || gap->since_epoch_ms <= gap->until_epoch_ms);
}

void fuzz_one(struct lgn_span input)
{
    if (input.length == 0 || input.length > INPUT_MAX)
        return;
    uint8_t bytes[INPUT_MAX];
    const size_t length = input.length - 1;
    memcpy(bytes, input.bytes + 1, length);
    for (size_t at = 0; input.bytes[0] & 1 && at + LGN_GAP_RECORD <= length; at += LGN_GAP_RECORD)
        lgn_record_stamp(bytes + at, LGN_GAP_RECORD);
    struct fake_disk *fake = archive_image();
    archive_image_write(fake, LGN_GAP_LOG_NAME, 0, (struct lgn_span){(char *)bytes, length}, true);

    struct lgn_store *store = NULL;
    fuzz_check(lgn_store_open(&store, &(struct lgn_store_config){.disk = &fake->disk}) == 0);
    const int rc = lgn_store_load(store, (struct lgn_time){.epoch_ns = LGN_SECOND});
    fuzz_check(rc == 0 || rc == -EPROTO);
    struct lgn_gap_search search = {0};
    while (rc == 0 && !lgn_store_search_gaps(store, &search, 3))
        continue;
    fuzz_check(lgn_gap_finder_conclude(&search.finder) == 0);
    lgn_gap_finder_each(&search.finder, LGN_GAP_OPTIONS(), check_gap, NULL);
    lgn_gap_finder_free(&search.finder);
    lgn_store_close(store);

    /* Whatever it was, a start leaves a sound log. */
    struct lgn_gap_log log = {.disk = &fake->disk};
    struct lgn_gap_history history = {0};
    fuzz_check(lgn_gap_log_read(&log, &history, -1) == rc);
    fuzz_check(!log.is_damaged);
    lgn_gap_history_free(&history);
    fake_disk_free(fake);
}

void fuzz_seeds(void)
{
    struct fake_disk *fake = fake_disk_new(1);
    struct lgn_gap_log log = {.disk = &fake->disk, .syncs = true};
    struct lgn_gap_records records = {0};
    for (int kind = LGN_EVENT_BEGAN; kind <= LGN_EVENT_LOST; kind++)
        lgn_gap_records_add(
            &records, &(struct lgn_gap_event){kind, LGN_ENDED_CRASH, .epoch_ms = kind,
                                              .position = 64, .other = 128,
                                              .channel = lgn_span_of(kind > 4 ? "aeron:ipc" : "")});
    fuzz_check(lgn_gap_log_replace(&log, &records) == 0);
    uint8_t seed[INPUT_MAX] = {1};
    const int64_t length = lgn_file_read(&log.file, seed + 1, log.count * LGN_GAP_RECORD, 0);
    fuzz_seed(seed, 1 + length);
    lgn_gap_log_close(&log);
    fake_disk_free(fake);
}
