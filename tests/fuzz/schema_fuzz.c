/* An SBE schema, from its bytes to its decoders, which then take what follows its first NUL. */
#include "fuzz/fuzz.h"

#include "fuzz/sbe_sample.h"

/* An input may include itself, and must read none of this machine's files. */
static bool may_name_another_file(struct lgn_span xml)
{
    const char *const end = xml.bytes + xml.length;
    for (const char *at = xml.bytes; (at = memmem(at, (size_t)(end - at), "href", 4)); at++)
        if (end - at < 8 || memcmp(at, "href='s'", 8) != 0)
            return true;
    return memmem(xml.bytes, xml.length, "&#", 2) && memmem(xml.bytes, xml.length, "<!", 2);
}

void fuzz_one(struct lgn_span input)
{
    const struct lgn_span xml = {input.bytes, strnlen(input.bytes, input.length)};
    const size_t skipped = xml.length < input.length ? xml.length + 1 : xml.length;
    if (may_name_another_file(xml))
        return;
    struct lgn_schema *schema = NULL;
    const int rc = sbe_sample_open(&schema, xml);
    fuzz_check(rc == 0 || strstr(lgn_errmsg(), ", line "));
    if (rc == 0)
        sbe_sample_decode(schema, (struct lgn_span){input.bytes + skipped, input.length - skipped});
    lgn_schema_close(schema);
}

void fuzz_seeds(void)
{
    char seed[8192];
    const size_t length = strlen(sbe_sample_schema) + 1;
    fuzz_check(length + sbe_sample_message.length <= sizeof seed);
    memcpy(seed, sbe_sample_schema, length);
    memcpy(seed + length, sbe_sample_message.bytes, sbe_sample_message.length);
    fuzz_seed(seed, length + sbe_sample_message.length);

    static const char prolog[] =
        "<?xml version='1.0' encoding='windows-1252'?>"
        "<!DOCTYPE a [<!ENTITY b '\x80'>]>"
        "<messageSchema><types>&b;<include href='s'/></types></messageSchema>";
    fuzz_seed(prolog, sizeof prolog - 1);
}
