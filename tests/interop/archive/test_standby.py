"""The stock Java archive client against a standby."""

import hashlib

from harness.pair import await_same_catalog, start_standby
from interop.archive.servers import SETTINGS, run_scenarios, served_contents


def test_a_stock_client_reads_from_a_standby_and_is_sent_to_the_primary_to_record(serve):
    primary = serve(settings=SETTINGS)
    standby = start_standby(serve, primary, settings=SETTINGS)
    inputs = [[f"{name} {number}" for number in range(5000)] for name in ("first", "second")]
    for stream, lines in enumerate(inputs, 1001):
        text = "\n".join(lines)
        primary.run("pub", "aeron:ipc", stream, "--record", "--await", "replicated", input=text)
    catalog = await_same_catalog(primary, standby)

    served = served_contents(standby)
    assert [(each["id"], each["stop"], each["session"]) for each in served] == [
        (each["id"], each["stop_position"], each["session_id"]) for each in catalog
    ]
    assert [each["sha256"] for each in served] == [
        hashlib.sha256("".join(lines).encode()).hexdigest() for lines in inputs
    ]

    refusal = run_scenarios(standby, "Directory", "printRefusal")
    assert "is a standby" in refusal
    assert primary.control_endpoint in refusal
