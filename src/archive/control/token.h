/* Replay tokens, with which a session's client asks for a replay on another image.
 *
 * Invariant: a token cannot be guessed, and names one session and one recording for a short time.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"

int lgn_on_replay_token(struct lgn_call *call);

/* Whether the request is a replay to a response channel that carries a token. */
bool lgn_token_is_presented(const struct lgn_archive_message *request);

/* The session that the request's token stands for, or NULL. */
struct lgn_control_session *lgn_token_session(struct lgn_archive_server *server,
                                              const struct lgn_archive_message *request);

void lgn_tokens_expire(struct lgn_archive_server *server);
void lgn_tokens_close(struct lgn_archive_server *server);
