#include "archive/copy/source.h"

enum { FRAGMENTS_PER_POLL = 512, INBOX_MAX = 512 << 20 };

static bool hear(struct lgn_archive_call *call, const struct lgn_archive_message *message)
{
    struct lgn_copy_source *source = LGN_CONTAINER_OF(call, struct lgn_copy_source, call);
    if (message->type != LGN_ARC_FROM_SOURCE)
        return false;
    source->has_heard = true;
    source->inbox.has_failed |= lgn_copy_queue_bytes(&source->inbox).length > INBOX_MAX;
    if (!source->inbox.has_failed)
        (void)lgn_copy_queue_append(&source->inbox, message->copy.bytes, message->copy.length);
    return true;
}

static int begin_call(struct lgn_copy_source *source, const char *channel)
{
    source->call.hear = hear;
    return lgn_archive_call_begin(
        &source->call, source->session,
        (struct lgn_archive_message){
            .type = LGN_ARC_FOLLOW,
            .channel = lgn_span_of(channel),
            .copy = {(const char *)&source->greeting, sizeof source->greeting}});
}

int lgn_copy_source_open(struct lgn_copy_source *source, struct lgn_archive *session,
                         const char *channel, const struct lgn_greeting *greeting, int64_t now_ns)
{
    *source = (struct lgn_copy_source){.session = session,
                                       .greeting = *greeting,
                                       .timeout_ns = greeting->part == LGN_PART_BACKUP
                                                         ? LGN_BACKUP_TIMEOUT_NS
                                                         : LGN_STANDBY_TIMEOUT_NS,
                                       .heard_ns = now_ns,
                                       .begun_ns = now_ns};
    if (session->extensions < LGN_ARCHIVE_EXTENSIONS_WITH_PAIRS)
        return lgn_fail(-ENOTSUP,
                        "the archive at %s is %s, which cannot send a copy of itself; run this "
                        "release there, or copy its recordings with `longeron replicate`",
                        session->control_channel,
                        session->is_longeron ? "an older Longeron" : "stock Aeron's");
    if (!channel)
        return begin_call(source, NULL);
    struct lgn_uri uri;
    char own[LGN_URI_MAX + 1];
    int rc = lgn_uri_parse(&uri, lgn_span_of(channel));
    if (rc == 0 && lgn_uri_is_response_mode(&uri))
        return lgn_fail(-EINVAL, "a copy's frames cannot come on a response channel; give a "
                                 "channel with an endpoint on this host");
    if (rc == 0)
        lgn_uri_remove(&uri, "session-id");
    if (rc < 0 || (rc = lgn_uri_set(&uri, "term-length", LGN_COPY_TERM_LENGTH)) < 0 ||
        (rc = lgn_uri_set(&uri, "rejoin", "false")) < 0 || (rc = lgn_uri_format(&uri, own)) < 0)
        return rc;
    return lgn_pending_subscription_open(&source->subscribing, session->client, own,
                                         LGN_COPY_STREAM, LGN_SUBSCRIPTION_OPTIONS(.flags = 0));
}

static int send_chunks(struct lgn_copy_source *source, struct lgn_copy_queue *outbox)
{
    int work = 0;
    for (struct lgn_span rest; (rest = lgn_copy_queue_bytes(outbox)).length > 0; work++) {
        char bytes[LGN_COPY_CHUNK + 64];
        const struct lgn_archive_message message = {
            .type = LGN_ARC_TO_SOURCE,
            .control_session_id = source->session->session_id,
            .correlation_id = source->call.id,
            .copy = {rest.bytes, (size_t)lgn_min((int64_t)rest.length, LGN_COPY_CHUNK)}};
        const ssize_t length = lgn_archive_encode(&message, bytes, sizeof bytes);
        const int64_t rc = lgn_offer(source->session->requests, bytes, (size_t)length);
        if (rc == -EAGAIN || rc == -ENOTCONN)
            break;
        if (rc < 0)
            return (int)rc;
        lgn_copy_queue_consume(outbox, message.copy.length);
    }
    return work;
}

static int follow_image(struct lgn_copy_source *source, int64_t now_ns)
{
    struct lgn_subscription *subscription = source->subscribing.subscription;
    struct lgn_image *first = subscription ? lgn_next_image(subscription, NULL) : NULL;
    if (source->image)
        return lgn_image_is_closed(source->image)
                   ? lgn_fail(-EPIPE, "the stream of its frames has broken off")
                   : 0;
    if (first) {
        lgn_image_retain(source->image = first);
        return 1;
    }
    return subscription && now_ns - source->begun_ns > source->timeout_ns
               ? lgn_fail(-ETIMEDOUT, "its frames do not arrive; check that it can send to any UDP "
                                      "port here, or name one with --replication-channel")
               : 0;
}

int lgn_copy_source_poll(struct lgn_copy_source *source, struct lgn_copy_queue *outbox,
                         int64_t now_ns)
{
    int work = lgn_archive_poll(source->session);
    if (source->call.error < 0)
        return lgn_archive_call_error(&source->call);
    if (work < 0)
        return work;
    if (source->has_heard)
        source->heard_ns = now_ns;
    source->has_heard = false;
    if (now_ns - source->heard_ns > source->timeout_ns)
        return lgn_fail(-ETIMEDOUT, "it has been silent for %d s",
                        (int)(source->timeout_ns / LGN_SECOND));
    if (!source->call.archive) {
        char channel[LGN_URI_MAX + 1];
        int rc = lgn_pending_subscription_step(&source->subscribing, channel);
        if (rc == 0)
            rc = begin_call(source, channel);
        return rc == -EINPROGRESS ? work : rc < 0 ? rc : 1;
    }
    if (!source->call.is_granted || !source->subscribing.subscription)
        return work;
    if (now_ns >= source->beat_ns) {
        source->beat_ns = now_ns + LGN_COPY_BEAT_NS;
        lgn_copy_queue_add(outbox, (struct lgn_copy_message){.type = LGN_COPY_BEAT},
                           (struct lgn_span){0});
    }
    const int sent = send_chunks(source, outbox);
    const int found = sent < 0 ? sent : follow_image(source, now_ns);
    return found < 0 ? found : work + sent + found;
}

void lgn_copy_source_watch(const struct lgn_copy_source *source,
                           const struct lgn_copy_queue *outbox, struct lgn_sleeper *sleeper)
{
    lgn_archive_watch(source->session, sleeper);
    if (lgn_copy_queue_bytes(outbox).length > 0)
        lgn_publication_watch(source->session->requests, sleeper);
    if (source->image)
        lgn_sleeper_wake_by(sleeper, source->beat_ns);
    else
        lgn_sleeper_keep_polling(sleeper);
}

void lgn_copy_source_leave(struct lgn_copy_source *source)
{
    char bytes[64];
    if (!source->call.archive || source->call.unsent)
        return;
    const struct lgn_archive_message message = {.type = LGN_ARC_TO_SOURCE,
                                                .control_session_id = source->session->session_id,
                                                .correlation_id = source->call.id};
    const ssize_t length = lgn_archive_encode(&message, bytes, sizeof bytes);
    (void)lgn_offer(source->session->requests, bytes, (size_t)length);
}

void lgn_copy_source_close(struct lgn_copy_source *source)
{
    lgn_archive_call_end(&source->call);
    lgn_image_release(source->image);
    lgn_pending_subscription_close(&source->subscribing);
    lgn_copy_queue_free(&source->inbox);
    *source = (struct lgn_copy_source){0};
}

/* ---- Parcels ---- */

struct delivery {
    struct lgn_intake *intake;
    struct lgn_store_io *io;
    struct lgn_time now;
};

static enum lgn_action deliver(void *context, const struct lgn_message *message)
{
    const struct delivery *to = context;
    return lgn_intake_take(to->intake, message->data, message->length, to->io, to->now)
               ? LGN_CONTINUE
               : LGN_ABORT;
}

int lgn_parcels_poll(struct lgn_image *image, struct lgn_intake *intake, struct lgn_store_io *io,
                     struct lgn_time now)
{
    const int64_t position = lgn_image_position(image);
    const int64_t bytes = atomic_load_explicit(&intake->bytes, memory_order_relaxed);
    struct delivery to = {intake, io, now};
    (void)lgn_image_poll_controlled(image, deliver, &to, FRAGMENTS_PER_POLL, INT64_MAX);
    return lgn_image_position(image) != position ||
           atomic_load_explicit(&intake->bytes, memory_order_relaxed) != bytes;
}
