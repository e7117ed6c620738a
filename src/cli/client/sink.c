#include "cli/client/sink.h"

#include "cli/io/signals.h"
#include "cli/io/terminal.h"

int lgn_cli_sink_publish_to(struct lgn_cli_sink *sink, struct lgn_cli_link *link,
                            const struct lgn_cli_stream *target, int32_t term_length)
{
    struct lgn_uri channel;
    int rc = lgn_uri_parse(&channel, lgn_span_of(target->channel));
    /* The recording's own term length is sure to take its longest message. */
    if (rc == 0 && !lgn_uri_get(&channel, "term-length"))
        rc = lgn_uri_set_integer(&channel, "term-length", term_length);
    if (rc == 0 && !link->client)
        rc = lgn_cli_connect(link);
    if (rc == 0)
        rc = lgn_cli_publisher_open(&sink->publisher, link, &channel, target->id, false);
    sink->publishes = rc == 0;
    return rc < 0 ? rc : lgn_cli_publisher_await_subscriber(&sink->publisher);
}

void lgn_cli_sink_deliver(void *context, const struct lgn_message *message)
{
    struct lgn_cli_sink *sink = context;
    sink->position = message->position;
    if (!sink->publishes)
        lgn_cli_output_message(&sink->output, message);
    else if (sink->publish_failure == 0)
        sink->publish_failure = lgn_cli_publish(&sink->publisher, message->data, message->length,
                                                message->reserved_value);
}

int lgn_cli_sink_check(struct lgn_cli_sink *sink)
{
    /* Output to a terminal, or to a pipeline that may print there, would be mixed with the bar. */
    if ((sink->publishes || sink->output.is_file) && sink->end > 0 && lgn_cli_is_progress_due()) {
        const int64_t done = lgn_max(sink->position - sink->from, 0);
        lgn_cli_progress_bar("Replaying", done, sink->end - sink->from, lgn_cli_bytes(done).text);
    }
    if (lgn_cli_is_interrupted())
        return LGN_CLI_INTERRUPTED;
    return sink->publishes ? sink->publish_failure : sink->output.failure;
}

int lgn_cli_sink_flush(struct lgn_cli_sink *sink)
{
    if (!sink->publishes && sink->output.used > 0)
        lgn_cli_output_flush(&sink->output);
    else if (!sink->publishes)
        lgn_cli_output_check(&sink->output);
    return lgn_cli_sink_check(sink);
}

int lgn_cli_sink_finish(struct lgn_cli_sink *sink)
{
    if (!sink->publishes)
        return lgn_cli_output_flush(&sink->output);
    const int rc = lgn_cli_publisher_finish(&sink->publisher);
    return rc < 0 ? rc : sink->publish_failure;
}
