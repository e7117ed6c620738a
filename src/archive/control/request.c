#include "archive/control/request.h"

#include "base/log.h"

void lgn_reply(const struct lgn_requester *to, struct lgn_archive_message *message)
{
    struct lgn_control_session *session = lgn_session_find(to->sessions, to->session_id);
    message->correlation_id = to->correlation_id;
    if (!session)
        return;
    lgn_session_send(session, message);
    char text[LGN_ERROR_TEXT_MAX];
    /* Not each OK, which may hold a replay token. */
    if (lgn_log_is_on(LGN_LOG_DEBUG) &&
        (message->type == LGN_ARC_SIGNAL || message->code == LGN_RESPONSE_ERROR))
        lgn_log(LGN_LOG_DEBUG, "archive: answered %s",
                lgn_archive_describe_message(message, text, sizeof text));
}

int lgn_reply_ok(const struct lgn_requester *to, int64_t relevant_id)
{
    return lgn_reply_code(to, LGN_RESPONSE_OK, relevant_id);
}

int lgn_reply_code(const struct lgn_requester *to, enum lgn_response_code code, int64_t relevant_id)
{
    lgn_reply(to, &(struct lgn_archive_message){
                      .type = LGN_ARC_RESPONSE, .code = (int32_t)code, .relevant_id = relevant_id});
    return 0;
}

void lgn_reply_error(const struct lgn_requester *to, enum lgn_archive_error error)
{
    const struct lgn_control_session *session = lgn_session_find(to->sessions, to->session_id);
    if (error >= LGN_ARC_ERROR_NOT_PRIMARY && session && !session->knows_extensions)
        error = LGN_ARC_ERROR_GENERIC;
    lgn_reply(to, &(struct lgn_archive_message){.type = LGN_ARC_RESPONSE,
                                                .code = LGN_RESPONSE_ERROR,
                                                .relevant_id = error,
                                                .text = lgn_span_of(lgn_errmsg())});
}

void lgn_reply_fault(const struct lgn_requester *to, enum lgn_archive_error error)
{
    lgn_archive_report(to->sessions->archive, "%s", lgn_errmsg());
    lgn_reply_error(to, error);
}

void lgn_reply_signal(const struct lgn_requester *to, enum lgn_signal_type signal,
                      int64_t recording_id, int64_t subscription_id, int64_t position)
{
    lgn_reply(to, &(struct lgn_archive_message){.type = LGN_ARC_SIGNAL,
                                                .signal = (int32_t)signal,
                                                .recording_id = recording_id,
                                                .subscription_id = subscription_id,
                                                .position = position});
}
