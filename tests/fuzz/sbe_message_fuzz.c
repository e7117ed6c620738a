/* Recorded bytes, decoded by a schema that has one of everything. */
#include "fuzz/fuzz.h"

#include "fuzz/sbe_sample.h"

void fuzz_one(struct lgn_span input)
{
    static struct lgn_schema *schema;
    fuzz_check(schema || sbe_sample_open(&schema, lgn_span_of(sbe_sample_schema)) == 0);
    sbe_sample_decode(schema, input);
}

void fuzz_seeds(void)
{
    fuzz_seed(sbe_sample_message.bytes, sbe_sample_message.length);
}
