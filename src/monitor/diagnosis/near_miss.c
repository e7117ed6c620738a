/* Looks for a subscription that differs from a lonely publication in one thing only. */
#include "base/text.h"
#include "monitor/diagnosis/checks.h"
#include "wire/uri.h"

/* Hosts are compared as they are spelled, but for the commonest alias. */
static const char *address_of(const struct lgn_uri *uri, char *text, size_t capacity)
{
    static const char alias[] = "localhost:";
    const char *address = lgn_uri_get(uri, "control");
    if (!address)
        address = lgn_uri_get(uri, "endpoint");
    if (!address || strncmp(address, alias, strlen(alias)) != 0)
        return address ? address : "";
    lgn_format(text, capacity, "127.0.0.1:%s", address + strlen(alias));
    return text;
}

static bool same_address(const struct lgn_uri *a, const struct lgn_uri *b)
{
    char first[64], second[64];
    return a->media == b->media &&
           strcmp(address_of(a, first, sizeof first), address_of(b, second, sizeof second)) == 0;
}

static const char *difference(const struct lgn_seen_stream *publication, const struct lgn_uri *sent,
                              const struct lgn_seen_subscription *subscription)
{
    struct lgn_uri wanted;
    if (lgn_uri_parse(&wanted, lgn_span_of(subscription->channel)) < 0)
        return NULL;
    const bool same_stream = subscription->stream_id == publication->stream_id;
    if (!subscription->has_stream_id)
        return same_address(sent, &wanted) ? "stream id" : NULL;
    if (!same_address(sent, &wanted))
        return same_stream ? "endpoint" : NULL;
    if (!same_stream)
        return "stream id";
    int64_t session_id;
    const bool is_picky =
        lgn_uri_get_integer(&wanted, "session-id", INT32_MIN, INT32_MAX, &session_id) > 0;
    return is_picky && session_id != publication->session_id ? "session id" : NULL;
}

static int64_t distance(const struct lgn_seen_stream *publication,
                        const struct lgn_seen_subscription *subscription)
{
    const int64_t apart = (int64_t)publication->stream_id - subscription->stream_id;
    return apart < 0 ? -apart : apart;
}

struct lgn_near_miss lgn_find_near_miss(const struct lgn_snapshot *snapshot,
                                        const struct lgn_seen_stream *publication)
{
    struct lgn_near_miss best = {0};
    struct lgn_uri sent;
    if (lgn_uri_parse(&sent, lgn_span_of(publication->channel)) < 0)
        return best;
    const struct lgn_seen_subscription *subscription;
    LGN_LIST_EACH (subscription, &snapshot->idle_subscriptions) {
        /* An archive's control subscriptions are idle most of the time. */
        if (lgn_seen_is_archive(subscription->client))
            continue;
        const char *differs = difference(publication, &sent, subscription);
        if (differs && (!best.subscription || distance(publication, subscription) <
                                                  distance(publication, best.subscription)))
            best = (struct lgn_near_miss){subscription, differs};
    }
    return best;
}
