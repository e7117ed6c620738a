#include "base/options.h"

#include "base/error.h"

static int fail_too_new(void)
{
    return lgn_fail(-E2BIG, "an option is newer than this library, version " LGN_VERSION
                            "; upgrade the library or leave the option zero");
}

int lgn_options_check_flags(uint64_t flags, uint64_t known)
{
    return flags & ~known ? fail_too_new() : 0;
}

int lgn_options_copy(void *options, size_t size, const void *given)
{
    memset(options, 0, size);
    if (!given)
        return 0;

    size_t given_size = 0;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size)
        return lgn_fail(-EINVAL,
                        "the options have no size; build them with their LGN_*_OPTIONS macro");
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i] != 0)
            return fail_too_new();
    memcpy(options, given, given_size < size ? given_size : size);
    return 0;
}
