#include "monitor/standing.h"

#include "base/span.h"

bool lgn_seen_standing_read(const struct lgn_seen_counter *counter,
                            struct lgn_seen_standing *standing)
{
    struct lgn_standing_key key;
    memcpy(&key, counter->is.key, sizeof key);
    const char *label = counter->is.label;
    const int64_t state = counter->is.value % LGN_STANDING_STATES;
    if (counter->is.type_id != LGN_TYPE_STANDING || state < LGN_STANDING_WAITING ||
        state > LGN_STANDING_FAILING || key.channel_offset < 0 || key.channel_length < 0 ||
        (size_t)key.channel_offset + (size_t)key.channel_length > strlen(label))
        return false;
    const char *rest = label + key.channel_offset + key.channel_length;
    *standing = (struct lgn_seen_standing){.archive_id = key.archive_id,
                                           .data_epoch_ms = counter->is.value / LGN_STANDING_STATES,
                                           .stream_id = key.stream_id,
                                           .state = (enum lgn_standing_state)state,
                                           .problem = rest + (*rest == ' ')};
    lgn_span_copy((struct lgn_span){label + key.channel_offset, (size_t)key.channel_length},
                  standing->channel, sizeof standing->channel);
    return true;
}

const char *lgn_standing_state_name(enum lgn_standing_state state)
{
    static const char *const names[] = {"unknown",  "waiting",   "recording",
                                        "retrying", "disk-full", "failing"};
    return names[state <= LGN_STANDING_FAILING ? state : 0];
}
