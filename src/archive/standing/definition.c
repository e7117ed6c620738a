#include "archive/standing/definition.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

#define FORM "write CHANNEL STREAM, and then remote if the stream comes from the network"

void lgn_standing_definition_free(struct lgn_standing_definition *definition)
{
    free(definition->channel);
    free(definition->stripped_channel);
    free(definition->key);
    free(definition->stream_key);
    *definition = (struct lgn_standing_definition){0};
}

int lgn_standing_definition_init(struct lgn_standing_definition *definition,
                                 struct lgn_span channel, int32_t stream_id, bool is_remote)
{
    struct lgn_uri uri;
    char stripped[LGN_URI_MAX + 1], key[LGN_SUBSCRIPTION_KEY_MAX];
    int64_t session_id = 0;
    int rc = lgn_uri_parse(&uri, channel);
    if (rc < 0 || (rc = lgn_channel_strip(stripped, channel)) < 0 ||
        (rc = lgn_uri_get_integer(&uri, "session-id", INT32_MIN, INT32_MAX, &session_id)) < 0)
        return rc;
    lgn_recording_subscription_key(key, &uri, stream_id);
    *definition = (struct lgn_standing_definition){
        .channel = lgn_span_dup(channel),
        .stripped_channel = strdup(stripped),
        .key = strdup(key),
        .stream_id = stream_id,
        .session_id = (int32_t)session_id,
        .has_session = rc > 0,
        .is_remote = is_remote && uri.media == LGN_MEDIA_UDP,
    };
    lgn_uri_remove(&uri, "session-id");
    lgn_recording_subscription_key(key, &uri, stream_id);
    definition->stream_key = strdup(key);
    if (definition->channel && definition->stripped_channel && definition->key &&
        definition->stream_key)
        return 0;
    lgn_standing_definition_free(definition);
    return lgn_fail_no_memory();
}

/* Takes the last word off the text, with the blanks before it. */
static const char *take_last_word(struct lgn_span *text, char *word, size_t capacity)
{
    size_t start = text->length;
    while (start > 0 && !isspace((unsigned char)text->bytes[start - 1]))
        start--;
    lgn_span_copy((struct lgn_span){text->bytes + start, text->length - start}, word, capacity);
    while (start > 0 && isspace((unsigned char)text->bytes[start - 1]))
        start--;
    text->length = start;
    return word;
}

int lgn_standing_definition_parse(struct lgn_standing_definition *definition, struct lgn_span text)
{
    char word[32];
    struct lgn_span channel = text;
    const bool is_remote =
        lgn_is_one_of(take_last_word(&channel, word, sizeof word), "remote --remote");
    if (is_remote)
        take_last_word(&channel, word, sizeof word);
    int64_t stream_id = 0;
    if (channel.length == 0)
        return lgn_fail(-EINVAL, "\"%.*s\" lacks a channel or a stream id; " FORM,
                        LGN_SPAN_ARGS(text));
    if (lgn_parse_integer(word, &stream_id) < 0 || stream_id != (int32_t)stream_id)
        return lgn_fail(-EINVAL, "\"%s\" is not a stream id; " FORM, word);
    if (channel.bytes[0] == '"' || channel.bytes[0] == '\'')
        return lgn_fail(-EINVAL, "the quotes in %.*s would be part of the channel; remove them",
                        LGN_SPAN_ARGS(channel));
    return lgn_standing_definition_init(definition, channel, (int32_t)stream_id, is_remote);
}

const char *lgn_standing_definition_format(const struct lgn_standing_definition *definition,
                                           char text[LGN_STANDING_TEXT_MAX])
{
    lgn_format(text, LGN_STANDING_TEXT_MAX, "%s %" PRId32 "%s", definition->channel,
               definition->stream_id, definition->is_remote ? " remote" : "");
    return text;
}

bool lgn_standing_definition_has_channel(const struct lgn_standing_definition *definition,
                                         struct lgn_span channel)
{
    if (lgn_span_equals(channel, lgn_span_of(definition->stripped_channel)))
        return true;
    struct lgn_uri uri;
    char key[LGN_SUBSCRIPTION_KEY_MAX];
    if (lgn_uri_parse(&uri, channel) < 0)
        return false;
    lgn_uri_remove(&uri, "session-id");
    lgn_recording_subscription_key(key, &uri, definition->stream_id);
    return strcmp(key, definition->stream_key) == 0;
}

/* What this driver publishes to an endpoint also reaches a subscription that is bound to it. */
bool lgn_standing_definition_covers(const struct lgn_standing_definition *definition,
                                    const struct lgn_standing_definition *other)
{
    return strcmp(definition->has_session ? definition->key : definition->stream_key,
                  definition->has_session ? other->key : other->stream_key) == 0 &&
           (definition->is_remote || !other->is_remote);
}
