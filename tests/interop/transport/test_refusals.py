"""Our driver accepts and refuses the same requests as stock's, with the same error codes.

A case is a series of steps, of which the last is compared. `A` and `B` stand for free addresses.
What only stock's C driver accepts is in ../c_client.
"""

import re

import pytest

from harness import free_port, stock
from interop.transport.rig.peers import Refused, Stream

UDP = "aeron:udp?endpoint=A"
MANUAL = "aeron:udp?control-mode=manual"
POSITION = "init-term-id=5|term-id=6"

CASES = {
    "no_scheme": ["publish udp?endpoint=A"],
    "unknown_medium": ["subscribe aeron:tcp"],
    "unknown_key": ["publish aeron:ipc?colour=red"],
    "repeated_key": ["publish aeron:ipc?mtu=3|mtu=4k"],
    "spy_on_ipc": ["subscribe aeron-spy:aeron:ipc"],
    "no_address": ["subscribe aeron:udp?alias=x"],
    "no_port": ["subscribe aeron:udp?endpoint=127.0.0.1"],
    "port_out_of_range": ["subscribe aeron:udp?endpoint=127.0.0.1:65536"],
    "sending_to_port_0": ["publish aeron:udp?endpoint=127.0.0.1:0"],
    "control_port_0": [f"subscribe {UDP}|control=127.0.0.1:0"],
    "dynamic_without_control": [f"publish {UDP}|control-mode=dynamic"],
    "control_alone": ["publish aeron:udp?control=A"],
    "control_with_endpoint": [f"publish {UDP}|control=B"],
    "port_in_use": [f"subscribe {UDP}", "publish aeron:udp?control=A|control-mode=dynamic"],
    "term_too_short": ["publish aeron:ipc?term-length=32k"],
    "term_not_a_size": [f"publish {UDP}|term-length=big"],
    "mtu_unaligned": [f"publish {UDP}|mtu=1400"],
    "mtu_above_longest_message": [f"publish {UDP}|mtu=16k"],
    "mtu_above_send_buffer": [f"publish {UDP}|mtu=8k|so-sndbuf=4k"],
    "window_above_half_a_term": ["publish aeron:ipc?pub-wnd=64k"],
    "window_below_mtu": [f"publish {UDP}|pub-wnd=1k"],
    "max_resend_0": [f"publish {UDP}|max-resend=0"],
    "bad_linger": [f"publish {UDP}|linger=1h"],
    "incomplete_position": [f"publish {UDP}|{POSITION}"],
    "unaligned_position": [f"publish {UDP}|{POSITION}|term-offset=8"],
    "position_at_term_end": [f"publish aeron:ipc?{POSITION}|term-offset=65536"],
    "position_before_start": ["publish aeron:ipc?init-term-id=5|term-id=4|term-offset=0"],
    "session_not_a_number": [f"publish {UDP}|session-id=x"],
    "session_filter_not_a_number": [f"subscribe {UDP}|session-id=x"],
    "session_in_use": [f"publish {UDP}|session-id=5"] * 2,
    "session_of_unknown_tag": [f"publish {UDP}|session-id=tag:404"],
    "unknown_channel_tag": ["publish aeron:udp?tags=404"],
    "channel_tag_elsewhere": [f"publish {UDP}|tags=41", "publish aeron:udp?endpoint=B|tags=41"],
    "entity_tag_in_use": [f"publish {UDP}|tags=42,43", "publish aeron:ipc?tags=44,43"],
    "unknown_flow_control": [f"publish {MANUAL}|fc=mean"],
    "bad_flow_control_option": [f"publish {MANUAL}|fc=tagged,g:x"],
    "unknown_flow_control_option": [f"publish {MANUAL}|fc=min,z:1"],
    "bad_group_tag": [f"subscribe {UDP}|gtag=x"],
    "window_above_receive_buffer": [f"subscribe {UDP}|rcv-wnd=32k|so-rcvbuf=8k"],
    "sharing_inherits": [f"share {UDP}|mtu=2k", f"share {UDP}"],
    "sharing_other_mtu": [f"share {UDP}|mtu=2k", f"share {UDP}|mtu=4k"],
    "sharing_other_session": [f"share {UDP}|session-id=1", f"share {UDP}|session-id=2"],
    "sharing_other_ssc": [f"share {UDP}|ssc=true", f"share {UDP}"],
    "sharing_other_linger": [f"share {UDP}|linger=0", f"share {UDP}|linger=1s"],
    "other_reliability": [f"subscribe {UDP}", f"subscribe {UDP}|reliable=false"],
    "other_rejoin": [f"subscribe {UDP}", f"subscribe {UDP}|rejoin=false"],
    "other_buffer": [f"subscribe {UDP}|so-rcvbuf=128k", f"subscribe {UDP}|so-rcvbuf=192k"],
    "other_timestamp": [f"subscribe {UDP}", f"subscribe {UDP}|channel-rcv-ts-offset=0"],
    "response_to_nobody": ["publish aeron:udp?control-mode=response|control=A"],
    "response_prototype": [
        "publish aeron:udp?control-mode=response|control=A|response-correlation-id=prototype"
    ],
    "request_of_nobody": [f"publish {UDP}|response-correlation-id=404404"],
    "destination_not_manual": [f"publish {UDP}", "add aeron:udp?endpoint=B"],
    "destination_with_mtu": [f"publish {MANUAL}", f"add {UDP}|mtu=2k"],
    "destination_port_0": [f"publish {MANUAL}", "add aeron:udp?endpoint=127.0.0.1:0"],
    "destination_spy": [f"publish {MANUAL}", f"add aeron-spy:{UDP}"],
    "destination_absent": [f"publish {MANUAL}", f"remove {UDP}"],
    "source_not_manual": [f"subscribe {UDP}", "add aeron:udp?endpoint=B"],
    "source_with_window": [f"subscribe {MANUAL}", f"add {UDP}|rcv-wnd=8k"],
    "source_absent": [f"subscribe {MANUAL}", f"remove {UDP}"],
}


def outcome(client, steps):
    """The error code of the last step, or "accepted"."""
    addresses = {name: f"127.0.0.1:{free_port()}" for name in "AB"}
    handles: list[Stream] = []
    actions = {
        "publish": lambda channel: client.publish(channel, 1),
        "share": lambda channel: client.publish(channel, 1, exclusive=False),
        "subscribe": lambda channel: client.subscribe(channel, 1),
        "add": lambda channel: handles[0].add_destination(channel),
        "remove": lambda channel: handles[0].remove_destination(channel),
    }
    try:
        for step in steps:
            verb, channel = re.sub(r"(?<==)[AB]\b", lambda m: addresses[m[0]], step).split()
            handles.append(actions[verb](channel))
    except Refused as refusal:
        assert len(handles) == len(steps) - 1, refusal
        [code] = re.findall(r"errorCodeValue=(\d+)", str(refusal))
        return code
    finally:
        client.close()
    return "accepted"


@pytest.mark.parametrize("steps", CASES.values(), ids=CASES)
def test_request_is_answered_as_stock_answers_it(rig, steps):
    ours, theirs = (
        outcome(rig.peer(stock.BASELINE).connect(rig.driver(kind)), steps)
        for kind in ("longeron", "stock")
    )

    assert ours == theirs
