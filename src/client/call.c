#include "client/call.h"

#include <inttypes.h>
#include <stdlib.h>

#define RESEND_DELAY_NS (10 * LGN_MS)

static struct lgn_call *call_of(struct lgn_request *request)
{
    return LGN_CONTAINER_OF(request, struct lgn_call, request);
}

void lgn_call_free(struct lgn_call *call)
{
    free(call->failure);
    free(call);
}

static void forget(struct lgn_call *call)
{
    if (call->handle)
        call->kind->discard(call->handle);
    lgn_list_remove(&call->request.client->calls, call);
    lgn_call_free(call);
}

static int send_command(struct lgn_call *call)
{
    call->state = LGN_CALL_SENT;
    call->command.correlation_id = lgn_next_id(call->request.client);
    return lgn_client_send(call->request.client, &call->command);
}

static int errno_for(int32_t driver_code)
{
    switch (driver_code) {
    case LGN_DRIVER_UNKNOWN_SUBSCRIPTION:
    case LGN_DRIVER_UNKNOWN_PUBLICATION:
    case LGN_DRIVER_UNKNOWN_COUNTER:
        return -ENOENT;
    case LGN_DRIVER_UNKNOWN_COMMAND:
    case LGN_DRIVER_NOT_SUPPORTED:
        return -ENOTSUP;
    case LGN_DRIVER_TRY_AGAIN:
        return -EAGAIN;
    case LGN_DRIVER_STORAGE_SPACE:
        return -ENOSPC;
    default:
        return -EINVAL;
    }
}

static int take_reply(struct lgn_call *call, const struct lgn_response *reply)
{
    if (reply->type == LGN_ON_ERROR)
        return lgn_fail(errno_for(reply->code), "%.*s", LGN_SPAN_ARGS(reply->text));
    const int rc = call->kind->on_reply ? call->kind->on_reply(call, reply) : 0;
    if (rc < 0 && call->kind->removal)
        lgn_client_send_removal(call->request.client, call->kind->removal, reply->correlation_id,
                                0);
    return rc;
}

void lgn_call_on_reply(struct lgn_client *client, const struct lgn_response *reply)
{
    LGN_ASSERT_LOCKED(client);
    struct lgn_call *call = NULL;
    LGN_LIST_EACH (call, &client->calls)
        if (call->command.correlation_id == reply->correlation_id && call->state == LGN_CALL_SENT)
            break;
    if (!call)
        return;

    call->state = LGN_CALL_ANSWERED;
    call->session_id = reply->session_id;
    call->outcome = take_reply(call, reply);
    call->resend_ns = lgn_monotonic_ns() + RESEND_DELAY_NS;
    if (call->abandoned)
        forget(call);
    else if (call->outcome == -EAGAIN && call->resend_ns < call->give_up_ns)
        call->state = LGN_CALL_TO_RESEND; /* The endpoint that it needs is still closing. */
    else if (call->outcome < 0)
        call->failure = strdup(lgn_errmsg());
}

static int collect(struct lgn_call *call)
{
    if (call->outcome < 0)
        return lgn_fail(call->outcome, "%s",
                        call->failure ? call->failure : strerror(-call->outcome));
    if (call->kind->deliver)
        call->kind->deliver(call);
    else if (call->handle)
        memcpy(call->result, &call->handle, sizeof call->handle);
    call->handle = NULL;
    return 0;
}

static int advance(struct lgn_call *call)
{
    struct lgn_client *client = call->request.client;
    if (call->state == LGN_CALL_ANSWERED)
        return collect(call);

    const int64_t now_ns = lgn_monotonic_ns();
    int rc = lgn_client_status(client);
    if (rc == 0 && now_ns >= call->give_up_ns)
        rc = lgn_fail(-ETIMEDOUT,
                      "the media driver in %s did not answer within %" PRId64
                      " ms; check that it is running and not overloaded",
                      client->dir, client->options.timeout_ns / LGN_MS);
    if (rc == 0 && call->state == LGN_CALL_TO_RESEND && now_ns >= call->resend_ns)
        rc = send_command(call);
    return rc < 0 ? rc : -EINPROGRESS;
}

static int step(struct lgn_request *request)
{
    pthread_mutex_lock(&request->client->mutex);
    const int rc = advance(call_of(request));
    pthread_mutex_unlock(&request->client->mutex);
    return rc;
}

bool lgn_call_awaits_reply(struct lgn_request *request)
{
    if (request->ops->step != step)
        return false;
    pthread_mutex_lock(&request->client->mutex);
    const bool is_answered = call_of(request)->state == LGN_CALL_ANSWERED;
    pthread_mutex_unlock(&request->client->mutex);
    return !is_answered;
}

static void watch(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct lgn_call *call = call_of(request);
    pthread_mutex_lock(&request->client->mutex);
    const bool resends = call->state == LGN_CALL_TO_RESEND;
    lgn_sleeper_wake_by(sleeper, resends ? call->resend_ns : call->give_up_ns);
    pthread_mutex_unlock(&request->client->mutex);
}

static void destroy(struct lgn_request *request)
{
    struct lgn_client *client = request->client;
    struct lgn_call *call = call_of(request);
    pthread_mutex_lock(&client->mutex);
    if (call->state == LGN_CALL_SENT)
        call->abandoned = true;
    else
        forget(call);
    pthread_mutex_unlock(&client->mutex);
}

static struct lgn_call *create(struct lgn_client *client, const struct lgn_call *model)
{
    static const struct lgn_request_ops ops = {step, watch, destroy};
    static const struct lgn_call_kind plain;
    const struct lgn_span text = model->command.text, key = model->command.key;
    struct lgn_call *call = malloc(sizeof *call + text.length + key.length + 2);
    if (!call)
        return NULL;

    *call = *model;
    call->request = (struct lgn_request){&ops, client};
    call->kind = model->kind ? model->kind : &plain;
    call->give_up_ns = lgn_add_saturating(lgn_monotonic_ns(), client->options.timeout_ns);
    char *key_copy = call->texts + text.length + 1;
    lgn_span_copy(text, call->texts, text.length + 1);
    lgn_span_copy(key, key_copy, key.length + 1);
    call->command.text.bytes = call->texts;
    call->command.key.bytes = key_copy;
    return call;
}

int lgn_call_start(struct lgn_client *client, const struct lgn_call *model,
                   struct lgn_request **request)
{
    *request = NULL;
    struct lgn_call *call = create(client, model);
    if (!call)
        return lgn_fail_no_memory();

    pthread_mutex_lock(&client->mutex);
    int rc = lgn_client_status(client);
    if (rc == 0)
        rc = lgn_list_push(&client->calls, call);
    if (rc == 0 && call->state != LGN_CALL_ANSWERED)
        rc = send_command(call);
    if (rc < 0)
        forget(call);
    else
        *request = &call->request;
    pthread_mutex_unlock(&client->mutex);
    return rc;
}
