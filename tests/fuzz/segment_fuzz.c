/* The start of a segment. The first byte picks which, and what else of the directory survives. */
#include "fuzz/archive_image.h"

enum { IS_ACTIVE = 1, IS_CUT_SHORT = 2, LACKS_INDEX = 4, LACKS_CATALOG = 8, CHOICES = 16 };

static const char *segment_of(int choice)
{
    return choice & IS_ACTIVE ? "2-131072.rec" : "0-0.rec";
}

void fuzz_one(struct lgn_span input)
{
    if (input.length == 0)
        return;
    const int choice = (uint8_t)input.bytes[0] % CHOICES;
    struct fake_disk *fake = archive_image();
    archive_image_write(fake, segment_of(choice), 0,
                        (struct lgn_span){input.bytes + 1, input.length - 1},
                        choice & IS_CUT_SHORT);
    if (choice & LACKS_INDEX)
        lgn_disk_remove(&fake->disk, choice & IS_ACTIVE ? "longeron/2.index" : "longeron/0.index");
    if (choice & LACKS_CATALOG)
        lgn_disk_remove(&fake->disk, "archive.catalog");
    archive_image_exercise(fake);
}

void fuzz_seeds(void)
{
    for (int choice = 0; choice < CHOICES; choice++) {
        uint8_t *bytes = NULL;
        uint8_t seed[2048] = {choice};
        const size_t length = archive_image_read(segment_of(choice), &bytes);
        memcpy(seed + 1, bytes, lgn_min(length, sizeof seed - 1));
        fuzz_seed(seed, sizeof seed);
        free(bytes);
    }
}
