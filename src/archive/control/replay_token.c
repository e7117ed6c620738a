#include "archive/control/replay_token.h"

#include <stdlib.h>
#include <sys/random.h>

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

int lgn_on_replay_token(struct lgn_replay_tokens *tokens, struct lgn_control_request *request)
{
    const struct lgn_archive_context *archive = tokens->sessions->archive;
    if (tokens->issued.count >= TOKENS_MAX) /* They soon expire. */
        return LGN_REQUEST_LATER;
    struct token *token = malloc(sizeof *token);
    if (!token)
        return lgn_fail_no_memory();
    *token = (struct token){
        .session_id = request->session->id,
        .recording_id = request->message->recording_id,
        .expires_ns = lgn_archive_deadline(archive, archive->config.connect_timeout_ns),
    };
    int rc = draw(&token->value);
    if (rc < 0 || (rc = lgn_list_push(&tokens->issued, token)) < 0) {
        free(token);
        return rc;
    }
    return lgn_reply_ok(&request->requester, token->value);
}

bool lgn_replay_token_is_presented(const struct lgn_archive_message *request)
{
    struct lgn_uri uri;
    return request->replay_token != -1 && lgn_uri_parse(&uri, request->channel) == 0 &&
           lgn_uri_has_value(&uri, "control-mode", "response");
}

struct lgn_control_session *lgn_replay_token_session(struct lgn_replay_tokens *tokens,
                                                     const struct lgn_archive_message *request)
{
    const struct token *token;
    LGN_LIST_EACH_REVERSE (token, &tokens->issued)
        if (token->value == request->replay_token && token->recording_id == request->recording_id &&
            tokens->sessions->archive->now.ns < token->expires_ns)
            return lgn_session_find(tokens->sessions, token->session_id);
    return NULL;
}

void lgn_replay_tokens_expire(struct lgn_replay_tokens *tokens, int64_t now_ns)
{
    struct token *token;
    size_t kept = 0;
    LGN_LIST_EACH (token, &tokens->issued) {
        if (now_ns < token->expires_ns)
            tokens->issued.items[kept++] = token;
        else
            free(token);
    }
    tokens->issued.count = kept;
    if (kept == 0)
        lgn_list_free(&tokens->issued);
}
