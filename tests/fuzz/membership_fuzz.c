/* The membership file. The input is its two records, after a byte whose low bits say which of them
 * have their CRCs put right. With its third bit, they are the hold's file instead. */
#include "fuzz/fuzz.h"

#include "archive/copy/identity.h"
#include "sim/disk/fake_disk.h"
#include "store/clock/hold.h"
#include "store/format/checksum.h"

#define NAME LGN_OWN_DIRECTORY "/membership"

enum { RECORD = 352, HOLD_RECORD = 416, IS_HOLD = 4 };

static const struct lgn_membership SAMPLE = {1, 2, {3, 4}, LGN_PART_STANDBY, 4, 5, "a:8010"};

static struct fake_disk *disk_with_sample(struct lgn_file *file)
{
    struct fake_disk *fake = fake_disk_new(1);
    fuzz_check(lgn_membership_save(&SAMPLE, &fake->disk, 1) == 0);
    fuzz_check(lgn_file_open(file, &fake->disk, NAME, LGN_DISK_WRITABLE) >= 0);
    return fake;
}

/* A server can go on from whatever it loads: the next save is the one that it finds. */
static void check_loaded(struct lgn_disk *disk, struct lgn_membership own, int64_t saves)
{
    fuzz_check(own.member_id != 0 && strnlen(own.peer, sizeof own.peer) < sizeof own.peer);
    const struct lgn_greeting greeting = lgn_greeting_of(&own, own.part, "");
    fuzz_check(lgn_greeting_decode(&(struct lgn_greeting){0},
                                   (struct lgn_span){(const char *)&greeting, sizeof greeting}) ==
               0);
    struct lgn_membership again;
    own.flags++;
    fuzz_check(lgn_membership_save(&own, disk, saves + 1) == 0);
    fuzz_check(lgn_membership_load(&again, disk) == saves + 1);
    fuzz_check(memcmp(&own, &again, sizeof own) == 0);
}

/* No file reads as no hold unless it is intact, and what a copy makes of one frees nothing. */
static void try_hold(struct lgn_span input)
{
    uint8_t records[2][HOLD_RECORD] = {0};
    memcpy(records, input.bytes + 1, lgn_min(input.length - 1, sizeof records));
    struct fake_disk *fake = fake_disk_new(1);
    const struct lgn_hold own = {.age_ms = 5000, .count = 1, .earlier = {{100, 9000}}};
    struct lgn_file file;
    fuzz_check(lgn_hold_save(&own, &fake->disk) == 0);
    fuzz_check(lgn_file_open(&file, &fake->disk, LGN_HOLD_NAME, LGN_DISK_WRITABLE) >= 0);
    bool is_intact = false;
    for (int half = 0; half < 2; half++) {
        if (input.bytes[0] & 1 << half)
            lgn_record_stamp(records[half], HOLD_RECORD);
        is_intact |= lgn_record_is_intact(records[half], HOLD_RECORD);
        fuzz_check(lgn_file_write(&file, records[half], HOLD_RECORD, half * LGN_DISK_PAGE) >= 0);
    }
    lgn_file_close(&file);

    struct lgn_hold loaded, copy = own, again;
    const int rc = lgn_hold_load(&loaded, &fake->disk);
    fuzz_check((rc == 0 || rc == -EPROTO) && (is_intact || loaded.is_unknown));
    lgn_hold_follow(&copy, &loaded, 0, 200);
    const int64_t until_ms = lgn_hold_until_epoch_ms(&copy, 50, 50);
    fuzz_check(until_ms >= 9050);
    fuzz_check(loaded.is_unknown || until_ms >= lgn_hold_until_epoch_ms(&loaded, 50, 50));
    fuzz_check(lgn_hold_save(&copy, &fake->disk) == 0 && lgn_hold_load(&again, &fake->disk) == 0);
    fuzz_check(memcmp(&copy, &again, sizeof copy) == 0 && fake_disk_open_handles(fake) == 0);
    fake_disk_free(fake);
}

static void seed_hold(void)
{
    const struct lgn_hold hold = {.age_ms = 1000, .count = 2, .earlier = {{9, 7000}, {300, 6000}}};
    struct fake_disk *fake = fake_disk_new(1);
    uint8_t seed[1 + HOLD_RECORD] = {IS_HOLD | 1};
    struct lgn_file file;
    fuzz_check(lgn_hold_save(&hold, &fake->disk) == 0);
    fuzz_check(lgn_file_open(&file, &fake->disk, LGN_HOLD_NAME, 0) >= 0);
    fuzz_check(lgn_file_read(&file, seed + 1, HOLD_RECORD, 0) == HOLD_RECORD);
    fuzz_seed(seed, sizeof seed);
    lgn_file_close(&file);
    fake_disk_free(fake);
}

void fuzz_one(struct lgn_span input)
{
    if (input.length > 0 && input.bytes[0] & IS_HOLD) {
        try_hold(input);
        return;
    }
    if (input.length == 0 || input.length > 1 + 2 * RECORD)
        return;
    uint8_t records[2][RECORD] = {0};
    const int64_t length = input.length - 1;
    memcpy(records, input.bytes + 1, length);
    struct lgn_file file;
    struct fake_disk *fake = disk_with_sample(&file);
    for (int half = 0; half < 2; half++) {
        if (input.bytes[0] & 1 << half)
            lgn_record_stamp(records[half], RECORD);
        fuzz_check(lgn_file_write(&file, records[half], RECORD, half * LGN_DISK_PAGE) >= 0);
    }
    fuzz_check(lgn_file_resize(&file, length > RECORD ? LGN_DISK_PAGE + length - RECORD : length) >=
               0);
    lgn_file_close(&file);

    struct lgn_membership own;
    const int64_t saves = lgn_membership_load(&own, &fake->disk);
    fuzz_check(saves > 0 || saves == -EBADMSG || saves == -EPROTO);
    if (saves > 0)
        check_loaded(&fake->disk, own, saves);
    fuzz_check(fake_disk_open_handles(fake) == 0);
    fake_disk_free(fake);
}

void fuzz_seeds(void)
{
    seed_hold();
    uint8_t seed[1 + 2 * RECORD] = {3};
    struct lgn_file file;
    struct fake_disk *fake = disk_with_sample(&file);
    for (int64_t half = 0; half < 2; half++)
        fuzz_check(lgn_file_read(&file, seed + 1 + half * RECORD, RECORD, half * LGN_DISK_PAGE) ==
                   RECORD);
    fuzz_check(lgn_record_is_intact(seed + 1, RECORD));
    fuzz_seed(seed, sizeof seed);
    lgn_file_close(&file);
    fake_disk_free(fake);
}
