#include "archive_client/session/wait.h"

#include "client/client.h"

struct wait {
    struct lgn_request *request;
    const atomic_bool *is_cancelled;
};

static int check(void *subject)
{
    const struct wait *wait = subject;
    if (!atomic_load(wait->is_cancelled))
        return lgn_request_poll(wait->request);
    lgn_request_cancel(wait->request);
    return -ECANCELED;
}

static void watch(void *subject, struct lgn_sleeper *sleeper)
{
    lgn_request_watch(((struct wait *)subject)->request, sleeper);
    lgn_sleeper_wake_by(sleeper, lgn_monotonic_ns() + LGN_CANCEL_CHECK_NS);
}

int lgn_request_finish_unless(const atomic_bool *is_cancelled, int started,
                              struct lgn_request **request)
{
    if (started < 0)
        return started;
    struct wait wait = {*request, is_cancelled};
    *request = NULL;
    return lgn_client_wait(wait.request->client, &(struct lgn_condition){check, watch, &wait},
                           INT64_MAX);
}
