/* Joins a target to libFuzzer. Its seeds go to the directory that LONGERON_FUZZ_SEEDS names. */
#include "fuzz/fuzz.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static char directory[] = "/dev/shm/longeron-fuzz-XXXXXX";

static void remove_directory(void)
{
    lgn_remove_tree(directory);
}

const char *fuzz_directory(void)
{
    return directory;
}

void fuzz_seed(const void *bytes, size_t length)
{
    static int count;
    char path[PATH_MAX];
    fuzz_check(lgn_format(path, sizeof path, "%s/seed-%d", getenv("LONGERON_FUZZ_SEEDS"), count++));
    FILE *file = fopen(path, "wb");
    fuzz_check(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    fuzz_check(mkdtemp(directory) && atexit(remove_directory) == 0);
    if (getenv("LONGERON_FUZZ_SEEDS"))
        fuzz_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    fuzz_one((struct lgn_span){(const char *)bytes, length});
    return 0;
}
