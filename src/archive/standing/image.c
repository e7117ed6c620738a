#include "archive/standing/image.h"

#include <inttypes.h>

#include "archive/recording/supervisor.h"
#include "base/log.h"
#include "client/image.h"
#include "store/directory.h"

#define FIRST_RETRY_NS (50 * LGN_MS)
#define FULL_RETRY_MAX_NS LGN_SECOND
#define FAILING_RETRY_MAX_NS (5 * LGN_SECOND)

/* With less, a recording would only stop again. */
#define ROOM_NEEDED (256 * LGN_KIB)

enum { PASSED_AT_ONCE = 256 * 1024 };

static struct lgn_archive_context *archive_of(const struct lgn_standing_image *standing)
{
    return standing->subscription->archive;
}

static struct lgn_recording_sessions *sessions_of(const struct lgn_standing_image *standing)
{
    return &standing->subscription->subscriptions->sessions;
}

static struct lgn_store *store_of(const struct lgn_standing_image *standing)
{
    return sessions_of(standing)->catalog->store;
}

/* NULL if there is none, or it has been purged. */
static const struct lgn_catalog_entry *entry_of(const struct lgn_standing_image *standing)
{
    return lgn_store_find(store_of(standing), standing->recording_id);
}

static int64_t origin_of(const struct lgn_image *image)
{
    const struct lgn_log_meta *meta = image->log.meta;
    return atomic_load(&meta->has_origin) ? lgn_max(atomic_load(&meta->origin), 0) : 0;
}

static bool is_at_stop(const struct lgn_standing_image *standing)
{
    const struct lgn_catalog_entry *entry = entry_of(standing);
    return entry && entry->stop_position == lgn_image_position(standing->image);
}

static bool was_interrupted(const struct lgn_standing_image *standing)
{
    return standing->ending != LGN_ENDED_WHOLE && standing->ending != LGN_ENDED_ASKED;
}

/* ---- Other recordings of its session ---- */

static bool is_of_session(const struct lgn_catalog_entry *entry, const struct lgn_image_info *info)
{
    return entry->session_id == info->session_id && entry->stream_id == info->stream_id &&
           entry->initial_term_id == info->initial_term_id &&
           entry->term_length == info->term_length && entry->mtu == info->mtu;
}

static int64_t find_earlier(const struct lgn_store *store, const struct lgn_image_info *info,
                            const struct lgn_standing_definition *definition)
{
    for (int64_t index = lgn_store_count(store) - 1; index >= 0; index--) {
        const struct lgn_catalog_entry *entry = lgn_store_at(store, index);
        if (is_of_session(entry, info) &&
            lgn_standing_definition_has_channel(definition, entry->stripped_channel))
            return entry->id;
    }
    return -1;
}

/* A client's, or another standing recording's; or one that has yet to stop after an earlier image.
 */
static const struct lgn_recording_session *find_active(const struct lgn_standing_image *standing)
{
    const struct lgn_image_info *info = lgn_image_info(standing->image);
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &standing->subscription->subscriptions->list) {
        const struct lgn_recording_session *recording;
        if (subscription->stream_id == info->stream_id && !subscription->params.is_copy)
            LGN_LIST_EACH (recording, &subscription->recordings)
                if (recording->image &&
                    lgn_image_info(recording->image)->correlation_id == info->correlation_id)
                    return recording;
    }
    return lgn_writing_session(sessions_of(standing)->catalog, standing->recording_id);
}

/* Moves the position over whole frames, as far as `limit`. Returns whether it moved. */
static bool pass_frames(struct lgn_image *image, int64_t limit)
{
    const int64_t from = lgn_image_position(image);
    while (lgn_image_position(image) - from < PASSED_AT_ONCE && lgn_image_has_frame(image)) {
        int32_t term_remaining;
        const struct lgn_frame *frame = lgn_image_peek(image, &term_remaining);
        const int32_t extent = frame ? lgn_frame_extent(lgn_frame_length(frame)) : 0;
        if (extent <= 0 || extent > term_remaining || extent > limit - lgn_image_position(image))
            break;
        lgn_image_consume(image, extent);
    }
    return lgn_image_position(image) > from;
}

static int follow(struct lgn_standing_image *standing, const struct lgn_recording_session *other)
{
    standing->is_following = true;
    if (other->state < LGN_RECORDING_RUNNING || !other->open ||
        (other->recording_id != standing->recording_id &&
         other->join_position > lgn_image_position(standing->image)))
        return 0;
    standing->recording_id = other->recording_id;
    standing->may_overlap = true;
    standing->attempt.waiting_ns = lgn_wall_clock_last_look(sessions_of(standing)->clock);
    return pass_frames(standing->image, lgn_acquire(&other->open->recorded));
}

/* ---- Pausing ---- */

/* A driver that is slow to answer, or refuses, is no reason to give up messages. */
static bool drops_for(const struct lgn_standing_image *standing, int error)
{
    return lgn_archive_drops_when_paused(&archive_of(standing)->config) && error != -EREMOTEIO;
}

static void pause_for(struct lgn_standing_image *standing, const struct lgn_outcome *failure)
{
    struct lgn_archive_context *archive = archive_of(standing);
    if (standing->failure.error != failure->error)
        lgn_archive_report(archive, "stream %" PRId32 " of %s %s: %s",
                           standing->subscription->stream_id,
                           standing->subscription->params.original_channel,
                           drops_for(standing, failure->error)
                               ? "is not recorded until the disk allows, which leaves a gap"
                               : "is paused, and holds its publisher back until the disk allows",
                           failure->message);
    standing->failure = *failure;
    standing->retry_interval_ns =
        lgn_min(lgn_max(2 * standing->retry_interval_ns, FIRST_RETRY_NS),
                failure->error == -ENOSPC ? FULL_RETRY_MAX_NS : FAILING_RETRY_MAX_NS);
    standing->retry_ns = lgn_archive_deadline(archive, standing->retry_interval_ns);
}

static void end_pause(struct lgn_standing_image *standing)
{
    if (standing->failure.error)
        lgn_log(LGN_LOG_INFO, "archive: stream %" PRId32 " of %s is being recorded again",
                standing->subscription->stream_id, standing->subscription->params.original_channel);
    standing->failure.error = 0;
    standing->retry_interval_ns = 0;
}

/* Recordings are read in order of id, so they must begin in the order of their publishers. */
static bool waits_its_turn(struct lgn_standing_image *standing)
{
    static const struct lgn_outcome no_room = {-ENOSPC,
                                               "there is no room yet for the messages before it"};
    if (!archive_of(standing)->is_rescue_pending && !(standing->is_behind && !entry_of(standing)))
        return false;
    standing->awaits_rescue |= archive_of(standing)->is_rescue_pending;
    if (!standing->failure.error)
        pause_for(standing, &no_room);
    standing->retry_ns = lgn_archive_deadline(archive_of(standing), FIRST_RETRY_NS);
    return true;
}

bool lgn_standing_image_awaits_room(const struct lgn_standing_image *standing)
{
    const struct lgn_recording_session *recording = standing->attempt.session;
    return standing->failure.error == -ENOSPC && standing->recording_id == -1 &&
           !(recording && recording->state == LGN_RECORDING_RUNNING);
}

static bool must_wait(struct lgn_standing_image *standing)
{
    if (waits_its_turn(standing))
        return true;
    if (archive_of(standing)->now.ns < standing->retry_ns)
        return true;
    const int64_t space =
        standing->failure.error == -ENOSPC ? lgn_store_free_space(store_of(standing)) : -1;
    if (space < 0 || space >= ROOM_NEEDED)
        return false;
    pause_for(standing, &standing->failure);
    return true;
}

/* ---- Loss with no recording to show it ---- */

static void note_unrecorded(const struct lgn_standing_image *standing, enum lgn_ending ending,
                            int64_t end)
{
    const struct lgn_standing_definition *definition = standing->definition;
    lgn_store_note(store_of(standing),
                   &(struct lgn_gap_event){
                       .kind = LGN_EVENT_UNRECORDED,
                       .ending = ending,
                       .epoch_ms = lgn_epoch_ms(archive_of(standing)->now),
                       .recording_id = (uint32_t)lgn_image_info(standing->image)->session_id,
                       .position = standing->lost_from,
                       .other = end,
                       .stream_id = definition->stream_id,
                       .channel = lgn_span_of(definition->stripped_channel)});
}

/* It is on record from the first pause, in case the log is lost. The store ends it when a recording
 * begins. */
static void begin_loss(struct lgn_standing_image *standing)
{
    if (standing->lost_from >= 0 || entry_of(standing))
        return;
    standing->lost_from = lgn_image_position(standing->image);
    note_unrecorded(standing, 0, -1);
}

/* ---- Attempts ---- */

int64_t lgn_standing_image_look(struct lgn_standing_image *standing)
{
    const struct lgn_recording_session *recording = standing->attempt.session;
    if (!recording || recording->state != LGN_RECORDING_RUNNING)
        return lgn_image_position(standing->image);
    const int64_t recorded = lgn_acquire(&recording->open->recorded);
    if (standing->failure.error && !atomic_load(&recording->input.image_done) &&
        (recorded > recording->join_position || !lgn_image_has_frame(standing->image)))
        end_pause(standing);
    return recorded;
}

static void conclude(struct lgn_standing_image *standing)
{
    struct lgn_recording_attempt *attempt = &standing->attempt;
    standing->is_attempting = false;
    if (attempt->ending) {
        standing->recording_id = attempt->recording_id;
        standing->ending = attempt->ending;
        standing->may_overlap = true;
        standing->has_dropped = false;
        standing->lost_from = -1;
        /* Its last frames may have waited for as long as the writer could hold them. */
        if (attempt->ended_ns)
            attempt->waiting_ns = attempt->ended_ns;
    } else if (attempt->recording_id != -1 && attempt->outcome.error != -ENOSPC) {
        standing->ending = LGN_ENDED_ASKED; /* It cannot be extended, so another takes over. */
    }
    if (attempt->outcome.error)
        pause_for(standing, &attempt->outcome);
    else
        end_pause(standing);
}

static int begin_attempt(struct lgn_standing_image *standing, bool is_leaving)
{
    struct lgn_recording_attempt *attempt = &standing->attempt;
    const bool extends = is_at_stop(standing) && was_interrupted(standing) &&
                         is_of_session(entry_of(standing), lgn_image_info(standing->image));
    attempt->recording_id = extends ? standing->recording_id : -1;
    attempt->takes_over =
        standing->lost_from == origin_of(standing->image) ||
        (standing->has_attempted && standing->recording_id != -1 && !standing->has_dropped);
    standing->is_attempting = standing->has_attempted = true;
    standing->is_last = is_leaving;
    lgn_recording_subscription_attempt(standing->subscription, standing->image, attempt);
    if (!attempt->session)
        conclude(standing);
    else if (is_leaving)
        lgn_recording_session_stop(attempt->session);
    return 1;
}

/* The recording's own end was put on record before it was known what would become of the rest. */
static void note_end(struct lgn_standing_image *standing)
{
    const struct lgn_archive_context *archive = archive_of(standing);
    const struct lgn_catalog_entry *entry = entry_of(standing);
    struct lgn_image *image = standing->image;
    const bool is_whole = is_at_stop(standing) && lgn_image_is_at_end(image);
    const bool may_be_rescued = archive->closing || lgn_client_status(archive->client) < 0;
    const bool has_lost = standing->has_dropped || (standing->failure.error && !may_be_rescued);
    /* Its last recording was stopped by request, and nothing has come since to begin the next. */
    const bool broke_off = is_at_stop(standing) && standing->ending == LGN_ENDED_ASKED &&
                           !may_be_rescued && lgn_image_is_closed(image) && !is_whole;
    const int64_t end =
        lgn_max(lgn_image_position(image),
                may_be_rescued ? 0 : lgn_known_stream_end(image, lgn_image_is_remote(image)));
    if (entry && !lgn_entry_is_active(entry) &&
        (is_whole ? was_interrupted(standing) : has_lost || broke_off))
        lgn_store_note(store_of(standing),
                       &(struct lgn_gap_event){.kind = LGN_EVENT_ENDED,
                                               .ending = is_whole   ? LGN_ENDED_WHOLE
                                                         : has_lost ? LGN_ENDED_DISK
                                                                    : LGN_ENDED_BROKE_OFF,
                                               .epoch_ms = lgn_epoch_ms(archive->now),
                                               .recording_id = entry->id,
                                               .position = entry->stop_position,
                                               .other = lgn_max(end, entry->stop_position)});
    if (standing->failure.error)
        begin_loss(standing);
    /* What a closing archive holds back may yet be rescued. */
    if (standing->lost_from >= 0)
        note_unrecorded(standing, LGN_ENDED_DISK, has_lost ? end : -1);
    standing->lost_from = -1;
}

static int finish(struct lgn_standing_image *standing)
{
    note_end(standing);
    standing->failure.error = 0;
    standing->is_passing = true;
    return 1;
}

static bool is_over(const struct lgn_standing_image *standing, bool is_leaving)
{
    const struct lgn_image *image = standing->image;
    int32_t term_remaining;
    if (standing->is_last || !lgn_image_peek(image, &term_remaining))
        return true;
    const bool is_new = standing->recording_id == -1 && !standing->has_attempted;
    return is_leaving ? !lgn_image_has_frame(image) : lgn_image_is_at_end(image) && !is_new;
}

/* After a recording that lacks nothing, another is begun only once there is something for it. Past
 * a hole it is begun at once, since its start is what puts the hole on record. */
static bool is_idle(const struct lgn_standing_image *standing)
{
    const struct lgn_catalog_entry *entry = entry_of(standing);
    if (entry && lgn_image_position(standing->image) > entry->stop_position)
        return false;
    return (is_at_stop(standing) || standing->may_overlap) && !standing->is_awaited &&
           !standing->failure.error && !lgn_image_has_frame(standing->image) &&
           (!was_interrupted(standing) || !is_at_stop(standing));
}

/* The sender has sent again what was in the kept log, since no recording said where to resume. At a
 * session's beginning it may be another with the same ids, so that is recorded, and readers
 * compare. */
static void follow_rescue(struct lgn_standing_image *standing)
{
    standing->awaits_rescue = false;
    struct lgn_store *store = store_of(standing);
    const int64_t id = find_earlier(store, lgn_image_info(standing->image), standing->definition);
    if (!lgn_image_is_remote(standing->image) || id == standing->recording_id)
        return;
    const struct lgn_catalog_entry *entry = lgn_store_find(store, id);
    const int64_t position = lgn_image_position(standing->image);
    if (!entry || position < entry->start_position || position <= origin_of(standing->image))
        return;
    standing->recording_id = id;
    standing->ending = lgn_store_ending(store, id);
    standing->may_overlap = true;
}

static int when_between_sessions(struct lgn_standing_image *standing, bool is_leaving)
{
    if (standing->awaits_rescue && !archive_of(standing)->is_rescue_pending)
        follow_rescue(standing);
    const struct lgn_recording_session *other = find_active(standing);
    if (other)
        return is_leaving && other->params != &standing->subscription->params
                   ? finish(standing)
                   : follow(standing, other);
    if (standing->is_following) {
        standing->is_following = false;
        standing->has_attempted = true;
        standing->ending = lgn_store_ending(store_of(standing), standing->recording_id);
    }
    const struct lgn_catalog_entry *entry = entry_of(standing);
    /* A rescue that the disk had put off may be adding to it. */
    if (entry &&
        (lgn_entry_is_active(entry) || lgn_store_is_changing(store_of(standing), entry->id))) {
        standing->is_following = true;
        standing->may_overlap |= lgn_image_position(standing->image) >= entry->start_position;
        return 0;
    }
    if (entry && standing->may_overlap && pass_frames(standing->image, entry->stop_position))
        return 1;
    if (is_over(standing, is_leaving))
        return finish(standing);
    if (!is_leaving && must_wait(standing)) {
        begin_loss(standing);
        const bool has_dropped =
            drops_for(standing, standing->failure.error) && pass_frames(standing->image, INT64_MAX);
        standing->has_dropped |= has_dropped;
        return has_dropped;
    }
    if (!is_idle(standing))
        return begin_attempt(standing, is_leaving);
    standing->attempt.waiting_ns = archive_of(standing)->now.ns;
    return 0;
}

static int release(struct lgn_standing_image *standing)
{
    lgn_image_release(standing->image);
    standing->image = NULL;
    return LGN_STANDING_IMAGE_OVER;
}

static int when_passing(struct lgn_standing_image *standing, bool is_leaving, bool is_wanted)
{
    int32_t term_remaining;
    if (is_leaving || lgn_image_is_at_end(standing->image) ||
        !lgn_image_peek(standing->image, &term_remaining))
        return release(standing);
    if (!is_wanted)
        return pass_frames(standing->image, INT64_MAX);
    lgn_standing_image_init(standing, standing->subscription, standing->definition,
                            standing->image);
    return 1;
}

int lgn_standing_image_step(struct lgn_standing_image *standing, bool is_leaving, bool is_wanted)
{
    if (standing->is_passing)
        return when_passing(standing, is_leaving, is_wanted);
    if (!standing->is_attempting) {
        const int work = when_between_sessions(standing, is_leaving || !is_wanted);
        return standing->is_passing && (is_leaving || (is_wanted && !standing->is_last))
                   ? release(standing)
                   : work;
    }
    is_leaving |= !is_wanted;
    const struct lgn_recording_session *recording = standing->attempt.session;
    if (!recording) {
        conclude(standing);
        return 1;
    }
    /* One that was ending for another reason has not taken all that was offered. */
    if (is_leaving && !standing->is_last && !lgn_recording_session_is_stopping(recording)) {
        standing->is_last = true;
        lgn_recording_session_stop(standing->attempt.session);
    }
    return 0;
}

void lgn_standing_image_watch(const struct lgn_standing_image *standing,
                              struct lgn_sleeper *sleeper)
{
    const struct lgn_archive_context *archive = archive_of(standing);
    if (standing->is_attempting)
        return;
    if (standing->is_following)
        lgn_sleeper_keep_polling(sleeper);
    if (standing->retry_ns > archive->now.ns)
        lgn_sleeper_wake_by(sleeper, standing->retry_ns);
    lgn_image_watch(standing->image, sleeper);
}

void lgn_standing_image_init(struct lgn_standing_image *standing,
                             struct lgn_recording_subscription *subscription,
                             const struct lgn_standing_definition *definition,
                             struct lgn_image *image)
{
    *standing = (struct lgn_standing_image){.image = image,
                                            .subscription = subscription,
                                            .definition = definition,
                                            .recording_id = -1,
                                            .lost_from = -1,
                                            .announced_id = -1};
    standing->attempt.waiting_ns = lgn_wall_clock_last_look(sessions_of(standing)->clock);

    /* A publisher may use its ids again, so one that is at its beginning repeats nothing. */
    const int64_t origin = origin_of(image);
    const int64_t position = lgn_image_position(image);
    const bool is_remote = lgn_image_is_remote(image);
    /* A driver that has outlived the archive may offer again what has been rescued from its log. */
    const bool may_be_old = !is_remote && !subscription->archive->config.has_own_driver;
    if (position > origin || is_remote || may_be_old)
        standing->recording_id =
            find_earlier(store_of(standing), lgn_image_info(image), definition);
    standing->ending = lgn_store_ending(store_of(standing), standing->recording_id);
    const struct lgn_catalog_entry *entry = entry_of(standing);
    standing->may_overlap =
        entry && position >= entry->start_position &&
        !(is_remote && standing->ending == LGN_ENDED_WHOLE) &&
        (position > origin ||
         (may_be_old && lgn_log_producer_position(&image->log) >= entry->stop_position));
}
