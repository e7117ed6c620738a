#include "archive/control/token.h"

#include <stdlib.h>
#include <sys/random.h>

#include "archive/server.h"
#include "wire/uri.h"

enum { TOKENS_MAX = 16384 };

struct token {
    int64_t value, session_id, recording_id, expires_ns;
};

static int draw(int64_t *value)
{
    do {
        if (getrandom(value, sizeof *value, 0) != sizeof *value)
            return lgn_fail(lgn_errno(), "cannot draw a replay token: %s", strerror(errno));
    } while (*value == -1);
    return 0;
}

int lgn_on_replay_token(struct lgn_call *call)
{
    struct lgn_archive_server *server = call->server;
    if (server->tokens.count >= TOKENS_MAX) /* They soon expire. */
        return LGN_CALL_LATER;
    struct token *token = malloc(sizeof *token);
    if (!token)
        return lgn_fail_no_memory();
    *token = (struct token){
        .session_id = call->session->id,
        .recording_id = call->request->recording_id,
        .expires_ns = lgn_server_after(server, server->config.connect_timeout_ns),
    };
    int rc = draw(&token->value);
    if (rc < 0 || (rc = lgn_list_push(&server->tokens, token)) < 0) {
        free(token);
        return rc;
    }
    return lgn_reply_ok(&call->requester, token->value);
}

bool lgn_token_is_presented(const struct lgn_archive_message *request)
{
    struct lgn_uri uri;
    return request->replay_token != -1 && lgn_uri_parse(&uri, request->channel) == 0 &&
           lgn_uri_has_value(&uri, "control-mode", "response");
}

struct lgn_control_session *lgn_token_session(struct lgn_archive_server *server,
                                              const struct lgn_archive_message *request)
{
    const struct token *token;
    LGN_LIST_EACH_REVERSE (token, &server->tokens)
        if (token->value == request->replay_token && token->recording_id == request->recording_id &&
            server->now.ns < token->expires_ns)
            return lgn_session_find(server, token->session_id);
    return NULL;
}

void lgn_tokens_expire(struct lgn_archive_server *server)
{
    struct lgn_list *tokens = &server->tokens;
    struct token *token;
    size_t kept = 0;
    LGN_LIST_EACH (token, tokens) {
        if (server->now.ns < token->expires_ns)
            tokens->items[kept++] = token;
        else
            free(token);
    }
    tokens->count = kept;
}

void lgn_tokens_close(struct lgn_archive_server *server)
{
    struct token *token;
    LGN_LIST_EACH (token, &server->tokens)
        free(token);
    lgn_list_free(&server->tokens);
}
