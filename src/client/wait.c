/* Waiting: for a request to end, for room in a publication, or for a subscription's messages. */
#include "client/call.h"
#include "client/image.h"
#include "client/publication.h"
#include "client/subscription.h"

/* Something to sleep for: `check` returns -EINPROGRESS until it has come about. */
struct condition {
    int (*check)(void *subject);
    void (*watch)(void *subject, struct lgn_sleeper *sleeper);
    void *subject;
};

/* Returns the result of `check`, or -ETIMEDOUT. A manual client is driven meanwhile. */
static int wait_for(struct lgn_client *client, const struct condition *condition,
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
    if (lgn_call_awaits_reply(request))
        (void)lgn_client_poll(request->client);
    const int rc = request->ops->step(request);
    if (rc == -EINPROGRESS)
        return rc;

    /* Cleaning up may call into the library, and must not replace the reason for a failure. */
    char reason[LGN_ERROR_TEXT_MAX];
    lgn_span_copy(lgn_span_of(rc < 0 ? lgn_errmsg() : NULL), reason, sizeof reason);
    request->ops->destroy(request);
    return rc < 0 ? lgn_fail(rc, "%s", reason) : rc;
}

struct awaited {
    struct lgn_request *request;
    const atomic_bool *is_cancelled; /* May be NULL. */
};

static int check_request(void *subject)
{
    const struct awaited *awaited = subject;
    if (!awaited->is_cancelled || !atomic_load(awaited->is_cancelled))
        return lgn_request_poll(awaited->request);
    lgn_request_cancel(awaited->request);
    return -ECANCELED;
}

static void watch_request(void *subject, struct lgn_sleeper *sleeper)
{
    const struct awaited *awaited = subject;
    struct lgn_request *request = awaited->request;
    lgn_client_watch(request->client, sleeper);
    if (request->ops->watch)
        request->ops->watch(request, sleeper);
    if (awaited->is_cancelled)
        lgn_sleeper_wake_by(sleeper, lgn_monotonic_ns() + LGN_CANCEL_CHECK_NS);
}

int lgn_request_finish_unless(const atomic_bool *is_cancelled, int started,
                              struct lgn_request **request)
{
    if (started < 0)
        return started;
    struct awaited awaited = {*request, is_cancelled};
    *request = NULL;
    const struct condition ended = {check_request, watch_request, &awaited};
    return wait_for(awaited.request->client, &ended, INT64_MAX);
}

int lgn_request_await(struct lgn_request *request)
{
    return lgn_request_finish_unless(NULL, 0, &request);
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

static int check_room(void *subject)
{
    const struct lgn_publication *publication = subject;
    if (lgn_publication_status(publication) < 0)
        return -EPIPE;
    return lgn_publication_limit(publication) > lgn_publication_position(publication)
               ? 0
               : -EINPROGRESS;
}

static void watch_room(void *subject, struct lgn_sleeper *sleeper)
{
    struct lgn_publication *publication = subject;
    lgn_publication_watch(publication, sleeper);
    lgn_publication_report_stall(publication);
}

int lgn_publication_wait(struct lgn_publication *publication, int64_t timeout_ns)
{
    const struct condition has_room = {check_room, watch_room, publication};
    return wait_for(publication->client, &has_room, timeout_ns);
}

static int check_work(void *subject)
{
    const struct lgn_subscription *subscription = subject;
    if (!lgn_mailbox_is_empty(&subscription->news))
        return 0;
    for (const struct lgn_image *image = subscription->first; image; image = image->next)
        if (lgn_image_has_frame(image))
            return 0;
    const int rc = lgn_client_status(subscription->client);
    return rc < 0 ? rc : -EINPROGRESS;
}

static void watch_work(void *subscription, struct lgn_sleeper *sleeper)
{
    lgn_subscription_watch(subscription, sleeper);
}

int lgn_subscription_wait(struct lgn_subscription *subscription, int64_t timeout_ns)
{
    const struct condition has_work = {check_work, watch_work, subscription};
    return wait_for(subscription->client, &has_work, timeout_ns);
}
