#include "driver/receive/sessions.h"

#include <stdlib.h>

/* An idle sender's heartbeats are a little further apart, so under loss each is a new chance. */
#define ELICIT_INTERVAL_NS (90 * LGN_MS)
#define REFUSAL_NS LGN_SECOND

/* How long a stock sender has to show that it holds the start of its term. Its setup frames and
 * heartbeats, 100 ms apart, are the only clock that this needs. */
#define GUESS_NS (250 * LGN_MS)
#define GUESS_INTERVAL_NS (20 * LGN_MS)

struct lgn_interest {
    struct lgn_receive_endpoint *endpoint;
    int32_t stream_id, session_id;
    bool has_session;
    struct lgn_resume_points *resume; /* NULL unless it resumes. */
    bool is_for_good;                 /* Travels with `removing`. */
    struct lgn_agent_command adding, removing;
    struct lgn_interest *next; /* For the same stream. */
};

enum session_state {
    SESSION_IDLE,     /* Any image that it has is over, and only says goodbye. */
    SESSION_CREATING, /* The conductor has its setup frame. */
    SESSION_FED,      /* If the image has timed out, the session is cooling down. */
    SESSION_REFUSED,
    SESSION_BARRED, /* It timed out, and rejoin=false. */
};

struct session {
    int32_t stream_id, session_id;
    enum session_state state;
    struct lgn_pub_image *rx;
    int64_t quiet_until_ns;

    /* While an idle one asks a stock sender for the start of the term in this setup frame. */
    struct lgn_setup_frame guessed;
    int64_t guess_until_ns; /* Otherwise 0. */
};

static int64_t now_of(const struct lgn_receive_endpoint *endpoint)
{
    return endpoint->base.agent->now.ns;
}

static bool is_wanted(const struct lgn_receive_endpoint *endpoint, int32_t stream_id,
                      int32_t session_id)
{
    const struct lgn_interest *interest = lgn_map_get(&endpoint->interests, stream_id);
    while (interest && interest->has_session && interest->session_id != session_id)
        interest = interest->next;
    return interest != NULL;
}

/* The next interest, from this one on, that resumes the session. */
static struct lgn_interest *next_resuming(struct lgn_interest *interest, int32_t session_id)
{
    while (interest &&
           (!interest->resume || (interest->has_session && interest->session_id != session_id)))
        interest = interest->next;
    return interest;
}

static struct lgn_interest *first_resuming(const struct lgn_receive_endpoint *endpoint,
                                           int32_t stream_id, int32_t session_id)
{
    return next_resuming(lgn_map_get(&endpoint->interests, stream_id), session_id);
}

static void note_resume_point(const struct lgn_pub_image *rx)
{
    const int32_t session_id = rx->setup.session_id;
    for (struct lgn_interest *interest =
             first_resuming(rx->endpoint, rx->setup.stream_id, session_id);
         interest; interest = next_resuming(interest->next, session_id))
        lgn_resume_points_note(interest->resume, lgn_pub_image_resume_point(rx));
}

static struct session *find(const struct lgn_receive_endpoint *endpoint, int32_t stream_id,
                            int32_t session_id)
{
    LGN_ASSERT_THREAD(LGN_RECEIVER_THREAD);
    return lgn_map_get(&endpoint->sessions, lgn_map_key(stream_id, session_id));
}

static struct session *session_of(const struct lgn_pub_image *rx)
{
    return find(rx->endpoint, rx->setup.stream_id, rx->setup.session_id);
}

struct lgn_pub_image *lgn_sessions_find(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id)
{
    const struct session *session = find(endpoint, stream_id, session_id);
    const bool is_fed =
        session && session->state == SESSION_FED && session->rx->state == LGN_PUB_IMAGE_ACTIVE;
    return is_fed ? session->rx : NULL;
}

static struct session *add(struct lgn_receive_endpoint *endpoint, int32_t stream_id,
                           int32_t session_id)
{
    struct lgn_list *list = &endpoint->session_list;
    if (list->count >= endpoint->images.count + endpoint->barred_count + LGN_IDLE_SESSIONS_MAX)
        return NULL;
    struct session *session = calloc(1, sizeof *session);
    if (!session || lgn_list_reserve(list, list->count + 1) < 0 ||
        lgn_map_put(&endpoint->sessions, lgn_map_key(stream_id, session_id), session) < 0) {
        free(session);
        return NULL;
    }
    session->stream_id = stream_id;
    session->session_id = session_id;
    (void)lgn_list_push(list, session);
    return session;
}

/* The session, if it is wanted and free to have a new image. */
static struct session *find_idle(struct lgn_receive_endpoint *endpoint, int32_t stream_id,
                                 int32_t session_id)
{
    if (!is_wanted(endpoint, stream_id, session_id))
        return NULL;
    struct session *session = find(endpoint, stream_id, session_id);
    if (!session)
        return add(endpoint, stream_id, session_id);
    const bool is_complete =
        session->state == SESSION_FED && session->rx->state == LGN_PUB_IMAGE_COMPLETE;
    if (is_complete)
        note_resume_point(session->rx);
    if (is_complete ||
        (session->state == SESSION_REFUSED && now_of(endpoint) >= session->quiet_until_ns))
        session->state = SESSION_IDLE;
    return session->state == SESSION_IDLE ? session : NULL;
}

/* A setup frame that is only late must not bring a finished stream round a second time. */
static bool is_echo(const struct lgn_pub_image *old, const struct lgn_setup_frame *setup,
                    const struct lgn_address *from)
{
    return old && old->state == LGN_PUB_IMAGE_COMPLETE && lgn_address_equals(&old->source, from) &&
           old->setup.initial_term_id == setup->initial_term_id &&
           lgn_position(old->log->terms, setup->term_id, setup->term_offset) < old->gaps.highest;
}

static void request_image(struct session *session, struct lgn_transport *transport,
                          const struct lgn_setup_frame *setup, const struct lgn_join *join,
                          const struct lgn_address *from)
{
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    struct lgn_conductor_proxy *proxy = endpoint->base.table->proxy;
    if (proxy->request_image(proxy, transport, setup, join, from) < 0)
        return;
    session->guess_until_ns = 0;
    if (session->rx)
        session->rx->silent = true;
    session->rx = NULL;
    session->state = SESSION_CREATING;
    if (transport->multicast && transport->ttl != 0 && transport->ttl < setup->ttl)
        lgn_system_add(endpoint->base.agent, LGN_SYS_TTL_ASYMMETRY, 1);

    /* Making the log takes time, in which a sender that only spies connect could get out of reach.
     * A Longeron sender waits for a newcomer that measures the round trip; any other just answers.
     */
    const struct lgn_rttm_frame probe =
        lgn_rtt_probe_from(endpoint, setup->stream_id, setup->session_id);
    lgn_transport_send(transport, lgn_transport_reply_to(transport, from),
                       &(struct lgn_datagram){&probe, sizeof probe}, 1);
}

/* An image that began where its publisher never was would tell of a loss that is none. So it waits
 * for data from there, and failing that starts where the setup frame says. */
static void pursue_guess(struct session *session, struct lgn_transport *transport, bool is_answered,
                         const struct lgn_address *from)
{
    const struct lgn_setup_frame *setup = &session->guessed;
    const int64_t now_ns = now_of(transport->endpoint);
    if (is_answered || now_ns >= session->guess_until_ns) {
        struct lgn_join join = lgn_join_live(setup, NULL);
        join.resumes = true;
        join.position -= is_answered ? setup->term_offset : 0;
        request_image(session, transport, setup, &join, from);
    } else if (now_ns >= session->quiet_until_ns) {
        session->quiet_until_ns = now_ns + GUESS_INTERVAL_NS;
        const struct lgn_nak_frame nak = {.header = lgn_udp_header_of(LGN_FRAME_NAK, 0, sizeof nak),
                                          .session_id = setup->session_id,
                                          .stream_id = setup->stream_id,
                                          .term_id = setup->term_id,
                                          .length =
                                              (int32_t)lgn_min(setup->mtu, setup->term_offset)};
        lgn_transport_send(transport, lgn_transport_reply_to(transport, from),
                           &(struct lgn_datagram){&nak, sizeof nak}, 1);
    }
}

/* The sender missed the image's farewell, and would keep its log for nothing. */
static void repeat_farewell(struct lgn_transport *transport, const struct lgn_frame *heartbeat,
                            const struct lgn_address *from)
{
    struct lgn_status_frame status = lgn_status_from(
        transport->endpoint, heartbeat->stream_id, heartbeat->session_id, LGN_STATUS_END_OF_STREAM);
    status.term_id = heartbeat->term_id;
    status.term_offset = heartbeat->term_offset;
    lgn_transport_send_status(transport, lgn_transport_reply_to(transport, from), &status,
                              LGN_MARK_FINISHED);
}

void lgn_sessions_on_data(struct lgn_transport *transport, const struct lgn_frame *first,
                          const struct lgn_address *from)
{
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    const struct lgn_interest *resuming =
        first_resuming(endpoint, first->stream_id, first->session_id);
    const bool is_end = first->length == 0 && (first->flags & LGN_FRAME_END_OF_STREAM);
    if (is_end && (!resuming || (first->flags & LGN_FRAME_REVOKED)))
        return;
    struct session *session = find_idle(endpoint, first->stream_id, first->session_id);
    if (session && session->guess_until_ns != 0) {
        pursue_guess(session, transport,
                     first->length > 0 && first->term_offset == 0 &&
                         first->term_id == session->guessed.term_id,
                     from);
        return;
    }
    if (!session || now_of(endpoint) < session->quiet_until_ns)
        return;
    session->quiet_until_ns = now_of(endpoint) + ELICIT_INTERVAL_NS;
    const struct lgn_resume_point *point =
        is_end ? lgn_resume_points_find(resuming->resume, first->session_id) : NULL;
    if (!lgn_resume_point_is_end(point, first->term_id, first->term_offset))
        lgn_transport_elicit(transport, lgn_transport_reply_to(transport, from), session->stream_id,
                             session->session_id, resuming ? LGN_MARK_RECORDER : LGN_MARK_NONE);
    else if (!session->rx)
        repeat_farewell(transport, first, from);
}

void lgn_sessions_on_setup(struct lgn_transport *transport, const struct lgn_setup_frame *setup,
                           const struct lgn_backlog *backlog, const struct lgn_address *from)
{
    struct lgn_receive_endpoint *endpoint = transport->endpoint;
    const struct lgn_interest *resuming =
        first_resuming(endpoint, setup->stream_id, setup->session_id);
    const bool is_for_recorders = setup->header.type == LGN_FRAME_EXTENSION;
    if (is_for_recorders && !resuming)
        return;
    struct session *session = find_idle(endpoint, setup->stream_id, setup->session_id);
    if (!session || is_echo(session->rx, setup, from))
        return;
    const struct lgn_resume_point *point =
        resuming ? lgn_resume_points_find(resuming->resume, setup->session_id) : NULL;
    if (is_for_recorders && lgn_resume_point_is_end(point, setup->term_id, setup->term_offset))
        return;
    const struct lgn_join join =
        resuming ? lgn_join_resuming(setup, backlog, point) : lgn_join_live(setup, backlog);
    if (!join.is_guess) {
        request_image(session, transport, setup, &join, from);
        return;
    }
    if (session->guess_until_ns == 0 || session->guessed.term_id != setup->term_id ||
        session->guessed.initial_term_id != setup->initial_term_id) {
        session->guessed = *setup;
        session->guess_until_ns = now_of(endpoint) + GUESS_NS;
        session->quiet_until_ns = 0;
    }
    pursue_guess(session, transport, false, from);
}

void lgn_sessions_sweep(struct lgn_receive_endpoint *endpoint)
{
    struct lgn_list *list = &endpoint->session_list;
    size_t kept = 0;
    struct session *session = NULL;
    LGN_LIST_EACH (session, list) {
        if ((session->state != SESSION_IDLE && session->state != SESSION_REFUSED) || session->rx ||
            now_of(endpoint) < lgn_max(session->quiet_until_ns, session->guess_until_ns)) {
            list->items[kept++] = session;
            continue;
        }
        lgn_map_remove(&endpoint->sessions, lgn_map_key(session->stream_id, session->session_id));
        free(session);
    }
    list->count = kept;
}

void lgn_sessions_free(struct lgn_receive_endpoint *endpoint)
{
    lgn_list_free_all(&endpoint->session_list);
    lgn_map_free(&endpoint->sessions);
    lgn_map_free(&endpoint->interests);
}

/* ---- The conductor's answers to a setup frame ---- */

/* The conductor accepts only what it has a subscription for, and that interest was posted first. */
static void accept_image(struct lgn_agent_command *command)
{
    struct lgn_pub_image *rx = LGN_CONTAINER_OF(command, struct lgn_pub_image, starting);
    struct session *session = session_of(rx);
    LGN_ASSERT(session->state == SESSION_CREATING && !session->rx);
    session->state = SESSION_FED;
    session->rx = rx;
    session->quiet_until_ns = 0;
    lgn_pub_image_begin(rx);
}

static void refuse_image(struct lgn_agent_command *command)
{
    struct lgn_pub_image *rx = LGN_CONTAINER_OF(command, struct lgn_pub_image, stopping);
    struct session *session = session_of(rx);
    LGN_ASSERT(session->state == SESSION_CREATING);
    const bool wanted = is_wanted(rx->endpoint, session->stream_id, session->session_id);
    session->state = wanted ? SESSION_REFUSED : SESSION_IDLE;
    session->quiet_until_ns = wanted ? now_of(rx->endpoint) + REFUSAL_NS : 0;
    lgn_agent_post(rx->receiver->conductor, command, rx->on_stopped);
}

static void remove_image(struct lgn_agent_command *command)
{
    struct lgn_pub_image *rx = LGN_CONTAINER_OF(command, struct lgn_pub_image, stopping);
    struct session *session = session_of(rx);
    if (session && session->rx == rx) {
        if (session->state == SESSION_FED)
            note_resume_point(rx);
        const bool barred =
            session->state == SESSION_FED && !rx->rejoin && rx->state == LGN_PUB_IMAGE_TIMED_OUT;
        session->state = barred ? SESSION_BARRED : SESSION_IDLE;
        session->rx = NULL;
        rx->endpoint->barred_count += barred;
    }
    lgn_list_remove(&rx->endpoint->images, rx);
    lgn_scheduler_remove(&rx->receiver->scheduler, &rx->scheduled);
    lgn_agent_post(rx->receiver->conductor, command, rx->on_stopped);
}

void lgn_sessions_start_image(struct lgn_pub_image *rx)
{
    lgn_agent_post(rx->receiver, &rx->starting, accept_image);
}

void lgn_sessions_refuse_image(struct lgn_pub_image *rx)
{
    lgn_agent_post(rx->receiver, &rx->stopping, refuse_image);
}

void lgn_sessions_stop_image(struct lgn_pub_image *rx)
{
    lgn_agent_post(rx->receiver, &rx->stopping, remove_image);
}

/* ---- Interests ---- */

static void ask_publishers(const struct lgn_interest *interest)
{
    struct lgn_receive_endpoint *endpoint = interest->endpoint;
    for (int slot = 0; interest->has_session && slot < endpoint->slot_limit; slot++) {
        struct lgn_transport *transport = endpoint->transports[slot];
        if (transport && lgn_transport_knows_publisher(transport))
            lgn_transport_elicit(transport, &transport->control, interest->stream_id,
                                 interest->session_id,
                                 interest->resume ? LGN_MARK_RECORDER : LGN_MARK_NONE);
    }
}

static void take_interest(struct lgn_agent_command *command)
{
    struct lgn_interest *interest = LGN_CONTAINER_OF(command, struct lgn_interest, adding);
    struct lgn_receive_endpoint *endpoint = interest->endpoint;
    interest->next = lgn_map_get(&endpoint->interests, interest->stream_id);
    if (lgn_map_put(&endpoint->interests, interest->stream_id, interest) < 0)
        lgn_agent_report(endpoint->base.agent);
    ask_publishers(interest);
    struct lgn_pub_image *rx = NULL;
    LGN_LIST_EACH (rx, &endpoint->images)
        rx->resumes |= first_resuming(endpoint, rx->setup.stream_id, rx->setup.session_id) != NULL;
}

static void ask_again(struct lgn_agent_command *command)
{
    struct lgn_interest *copy = LGN_CONTAINER_OF(command, struct lgn_interest, adding);
    ask_publishers(copy);
    free(copy);
}

static void unlink_interest(struct lgn_interest *interest)
{
    struct lgn_map *interests = &interest->endpoint->interests;
    struct lgn_interest *before = lgn_map_remove(interests, interest->stream_id);
    struct lgn_interest *first = before == interest ? interest->next : before;
    while (before && before->next != interest)
        before = before->next;
    if (before)
        before->next = interest->next;
    if (first) /* It takes the place just given up, so this cannot fail. */
        (void)lgn_map_put(interests, interest->stream_id, first);
}

static void abandon(struct lgn_receive_endpoint *endpoint, struct session *session)
{
    if (session->state == SESSION_FED)
        lgn_pub_image_abandon(session->rx);
    endpoint->barred_count -= session->state == SESSION_BARRED;
    session->state = SESSION_IDLE;
    session->quiet_until_ns = session->guess_until_ns = 0;
}

static void lose_interest(struct lgn_agent_command *command)
{
    struct lgn_interest *interest = LGN_CONTAINER_OF(command, struct lgn_interest, removing);
    struct lgn_receive_endpoint *endpoint = interest->endpoint;
    unlink_interest(interest);
    struct lgn_pub_image *rx = NULL;
    LGN_LIST_EACH (rx, &endpoint->images)
        rx->is_recorder_retired |=
            interest->resume && interest->is_for_good &&
            rx->setup.stream_id == interest->stream_id &&
            !first_resuming(endpoint, rx->setup.stream_id, rx->setup.session_id);
    struct session *session = NULL;
    LGN_LIST_EACH (session, &endpoint->session_list)
        if (session->stream_id == interest->stream_id && session->state != SESSION_CREATING &&
            !is_wanted(endpoint, session->stream_id, session->session_id))
            abandon(endpoint, session);
    /* An image that ordinary subscribers keep no longer speaks for a recorder. */
    LGN_LIST_EACH (rx, &endpoint->images)
        if (rx->resumes && rx->state == LGN_PUB_IMAGE_ACTIVE &&
            !first_resuming(endpoint, rx->setup.stream_id, rx->setup.session_id))
            lgn_pub_image_stop_resuming(rx);
    free(interest->resume);
    free(interest);
}

static struct lgn_interest *post_interest(struct lgn_receive_endpoint *endpoint, int32_t stream_id,
                                          bool has_session, int32_t session_id,
                                          struct lgn_resume_points *resume,
                                          void (*run)(struct lgn_agent_command *command))
{
    struct lgn_interest *interest = calloc(1, sizeof *interest);
    if (!interest)
        return NULL;
    interest->endpoint = endpoint;
    interest->stream_id = stream_id;
    interest->has_session = has_session;
    interest->session_id = session_id;
    interest->resume = resume;
    lgn_agent_post(endpoint->base.agent, &interest->adding, run);
    return interest;
}

int lgn_interest_add(struct lgn_interest **interest, struct lgn_receive_endpoint *endpoint,
                     int32_t stream_id, bool has_session, int32_t session_id, const char *resume)
{
    struct lgn_resume_points *points = NULL;
    const int rc = resume ? lgn_resume_points_parse(&points, resume) : 0;
    if (rc < 0)
        return rc;
    *interest = post_interest(endpoint, stream_id, has_session, session_id, points, take_interest);
    if (*interest)
        return 0;
    free(points);
    return lgn_fail_no_memory();
}

void lgn_interest_ask_again(struct lgn_interest *interest)
{
    post_interest(interest->endpoint, interest->stream_id, interest->has_session,
                  interest->session_id, NULL, ask_again);
}

void lgn_interest_remove(struct lgn_interest *interest, bool is_for_good)
{
    interest->is_for_good = is_for_good;
    lgn_agent_post(interest->endpoint->base.agent, &interest->removing, lose_interest);
}
