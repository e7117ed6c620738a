#include "archive/standing/status.h"

#include <inttypes.h>

#include "base/text.h"
#include "shm/counter_types.h"

enum { CHANNEL_SHOWN_MAX = 150 };

static void add_counter(struct lgn_standing_status *status,
                        const struct lgn_archive_context *archive,
                        const struct lgn_standing_definition *definition)
{
    char label[LGN_COUNTER_LABEL_MAX + 1];
    struct lgn_standing_key key = {.archive_id = archive->id, .stream_id = definition->stream_id};
    lgn_format(label, sizeof label, "standing: %" PRId32 " ", definition->stream_id);
    key.channel_offset = (int32_t)strlen(label);
    key.channel_length = (int32_t)strnlen(definition->stripped_channel, CHANNEL_SHOWN_MAX);
    lgn_format(label + key.channel_offset, sizeof label - (size_t)key.channel_offset, "%.*s%s%s",
               key.channel_length, definition->stripped_channel, status->problem.error ? " " : "",
               status->problem.error ? status->problem.message : "");
    status->labelled_error = status->problem.error;
    (void)lgn_add_counter_async(archive->client,
                                LGN_COUNTER_OPTIONS(.type_id = LGN_TYPE_STANDING, .label = label,
                                                    .key = &key, .key_length = sizeof key),
                                &status->next_counter, &status->adding);
}

/* It works without a counter, and tries for one again at the next look. */
bool lgn_standing_status_show(struct lgn_standing_status *status,
                              const struct lgn_archive_context *archive,
                              const struct lgn_standing_definition *definition)
{
    if (status->adding) {
        const int rc = lgn_pending_poll(&status->adding);
        if (rc == -EINPROGRESS)
            return true;
        lgn_counter_close(status->counter);
        status->counter = rc == 0 ? status->next_counter : NULL;
    } else if (!status->counter || status->labelled_error != status->problem.error) {
        add_counter(status, archive, definition);
    }
    if (status->counter)
        lgn_counter_set(status->counter,
                        status->data_epoch_ms * LGN_STANDING_STATES + status->state);
    return status->adding != NULL;
}

void lgn_standing_status_close(struct lgn_standing_status *status)
{
    lgn_request_cancel(status->adding);
    lgn_counter_close(status->counter);
}
