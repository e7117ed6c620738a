/* Takes in the public API's sized option structs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Copies `given` (which may be NULL) into the library's own version of the struct. A shorter one is
 * extended with zeros; a longer one is refused with -E2BIG if its unknown bytes are not zero. */
int lgn_options_copy(void *options, size_t size, const void *given);

/* Refuses with -E2BIG any flag that is not in the mask `known`. */
int lgn_options_check_flags(uint64_t flags, uint64_t known);
