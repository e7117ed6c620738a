"""The stock Java archive client against Longeron. The scenarios are in java/."""

import pytest

from interop.archive.servers import SETTINGS, StockDriver, run_java, run_scenarios


@pytest.mark.parametrize("control", ["udp", "ipc"])
def test_the_main_job(serve_ours, control):
    run_scenarios(serve_ours(), "MainJob", properties={"local.control": control == "ipc"})


@pytest.mark.parametrize(
    "group", ["Recordings", "Listings", "Replays", "Maintenance", "OlderClients"]
)
def test_requests_and_their_errors(serve_ours, group):
    run_scenarios(serve_ours(), group)


def test_sessions_counters_and_events(serve_ours):
    settings = {
        "aeron.archive.id": 42,
        "aeron.archive.recording.events.enabled": "true",
        "aeron.archive.recording.events.channel": "aeron:ipc?term-length=64k",
    }
    run_scenarios(serve_ours(settings=settings), "Sessions")


REFUSALS = {
    "twoRecordingsAndTwoReplaysAtMost": {
        "aeron.archive.max.concurrent.recordings": 2,
        "aeron.archive.max.concurrent.replays": 2,
    },
    "aReplayWithoutASubscriberTimesOut": {"aeron.archive.connect.timeout": "5s"},
    "noRecordingBelowTheStorageThreshold": {"aeron.archive.low.storage.space.threshold": 2**60},
    "anUnreachableSourceFailsAReplication": {"aeron.archive.message.timeout": "500ms"},
}


@pytest.mark.parametrize("scenario", REFUSALS)
def test_refusals_that_follow_from_a_setting(serve_ours, scenario):
    run_scenarios(serve_ours(settings=REFUSALS[scenario]), "Refusals", scenario)


def test_the_sample_authenticator(serve_ours):
    supplier = "io.aeron.samples.archive.SampleAuthenticatorSupplier"
    server = serve_ours(settings={"aeron.archive.authenticator.supplier": supplier})
    scenario = "theSampleAuthenticatorAcceptsChallengesAndRejects"
    run_scenarios(server, "Refusals", scenario, properties={"credentials": "admin:admin"})


def test_an_unauthorised_request_is_refused(serve_ours):
    settings = {"aeron.archive.authorisation.service.supplier": "DENY_ALL"}
    run_java(serve_ours(settings=settings), "Denied")


def test_a_refusal_by_the_minimum_hold_names_its_date(serve):
    run_java(serve("--hold", "7y", settings=SETTINGS), "Held")


@pytest.mark.parametrize("group", ["MainJob", "Replays"])
def test_the_archive_alone_beside_a_stock_driver(processes, shm, serve, group):
    driver = StockDriver(processes, shm, settings=SETTINGS).start()
    archive = serve("--only", "archive", dir=driver.dir, settings=SETTINGS)
    run_scenarios(archive, group)
    archive.stop()
