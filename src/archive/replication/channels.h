/* The channels of one replication: to the source, and back from it. */
#pragma once

#include "archive/config.h"
#include "wire/archive_message.h"
#include "wire/uri.h"

struct lgn_replication_channels {
    char control[LGN_URI_MAX + 1];  /* The source's. */
    char response[LGN_URI_MAX + 1]; /* Where it answers. */
    char live[LGN_URI_MAX + 1];     /* Empty without a merge. */
    struct lgn_uri replay;          /* Where its replay is received. */
    char own_host[256];             /* Of this archive's control channel, or empty. */
    int64_t channel_tag, subscription_tag;
    bool has_replay;       /* `replay` has been chosen. */
    bool is_response;      /* The replay comes on a response channel. */
    bool has_destinations; /* The subscription is multi-destination. */
};

/* Takes what the request names, or else the settings, into a zeroed struct. */
int lgn_replication_channels_init(struct lgn_replication_channels *channels,
                                  const struct lgn_archive_message *request,
                                  const struct lgn_archive_config *config, int64_t replication_id);

/* Whether both channels back from the source are known. */
bool lgn_replication_channels_is_complete(const struct lgn_replication_channels *channels);

/* Puts those that are not at any port of the address that faces the source, or failing that of
 * the archive's own host. It looks up the
 * source's host, so it can block. */
int lgn_replication_channels_complete(struct lgn_replication_channels *channels);

/* The channel to record. */
int lgn_replication_recorded_channel(const struct lgn_replication_channels *channels,
                                     int32_t session_id, char channel[LGN_URI_MAX + 1]);

/* The destination on which a multi-destination subscription receives the replay. */
int lgn_replication_destination(const struct lgn_replication_channels *channels,
                                char channel[LGN_URI_MAX + 1]);

/* The channel for a replay that is only compared, which must share nothing with the copy's. */
int lgn_replication_comparison_channel(const struct lgn_replication_channels *channels,
                                       char channel[LGN_URI_MAX + 1]);

/* The channel to ask the source to replay to. Returns -EAGAIN until a port of 0 is known. */
int lgn_replication_replay_channel(const struct lgn_replication_channels *channels,
                                   const struct lgn_subscription *subscription, int32_t session_id,
                                   char channel[LGN_URI_MAX + 1]);
