/* The membership file. The input is its two records, after a byte whose low bits say which of them
 * have their CRCs put right. */
#include "fuzz/fuzz.h"

#include "archive/copy/identity.h"
#include "sim/disk/fake_disk.h"
#include "store/format/checksum.h"

#define NAME LGN_OWN_DIRECTORY "/membership"

enum { RECORD = 352 };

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

void fuzz_one(struct lgn_span input)
{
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
