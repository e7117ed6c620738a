#include "sim/system/clients/clients.h"

struct copying {
    struct sim_session *session;
    struct lgn_list *copies;
    struct sim_recording *source, *copy; /* No copy until the archive has made one. */
    struct sim_reading reading;          /* Of the source, from when it was asked. */
    int extensions, errors;
    struct lgn_replicate_options options;
    int64_t id;
};

static const struct lgn_signal *heard(const struct copying *copying, enum lgn_signal_type type)
{
    return sim_signal(copying->session, copying->id, type);
}

static void note_copy(struct copying *copying)
{
    const struct lgn_signal *made = heard(copying, LGN_SIGNAL_REPLICATE);
    if (copying->copy || !made)
        return;
    struct sim_recording *copy = copying->copy =
        sim_recording_new(sim_site_here(), copying->source->stream, made->position);
    copy->origin = copying->source;
    copy->is_copy = copy->is_in_doubt = true;
    copy->was_live = copying->options.live_destination != NULL;
    sim_name(copy, made->recording_id);
    lgn_list_push(copying->copies, copy);
}

/* Returns 0 once it has ended, or at the deadline. */
static int await_end(struct copying *copying, int64_t deadline_ns)
{
    struct lgn_archive *archive = copying->session->archive;
    int rc = 0;
    while (rc >= 0 && !heard(copying, LGN_SIGNAL_REPLICATE_END) && sim.now_ns < deadline_ns) {
        lgn_archive_wait(archive, deadline_ns - sim.now_ns);
        rc = lgn_archive_poll(archive);
        note_copy(copying);
    }
    return rc;
}

/* SYNC says that the copy has all that its source has. */
static void judge(struct copying *copying)
{
    struct sim_session *session = copying->session;
    struct sim_recording *source = copying->source, *copy = copying->copy;
    const bool may_fail = sim_is_disturbed(source) || copying->options.live_destination ||
                          sim_has_retention(session->site) || session->site->is_harmed ||
                          (copy && (copy->damaged || copy->may_be_purged || copy->was_live));
    sim_require(session->errors == copying->errors || may_fail || !sim_session_is_calm(session),
                "the replication failed with no fault to blame");
    const struct lgn_signal *sync = heard(copying, LGN_SIGNAL_SYNC);
    if (!sync || !copy || source->cuts != copying->reading.cuts ||
        source->extensions != copying->extensions)
        return;
    sim_require(sync->position >= sim_end_of(copying->reading.promised),
                "the copy is called whole at %" PRId64 ", short of %" PRId64, sync->position,
                sim_end_of(copying->reading.promised));
    if (sim_session_is_current(session))
        sim_confirm(copy, sim_message_up_to(source->offered, sync->position), LGN_RECORDED);
}

static void choose_options(struct copying *copying, char live[160])
{
    const struct sim_recording *source = copying->source;
    struct lgn_replicate_options *options = &copying->options;
    *options = *LGN_REPLICATE_OPTIONS(.credentials = sim_credentials(source->site));
    if (copying->copy) {
        options->flags = LGN_REPLICATE_EXTEND;
        options->destination_id = copying->copy->id;
    }
    if (source->stream->path == SIM_SPY && source->active_since_ns && sim_one_in(2)) {
        lgn_format(live, 160, "%s|endpoint=%s:%d", source->stream->channel, sim_here()->address,
                   20000 + (int)sim_below(20000));
        options->live_destination = live;
    } else if (!copying->copy && sim_one_in(4)) {
        options->stop_position = sim_end_of(source->kept);
    } else if (!copying->copy && sim_one_in(6)) {
        options->session_id = 1 + sim_below(999);
    }
}

static struct sim_recording *replicate(struct copying copying)
{
    struct sim_session *session = copying.session;
    struct sim_recording *source = copying.source;
    char control[64], live[160];
    lgn_format(control, sizeof control, "aeron:udp?endpoint=%s:%d", source->site->host->address,
               SIM_CONTROL_PORT);
    choose_options(&copying, live);
    copying.reading = sim_reading_begin(source, 0);
    copying.extensions = source->extensions;
    copying.errors = session->errors;
    source->stream->is_read = true;
    session->site->recorded_bytes = INT32_MAX;
    sim_step("copies recording %d:%" PRId64 " to %" PRId64 ", up to %" PRId64 " %s",
             source->site->host->number, source->id, copying.copy ? copying.copy->id : -1,
             copying.options.stop_position, copying.options.live_destination ? "and live" : "");
    const bool was_in_doubt = copying.copy && copying.copy->is_in_doubt;
    if (copying.copy) {
        copying.copy->is_in_doubt = true;
        copying.copy->least_start = 0; /* An empty copy begins again where its source does. */
        if (sim_has_retention(session->site) && source->cuts > 0) /* It may be, and end sooner. */
            sim_may_cut(copying.copy, 0);
        copying.copy->was_live |= copying.options.live_destination != NULL;
    }
    int rc =
        lgn_archive_replicate(session->archive, control, source->id, &copying.options, &copying.id);
    if (!sim_succeeds(session, rc, was_in_doubt || sim_has_retention(session->site)))
        return NULL;

    const int64_t patience_ns = sim_one_in(3) ? sim_between(100 * LGN_US, 16 * LGN_MS) : LGN_SECOND;
    rc = await_end(&copying, sim.now_ns + patience_ns);
    if (rc >= 0 && !heard(&copying, LGN_SIGNAL_REPLICATE_END)) {
        sim_step("stops the replication");
        rc = lgn_archive_stop_replication(session->archive, copying.id);
        if (rc >= 0 || rc == -ESRCH)
            rc = await_end(&copying, sim.now_ns + SIM_TIMEOUT_NS);
    }
    if (rc >= 0 && !heard(&copying, LGN_SIGNAL_REPLICATE_END))
        rc = lgn_fail(-ETIMEDOUT, "the replication does not end");
    note_copy(&copying);
    if (!sim_succeeds(session, rc, false))
        return NULL;
    judge(&copying);
    if (copying.copy)
        copying.copy->is_in_doubt = was_in_doubt || heard(&copying, LGN_SIGNAL_MERGE);
    return copying.copy;
}

void sim_update_copies(void *argument)
{
    struct lgn_list *copies = argument;
    struct sim_session session;
    const bool is_open = sim_session_open(&session, sim_site_here());
    struct sim_recording *copy = NULL;
    LGN_LIST_EACH (copy, copies)
        if (is_open && !copy->is_purged && copy->origin->extensions > 0)
            replicate((struct copying){&session, copies, copy->origin, .copy = copy});
    sim_session_close(&session);
}

static bool is_source(const struct sim_recording *recording, const void *site)
{
    return recording->site != site && !recording->is_copy && !recording->stream->is_migrated;
}

void sim_copy(void *argument)
{
    struct lgn_list *copies = argument;
    struct sim_recording *source = sim_recording_pick(is_source, sim_site_here());
    if (!source)
        return;
    struct sim_session session;
    const bool is_open = sim_session_open(&session, sim_site_here());
    struct sim_recording *copy = sim_one_in(3) ? NULL : lgn_list_at(copies, copies->count - 1);
    for (int64_t tasks = sim_between(1, 3); is_open && !session.is_broken && tasks > 0; tasks--) {
        if (copy && copy->is_purged)
            copy = NULL;
        if (copy && sim_one_in(5))
            sim_maintain(&session, copy);
        else
            copy = replicate((struct copying){.session = &session,
                                              .copies = copies,
                                              .source = copy ? copy->origin : source,
                                              .copy = copy});
    }
    sim_session_close(&session);
}
