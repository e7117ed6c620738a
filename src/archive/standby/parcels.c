#include "archive/standby/parcels.h"

/* ---- Sending ---- */

static int send_parcel(struct lgn_parcel_sender *sender, struct lgn_time now)
{
    struct lgn_outlet *outlet = sender->outlet;
    lgn_outlet_fill(outlet, sender->worker->io, now.ns);
    if (outlet->parcel.length == 0)
        return 0;
    const int64_t rc = lgn_offer(sender->publication, outlet->parcel.bytes, outlet->parcel.length);
    if (rc < 0)
        return rc == -EAGAIN || rc == -ENOTCONN ? 0 : LGN_STEP_FINISHED;
    sender->worker->pass_bytes += (int64_t)outlet->parcel.length;
    outlet->parcel.length = 0;
    return 1;
}

static int step_sender(struct lgn_scheduled *member, struct lgn_time now)
{
    struct lgn_parcel_sender *sender =
        LGN_CONTAINER_OF(member, struct lgn_parcel_sender, entry.scheduled);
    const int work = atomic_load(&sender->must_end) ? LGN_STEP_FINISHED : send_parcel(sender, now);
    if (work == LGN_STEP_FINISHED)
        lgn_outlet_abandon(sender->outlet);
    if (sender->outlet->has_departures)
        lgn_session_worker_wake_conductor(sender->worker);
    sender->outlet->has_departures = false;
    return lgn_session_worker_end_step(sender->worker, &sender->entry, work, now.ns);
}

static void watch_sender(struct lgn_scheduled *member, struct lgn_sleeper *sleeper)
{
    const struct lgn_parcel_sender *sender =
        LGN_CONTAINER_OF(member, struct lgn_parcel_sender, entry.scheduled);
    if (sender->outlet->parcel.length > 0)
        lgn_publication_watch(sender->publication, sleeper);
}

static void on_sender_back(struct lgn_worker_session *entry)
{
    LGN_CONTAINER_OF(entry, struct lgn_parcel_sender, entry)->is_away = false;
}

void lgn_parcel_sender_start(struct lgn_parcel_sender *sender, struct lgn_session_worker *replayer,
                             struct lgn_outlet *outlet, struct lgn_publication *publication)
{
    *sender = (struct lgn_parcel_sender){
        .entry = {.scheduled = {.step = step_sender, .watch = watch_sender},
                  .finished = on_sender_back},
        .worker = replayer,
        .outlet = outlet,
        .publication = publication,
        .is_away = true};
    lgn_session_worker_send(replayer, &sender->entry);
}

/* ---- Receiving ---- */

static int step_receiver(struct lgn_scheduled *member, struct lgn_time now)
{
    struct lgn_parcel_receiver *receiver =
        LGN_CONTAINER_OF(member, struct lgn_parcel_receiver, entry.scheduled);
    struct lgn_intake *intake = receiver->intake;
    struct lgn_image *image = atomic_load(&receiver->image);
    const int64_t bytes = atomic_load_explicit(&intake->bytes, memory_order_relaxed);
    int work = image ? lgn_parcels_poll(image, intake, receiver->worker->io, now) : 0;
    work += lgn_intake_poll(intake, receiver->worker->io, now);
    receiver->worker->pass_bytes +=
        atomic_load_explicit(&intake->bytes, memory_order_relaxed) - bytes;
    if (intake->has_posted)
        lgn_session_worker_wake_conductor(receiver->worker);
    if (intake->has_shown)
        lgn_session_worker_ring(receiver->replayer);
    intake->has_posted = intake->has_shown = false;
    return lgn_session_worker_end_step(receiver->worker, &receiver->entry,
                                       atomic_load(&receiver->must_end) ? LGN_STEP_FINISHED : work,
                                       now.ns);
}

static void watch_receiver(struct lgn_scheduled *member, struct lgn_sleeper *sleeper)
{
    const struct lgn_image *image =
        atomic_load(&LGN_CONTAINER_OF(member, struct lgn_parcel_receiver, entry.scheduled)->image);
    if (image)
        lgn_image_watch(image, sleeper);
}

static void on_receiver_back(struct lgn_worker_session *entry)
{
    LGN_CONTAINER_OF(entry, struct lgn_parcel_receiver, entry)->is_away = false;
}

void lgn_parcel_receiver_start(struct lgn_parcel_receiver *receiver,
                               struct lgn_session_worker *recorder,
                               struct lgn_session_worker *replayer, struct lgn_intake *intake)
{
    *receiver = (struct lgn_parcel_receiver){
        .entry = {.scheduled = {.step = step_receiver, .watch = watch_receiver},
                  .finished = on_receiver_back},
        .worker = recorder,
        .replayer = replayer,
        .intake = intake,
        .is_away = true};
    lgn_session_worker_send(recorder, &receiver->entry);
}
