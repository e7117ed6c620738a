/* Publishes to one server of a pair, and changes the recordings that it has made on either. */
#include <stdlib.h>

#include "sim/system/pair/ledger.h"
#include "sim/system/tier.h"

/* Two servers can each give an id to a recording of their own, so it is known by its first term. */
struct own_recording {
    struct sim_recording recording;
    int32_t initial_term_id;
};

struct writing {
    struct sim_pair_stream *stream;
    struct sim_session session;
    struct sim_recording *recording;
    struct lgn_publication *publication;
    struct lgn_recording *handle;
};

static bool succeeds(struct writing *writing, int64_t rc)
{
    const struct sim_site *site = writing->session.site;
    return sim_succeeds(&writing->session, rc,
                        site != sim_pair.primary || sim_is_either_harmed() ||
                            sim_is_damage_done() || sim_has_retention(site) || rc == -EBUSY);
}

static struct own_recording *new_recording(struct writing *writing)
{
    struct own_recording *own = calloc(1, sizeof *own);
    own->recording = (struct sim_recording){
        .stream = &writing->stream->stream, .origin = &own->recording, .id = -1};
    own->initial_term_id = 1000 * (int32_t)sim_pair.recordings.count - 5000;
    lgn_list_push(&sim_pair.recordings, own);
    return own;
}

/* ---- Publishing ---- */

static bool offer(struct writing *writing, int64_t length)
{
    const int64_t deadline_ns = sim.now_ns + SIM_TIMEOUT_NS;
    int64_t rc;
    while (((rc = sim_offer(writing->recording, writing->publication, length)) == -EAGAIN ||
            rc == -ENOTCONN) &&
           sim.now_ns < deadline_ns)
        lgn_publication_wait(writing->publication, deadline_ns - sim.now_ns);
    if (rc == -EAGAIN || rc == -ENOTCONN)
        lgn_set_errmsg("the stream does not move");
    return succeeds(writing, rc);
}

/* A publisher that tires of waiting for the standby goes on without it. */
static bool await(struct writing *writing, enum lgn_promise promise)
{
    const struct sim_site *site = writing->session.site;
    const struct sim_message *last = writing->recording->offered;
    const bool is_hasty = !sim_session_is_calm(&writing->session) && sim_one_in(2);
    const int rc = lgn_recording_await(writing->handle, last->end, promise,
                                       is_hasty ? 100 * LGN_MS : SIM_TIMEOUT_NS);
    if (rc == -ETIMEDOUT && is_hasty)
        return true;
    if (!succeeds(writing, rc))
        return false;
    const int64_t id = lgn_recording_id(writing->handle);
    sim_trace("is told that %" PRId64 " of recording %" PRId64 " is %s", last->end, id,
              promise == LGN_DURABLE ? "durable" : "replicated");
    if (promise == LGN_REPLICATED)
        sim_owe_replicated(site, id, last);
    for (; last && promise == LGN_DURABLE;
         last = writing->stream->is_standing ? NULL : last->previous)
        sim_owe_durable(site, last);
    return true;
}

static bool settle(struct writing *writing)
{
    const enum sim_patience patience = writing->stream->patience;
    if (!writing->handle)
        return true;
    if (patience == SIM_ALWAYS_WAITS || (patience == SIM_SOMETIMES_WAITS && sim_one_in(3)))
        return await(writing, LGN_REPLICATED);
    return sim_one_in(2) || await(writing, LGN_DURABLE);
}

static bool publish(struct writing *writing)
{
    for (int64_t bursts = sim_between(1, 8); bursts > 0; bursts--) {
        const int64_t longest = SIM_ONE_OF(int64_t, 64, 64, 1024, SIM_MESSAGE_MAX);
        const int64_t count = sim_between(1, 12);
        sim_step("offers %" PRId64 " messages", count);
        for (int64_t i = 0; i < count; i++) {
            if (!offer(writing, sim_between(lgn_max(longest / 4, SIM_MESSAGE_MARK), longest)))
                return false;
            if (sim_one_in(4))
                sim_sleep(sim_between(LGN_US, 2 * LGN_MS));
        }
        if (!settle(writing))
            return false;
        if (bursts > 1 && sim_one_in(2))
            sim_sleep(sim_between(LGN_MS, 500 * LGN_MS));
    }
    return true;
}

/* A recording can only be migrated where it ends with its segment. */
static bool fill_term(struct writing *writing)
{
    const int64_t mtu = writing->stream->stream.mtu;
    for (int64_t left;
         (left = -lgn_publication_position(writing->publication) & (SIM_TERM_LENGTH - 1)) > 0;)
        if (!offer(writing, lgn_max(lgn_min(left, mtu) - LGN_FRAME_HEADER, SIM_MESSAGE_MARK)))
            return false;
    return settle(writing);
}

static bool add_publication(struct writing *writing, struct own_recording *own, int64_t position)
{
    const struct sim_stream *stream = &writing->stream->stream;
    char channel[256];
    lgn_format(channel, sizeof channel,
               "%s%cmtu=%d|term-length=%d|init-term-id=%d|term-id=%d|term-offset=%" PRId64,
               stream->channel, stream->path == SIM_IPC ? '?' : '|', stream->mtu, SIM_TERM_LENGTH,
               own->initial_term_id,
               lgn_term_id_add(own->initial_term_id, position / SIM_TERM_LENGTH),
               position % SIM_TERM_LENGTH);
    writing->recording = &own->recording;
    own->recording.site = writing->session.site;
    own->recording.begin = position;
    own->recording.offered = NULL;
    return succeeds(writing, lgn_add_exclusive_publication(writing->session.client, channel,
                                                           stream->id, &writing->publication));
}

static bool begin_recording(struct writing *writing)
{
    const int64_t id = writing->recording->id;
    const struct lgn_record_options *options =
        LGN_RECORD_OPTIONS(.flags = id < 0 ? 0 : LGN_RECORD_EXTEND, .recording_id = lgn_max(id, 0));
    if (!succeeds(writing, lgn_archive_record(writing->session.archive, writing->publication,
                                              options, &writing->handle)))
        return false;
    writing->recording->id = lgn_recording_id(writing->handle);
    return true;
}

/* Returns where it is known to have stopped, or -1. */
static int64_t record(struct writing *writing, struct own_recording *own, int64_t position)
{
    const struct sim_pair_stream *stream = writing->stream;
    int64_t stop = -1;
    sim_step("%s stream %d from %" PRId64, own->recording.id < 0 ? "records" : "extends",
             stream->stream.id, position);
    const bool is_in_order = add_publication(writing, own, position) &&
                             ((stream->is_standing && stream->patience == SIM_NEVER_WAITS) ||
                              begin_recording(writing)) &&
                             publish(writing) &&
                             (!stream->stream.is_migrated || fill_term(writing));
    if (is_in_order && writing->handle && !stream->is_standing && !sim_one_in(8)) {
        sim_step("stops recording %" PRId64, own->recording.id);
        /* It may have stopped before a remote publisher's last messages came. */
        if (succeeds(writing, lgn_recording_stop(writing->handle, &stop)) &&
            stop == own->recording.offered->end)
            settle(writing);
    }
    lgn_recording_close(writing->handle);
    lgn_publication_close(writing->publication);
    writing->handle = NULL;
    writing->publication = NULL;
    return stop;
}

/* Near a term's end, a few messages reach the next segment. */
static int64_t any_position(void)
{
    return sim_one_in(3) ? 0 : sim_between(1, 4) * SIM_TERM_LENGTH - 32 * sim_between(1, 512);
}

/* ---- Changing ---- */

static void keep_entry(void *entry, const struct lgn_recording_info *info)
{
    *(struct lgn_recording_info *)entry = *info;
}

/* False if this server does not have it. */
static bool describe(struct writing *writing, const struct own_recording *own,
                     struct lgn_recording_info *entry)
{
    const int rc =
        lgn_archive_describe(writing->session.archive, own->recording.id, keep_entry, entry);
    return rc != -ENOENT && succeeds(writing, rc) && entry->initial_term_id == own->initial_term_id;
}

/* One that goes unanswered may yet be made, so the recording is left alone from then on. */
static void ask_to_delete(struct writing *writing, struct sim_recording *recording, int64_t from,
                          int64_t to)
{
    recording->is_in_doubt = true;
    recording->cuts++;
    sim_release_range(writing->session.site, recording, from, to);
}

static bool answered(struct writing *writing, struct sim_recording *recording, int rc)
{
    recording->is_in_doubt = rc < 0 && rc != -EROFS && rc != -EBUSY;
    return succeeds(writing, rc);
}

static void truncate_some(struct writing *writing, struct own_recording *own,
                          const struct lgn_recording_info *entry)
{
    struct sim_recording *recording = &own->recording;
    const struct sim_message *last = sim_message_up_to(
        recording->offered, entry->stop_position - sim_between(1, SIM_TERM_LENGTH));
    const int64_t position = lgn_max(sim_end_of(last), entry->start_position);
    sim_step("truncates recording %" PRId64 " at %" PRId64, recording->id, position);
    ask_to_delete(writing, recording, position, INT64_MAX);
    const int rc = lgn_archive_truncate(writing->session.archive, recording->id, position);
    /* What was last offered may have gone to the other server, whose frames begin elsewhere. */
    if (rc != -ERANGE && answered(writing, recording, rc) && sim_one_in(2))
        record(writing, own, position);
}

static void drop_start(struct writing *writing, struct sim_recording *recording, int64_t start)
{
    struct lgn_archive *archive = writing->session.archive;
    const bool detaches = sim_one_in(2);
    sim_step("%s recording %" PRId64 " up to %" PRId64, detaches ? "detaches" : "purges",
             recording->id, start);
    ask_to_delete(writing, recording, 0, start);
    const int rc = detaches ? lgn_archive_detach_segments(archive, recording->id, start)
                            : lgn_archive_purge_segments(archive, recording->id, start);
    if (!answered(writing, recording, rc) || !detaches)
        return;
    sim_sleep(sim_between(10 * LGN_US, 200 * LGN_MS));
    const bool attaches = !sim_one_in(3);
    sim_step("%s them", attaches ? "attaches" : "deletes");
    recording->is_in_doubt = true;
    answered(writing, recording,
             attaches ? lgn_archive_attach_segments(archive, recording->id)
                      : lgn_archive_delete_detached(archive, recording->id));
}

static void update_channel(struct writing *writing, const struct sim_recording *recording)
{
    char channel[512];
    lgn_format(channel, sizeof channel, "aeron:ipc?alias=%0*d", (int)sim_between(1, 300), 0);
    sim_step("changes the channel of recording %" PRId64, recording->id);
    succeeds(writing, lgn_archive_update_channel(writing->session.archive, recording->id, channel));
}

static void purge(struct writing *writing, int64_t id)
{
    sim_pair.has_purge = true;
    succeeds(writing, lgn_archive_purge(writing->session.archive, id));
}

static void change(struct writing *writing, struct own_recording *own)
{
    struct sim_recording *recording = &own->recording;
    struct lgn_recording_info entry;
    if (!describe(writing, own, &entry) || entry.stop_position < 0)
        return;
    const int64_t last_segment =
        lgn_align_down(lgn_max(entry.stop_position - 1, 0), SIM_TERM_LENGTH);
    if (sim_one_in(2)) {
        record(writing, own, entry.stop_position);
    } else if (last_segment > entry.start_position && sim_one_in(2)) {
        drop_start(writing, recording, last_segment);
    } else if (sim_one_in(6)) {
        update_channel(writing, recording);
    } else if (sim_one_in(4)) {
        sim_step("purges recording %" PRId64, recording->id);
        ask_to_delete(writing, recording, 0, INT64_MAX);
        purge(writing, recording->id);
    } else {
        truncate_some(writing, own, &entry);
    }
}

/* Records a stream in two parts, and joins them. */
static void record_and_migrate(struct writing *writing)
{
    struct own_recording *earlier = new_recording(writing), *later = new_recording(writing);
    later->initial_term_id = earlier->initial_term_id;
    const int64_t joint =
        record(writing, earlier, 2 * SIM_TERM_LENGTH - 32 * sim_between(64, 1024));
    if (joint <= 0 || joint % SIM_TERM_LENGTH != 0 || record(writing, later, joint) <= joint)
        return;
    const bool is_appended = sim_one_in(2);
    const int64_t source = (is_appended ? later : earlier)->recording.id;
    const int64_t destination = (is_appended ? earlier : later)->recording.id;
    sim_step("migrates recording %" PRId64 " to %" PRId64, source, destination);
    earlier->recording.cuts = later->recording.cuts = 1;
    struct lgn_archive *archive = writing->session.archive;
    if (succeeds(writing, lgn_archive_migrate_segments(archive, source, destination)) &&
        sim_one_in(2))
        purge(writing, source);
}

/* ---- The process ---- */

static struct own_recording *any_own(const struct sim_pair_stream *stream)
{
    struct own_recording *picked = NULL, *own = NULL;
    int candidates = 0;
    LGN_LIST_EACH (own, &sim_pair.recordings)
        if (own->recording.stream == &stream->stream && own->recording.id >= 0 &&
            !own->recording.is_in_doubt && sim_one_in(++candidates))
            picked = own;
    return picked;
}

static void feed(struct writing *writing)
{
    const struct sim_stream *stream = &writing->stream->stream;
    const uint64_t flags = stream->path == SIM_REMOTE ? LGN_RECORD_REMOTE : 0;
    sim_step("asks for a standing recording");
    if (succeeds(writing,
                 lgn_archive_start_standing(writing->session.archive, stream->channel, stream->id,
                                            LGN_RECORD_OPTIONS(.flags = flags), NULL)))
        record(writing, new_recording(writing), any_position());
}

static void write_some(void *argument)
{
    struct writing writing = {.stream = argument};
    const struct sim_stream *stream = &writing.stream->stream;
    const bool is_open = sim_session_open(&writing.session, stream->archive);
    writing.session.shares_standing = writing.stream->is_standing;
    for (int64_t tasks = sim_between(1, 3); is_open && !writing.session.is_broken && tasks > 0;
         tasks--) {
        sim_tier_linger(stream->archive);
        struct own_recording *own = any_own(writing.stream);
        /* A failover can take ids back. */
        writing.session.last_started_id = -1;
        if (writing.stream->is_standing)
            feed(&writing);
        else if (stream->is_migrated)
            record_and_migrate(&writing);
        else if (own && !sim_one_in(4))
            change(&writing, own);
        else
            record(&writing, new_recording(&writing), any_position());
    }
    sim_session_close(&writing.session);
}

/* A standing recording's channel must serve on either server, so only its publisher is named. */
static void choose_path(struct sim_pair_stream *pair_stream, struct sim_site *server)
{
    struct sim_stream *stream = &pair_stream->stream;
    struct sim_site *elsewhere = sim_third_site() ? sim_third_site() : sim_other(server);
    const bool is_remote =
        pair_stream->is_standing ? stream->path == SIM_REMOTE : !elsewhere->is_off && sim_one_in(3);
    stream->archive = server;
    stream->publisher = is_remote ? elsewhere : server;
    stream->path = is_remote ? SIM_REMOTE : SIM_IPC;
    if (!is_remote)
        lgn_format(stream->channel, sizeof stream->channel, "aeron:ipc");
    else
        lgn_format(stream->channel, sizeof stream->channel, "aeron:udp?%s=%s:%d",
                   pair_stream->is_standing ? "control-mode=dynamic|control" : "endpoint",
                   (pair_stream->is_standing ? elsewhere : server)->host->address,
                   9000 + stream->id);
}

void sim_pair_write(struct sim_pair_stream *stream, struct sim_site *server)
{
    char name[32];
    lgn_format(name, sizeof name, "writer-%d", stream->stream.id);
    choose_path(stream, server);
    sim_run_on(stream->stream.publisher, name, write_some, stream);
}
