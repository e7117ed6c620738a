/* A client's connection to its driver and to one archive, and the judging of each request. */
#pragma once

#include "sim/system/model.h"

enum { SIM_SIGNALS_MAX = 64 };

struct sim_session {
    struct sim_site *site; /* The archive's. */
    struct lgn_client *client;
    struct lgn_archive *archive;
    struct lgn_catalog_view *files; /* In place of those two. */
    int64_t began_ns;
    int power_cuts;
    bool may_only_read;
    bool is_broken; /* A request has gone unanswered, so it makes no more. */

    struct lgn_signal signals[SIM_SIGNALS_MAX];
    int signal_count;
    bool shares_standing;
    int64_t last_started_id;
    int errors;
    char control_channel[64], response_channel[96];
};

struct lgn_client_options sim_client_options(void);
struct lgn_archive_options sim_archive_options(struct sim_session *session, struct sim_site *site);
struct lgn_bytes sim_credentials(const struct sim_site *site);

/* Close it whatever the result. */
bool sim_session_open(struct sim_session *session, struct sim_site *site);
bool sim_session_open_to_read(struct sim_session *session, struct sim_site *site);
void sim_session_close(struct sim_session *session);

static inline bool sim_session_is_calm(const struct sim_session *session)
{
    return sim_is_calm_since(session->began_ns);
}

/* Says what the client is about to do, which may draw a fault. */
#define sim_step(...) (sim_trace(__VA_ARGS__), sim_wake_all(&sim_world.activity))

/* Returns whether a request succeeded. With no fault about, it must have, unless it may be refused;
 * and even then it must have been answered. */
bool sim_succeeds(struct sim_session *session, int64_t result, bool may_be_refused);

/* Whether what the archive said still holds: a power cut can overtake an answer. */
static inline bool sim_session_is_current(const struct sim_session *session)
{
    return session->power_cuts == session->site->power_cuts;
}

/* NULL if it has not come. */
const struct lgn_signal *sim_signal(const struct sim_session *session, int64_t request_id,
                                    enum lgn_signal_type type);

/* Asks for a recording's catalog entry, and judges it. Its strings are not kept. */
bool sim_describe(struct sim_session *session, struct sim_recording *recording,
                  struct lgn_recording_info *entry);

/* Notes the id that the archive gave. */
void sim_name(struct sim_recording *recording, int64_t id);
