/* A control session worked message by message, for what the archive client would never send. */
#pragma once

#include "system/archive/rig.h"
#include "wire/archive_message.h"

struct bare_session {
    struct lgn_publication *requests;
    struct lgn_subscription *responses;
    int64_t id, last_correlation_id;
    int64_t connect_id; /* Repeats of its answer are skipped once it has come. */
    char bytes[8192];   /* Of the latest message, whose spans point here. */
};

/* Sends a connect request of either kind, and returns the archive's answer. */
struct lgn_archive_message bare_try_connect(struct bare_session *session, struct rig *rig,
                                            struct lgn_archive_message request);
void bare_connect(struct bare_session *session, struct rig *rig);

/* Fills in the two ids, unless they are given. Returns the correlation id. */
int64_t bare_send(struct bare_session *session, struct lgn_archive_message request);

/* Waits for the next message that is no ping. */
struct lgn_archive_message bare_receive(struct bare_session *session);

/* Each sends a request and checks the very next message. The first returns the OK's value. */
int64_t bare_ask(struct bare_session *session, struct lgn_archive_message request);
struct lgn_archive_message bare_refused(struct bare_session *session,
                                        struct lgn_archive_message request,
                                        enum lgn_archive_error error);

#define BARE(template, ...) ((struct lgn_archive_message){.type = LGN_ARC_##template, __VA_ARGS__})

/* A request to replay a whole recording over IPC, on a stream of its own. */
struct lgn_archive_message bare_replay(int64_t recording_id);
