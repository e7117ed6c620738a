#include "driver/stream/publication_open.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "driver/send/log_keeping.h"
#include "driver/send/sender.h"
#include "driver/stream/publication_hold.h"
#include "driver/stream/publication_limit.h"
#include "driver/stream/publications.h"
#include "driver/stream/response_channel.h"

/* What is being asked for. */
struct request {
    struct lgn_streams *streams;
    const struct lgn_channel *channel;
    const struct lgn_command *command;
    struct lgn_pub_params params;
    struct lgn_send_endpoint *endpoint;
    struct lgn_flow_config flow;
};

static bool is_same_stream(const struct lgn_pub *pub, const struct request *request)
{
    return pub->endpoint == request->endpoint &&
           pub->stream.spec.stream_id == request->command->stream_id;
}

static struct lgn_pub *find_tagged(const struct lgn_streams *streams, int64_t entity_tag)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->pubs)
        if (entity_tag != LGN_NO_TAG && lgn_pub_of(stream)->params.entity_tag == entity_tag)
            return lgn_pub_of(stream);
    return NULL;
}

static int follow_tags(struct request *request)
{
    struct lgn_pub_params *params = &request->params;
    struct lgn_pub *tagged = find_tagged(request->streams, params->entity_tag);
    if (tagged && !lgn_pub_give_way(tagged, "a new publication has its tag; use another"))
        return lgn_fail(-EINVAL, "the entity tag %" PRId64 " is in use; choose another in tags",
                        params->entity_tag);
    if (!params->has_session_tag)
        return 0;
    const struct lgn_pub *model = find_tagged(request->streams, params->session_tag);
    if (!model || (model->endpoint == NULL) != lgn_channel_is_ipc(request->channel))
        return lgn_fail(-EINVAL,
                        "no publication of this media has the entity tag %" PRId64
                        "; add that one first",
                        params->session_tag);
    if ((params->has_mtu && params->mtu != model->params.mtu) ||
        (params->has_term_length && params->term_length != model->params.term_length))
        return lgn_fail(-EINVAL,
                        "mtu or term-length differs from that of the tagged publication, "
                        "%s; drop it",
                        model->stream.channel);
    params->has_session = params->has_mtu = params->has_term_length = true;
    params->session_id = model->params.session_id;
    params->mtu = model->params.mtu;
    params->term_length = model->params.term_length;
    return 0;
}

static struct lgn_pub *find_shared(const struct request *request)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &request->streams->pubs) {
        struct lgn_pub *pub = lgn_pub_of(stream);
        if (is_same_stream(pub, request) && stream->spec.type == LGN_LOG_TYPE_CONCURRENT &&
            pub->state <= LGN_PUB_ACTIVE && pub->params.response_id == request->params.response_id)
            return pub;
    }
    return NULL;
}

static int check_sharing(const struct lgn_pub *pub, const struct lgn_pub_params *asked)
{
    const struct lgn_pub_params *own = &pub->params;
    const struct {
        const char *key;
        bool stated;
        int32_t asked, own;
    } rows[] = {
        {"mtu", asked->has_mtu, asked->mtu, own->mtu},
        {"term-length", asked->has_term_length, asked->term_length, own->term_length},
        {"session-id", asked->has_session, asked->session_id, own->session_id},
        {"init-term-id", asked->has_start, asked->initial_term_id, own->initial_term_id},
        {"term-id", asked->has_start, asked->term_id, own->term_id},
        {"term-offset", asked->has_start, asked->term_offset, own->term_offset},
        {"ssc", pub->endpoint != NULL, asked->spies_connect, own->spies_connect},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(rows); i++)
        if (rows[i].stated && rows[i].asked != rows[i].own)
            return lgn_fail(LGN_REFUSED,
                            "existing publication has different %s: %d, not %d; make "
                            "them agree, or add an exclusive publication",
                            rows[i].key, rows[i].own, rows[i].asked);
    return 0;
}

static bool is_session_taken(const struct request *request)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH_REVERSE (stream, &request->streams->pubs) {
        struct lgn_pub *pub = lgn_pub_of(stream);
        if (is_same_stream(pub, request) && stream->spec.session_id == request->params.session_id &&
            !lgn_pub_make_way(pub))
            return true;
    }
    return false;
}

static bool has_session(const struct lgn_streams *streams, int32_t stream_id, int32_t session_id)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->pubs)
        if (stream->spec.session_id == session_id && stream->spec.stream_id == stream_id)
            return true;
    return false;
}

int32_t lgn_pub_draw_session_id(struct lgn_streams *streams, int32_t stream_id)
{
    const struct lgn_driver_config *config = streams->conductor->config;
    for (;;) {
        const int32_t id = streams->next_session_id;
        const bool reserved =
            id >= config->reserved_session_low && id <= config->reserved_session_high;
        const int32_t last = reserved ? (int32_t)config->reserved_session_high : id;
        streams->next_session_id = (int32_t)((uint32_t)last + 1);
        if (!reserved && !has_session(streams, stream_id, id))
            return id;
    }
}

static int check_network(struct request *request)
{
    const int64_t sndbuf = request->endpoint->base.params.sndbuf;
    if (sndbuf > 0 && request->params.mtu > sndbuf)
        return lgn_fail(LGN_REFUSED,
                        "mtu=%d does not fit a send buffer of %" PRId64 " bytes; raise so-sndbuf",
                        request->params.mtu, sndbuf);
    return lgn_flow_params_parse(&request->flow, request->streams->conductor->config,
                                 lgn_uri_get(&request->channel->uri, "fc"),
                                 lgn_send_endpoint_is_group(request->endpoint));
}

static bool is_response(const struct request *request)
{
    return (request->endpoint ? request->endpoint->base.mode : request->channel->mode) ==
           LGN_CONTROL_RESPONSE;
}

/* Settles everything that the URI left open. */
static int complete(struct request *request)
{
    struct lgn_streams *streams = request->streams;
    struct lgn_pub_params *params = &request->params;
    int rc = lgn_pub_params_finish(params, streams->conductor->config, !request->endpoint);
    if (rc == 0 && request->endpoint)
        rc = check_network(request);
    if (rc == 0)
        rc = lgn_response_check(streams, params->response_id, is_response(request),
                                !request->endpoint);
    if (rc < 0)
        return rc;
    if (params->has_session && is_session_taken(request))
        return lgn_fail(-EINVAL,
                        "existing publication has clashing session-id=%d for stream %d; "
                        "choose another, or wait until that one has closed and lingered",
                        params->session_id, request->command->stream_id);
    if (!params->has_session)
        params->session_id = lgn_pub_draw_session_id(streams, request->command->stream_id);
    if (!params->has_start)
        params->initial_term_id = params->term_id =
            (int32_t)lgn_random_next(&streams->conductor->random);
    return 0;
}

/* A publisher just below its limit may still append its longest message, or if it is exclusive a
 * block as long as an archive replays. Readers then look at the slot after that. */
static int64_t overshoot_of(const struct lgn_pub_params *params, bool exclusive)
{
    const int64_t fragments =
        lgn_max_message(params->term_length) / (params->mtu - LGN_FRAME_HEADER) + 1;
    const int64_t longest = lgn_max(fragments * params->mtu, exclusive ? LGN_MIB : 0);
    return lgn_min(longest, params->term_length) + LGN_FRAME_HEADER;
}

/* The publication takes over the request's endpoint. */
static int create(struct request *request, struct lgn_pub **created)
{
    const struct lgn_pub_params *params = &request->params;
    const bool exclusive = request->command->type == LGN_ADD_EXCLUSIVE_PUBLICATION;
    struct lgn_pub *pub = calloc(1, sizeof *pub);
    if (!pub)
        return lgn_fail_no_memory();
    pub->params = *params;
    pub->client_id = request->command->client_id;
    pub->is_response = is_response(request);
    pub->flow = request->flow;
    pub->endpoint = pub->tx.endpoint = request->endpoint;
    request->endpoint = NULL;

    struct lgn_streams *streams = request->streams;
    struct lgn_stream *stream = &pub->stream;
    stream->ops = &lgn_pub_ops;
    stream->streams = streams;
    stream->conductor = streams->conductor;
    stream->tether = params->tether;
    stream->spec = (struct lgn_log_spec){
        .type = exclusive ? LGN_LOG_TYPE_EXCLUSIVE : LGN_LOG_TYPE_CONCURRENT,
        .correlation_id = request->command->correlation_id,
        .start_position = lgn_position(lgn_terms_of(params->initial_term_id, params->term_length),
                                       params->term_id, params->term_offset),
        .session_id = params->session_id,
        .stream_id = request->command->stream_id,
        .initial_term_id = params->initial_term_id,
        .term_length = params->term_length,
        .mtu = params->mtu,
    };
    lgn_reservation_init(&stream->reservation, streams->space, lgn_streams_count(streams),
                         params->sparse, params->window, overshoot_of(params, exclusive));
    lgn_format(stream->source, sizeof stream->source, "aeron:ipc");

    int rc = lgn_list_push(&request->streams->pubs, stream);
    if (rc == 0)
        rc = lgn_stream_create_log(stream, request->channel->text, NULL);
    if (rc < 0) {
        lgn_pub_discard(pub);
        return rc;
    }
    *created = pub;
    return LGN_NOT_YET;
}

static int share_or_create(struct request *request, struct lgn_pub **pub)
{
    struct lgn_pub *shared =
        request->command->type == LGN_ADD_PUBLICATION ? find_shared(request) : NULL;
    if (!shared) {
        const int rc = complete(request);
        return rc < 0 ? rc : create(request, pub);
    }
    if (shared->state == LGN_PUB_CREATING)
        return LGN_NOT_YET;
    *pub = shared;
    return check_sharing(shared, &request->params);
}

static int begin(struct request *request, struct lgn_pub **pub)
{
    const struct lgn_channel *channel = request->channel;
    const struct lgn_command *command = request->command;
    if (channel->uri.spy)
        return lgn_fail(-EINVAL, "only a subscription can spy; drop the aeron-spy: prefix");
    const struct lgn_counter_owner owner = {request->streams->conductor, command->correlation_id,
                                            command->client_id, .channel = channel->text};
    struct lgn_streams *streams = request->streams;
    const int32_t term_length = lgn_space_term_length(streams->space, lgn_streams_count(streams),
                                                      lgn_channel_is_ipc(channel));
    int rc =
        lgn_pub_params_parse(&request->params, streams->conductor->config, channel, term_length);
    if (rc == 0)
        rc = follow_tags(request);
    if (rc == 0 && !lgn_channel_is_ipc(channel))
        rc = lgn_send_endpoint_acquire(&streams->send_endpoints, channel, &owner,
                                       &request->endpoint);
    if (rc == 0)
        rc = share_or_create(request, pub);
    if (request->endpoint)
        lgn_send_endpoint_release(request->endpoint);
    return rc;
}

/* ---- Once the log exists ---- */

static void describe(const struct lgn_pub *pub)
{
    const struct lgn_send_endpoint *endpoint = pub->endpoint;
    struct lgn_log_meta *meta = pub->stream.log.meta;
    lgn_stream_describe(&pub->stream, endpoint ? &endpoint->base : NULL);
    meta->publication_window = (int32_t)pub->params.window;
    meta->max_resend = pub->params.max_resend;
    meta->entity_tag = pub->params.entity_tag;
    meta->response_correlation_id = pub->params.response_id;
    meta->linger_ns = pub->params.linger_ns;
    meta->group = endpoint && lgn_send_endpoint_is_group(endpoint);
    meta->is_response = pub->is_response;
    meta->signal_eos = pub->params.signal_eos;
    meta->spies_connect = pub->params.spies_connect;
    lgn_release(&meta->origin, pub->stream.spec.start_position);
    atomic_store(&meta->has_origin, 1);
}

static void on_stopped(struct lgn_agent_command *stopping)
{
    lgn_pub_discard(LGN_CONTAINER_OF(stopping, struct lgn_pub, tx.stopping));
}

static int prepare_sending(struct lgn_pub *pub, const struct lgn_counter_owner *owner)
{
    struct lgn_network_pub *tx = &pub->tx;
    tx->sender = pub->endpoint->base.agent;
    tx->log = &pub->stream.log;
    tx->id = pub->stream.spec.correlation_id;
    tx->response_subscription_id =
        pub->is_response ? LGN_NO_RESPONSE : lgn_max(pub->params.response_id, LGN_NO_RESPONSE);
    tx->window = pub->params.window;
    tx->report_step = pub->params.window / 8;
    tx->is_response = pub->is_response;
    tx->signal_eos = pub->params.signal_eos;
    tx->on_stopped = on_stopped;
    lgn_pub_inherit_recorder(pub);
    const int rc = lgn_network_pub_init(tx, &pub->flow, pub->params.max_resend, owner,
                                        pub->stream.spec.start_position);
    if (rc == 0)
        lgn_keeping_init(tx);
    return rc;
}

static int activate(struct lgn_pub *pub)
{
    const struct lgn_log_spec *spec = &pub->stream.spec;
    const struct lgn_counter_owner owner = lgn_stream_counter_owner(&pub->stream, pub->client_id);
    const struct lgn_counter_row rows[] = {
        {&pub->position_counter, LGN_TYPE_PUB_POSITION, "pub-pos (sampled)", spec->start_position},
        {&pub->limit_counter, LGN_TYPE_PUB_LIMIT, "pub-lmt", spec->start_position},
    };
    describe(pub);
    int rc = lgn_stream_counters_add(&owner, rows, LGN_COUNT_OF(rows));
    if (rc == 0 && pub->endpoint)
        rc = prepare_sending(pub, &owner);
    if (rc < 0)
        return rc;
    lgn_pub_start_pacing(pub);
    lgn_pub_enter(pub, LGN_PUB_ACTIVE);
    if (pub->endpoint)
        lgn_network_pub_start(&pub->tx);
    return 0;
}

int lgn_pub_open(struct lgn_streams *streams, const struct lgn_channel *channel,
                 const struct lgn_command *command, struct lgn_pub **pub)
{
    if (!*pub && streams->giving_way > 0)
        return LGN_NOT_YET;
    if (!*pub)
        return begin(&(struct request){.streams = streams, .channel = channel, .command = command},
                     pub);
    int rc = lgn_file_task_result(&(*pub)->stream.task);
    if (rc == -ENOSPC)
        lgn_stream_note_shortage(&(*pub)->stream);
    if (rc == -ENOSPC && lgn_pubs_free_memory(streams)) {
        lgn_pub_discard(*pub);
        *pub = NULL;
        return LGN_NOT_YET;
    }
    if (rc == 0)
        rc = activate(*pub);
    if (rc < 0)
        lgn_pub_discard(*pub);
    return rc;
}
