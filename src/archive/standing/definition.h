/* What a standing recording is of, and how that is written: CHANNEL STREAM [remote]. */
#pragma once

#include "wire/archive_channel.h"

enum { LGN_STANDING_MAX = 4096, LGN_STANDING_TEXT_MAX = LGN_URI_MAX + 32 };

struct lgn_standing_definition {
    char *channel;
    char *stripped_channel;
    char *key;        /* As a recording subscription's. */
    char *stream_key; /* The same, for any session. */
    int32_t stream_id, session_id;
    bool has_session, is_remote;
};

/* After a failure there is nothing to free. */
int lgn_standing_definition_init(struct lgn_standing_definition *definition,
                                 struct lgn_span channel, int32_t stream_id, bool is_remote);
int lgn_standing_definition_parse(struct lgn_standing_definition *definition, struct lgn_span text);
void lgn_standing_definition_free(struct lgn_standing_definition *definition);

const char *lgn_standing_definition_format(const struct lgn_standing_definition *definition,
                                           char text[LGN_STANDING_TEXT_MAX]);

static inline bool lgn_standing_definition_wants(const struct lgn_standing_definition *definition,
                                                 int32_t session_id)
{
    return !definition->has_session || definition->session_id == session_id;
}

/* Whether a recording with this stripped channel is of its channel, whichever the session. */
bool lgn_standing_definition_has_channel(const struct lgn_standing_definition *definition,
                                         struct lgn_span channel);

/* Whether it records all that `other` would. */
bool lgn_standing_definition_covers(const struct lgn_standing_definition *definition,
                                    const struct lgn_standing_definition *other);
