"""`longeron bench`. These check its reports and its tidiness, never a speed."""

import json
import signal

from harness import wait_for
from harness.server import longeron


def with_tails(*times):
    return {f"{time}_{ending}" for time in times for ending in ("us", "p99_us", "p999_us")}


LIMITS = {
    "memory_copy_mb_s",
    "udp_mb_s",
    "page_cache_write_mb_s",
    "page_cache_read_mb_s",
    "synced_write_mb_s",
    *with_tails("udp_round_trip", "sync", "paced", "paced_recorded"),
}
WORKS = {
    "ipc_32_million_s",
    "ipc_mb_s",
    "udp_mb_s",
    "record_mb_s",
    "replay_mb_s",
    "synced_record_mb_s",
    *with_tails("udp_round_trip", "durable_wait", "paced", "paced_recorded"),
}


def bench(disk, *arguments):
    return longeron("bench", "--disk", disk, "--time", "5ms", *arguments)


def test_json_has_every_figure_and_nothing_is_left_behind(processes, scratch):
    disk = scratch / "disk"
    disk.mkdir()
    report = json.loads(processes.run(bench(disk, "--json")).stdout)
    assert report["disk"] == str(disk)
    assert set(report["limits"]) == LIMITS
    assert set(report["longeron"]) == WORKS
    assert min(*report["limits"].values(), *report["longeron"].values()) > 0
    for figures in report["limits"], report["longeron"]:
        assert figures["paced_us"] <= figures["paced_p99_us"] <= figures["paced_p999_us"]
    assert list(disk.iterdir()) == []


def test_the_table_puts_each_figure_beside_its_limit(processes, scratch):
    lines = processes.run(bench(scratch)).stdout.splitlines()
    (replay,) = [line for line in lines if line.startswith("Replay")]
    assert replay.count("MB/s") == 2
    assert replay.endswith("page cache reads")
    (paced,) = [at for at, line in enumerate(lines) if line.startswith("UDP at 100,000/s")]
    assert lines[paced + 1].startswith("  floor: ")
    assert [line.count(" us") for line in lines[paced : paced + 2]] == [3, 3]


def test_limits_measures_only_the_machine(processes, scratch):
    report = json.loads(processes.run(bench(scratch, "--limits", "--json")).stdout)
    assert set(report["limits"]) == LIMITS
    assert "longeron" not in report
    assert report["limits"]["memory_copy_mb_s"] < 10**7, "the compiler has left the copy out"


def test_ctrl_c_removes_its_files(processes, scratch):
    disk = scratch / "disk"
    disk.mkdir()
    process = processes.start(longeron("bench", "--disk", disk, "--time", "200ms"))
    wait_for(lambda: any(disk.glob("longeron-scratch-*")), "the scratch server")
    process.signal(signal.SIGINT)
    process.wait(-signal.SIGINT)
    assert list(disk.iterdir()) == []


def test_bad_options_name_the_remedy(processes, scratch):
    assert "--disk" in processes.run(bench(scratch / "missing"), status=1).stderr
    assert "500ms" in processes.run(longeron("bench", "--time", "soon"), status=2).stderr
