/* A publication handle's life, from the driver's grant to its removal. append.c writes to it. */
#include "client/publication.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/text.h"
#include "client/call.h"
#include "shm/counter_types.h"

void lgn_publication_free(struct lgn_publication *publication)
{
    lgn_log_buffer_close(&publication->log);
    free(publication);
}

void lgn_publication_find_tail(struct lgn_publication *publication)
{
    const struct lgn_log_buffer *log = &publication->log;
    const uint32_t count = (uint32_t)atomic_load(&log->meta->active_term_count);
    publication->cursor.tail = &log->meta->tails[count % LGN_PARTITIONS];
    publication->cursor.term = lgn_log_partition(log, count);
    publication->cursor.term_position = (int64_t)count * log->terms.length;
    publication->cursor.term_id = lgn_term_id_add(log->terms.initial_id, (int32_t)count);
    publication->cursor.offset =
        lgn_tail_offset(lgn_acquire(publication->cursor.tail), log->terms.length);
}

static void bind_to_log(struct lgn_publication *publication, const struct lgn_call *call,
                        const struct lgn_response *reply)
{
    struct lgn_client *client = publication->client = call->request.client;
    const struct lgn_log_buffer *log = &publication->log;
    lgn_span_copy(call->command.text, publication->channel, call->command.text.length + 1);
    publication->info = (struct lgn_publication_info){
        .registration_id = reply->correlation_id,
        .stream_registration_id = reply->registration_id,
        .channel = publication->channel,
        .session_id = log->session_id,
        .stream_id = log->stream_id,
        .initial_term_id = log->terms.initial_id,
        .term_length = log->terms.length,
        .mtu = log->mtu,
        .exclusive = call->command.type == LGN_ADD_EXCLUSIVE_PUBLICATION};

    publication->limit_id = reply->counter_id;
    publication->status_id = reply->status_id;
    atomic_init(&publication->limit, lgn_counters_value(&client->cnc.counters, reply->counter_id));
    atomic_init(&publication->reported_limit, -1);
    publication->doorbell = &client->doorbell;
    publication->topic = lgn_log_topic(&client->doorbell, reply->registration_id);
    publication->max_payload = (size_t)log->mtu - LGN_FRAME_HEADER;
    if (publication->info.exclusive)
        lgn_publication_find_tail(publication);
}

static int on_ready(struct lgn_call *call, const struct lgn_response *reply)
{
    struct lgn_client *client = call->request.client;
    struct lgn_publication *publication =
        calloc(1, sizeof *publication + call->command.text.length + 1);
    if (!publication)
        return lgn_fail_no_memory();

    char path[PATH_MAX];
    lgn_span_copy(reply->text, path, sizeof path);
    int rc = lgn_client_check_counter(client, reply->counter_id);
    if (rc == 0)
        rc = lgn_log_buffer_open(&publication->log, path, lgn_client_mapping_flags(client));
    if (rc == 0)
        rc = lgn_map_put(&client->publications, reply->correlation_id, publication);
    if (rc < 0) {
        lgn_publication_free(publication);
        return rc;
    }
    bind_to_log(publication, call, reply);
    call->handle = publication;
    return 0;
}

static void withdraw(struct lgn_publication *publication, int64_t flags)
{
    const int64_t id = publication->info.registration_id;
    lgn_map_remove(&publication->client->publications, id);
    lgn_client_send_removal(publication->client, LGN_REMOVE_PUBLICATION, id, flags);
}

static void discard(void *publication)
{
    withdraw(publication, 0);
    lgn_publication_free(publication);
}

static int add(struct lgn_client *client, enum lgn_command_type type, const char *channel,
               int32_t stream_id, struct lgn_publication **publication,
               struct lgn_request **request)
{
    static const struct lgn_call_kind kind = {on_ready, NULL, discard, LGN_REMOVE_PUBLICATION};
    const struct lgn_call call = {
        .kind = &kind,
        .command = {.type = (int32_t)type, .stream_id = stream_id, .text = lgn_span_of(channel)},
        .result = publication};
    return lgn_call_start(client, &call, request);
}

int lgn_add_publication_async(struct lgn_client *client, const char *channel, int32_t stream_id,
                              struct lgn_publication **publication, struct lgn_request **request)
{
    return add(client, LGN_ADD_PUBLICATION, channel, stream_id, publication, request);
}

int lgn_add_exclusive_publication_async(struct lgn_client *client, const char *channel,
                                        int32_t stream_id, struct lgn_publication **publication,
                                        struct lgn_request **request)
{
    return add(client, LGN_ADD_EXCLUSIVE_PUBLICATION, channel, stream_id, publication, request);
}

static void close_with(struct lgn_publication *publication, int64_t flags)
{
    pthread_mutex_lock(&publication->client->mutex);
    withdraw(publication, flags);
    pthread_mutex_unlock(&publication->client->mutex);
    lgn_publication_free(publication);
}

void lgn_publication_close(struct lgn_publication *publication)
{
    if (publication)
        close_with(publication, 0);
}

void lgn_publication_revoke(struct lgn_publication *publication)
{
    /* A concurrent publication's stream is not this handle's to end. */
    if (publication)
        close_with(publication, publication->info.exclusive ? LGN_REMOVE_FLAG_REVOKE : 0);
}

void lgn_publication_end(struct lgn_publication *publication)
{
    static const _Atomic int64_t admits_nothing = -1;
    atomic_store(&publication->limit, &admits_nothing);
    lgn_doorbell_wake(publication->doorbell,
                      lgn_counter_topic(publication->doorbell, publication->limit_id));
}

void lgn_publication_on_error(struct lgn_client *client, const struct lgn_response *response)
{
    const struct lgn_publication *publication = NULL;
    LGN_MAP_EACH (publication, &client->publications)
        if (publication->info.stream_registration_id == response->correlation_id)
            break;
    if (!publication || !client->options.on_publication_error)
        return;

    const bool is_v6 = response->address_type == LGN_ADDRESS_TYPE_IPV6;
    char host[INET6_ADDRSTRLEN], source[sizeof host + 8], reason[LGN_ERROR_TEXT_MAX];
    inet_ntop(is_v6 ? AF_INET6 : AF_INET, response->address, host, sizeof host);
    lgn_format(source, sizeof source, is_v6 ? "[%s]:%d" : "%s:%d", host, response->port);
    lgn_span_copy(response->text, reason, sizeof reason);
    const struct lgn_publication_error error = {.stream_registration_id = response->correlation_id,
                                                .destination_id = response->registration_id,
                                                .receiver_id = response->receiver_id,
                                                .group_tag = response->group_tag,
                                                .session_id = response->session_id,
                                                .stream_id = response->stream_id,
                                                .code = response->code,
                                                .source = source,
                                                .reason = reason};
    client->options.on_publication_error(client->options.context, &error);
}

const struct lgn_publication_info *lgn_publication_info(const struct lgn_publication *publication)
{
    return &publication->info;
}

size_t lgn_max_message_length(const struct lgn_publication *publication)
{
    return (size_t)lgn_max_message(publication->log.terms.length);
}

bool lgn_publication_is_connected(const struct lgn_publication *publication)
{
    return atomic_load(&publication->log.meta->is_connected) == 1 &&
           !atomic_load(&publication->client->has_failed);
}

int64_t lgn_publication_position(const struct lgn_publication *publication)
{
    return lgn_log_producer_position(&publication->log);
}

int lgn_publication_address(const struct lgn_publication *publication, char *address,
                            size_t capacity)
{
    return lgn_client_socket_address(publication->client, publication->status_id, address,
                                     capacity);
}

void lgn_publication_watch(const struct lgn_publication *publication, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, lgn_counter_topic(publication->doorbell, publication->limit_id));
}

int lgn_publication_status(const struct lgn_publication *publication)
{
    if (lgn_client_status(publication->client) < 0)
        return -EPIPE;
    if (!atomic_load_explicit(&publication->log.meta->is_damaged, memory_order_relaxed))
        return 0;
    return lgn_fail(-EPIPE, "the driver has ended this stream, because a client damaged its log "
                            "buffer; add a new publication");
}

void lgn_publication_report_stall(struct lgn_publication *publication)
{
    /* Once for each limit: a publisher that spins on a stuck stream must not keep the driver up. */
    const int64_t limit = lgn_publication_limit(publication);
    if (atomic_load_explicit(&publication->reported_limit, memory_order_relaxed) == limit)
        return;
    atomic_store_explicit(&publication->reported_limit, limit, memory_order_relaxed);
    lgn_doorbell_ring(publication->doorbell,
                      lgn_named_topic(publication->doorbell, LGN_TOPIC_CONDUCTOR));
}

static void deliver_id(const struct lgn_call *call)
{
    if (call->result)
        *(int64_t *)call->result = call->command.correlation_id;
}

int lgn_publication_add_destination_async(struct lgn_publication *publication, const char *channel,
                                          int64_t *destination_id, struct lgn_request **request)
{
    static const struct lgn_call_kind kind = {.deliver = deliver_id};
    const struct lgn_call call = {
        .kind = &kind,
        .command = {.type = LGN_ADD_DESTINATION,
                    .registration_id = publication->info.stream_registration_id,
                    .text = lgn_span_of(channel)},
        .result = destination_id};
    return lgn_call_start(publication->client, &call, request);
}

int lgn_publication_remove_destination_async(struct lgn_publication *publication,
                                             const char *channel, int64_t destination_id,
                                             struct lgn_request **request)
{
    const struct lgn_call call = {
        .command = {.type = channel ? LGN_REMOVE_DESTINATION : LGN_REMOVE_DESTINATION_BY_ID,
                    .registration_id = publication->info.stream_registration_id,
                    .destination_id = destination_id,
                    .text = lgn_span_of(channel)}};
    return lgn_call_start(publication->client, &call, request);
}

/* ---- Finding a session id that no publication of a stream uses ---- */

static void deliver_session_id(const struct lgn_call *call)
{
    *(int32_t *)call->result = call->session_id;
}

static bool driver_can_tell(const struct lgn_client *client)
{
    struct lgn_counter_snapshot protocol;
    return lgn_counters_read(&client->cnc.counters, LGN_SYS_CONTROL_PROTOCOL, &protocol) == 0 &&
           protocol.type_id == LGN_TYPE_SYSTEM &&
           protocol.registration_id == LGN_SYS_CONTROL_PROTOCOL &&
           protocol.value >= LGN_CONTROL_PROTOCOL_1_0;
}

int lgn_next_session_id_async(struct lgn_client *client, int32_t stream_id, int32_t *session_id,
                              struct lgn_request **request)
{
    static const struct lgn_call_kind kind = {.deliver = deliver_session_id};
    struct lgn_call call = {.kind = &kind,
                            .command = {.type = LGN_NEXT_SESSION_ID, .stream_id = stream_id},
                            .result = session_id};
    if (!driver_can_tell(client)) {
        call.state = LGN_CALL_ANSWERED;
        call.session_id = (int32_t)lgn_random_seed();
    }
    return lgn_call_start(client, &call, request);
}
