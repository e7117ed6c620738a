#include "driver/stream/publication_hold.h"

#include <inttypes.h>

#include "base/log.h"

/* Ample for making a log and asking for its first frames. */
#define HEADROOM_NS (100 * LGN_MS)

static bool has_recorder(const struct lgn_pub *pub)
{
    return pub->endpoint && (pub->tx.has_recorder || pub->tx.expects_recorder);
}

static int64_t recorded_position(const struct lgn_pub *pub)
{
    return lgn_acquire(&pub->tx.recorded_position);
}

static bool is_retired(const struct lgn_pub *pub)
{
    return recorded_position(pub) == LGN_RECORDER_RETIRED;
}

void lgn_pub_inherit_recorder(struct lgn_pub *pub)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &pub->stream.streams->pubs) {
        const struct lgn_pub *other = lgn_pub_of(stream);
        pub->tx.expects_recorder |= other->endpoint == pub->endpoint && !pub->is_response &&
                                    stream->spec.stream_id == pub->stream.spec.stream_id &&
                                    other->tx.has_recorder && !is_retired(other);
    }
}

void lgn_pub_show_recorded(struct lgn_pub *pub)
{
    if (!has_recorder(pub))
        return;
    const struct lgn_counter_owner owner = lgn_stream_counter_owner(&pub->stream, pub->client_id);
    const int64_t position = is_retired(pub) ? lgn_pub_sent_position(pub) : recorded_position(pub);
    const struct lgn_counter_row row = {&pub->recorded_counter, LGN_TYPE_SND_RECORDED,
                                        "snd-recorded-pos", position};
    if (pub->recorded_counter.value)
        lgn_release(pub->recorded_counter.value, position);
    else
        (void)lgn_stream_counters_add(&owner, &row, 1); /* The next tick tries again. */
}

void lgn_pub_measure_headroom(struct lgn_pub *pub, int64_t elapsed_ns)
{
    if (!pub->endpoint || !lgn_send_endpoint_is_group(pub->endpoint) || elapsed_ns < LGN_MS)
        return;
    const int64_t sent = lgn_pub_sent_position(pub);
    const int64_t gain = sent - lgn_max(pub->ticked_position, pub->stream.spec.start_position);
    pub->ticked_position = sent;
    lgn_release(&pub->tx.headroom, gain * (HEADROOM_NS / LGN_MS) / (elapsed_ns / LGN_MS));
}

static bool lacks_data(const struct lgn_pub *pub)
{
    return has_recorder(pub) && pub->state > LGN_PUB_ACTIVE && !pub->revoked && !pub->damaged &&
           recorded_position(pub) < pub->end_position;
}

bool lgn_pub_is_held(const struct lgn_pub *pub)
{
    if (!has_recorder(pub) || pub->state <= LGN_PUB_ACTIVE || pub->revoked || pub->damaged ||
        lgn_stream_now(&pub->stream) - pub->closed_ns >=
            pub->stream.conductor->config->recorder_timeout_ns)
        return false;
    return lacks_data(pub) ||
           (pub->tx.has_recorder && pub->params.signal_eos && !pub->tx.recorders_saw_end);
}

void lgn_pub_report_unrecorded(const struct lgn_pub *pub, const char *cause)
{
    const struct lgn_stream *stream = &pub->stream;
    if (lacks_data(pub))
        lgn_log(LGN_LOG_WARNING,
                "driver: stream %d, session %d of %s goes before its recorder has confirmed the "
                "last %" PRId64 " bytes, since %s",
                stream->spec.stream_id, stream->spec.session_id, stream->channel,
                pub->end_position - recorded_position(pub), cause);
}
