#include "driver/control/command_order.h"

static bool adds_destination(const struct lgn_command *command)
{
    return command->type == LGN_ADD_DESTINATION || command->type == LGN_ADD_RCV_DESTINATION;
}

/* The publication or subscription that a command makes or changes. */
static int64_t subject_of(const struct lgn_command *command)
{
    switch (command->type) {
    case LGN_REMOVE_PUBLICATION:
    case LGN_REMOVE_SUBSCRIPTION:
    case LGN_ADD_DESTINATION:
    case LGN_REMOVE_DESTINATION:
    case LGN_REMOVE_DESTINATION_BY_ID:
    case LGN_ADD_RCV_DESTINATION:
    case LGN_REMOVE_RCV_DESTINATION:
        return command->registration_id;
    default:
        return command->correlation_id;
    }
}

static bool names_host_of(const struct lgn_channel *channel, const struct lgn_uri_address *place)
{
    return place->is_name && (strcmp(channel->endpoint.name.host, place->name.host) == 0 ||
                              strcmp(channel->control.name.host, place->name.host) == 0);
}

static bool refers_to(const struct lgn_channel *channel, const struct lgn_command *earlier,
                      const struct lgn_channel *other)
{
    const char *session = lgn_uri_get(&channel->uri, "session-id");
    int64_t response_id = -1;
    (void)lgn_uri_get_integer(&channel->uri, "response-correlation-id", 0, INT64_MAX, &response_id);
    return names_host_of(channel, &other->endpoint) || names_host_of(channel, &other->control) ||
           (channel->tag != LGN_NO_TAG && channel->tag == other->tag) ||
           (session && session[0] == 't' && lgn_uri_get(&other->uri, "tags")) ||
           response_id == earlier->correlation_id;
}

bool lgn_may_run_before(const struct lgn_command *later, const struct lgn_channel *later_channel,
                        const struct lgn_command *earlier,
                        const struct lgn_channel *earlier_channel)
{
    if (subject_of(later) == subject_of(earlier) &&
        !(adds_destination(later) && adds_destination(earlier)))
        return false;
    return !later_channel || !earlier_channel ||
           !refers_to(later_channel, earlier, earlier_channel);
}
