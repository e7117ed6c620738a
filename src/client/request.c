/* Waiting: for a request to end, or for any other condition that the doorbell announces. */
#include "client/client.h"

int lgn_client_wait(struct lgn_client *client, const struct lgn_condition *condition,
                    int64_t timeout_ns)
{
    const bool drives_client = client->options.flags & LGN_CLIENT_MANUAL;
    struct lgn_sleeper sleeper;
    lgn_sleeper_init(&sleeper, &client->doorbell);
    int64_t now_ns = lgn_monotonic_ns();

    for (const int64_t give_up_ns = lgn_add_saturating(now_ns, timeout_ns);;
         now_ns = lgn_monotonic_ns()) {
        const int work = drives_client ? lgn_client_poll(client) : 0;
        const int rc = condition->check(condition->subject);
        if (rc != -EINPROGRESS)
            return rc;
        if (now_ns >= give_up_ns)
            return lgn_fail(-ETIMEDOUT, "the wait timed out");
        if (!lgn_sleeper_idle(&sleeper, work, now_ns))
            continue;
        if (drives_client)
            lgn_client_watch(client, &sleeper);
        condition->watch(condition->subject, &sleeper);
        lgn_sleeper_wake_by(&sleeper, give_up_ns);
    }
}

int lgn_request_poll(struct lgn_request *request)
{
    const int rc = request->ops->step(request);
    if (rc == -EINPROGRESS)
        return rc;

    /* Cleaning up may call into the library, and must not replace the reason for a failure. */
    char reason[LGN_ERROR_TEXT_MAX];
    lgn_span_copy(lgn_span_of(rc < 0 ? lgn_errmsg() : NULL), reason, sizeof reason);
    request->ops->destroy(request);
    return rc < 0 ? lgn_fail(rc, "%s", reason) : rc;
}

void lgn_request_watch(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    lgn_client_watch(request->client, sleeper);
    if (request->ops->watch)
        request->ops->watch(request, sleeper);
}

static int check_request(void *request)
{
    return lgn_request_poll(request);
}

static void watch_request(void *request, struct lgn_sleeper *sleeper)
{
    lgn_request_watch(request, sleeper);
}

int lgn_request_await(struct lgn_request *request)
{
    const struct lgn_condition ended = {check_request, watch_request, request};
    return lgn_client_wait(request->client, &ended, INT64_MAX);
}

int lgn_request_finish(int started, struct lgn_request **request)
{
    return started < 0 ? started : lgn_request_await(*request);
}

void lgn_request_cancel(struct lgn_request *request)
{
    if (request)
        request->ops->destroy(request);
}
