/* archive.catalog, under a directory that is otherwise sound. */
#include "fuzz/archive_image.h"

void fuzz_one(struct lgn_span input)
{
    struct fake_disk *fake = archive_image();
    archive_image_write(fake, "archive.catalog", 0, input, true);
    archive_image_exercise(fake);
}

void fuzz_seeds(void)
{
    uint8_t *bytes = NULL;
    const size_t length = archive_image_read("archive.catalog", &bytes);
    fuzz_seed(bytes, lgn_align_up(length, 64) + 32);
    free(bytes);
}
