/* Names what goes wrong between two drivers. */
#include "monitor/amount.h"
#include "monitor/diagnosis/checks.h"
#include "wire/uri.h"

void lgn_diagnose_silence(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    /* These send nothing until a subscriber has spoken. */
    struct lgn_uri uri;
    if (lgn_uri_parse(&uri, lgn_span_of(stream->channel)) == 0 &&
        (lgn_uri_has_value(&uri, "control-mode", "dynamic") ||
         lgn_uri_has_value(&uri, "control-mode", "response")))
        return;
    lgn_diagnosis_add(
        diagnosis, "no-answer",
        "Run `longeron doctor` on the receiving host. If it finds no way back, open "
        "that. Otherwise the frames do not reach a subscriber: check that one listens "
        "on this address and stream id, and that routes and firewalls let UDP to its "
        "port.",
        "Stream %d on %s sends SETUP frames or heartbeats, and nothing answers them.",
        stream->stream_id, stream->channel);
}

static void blame_way_back(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    lgn_diagnosis_add(diagnosis, "no-way-back",
                      "Let UDP through from this host to the sender's source port, which "
                      "interface=HOST:PORT on the publication fixes. On a host with several "
                      "addresses, subscribe on the one that the sender names, not on 0.0.0.0. For "
                      "multicast, route the control group too, and check ttl.",
                      "Stream %d on %s arrives here, but this driver's status messages do not get "
                      "back to its sender, which therefore stops.",
                      stream->stream_id, stream->channel);
}

static void blame_size(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    lgn_diagnosis_add(
        diagnosis, "large-datagrams-lost",
        "Lower mtu on the publication to the path's MTU less 28 bytes (48 for IPv6), "
        "which `tracepath` shows. Or let large packets and IP fragments through the "
        "tunnels and firewalls on the way.",
        "Stream %d on %s loses only its large datagrams: small frames pass both ways, "
        "but data that is sent again and again does not arrive.",
        stream->stream_id, stream->channel);
}

static void blame_socket(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    lgn_diagnosis_add(
        diagnosis, "socket-drops",
        "Raise net.core.rmem_max and so-rcvbuf, and open the channel again. Or lower "
        "rcv-wnd, so that the windows of all the port's streams fit the buffer, or give "
        "the receiver a core of its own.",
        "Stream %d on %s loses packets on this host: the kernel drops them at the "
        "socket's receive buffer of %s, which is full.",
        stream->stream_id, stream->channel, lgn_amount_of_bytes(stream->socket_buffer).text);
}

void lgn_diagnose_wire(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    if (stream->faults & LGN_FAULT_NO_WAY_BACK)
        blame_way_back(diagnosis, stream);
    if (stream->faults & LGN_FAULT_REPAIRS_LOST)
        blame_size(diagnosis, stream);
    if (stream->faults & LGN_FAULT_SOCKET_FULL)
        blame_socket(diagnosis, stream);
}
