/* A call is a request that is one command to the driver and its one reply.
 *
 * Invariant: a handle that the driver has granted either reaches the program or is given back, even
 * if its reply comes after the call was cancelled or timed out.
 * Thread: the reply is handled by the conductor, and collected by the thread that polls the call.
 */
#pragma once

#include "client/client.h"

struct lgn_call;

/* Any of these may be NULL. All run under the client's mutex. */
struct lgn_call_kind {
    /* Makes `call->handle` at once, since responses that need it may follow directly. */
    int (*on_reply)(struct lgn_call *call, const struct lgn_response *reply);
    /* Writes the outcome through `call->result`, if that is not the handle. */
    void (*deliver)(const struct lgn_call *call);
    /* Gives back the handle of a call that nobody collected. */
    void (*discard)(void *handle);
    /* The command that undoes this one if `on_reply` fails, or 0. */
    enum lgn_command_type removal;
};

enum lgn_call_state { LGN_CALL_SENT, LGN_CALL_TO_RESEND, LGN_CALL_ANSWERED };

struct lgn_call {
    struct lgn_request request;
    const struct lgn_call_kind *kind;
    struct lgn_command command;                   /* Its text is terminated, and its own copy. */
    struct lgn_subscription_options subscription; /* Of a subscription being added. */
    void *handle, *result;
    int32_t session_id;

    enum lgn_call_state state;
    bool abandoned;
    int64_t resend_ns, give_up_ns;
    int outcome;
    char *failure;
    char texts[];
};

/* Sends the command. `model` gives the kind, command, result and subscription. */
int lgn_call_start(struct lgn_client *client, const struct lgn_call *model,
                   struct lgn_request **request);

/* Whether it is an unanswered call, whose poller then reads the responses itself. */
bool lgn_call_awaits_reply(struct lgn_request *request);

void lgn_call_on_reply(struct lgn_client *client, const struct lgn_response *reply);
void lgn_call_free(struct lgn_call *call);
