#include "sim/system/clients/session.h"

static struct lgn_bytes text_bytes(const char *text)
{
    return (struct lgn_bytes){text, strlen(text)};
}

struct lgn_bytes sim_credentials(const struct sim_site *site)
{
    return text_bytes(site->login != SIM_NO_LOGIN ? "admin:admin" : "");
}

static struct lgn_bytes answer_challenge(void *context, struct lgn_bytes challenge)
{
    return text_bytes("admin:CSadmin");
}

const struct lgn_signal *sim_signal(const struct sim_session *session, int64_t request_id,
                                    enum lgn_signal_type type)
{
    for (int i = 0; i < session->signal_count; i++)
        if (session->signals[i].request_id == request_id && session->signals[i].type == type)
            return &session->signals[i];
    return NULL;
}

static void take_signal(void *context, const struct lgn_signal *signal)
{
    static const char *const names[] = {"START", "STOP", "EXTEND", "REPLICATE",
                                        "MERGE", "SYNC", "DELETE", "REPLICATE_END"};
    struct sim_session *session = context;
    sim_trace("hears %s of recording %" PRId64 " at %" PRId64, names[signal->type],
              signal->recording_id, signal->position);
    sim_require(signal->type == LGN_SIGNAL_STOP ||
                    !sim_signal(session, signal->request_id, LGN_SIGNAL_REPLICATE_END),
                "a replication went on after its end");
    if (signal->type == LGN_SIGNAL_START) {
        /* A request that shares a standing recording hears of one that goes on as of a new one. */
        sim_require(signal->recording_id > session->last_started_id - session->shares_standing,
                    "recordings did not start in the order of their ids");
        session->last_started_id = signal->recording_id;
    }
    sim_require(session->signal_count < SIM_SIGNALS_MAX, "too many signals");
    session->signals[session->signal_count++] = *signal;
}

static void take_error(void *context, int64_t request_id, int code, const char *text)
{
    struct sim_session *session = context;
    sim_trace("hears of an error: %s", text);
    session->errors++;
}

struct lgn_client_options sim_client_options(void)
{
    return *LGN_CLIENT_OPTIONS(.dir = sim_here()->dir, .name = sim_self()->name,
                               .timeout_ns = SIM_TIMEOUT_NS);
}

struct lgn_archive_options sim_archive_options(struct sim_session *session, struct sim_site *site)
{
    *session = (struct sim_session){.site = site,
                                    .began_ns = sim.now_ns,
                                    .power_cuts = site->power_cuts,
                                    .last_started_id = -1};
    struct lgn_archive_options options = {.size = sizeof options,
                                          .timeout_ns = SIM_TIMEOUT_NS,
                                          .credentials = sim_credentials(site),
                                          .context = session,
                                          .on_challenge = answer_challenge,
                                          .on_signal = take_signal,
                                          .on_error = take_error};
    if (site->login == SIM_SAMPLE_LOGIN && sim_one_in(2))
        options.credentials = text_bytes("admin:adminC");
    if (site == sim_site_here() && !sim_one_in(8))
        return options;
    lgn_format(session->control_channel, sizeof session->control_channel,
               "aeron:udp?endpoint=%s:%d", site->host->address, SIM_CONTROL_PORT);
    options.control_channel = session->control_channel;
    if (sim_one_in(4)) {
        lgn_format(session->response_channel, sizeof session->response_channel,
                   "aeron:udp?control=%s:%d|control-mode=response", site->host->address,
                   SIM_CONTROL_PORT + 1);
        options.response_channel = session->response_channel;
    }
    return options;
}

static bool open_session(struct sim_session *session, struct sim_site *site, bool may_only_read)
{
    struct lgn_archive_options options = sim_archive_options(session, site);
    if ((session->may_only_read = may_only_read))
        options.credentials = text_bytes("reader:admin");
    const struct lgn_client_options client_options = sim_client_options();
    sim_step("connects to host %d %s %s", site->host->number, session->control_channel,
             session->response_channel);
    return sim_succeeds(session, lgn_connect(&session->client, &client_options), false) &&
           sim_succeeds(session, lgn_archive_connect(session->client, &options, &session->archive),
                        false);
}

bool sim_session_open(struct sim_session *session, struct sim_site *site)
{
    return open_session(session, site, false);
}

bool sim_session_open_to_read(struct sim_session *session, struct sim_site *site)
{
    return open_session(session, site, site->login == SIM_CREDENTIALS_FILE);
}

void sim_session_close(struct sim_session *session)
{
    lgn_archive_close(session->archive);
    lgn_disconnect(session->client);
}

bool sim_succeeds(struct sim_session *session, int64_t result, bool may_be_refused)
{
    if (result >= 0)
        return true;
    const bool is_unanswered = result == -ETIMEDOUT || result == -ECONNRESET;
    sim_trace("fails with %" PRId64 ": %s", result, lgn_errmsg());
    sim_require(!sim_session_is_calm(session) || (may_be_refused && !is_unanswered),
                "failed with no fault to blame: %s", lgn_errmsg());
    session->is_broken |= is_unanswered;
    return false;
}

static void keep_entry(void *entry, const struct lgn_recording_info *info)
{
    *(struct lgn_recording_info *)entry = *info;
}

bool sim_describe(struct sim_session *session, struct sim_recording *recording,
                  struct lgn_recording_info *entry)
{
    const struct sim_reading reading = sim_reading_begin(recording, 0);
    const int rc = lgn_archive_describe(session->archive, recording->id, keep_entry, entry);
    if (rc == 0)
        sim_trace("sees recording %" PRId64 " from %" PRId64 " to %" PRId64, recording->id,
                  entry->start_position, entry->stop_position);
    if (rc == 0 || rc == -ENOENT)
        sim_judge_entry(&reading, rc == 0 ? entry : NULL);
    /* The model has just allowed it, so it holds from now on. */
    if (rc == 0 && recording->is_damage_wide && entry->stop_position >= 0 &&
        entry->stop_position < sim_end_of(reading.promised))
        sim_may_cut(recording, entry->stop_position);
    return sim_succeeds(session, rc, rc == -ENOENT);
}

void sim_name(struct sim_recording *recording, int64_t id)
{
    const struct sim_recording *named = sim_recording_find(recording->site, id);
    sim_require(!named || named == recording, "the id %" PRId64 " was given twice", id);
    recording->id = id;
}
