/* What a source and its follower send each other. The first byte picks a decoder. CRCs are put
 * right, so that the input reaches the code behind them. */
#include "fuzz/fuzz.h"

#include "archive/copy/protocol.h"
#include "store/format/checksum.h"
#include "unit/store/stand.h"

enum part { GREETING, MESSAGES, ENTRY, CLOCK, PARCEL, PARTS };
enum { INPUT_MAX = 16384 };

static void try_greeting(struct lgn_span bytes)
{
    struct lgn_greeting greeting;
    if (lgn_greeting_decode(&greeting, bytes) < 0)
        return;
    /* The address goes into logs as it is. */
    for (const char *at = greeting.address; *at; at++)
        fuzz_check(*at > ' ' && *at <= '~');
    struct lgn_membership own = {.archive_id = greeting.archive_id, .epoch = greeting.epoch};
    fuzz_check(lgn_greeting_check(&greeting, &own, false) == 0);
    own.epoch.number++;
    fuzz_check(lgn_greeting_check(&greeting, &own, false) == -ESTALE);
}

/* `message` is the one that it came in, or NULL. */
static void try_entry(struct lgn_span body, const struct lgn_copy_message *message)
{
    struct lgn_catalog_entry entry;
    struct lgn_span events;
    if (lgn_copy_entry_decode(&entry, &events, body) < 0)
        return;
    fuzz_check(lgn_entries_are_related(&entry, &entry));
    fuzz_check(lgn_segment_base(&entry, entry.start_position) <= entry.start_position);
    if (message && lgn_copy_entry_check(&entry, message) == 0)
        fuzz_check(message->end >= entry.start_position && message->end <= LGN_STORED_MAX);
    struct lgn_copy_queue again = {0};
    lgn_copy_entry_encode(&again, &entry, events);
    fuzz_check(lgn_span_equals(lgn_copy_queue_bytes(&again), body));
    lgn_copy_queue_free(&again);
}

static int ignore_range(void *context, struct lgn_time_range stamps)
{
    return 0;
}

static void try_clock(struct lgn_span body)
{
    struct lgn_clock_history history;
    if (lgn_copy_clock_decode(&history, body) < 0)
        return;
    const int64_t now_ms = INT64_C(1800000000000);
    struct lgn_time_range range = {now_ms - 1000, now_ms};
    (void)lgn_clock_history_resume(&history, (struct lgn_clock_reading){7, 1000, now_ms, true});
    (void)lgn_clock_history_date(&history, now_ms);
    fuzz_check(lgn_clock_history_translate(&history, range, ignore_range, NULL) == 0);
    (void)lgn_clock_history_next_wrong(&history, now_ms, &range);
}

/* Returns the result of the last take. */
static int take_all(struct lgn_copy_queue *queue, struct lgn_copy_queue *again)
{
    struct lgn_copy_message message;
    struct lgn_span body;
    int rc;
    while ((rc = lgn_copy_queue_take(queue, &message, &body)) > 0) {
        fuzz_check(message.type >= LGN_COPY_GREETING && message.type < LGN_COPY_TYPES);
        fuzz_check(message.position >= 0 && message.end >= 0);
        if (message.type == LGN_COPY_ENTRY)
            try_entry(body, &message);
        lgn_copy_queue_add(again, message, body);
    }
    return rc;
}

/* They come in pieces of any length, and what is taken is what was sent. */
static void try_messages(char *bytes, size_t length, size_t piece)
{
    struct lgn_copy_message head;
    for (size_t at = 0; length - at >= sizeof head; at += sizeof head + head.body_length) {
        memcpy(&head, bytes + at, sizeof head);
        if (head.body_length > length - at - sizeof head)
            break;
        lgn_record_stamp(bytes + at, sizeof head + head.body_length);
    }
    struct lgn_copy_queue queue = {0}, again = {0};
    int rc = 0;
    for (size_t at = 0; rc == 0 && at < length; at += piece) {
        fuzz_check(lgn_copy_queue_append(&queue, bytes + at, lgn_min(piece, length - at)) == 0);
        rc = take_all(&queue, &again);
    }
    fuzz_check(rc == 0 || rc == -EBADMSG);
    const struct lgn_span taken = lgn_copy_queue_bytes(&again);
    fuzz_check(taken.length <= length &&
               lgn_span_equals(taken, (struct lgn_span){bytes, taken.length}));
    lgn_copy_queue_free(&queue);
    lgn_copy_queue_free(&again);
}

static void try_block(struct lgn_block block)
{
    const struct lgn_catalog_entry entry = test_stream_entry(0);
    lgn_record_stamp(&block, sizeof block);
    if (!lgn_block_is_valid(&block, &entry))
        return;
    struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX];
    const int count = lgn_block_passes(&block, passes);
    /* The intake goes from each to the next, and would never end on one that went back. */
    fuzz_check(count >= 1 && count <= LGN_BLOCK_PASSES_MAX && passes[0].position == block.position);
    for (int i = 1; i < count; i++)
        fuzz_check(passes[i].position > passes[i - 1].position &&
                   passes[i].position < lgn_block_end(&block));
}

/* Whatever the writer is given to read lies within the parcel. */
static void try_parcel(char *bytes, size_t length)
{
    if (length > sizeof(uint32_t))
        lgn_record_stamp(bytes, length);
    if (lgn_parcel_check(bytes, length) < 0)
        return;
    const struct lgn_parcel *parcel = (const void *)bytes;
    for (int i = 0; i < parcel->block_count; i++)
        try_block(lgn_parcel_blocks(parcel)[i]);
    int32_t at = 0;
    while (at < parcel->length) {
        const struct lgn_frame *frame = lgn_parcel_frames(parcel) + at / LGN_FRAME_HEADER;
        const int32_t stored = frame->type == LGN_FRAME_PAD ? LGN_FRAME_HEADER : frame->length;
        fuzz_check(frame->length >= LGN_FRAME_HEADER &&
                   (const char *)frame + stored <= bytes + length);
        at += lgn_frame_extent(frame->length);
    }
    fuzz_check(at == parcel->length);
}

void fuzz_one(struct lgn_span input)
{
    if (input.length < 2 || input.length > INPUT_MAX)
        return;
    /* A copy is aligned, and the sanitizer sees where it ends. */
    const uint8_t first = input.bytes[0];
    const size_t length = input.length - 1;
    char *bytes = memcpy(malloc(length), input.bytes + 1, length);
    const struct lgn_span body = {bytes, length};
    if (first % PARTS == GREETING)
        try_greeting(body);
    else if (first % PARTS == MESSAGES)
        try_messages(bytes, length, 1 + first / PARTS * 7);
    else if (first % PARTS == ENTRY)
        try_entry(body, NULL);
    else if (first % PARTS == CLOCK)
        try_clock(body);
    else
        try_parcel(bytes, length);
    free(bytes);
}

/* ---- Seeds ---- */

static void seed(uint8_t part, const void *bytes, size_t length)
{
    uint8_t input[INPUT_MAX] = {part};
    memcpy(input + 1, bytes, length);
    fuzz_seed(input, 1 + length);
}

static void seed_entries(void)
{
    struct lgn_catalog_entry entry = test_stream_entry(0);
    entry.stop_position = LGN_STILL_ACTIVE;
    struct lgn_gap_records events = {0};
    lgn_gap_records_add(&events, &(struct lgn_gap_event){.kind = LGN_EVENT_BEGAN, .other = -1});
    struct lgn_copy_queue body = {0}, messages = {0};
    lgn_copy_entry_encode(&body, &entry, lgn_gap_records_bytes(&events));
    const struct lgn_span bytes = lgn_copy_queue_bytes(&body);
    fuzz_check(lgn_copy_entry_decode(&entry, &(struct lgn_span){0}, bytes) == 0);
    seed(ENTRY, bytes.bytes, bytes.length);
    for (uint32_t type = LGN_COPY_GREETING; type < LGN_COPY_TYPES; type++) {
        lgn_copy_queue_add(&messages, (struct lgn_copy_message){.type = type, .end = 64},
                           type == LGN_COPY_ENTRY ? bytes : (struct lgn_span){0});
        seed(MESSAGES + PARTS * type, messages.bytes, messages.tail);
    }
    lgn_gap_records_free(&events);
    lgn_copy_queue_free(&body);
    lgn_copy_queue_free(&messages);
}

static void seed_clock(void)
{
    struct lgn_clock_history history = {0};
    (void)lgn_clock_history_resume(&history, (struct lgn_clock_reading){1, 0, 100000, true});
    (void)lgn_clock_history_advance(&history, (struct lgn_clock_reading){1, 10, 900000, true});
    (void)lgn_clock_history_resume(&history, (struct lgn_clock_reading){2, 0, 990000, false});
    seed(CLOCK, &history, (const char *)&history.spans[history.count] - (const char *)&history);
}

static void seed_parcel(void)
{
    struct {
        struct lgn_parcel head;
        struct lgn_block block;
        struct lgn_frame frames[3];
    } parcel = {
        {.block_count = 1, .length = 1024, .reach = 1024},
        {.length = 1024, .messages = 1, .time.time_ns = LGN_SECOND, .earlier = {{5 << 10 | 2}}},
        {{.length = 40, .type = LGN_FRAME_DATA}, {0}, {.length = 960, .type = LGN_FRAME_PAD}}};
    const struct lgn_catalog_entry entry = test_stream_entry(0);
    lgn_record_stamp(&parcel.block, sizeof parcel.block);
    lgn_record_stamp(&parcel, sizeof parcel);
    fuzz_check(lgn_parcel_check(&parcel, sizeof parcel) == 0 &&
               lgn_block_is_valid(&parcel.block, &entry));
    seed(PARCEL, &parcel, sizeof parcel);
}

void fuzz_seeds(void)
{
    const struct lgn_greeting greeting = {.version = LGN_COPY_VERSION,
                                          .part = LGN_PART_PRIMARY,
                                          .archive_id = 1,
                                          .member_id = 2,
                                          .epoch = {3, 4},
                                          .address = "a:1"};
    seed(GREETING, &greeting, sizeof greeting);
    seed_entries();
    seed_clock();
    seed_parcel();
}
