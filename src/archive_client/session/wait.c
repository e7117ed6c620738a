#include "archive_client/session/wait.h"

#include "base/error.h"

struct wait {
    struct lgn_request request, *awaited;
    const atomic_bool *is_cancelled;
};

static int step(struct lgn_request *request)
{
    const struct wait *wait = LGN_CONTAINER_OF(request, struct wait, request);
    if (!atomic_load(wait->is_cancelled))
        return lgn_request_poll(wait->awaited);
    lgn_request_cancel(wait->awaited);
    return -ECANCELED;
}

static void watch(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    lgn_request_watch(LGN_CONTAINER_OF(request, struct wait, request)->awaited, sleeper);
    lgn_sleeper_wake_by(sleeper, lgn_monotonic_ns() + LGN_CANCEL_CHECK_NS);
}

int lgn_request_finish_unless(const atomic_bool *is_cancelled, int started,
                              struct lgn_request **request)
{
    static const struct lgn_request_ops ops = {step, watch, lgn_request_on_stack};
    if (started < 0)
        return started;
    struct wait wait = {{&ops, (*request)->client}, *request, is_cancelled};
    *request = NULL;
    return lgn_request_await(&wait.request);
}
