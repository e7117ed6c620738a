/* The blocking wait that another thread, or a signal handler, can cut short. */
#pragma once

#include "base/clock.h"
#include "client/internal.h"

/* The longest that such a wait sleeps, and so takes to notice. */
#define LGN_CANCEL_CHECK_NS (50 * LGN_MS)

/* As lgn_request_finish(), but fails with -ECANCELED once `*is_cancelled`. The request is gone
 * either way, and `*request` is NULL. */
int lgn_request_finish_unless(const atomic_bool *is_cancelled, int started,
                              struct lgn_request **request);

/* The `destroy` of a request that lives on the stack, only to be awaited. */
static inline void lgn_request_on_stack(struct lgn_request *request)
{
    (void)request;
}
