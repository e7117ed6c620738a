/* The gap events that a follower takes from its source, into a real store. The first byte picks the
 * recording that they come with, and whether older outages are kept. */
#include "fuzz/archive_image.h"
#include "store/copying.h"
#include "store/gap_search.h"
#include "wire/gap_text.h"

enum { INPUT_MAX = 8192, IDS = 5 };

static void check_gap(void *context, const struct lgn_gap *gap)
{
    char text[LGN_GAP_WORDS_MAX];
    fuzz_check(*lgn_gap_words(gap, text));
    fuzz_check(gap->to_position < 0 || gap->from_position < gap->to_position);
    fuzz_check(gap->until_epoch_ms < 0 || gap->since_epoch_ms <= gap->until_epoch_ms);
}

static void check_gaps(const struct lgn_store *store)
{
    struct lgn_gap_search search = {0};
    while (!lgn_store_search_gaps(store, &search, 3))
        continue;
    fuzz_check(lgn_gap_finder_conclude(&search.finder) == 0);
    lgn_gap_finder_each(&search.finder, LGN_GAP_OPTIONS(), check_gap, NULL);
    lgn_gap_finder_free(&search.finder);
}

/* A follower can be a source in its turn, and what it gives then must be taken too. */
static void check_giving(const struct lgn_store *store, int64_t id)
{
    struct lgn_gap_records records = {0};
    lgn_store_give_events(store, id, 0, &records);
    lgn_store_give_outages(store, &records);
    fuzz_check(lgn_gap_records_each(lgn_gap_records_bytes(&records), NULL, NULL));
    lgn_gap_records_free(&records);
}

void fuzz_one(struct lgn_span input)
{
    if (input.length == 0 || input.length > INPUT_MAX)
        return;
    const struct lgn_span events = {input.bytes + 1, input.length - 1};
    if (!lgn_gap_records_each(events, NULL, NULL))
        return;
    const int64_t id = (uint8_t)input.bytes[0] / 2 % IDS;
    struct fake_disk *fake = archive_image();
    struct lgn_store *store = NULL;
    fuzz_check(lgn_store_open(&store, &(struct lgn_store_config){.disk = &fake->disk}) == 0);
    fuzz_check(lgn_store_load(store, (struct lgn_time){.epoch_ns = LGN_SECOND}) == 0);
    /* The second time, it has them already. */
    for (int times = 0; times < 2; times++) {
        (void)lgn_store_explains_cut(store, id, events, 0);
        lgn_store_take_events(store, id, events, 0);
        fuzz_check(lgn_store_take_outages(store, events, input.bytes[0] & 1) == 0);
        check_gaps(store);
        check_giving(store, id);
    }
    lgn_store_close(store);

    /* Whatever they were, the log that they went into is sound. */
    struct lgn_gap_log log = {.disk = &fake->disk};
    struct lgn_gap_history history = {0};
    fuzz_check(lgn_gap_log_read(&log, &history, -1) == 0 && !log.is_damaged);
    lgn_gap_history_free(&history);
    fake_disk_free(fake);
}

void fuzz_seeds(void)
{
    struct lgn_gap_records records = {0};
    for (int kind = LGN_EVENT_BEGAN; kind <= LGN_EVENT_STOP_PENDING; kind++) {
        const bool is_of_stream = kind > LGN_EVENT_PADDED && kind < LGN_EVENT_FORGOTTEN;
        lgn_gap_records_add(&records, &(struct lgn_gap_event){
                                          kind, LGN_ENDED_CRASH, .epoch_ms = kind, .position = 64,
                                          .other = 128,
                                          .channel = lgn_span_of(is_of_stream ? "aeron:ipc" : "")});
        const struct lgn_span bytes = lgn_gap_records_bytes(&records);
        char seed[INPUT_MAX] = {(char)(kind % 2)};
        memcpy(seed + 1, bytes.bytes, bytes.length);
        fuzz_check(lgn_gap_records_each(bytes, NULL, NULL));
        fuzz_seed(seed, 1 + bytes.length);
    }
    lgn_gap_records_free(&records);
}
