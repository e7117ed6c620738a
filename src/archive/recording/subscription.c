#include "archive/recording/subscription.h"

#include <string.h>

void lgn_recording_subscription_review(struct lgn_recording_subscription *subscription)
{
    lgn_task_wake(&subscription->archive->tasks, &subscription->task);
}

void lgn_recording_subscription_take_latest(struct lgn_recording_subscription *subscription)
{
    if (!subscription->handle || subscription->adding || subscription->stopped)
        return;
    subscription->subscriptions->images_may_wait |=
        lgn_client_poll(subscription->archive->client) > 0;
    lgn_next_image(subscription->handle, NULL);
}

void lgn_recording_subscription_give_up_place(struct lgn_recording_subscription *subscription)
{
    subscription->subscriptions->sessions.places -= subscription->has_place;
    subscription->has_place = false;
}

static void give_up_key(struct lgn_recording_subscription *subscription)
{
    lgn_recording_subscription_give_up_place(subscription);
    subscription->keyed = false;
    subscription->stopped = true;
}

void lgn_recording_subscription_take_no_more(struct lgn_recording_subscription *subscription)
{
    lgn_recording_subscription_take_latest(subscription);
    give_up_key(subscription);
}

void lgn_recording_subscription_end_with(struct lgn_recording_subscription *subscription,
                                         void (*end)(struct lgn_recording_session *))
{
    give_up_key(subscription);
    struct lgn_recording_session *recording;
    LGN_LIST_EACH (recording, &subscription->recordings)
        end(recording);
    lgn_recording_subscription_review(subscription);
}

void lgn_recording_subscription_finish(struct lgn_recording_subscription *subscription)
{
    lgn_recording_subscription_take_latest(subscription);
    lgn_recording_subscription_end_with(subscription, lgn_recording_session_stop);
}

void lgn_recording_subscription_stop(struct lgn_recording_subscription *subscription)
{
    lgn_recording_subscription_end_with(subscription, lgn_recording_session_cut);
}

/* A replication or a standing recording ends its own. */
void lgn_recording_subscriptions_drain(struct lgn_recording_subscriptions *subscriptions)
{
    struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &subscriptions->list)
        if (!subscription->held)
            lgn_recording_subscription_finish(subscription);
}

void lgn_recording_subscription_fail(struct lgn_recording_subscription *subscription,
                                     enum lgn_archive_error error)
{
    subscription->failed = true;
    lgn_reply_fault(&subscription->params.requester, error);
    if (error == LGN_ARC_ERROR_GENERIC || error == LGN_ARC_ERROR_STORAGE_SPACE) {
        struct lgn_recording_subscriptions *subscriptions = subscription->subscriptions;
        subscriptions->failure_until_ns =
            lgn_archive_deadline(subscription->archive, LGN_HEALTH_NEWS_NS);
        subscriptions->next_id_at_failure =
            lgn_store_next_id(subscriptions->sessions.catalog->store);
        lgn_archive_counters_raise_health(&subscription->archive->counters,
                                          LGN_HEALTH_FAILED_RECORDING);
    }
    if (subscription->auto_stop)
        lgn_recording_subscription_end_with(subscription, lgn_recording_session_stop);
}

void lgn_recording_subscription_keep_unwanted(struct lgn_recording_subscription *subscription,
                                              struct lgn_image *image)
{
    if (lgn_list_push(&subscription->unwanted, image) < 0)
        return;
    lgn_image_retain(image);
    lgn_recording_subscription_review(subscription);
}

struct lgn_recording_subscription *
lgn_recording_subscription_find(const struct lgn_recording_subscriptions *subscriptions,
                                const char *key)
{
    struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &subscriptions->list)
        if (subscription->keyed && !subscription->params.standing &&
            strcmp(subscription->key, key) == 0)
            return subscription;
    return NULL;
}

const struct lgn_recording_subscription *
lgn_recording_subscription_listed_from(const struct lgn_recording_subscriptions *subscriptions,
                                       int64_t serial)
{
    size_t low = 0, high = subscriptions->list.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_recording_subscription *subscription = subscriptions->list.items[middle];
        if (subscription->serial < serial)
            low = middle + 1;
        else
            high = middle;
    }
    for (const struct lgn_recording_subscription *subscription;
         (subscription = lgn_list_at(&subscriptions->list, low)); low++)
        if (subscription->keyed && subscription->handle)
            return subscription;
    return NULL;
}
