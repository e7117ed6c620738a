/* Whether a fault is -EINVAL or LGN_REFUSED follows the stock Java driver's error codes. */
#include "driver/channel/params.h"

#include <inttypes.h>

#include "wire/recorder_channel.h"
#include "wire/udp.h"

#define SESSION_TAG_PREFIX "tag:"

static int get_i32(const struct lgn_uri *uri, const char *key, int32_t min, int32_t max,
                   int32_t *value)
{
    int64_t wide = 0;
    const int found = lgn_uri_get_integer(uri, key, min, max, &wide);
    if (found > 0)
        *value = (int32_t)wide;
    return found;
}

static int parse_tether(struct lgn_tether_timeouts *tether, const struct lgn_driver_config *config,
                        const struct lgn_uri *uri)
{
    *tether =
        (struct lgn_tether_timeouts){config->untethered_window_limit_ns,
                                     config->untethered_linger_ns, config->untethered_resting_ns};
    if (lgn_uri_get_duration(uri, "untethered-window-limit-timeout", &tether->window_limit_ns) <
            0 ||
        lgn_uri_get_duration(uri, "untethered-linger-timeout", &tether->linger_ns) < 0 ||
        lgn_uri_get_duration(uri, "untethered-resting-timeout", &tether->resting_ns) < 0)
        return LGN_REFUSED;
    if (tether->linger_ns < 0)
        tether->linger_ns = tether->window_limit_ns;
    return 0;
}

static enum lgn_sparse sparse_of(const struct lgn_uri *uri, const struct lgn_driver_config *config)
{
    if (lgn_uri_get(uri, "sparse"))
        return lgn_uri_get_switch(uri, "sparse", false) ? LGN_SPARSE_YES : LGN_SPARSE_NO;
    if (config->sparse)
        return LGN_SPARSE_YES;
    return config->sparse_is_stated ? LGN_SPARSE_NO : LGN_SPARSE_AUTO;
}

static int parse_lengths(struct lgn_pub_params *params, const struct lgn_uri *uri)
{
    int64_t term_length = params->term_length;
    int64_t mtu = params->mtu;
    const int has_term_length = lgn_uri_get_size(uri, "term-length", 0, INT64_MAX, &term_length);
    if (has_term_length < 0)
        return LGN_REFUSED;
    const int has_mtu = lgn_uri_get_size(uri, "mtu", 0, INT64_MAX, &mtu);
    if (has_mtu < 0)
        return LGN_REFUSED;
    if (!lgn_is_term_length(term_length))
        return lgn_fail(LGN_REFUSED,
                        "term-length=%" PRId64 " is not allowed; use a power of two from 64k to 1g",
                        term_length);
    if (!lgn_is_mtu(mtu))
        return lgn_fail(LGN_REFUSED,
                        "mtu=%" PRId64 " is not allowed; use a multiple of 32 from 64 to 65504",
                        mtu);
    params->has_term_length = has_term_length > 0;
    params->has_mtu = has_mtu > 0;
    params->term_length = (int32_t)term_length;
    params->mtu = (int32_t)mtu;
    return 0;
}

static int parse_start(struct lgn_pub_params *params, const struct lgn_uri *uri)
{
    static const char *const keys[] = {"init-term-id", "term-id", "term-offset"};
    int32_t *const values[] = {&params->initial_term_id, &params->term_id, &params->term_offset};
    size_t stated = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(keys); i++) {
        const int found = get_i32(uri, keys[i], INT32_MIN, INT32_MAX, values[i]);
        if (found < 0)
            return -EINVAL;
        stated += (size_t)found;
    }
    if (stated == 0)
        return 0;
    if (stated < LGN_COUNT_OF(keys))
        return lgn_fail(-EINVAL, "give all of init-term-id, term-id and term-offset, or none");
    if (params->term_offset < 0 || params->term_offset > LGN_TERM_LENGTH_MAX ||
        params->term_offset % LGN_FRAME_HEADER != 0)
        return lgn_fail(-EINVAL,
                        "term-offset=%d is not allowed; use a multiple of 32 within a term",
                        params->term_offset);
    if (lgn_term_count((struct lgn_terms){.initial_id = params->initial_term_id}, params->term_id) <
        0)
        return lgn_fail(-EINVAL, "term-id=%d comes before init-term-id=%d; use a later one",
                        params->term_id, params->initial_term_id);
    params->has_start = true;
    return 0;
}

static int parse_session(struct lgn_pub_params *params, const struct lgn_uri *uri)
{
    const char *text = lgn_uri_get(uri, "session-id");
    const size_t prefix = strlen(SESSION_TAG_PREFIX);
    if (!text)
        return 0;
    if (strncmp(text, SESSION_TAG_PREFIX, prefix) != 0) {
        params->has_session = true;
        return get_i32(uri, "session-id", INT32_MIN, INT32_MAX, &params->session_id) < 0 ? -EINVAL
                                                                                         : 0;
    }
    params->has_session_tag = true;
    if (lgn_uri_parse_integer(text + prefix, &params->session_tag) < 0)
        return lgn_fail(-EINVAL, "session-id=%s is not allowed; use tag:NUMBER", text);
    return 0;
}

static int parse_identity(struct lgn_pub_params *params, const struct lgn_channel *channel)
{
    const struct lgn_uri *uri = &channel->uri;
    const int has_tag = lgn_channel_get_tag(channel, 1, &params->entity_tag);
    if (has_tag < 0)
        return -EINVAL;
    if (has_tag && params->entity_tag == LGN_NO_TAG)
        return lgn_fail(-EINVAL, "the entity tag -1 is reserved; use another number in tags");

    if (lgn_uri_has_value(uri, "response-correlation-id", "prototype"))
        params->response_id = LGN_RESPONSE_PROTOTYPE;
    else if (lgn_uri_get_integer(uri, "response-correlation-id", -1, INT64_MAX,
                                 &params->response_id) < 0)
        return -EINVAL;
    return parse_session(params, uri);
}

int lgn_pub_params_parse(struct lgn_pub_params *params, const struct lgn_driver_config *config,
                         const struct lgn_channel *channel, int32_t term_length)
{
    const bool ipc = lgn_channel_is_ipc(channel);
    const struct lgn_uri *uri = &channel->uri;
    *params = (struct lgn_pub_params){
        .term_length = term_length,
        .mtu = (int32_t)(ipc ? config->ipc_mtu : config->mtu),
        .entity_tag = LGN_NO_TAG,
        .response_id = LGN_NO_RESPONSE,
        .linger_ns = config->linger_ns,
        .max_resend = (int32_t)config->max_resend,
        .sparse = sparse_of(uri, config),
        .signal_eos = lgn_uri_get_switch(uri, "eos", true),
        .spies_connect = lgn_uri_get_switch(uri, "ssc", config->spies_connect),
    };
    if (parse_lengths(params, uri) < 0 || parse_tether(&params->tether, config, uri) < 0 ||
        lgn_uri_get_duration(uri, "linger", &params->linger_ns) < 0)
        return LGN_REFUSED;
    if (parse_start(params, uri) < 0 || parse_identity(params, channel) < 0 ||
        lgn_uri_get_size(uri, "pub-wnd", 1, INT32_MAX, &params->window) < 0 ||
        get_i32(uri, "max-resend", 1, 256, &params->max_resend) < 0)
        return -EINVAL;
    if (params->response_id == LGN_RESPONSE_PROTOTYPE)
        params->term_length = LGN_TERM_LENGTH_MIN;
    return 0;
}

int lgn_pub_params_finish(struct lgn_pub_params *params, const struct lgn_driver_config *config,
                          bool ipc)
{
    const int32_t half_term = params->term_length / 2;
    if (!params->has_mtu)
        params->mtu = (int32_t)lgn_min(params->mtu, lgn_max_message(params->term_length));
    if (params->mtu > lgn_max_message(params->term_length) && !ipc)
        return lgn_fail(-EINVAL, "mtu=%d is above the longest message, %d; raise term-length",
                        params->mtu, lgn_max_message(params->term_length));
    if (params->term_offset > params->term_length)
        return lgn_fail(-EINVAL, "term-offset=%d is beyond term-length=%d; lower it",
                        params->term_offset, params->term_length);
    if (params->window != 0 && (params->window < params->mtu || params->window > half_term))
        return lgn_fail(-EINVAL, "pub-wnd=%" PRId64 " is not allowed; use %d (the MTU) to %d",
                        params->window, params->mtu, half_term);
    if (params->window == 0) {
        const int64_t usual = ipc ? config->ipc_publication_window : config->publication_window;
        params->window = usual > 0 ? lgn_min(lgn_max(usual, params->mtu), half_term) : half_term;
    }
    return 0;
}

int lgn_flow_params_parse(struct lgn_flow_config *flow, const struct lgn_driver_config *config,
                          const char *text, bool group)
{
    *flow = (struct lgn_flow_config){
        .strategy = group ? LGN_FLOW_MAX : LGN_FLOW_UNICAST,
        .group_tag = config->flow_group_tag,
        .group_min_size = (int32_t)config->flow_group_min_size,
        .retransmit_multiple = (int32_t)(group ? config->group_retransmit_windows
                                               : config->unicast_retransmit_windows),
        .receiver_timeout_ns = config->flow_receiver_timeout_ns,
        .connection_timeout_ns = config->connection_timeout_ns,
    };
    if (group && lgn_flow_config_parse(flow, text ? text : config->group_flow_control) < 0)
        return LGN_REFUSED;
    return 0;
}

static enum lgn_group_choice group_of(const char *word)
{
    if (strcmp(word, "infer") == 0)
        return LGN_GROUP_INFER;
    return strcmp(word, "true") == 0 ? LGN_GROUP_YES : LGN_GROUP_NO;
}

int lgn_sub_params_parse(struct lgn_sub_params *params, const struct lgn_driver_config *config,
                         const struct lgn_channel *channel)
{
    const struct lgn_uri *uri = &channel->uri;
    const char *group = lgn_uri_get(uri, "group");
    const char *record = lgn_uri_get(uri, LGN_PARAM_RECORD);
    const bool is_standing = record && strcmp(record, "standing") == 0;
    *params = (struct lgn_sub_params){
        .reliable = lgn_uri_get_switch(uri, "reliable", config->reliable),
        .rejoin = is_standing || lgn_uri_get_switch(uri, "rejoin", config->rejoin),
        .tether = lgn_uri_get_switch(uri, "tether", is_standing || config->tether),
        .is_recorder = is_standing || lgn_uri_get_switch(uri, LGN_PARAM_RECORD, false),
        .is_standing = is_standing,
        .sparse = sparse_of(uri, config),
        .group = group_of(group ? group : config->group_consideration),
        .is_response = channel->mode == LGN_CONTROL_RESPONSE};
    if (record && !params->is_recorder && strcmp(record, "false") != 0)
        return lgn_fail(-EINVAL, LGN_PARAM_RECORD "=%s is not allowed; use true, standing or false",
                        record);
    const int has_session = get_i32(uri, "session-id", INT32_MIN, INT32_MAX, &params->session_id);
    params->has_session = has_session > 0;
    struct lgn_tether_timeouts only_checked;
    return has_session < 0 || parse_tether(&only_checked, config, uri) < 0 ? LGN_REFUSED : 0;
}

static int parse_stamp(const struct lgn_uri *uri, const char *key, int32_t *offset)
{
    *offset = LGN_TIMESTAMP_OFF;
    if (lgn_uri_has_value(uri, key, "reserved"))
        *offset = LGN_TIMESTAMP_RESERVED;
    else if (get_i32(uri, key, INT32_MIN, INT32_MAX, offset) < 0)
        return -EINVAL;
    if (*offset < 0 && *offset != LGN_TIMESTAMP_RESERVED)
        *offset = LGN_TIMESTAMP_OFF;
    return 0;
}

/* A stated 0 means the same as nothing. */
static int parse_size(const struct lgn_uri *uri, const char *key, int64_t *bytes)
{
    int64_t stated = 0;
    if (lgn_uri_get_size(uri, key, 0, INT32_MAX, &stated) < 0)
        return -EINVAL;
    if (stated > 0)
        *bytes = stated;
    return stated > 0;
}

static int parse_receiving(struct lgn_endpoint_params *params, const struct lgn_uri *uri)
{
    if (parse_size(uri, "rcv-wnd", &params->window) < 0 ||
        parse_stamp(uri, "media-rcv-ts-offset", &params->media_stamp) < 0 ||
        lgn_uri_get_integer(uri, "gtag", INT64_MIN + 1, INT64_MAX, &params->group_tag) < 0 ||
        lgn_uri_get_duration(uri, "nak-delay", &params->nak_delay_ns) < 0)
        return -EINVAL;
    return 0;
}

int lgn_endpoint_params_parse(struct lgn_endpoint_params *params,
                              const struct lgn_driver_config *config,
                              const struct lgn_channel *channel, bool receives)
{
    const struct lgn_uri *uri = &channel->uri;
    *params = (struct lgn_endpoint_params){.sndbuf = config->socket_sndbuf,
                                           .rcvbuf = config->socket_rcvbuf,
                                           .window = config->receiver_window,
                                           .ttl = (int32_t)config->multicast_ttl,
                                           .media_stamp = LGN_TIMESTAMP_OFF,
                                           .group_tag = config->receiver_group_tag,
                                           .nak_delay_ns = config->nak_delay_ns};
    const int states_sndbuf = parse_size(uri, "so-sndbuf", &params->sndbuf);
    const int states_rcvbuf = parse_size(uri, "so-rcvbuf", &params->rcvbuf);
    params->states_sndbuf = states_sndbuf > 0;
    params->states_rcvbuf = states_rcvbuf > 0;
    const char *cc = lgn_uri_get(uri, "cc");
    if (!cc || lgn_congestion_parse(&params->congestion, cc) < 0)
        (void)lgn_congestion_parse(&params->congestion, config->congestion_control);
    if (states_sndbuf < 0 || states_rcvbuf < 0 ||
        (channel->multicast && get_i32(uri, "ttl", 0, 255, &params->ttl) < 0) ||
        parse_stamp(uri, "channel-snd-ts-offset", &params->send_stamp) < 0 ||
        parse_stamp(uri, "channel-rcv-ts-offset", &params->receive_stamp) < 0 ||
        (receives && parse_receiving(params, uri) < 0))
        return -EINVAL;
    return parse_tether(&params->tether, config, uri);
}

int lgn_destination_params_check(const struct lgn_channel *channel)
{
    static const char *const keys[] = {"mtu", "rcv-wnd", "so-rcvbuf", "so-sndbuf",
                                       "response-correlation-id"};
    for (size_t i = 0; i < LGN_COUNT_OF(keys); i++)
        if (lgn_uri_get(&channel->uri, keys[i]))
            return lgn_fail(-EINVAL, "a destination cannot have %s; put it on the channel itself",
                            keys[i]);
    if (channel->mode == LGN_CONTROL_RESPONSE)
        return lgn_fail(-EINVAL, "a destination cannot have control-mode=response; drop it");
    return 0;
}

int lgn_sub_channel_check(const char *text)
{
    struct lgn_driver_config config;
    lgn_driver_config_init(&config);
    struct lgn_channel channel;
    struct lgn_sub_params sub;
    struct lgn_endpoint_params endpoint;
    int rc = lgn_channel_parse(NULL, &channel, lgn_span_of(text));
    if (rc >= 0)
        rc = lgn_sub_params_parse(&sub, &config, &channel);
    return rc < 0 || lgn_channel_is_ipc(&channel)
               ? rc
               : lgn_endpoint_params_parse(&endpoint, &config, &channel, true);
}
