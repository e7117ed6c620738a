#include "archive/standing/attachment.h"

#include <stdlib.h>

/* It has had an image's START, and is owed the STOP even if its attachment has gone by then. */
struct listener {
    struct lgn_requester requester;
    int64_t subscription_id;
};

static bool wants(const struct lgn_attachment *attachment, const struct lgn_standing_image *image)
{
    return lgn_standing_definition_wants(&attachment->definition,
                                         lgn_image_info(image->image)->session_id);
}

static bool is_listening(const struct lgn_attachment *attachment,
                         const struct lgn_standing_image *image)
{
    const struct listener *listener;
    LGN_LIST_EACH (listener, &image->listeners)
        if (listener->subscription_id == attachment->subscription_id)
            return true;
    return false;
}

bool lgn_attachments_want(const struct lgn_list *attachments,
                          const struct lgn_standing_image *image)
{
    const struct lgn_attachment *attachment;
    LGN_LIST_EACH (attachment, attachments)
        if (wants(attachment, image))
            return true;
    return false;
}

static void discard(struct lgn_list *attachments, struct lgn_attachment *attachment)
{
    lgn_list_remove(attachments, attachment);
    lgn_standing_definition_free(&attachment->definition);
    free(attachment);
}

int lgn_attachment_add(struct lgn_list *attachments, const struct lgn_list *images,
                       const struct lgn_attachment *attachment)
{
    struct lgn_attachment *kept = lgn_list_push_new(attachments, sizeof *kept);
    if (!kept) {
        struct lgn_standing_definition definition = attachment->definition;
        lgn_standing_definition_free(&definition);
        return -ENOMEM;
    }
    *kept = *attachment;
    struct lgn_standing_image *image;
    LGN_LIST_EACH (image, images)
        image->is_awaited |= wants(kept, image);
    return 0;
}

void lgn_attachment_stop(struct lgn_list *attachments, const struct lgn_list *images,
                         struct lgn_attachment *attachment)
{
    const struct lgn_standing_image *image;
    LGN_LIST_EACH (image, images)
        if (image->attempt.session && is_listening(attachment, image))
            lgn_recording_session_stop(image->attempt.session);
    discard(attachments, attachment);
}

void lgn_attachments_free(struct lgn_list *attachments)
{
    struct lgn_attachment *attachment;
    LGN_LIST_EACH_REVERSE (attachment, attachments)
        discard(attachments, attachment);
    lgn_list_free(attachments);
}

static void tell_stop(struct lgn_list *attachments, struct lgn_standing_image *image)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(
        image->subscription->subscriptions->sessions.catalog->store, image->announced_id);
    const struct listener *listener;
    LGN_LIST_EACH (listener, &image->listeners) {
        lgn_reply_signal(&listener->requester, LGN_SIGNAL_STOP, image->announced_id,
                         listener->subscription_id, entry ? entry->stop_position : 0);
        struct lgn_attachment *attachment;
        LGN_LIST_EACH_REVERSE (attachment, attachments)
            if (attachment->auto_stop && attachment->subscription_id == listener->subscription_id)
                discard(attachments, attachment);
    }
    lgn_list_free_all(&image->listeners);
    image->announced_id = -1;
}

static void tell_start(const struct lgn_list *attachments, struct lgn_standing_image *image)
{
    const struct lgn_recording_session *recording = image->attempt.session;
    image->announced_id = recording->recording_id;
    image->is_awaited = false;
    const struct lgn_attachment *attachment;
    LGN_LIST_EACH (attachment, attachments) {
        struct listener *listener = wants(attachment, image) && !is_listening(attachment, image)
                                        ? lgn_list_push_new(&image->listeners, sizeof *listener)
                                        : NULL;
        if (!listener)
            continue;
        *listener = (struct listener){attachment->requester, attachment->subscription_id};
        lgn_reply_signal(&listener->requester, LGN_SIGNAL_START, recording->recording_id,
                         listener->subscription_id, recording->join_position);
    }
}

void lgn_attachments_tell(struct lgn_list *attachments, struct lgn_standing_image *image)
{
    const struct lgn_recording_session *recording = image->attempt.session;
    const bool is_running = recording && recording->state == LGN_RECORDING_RUNNING;
    const bool has_stopped = is_running ? recording->recording_id != image->announced_id
                                        : !image->image || image->is_passing ||
                                              (!image->is_attempting && !image->failure.error);
    if (image->announced_id != -1 && has_stopped)
        tell_stop(attachments, image);
    if (is_running && !recording->told_to_stop && (image->announced_id == -1 || image->is_awaited))
        tell_start(attachments, image);
}
