#include "base/assert.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef LONGERON_ASSERTS
_Thread_local int lgn_thread_role;
#endif

void lgn_check_failed(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr,
                  "longeron: %s:%d: %s does not hold; stopping before it does harm. This is a "
                  "fault in Longeron: report it, and start again\n",
                  file, line, condition);
    abort();
}
