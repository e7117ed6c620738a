/* Replay tokens, with which a session's client asks for a replay on another image.
 *
 * Invariant: a token cannot be guessed, and names one session and one recording for a short time.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/request.h"
#include "base/list.h"

struct lgn_replay_tokens {
    struct lgn_control_sessions *sessions;
    struct lgn_list issued;
};

int lgn_on_replay_token(struct lgn_replay_tokens *tokens, struct lgn_control_request *request);

/* Whether the request is a replay to a response channel that carries a token. */
bool lgn_replay_token_is_presented(const struct lgn_archive_message *request);

/* The session that the request's token stands for, or NULL. */
struct lgn_control_session *lgn_replay_token_session(struct lgn_replay_tokens *tokens,
                                                     const struct lgn_archive_message *request);

/* With INT64_MAX, it frees everything. */
void lgn_replay_tokens_expire(struct lgn_replay_tokens *tokens, int64_t now_ns);
