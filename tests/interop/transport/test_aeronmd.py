"""Our binary in the place of stock's aeronmd, configured as that is, under a stock client."""

from types import SimpleNamespace

import pytest

from harness import LONGERON, stock, udp_channel
from interop.transport.rig import drivers
from interop.transport.rig.peers import deliver


@pytest.fixture
def aeronmd(rig, processes, scratch, shm):
    """Starts the binary under that name, and returns it with a stock client connected."""
    program = scratch / "aeronmd"
    program.symlink_to(LONGERON)
    driver = SimpleNamespace(dir=shm / "aeron", client=None)

    def start(*arguments, **env):
        env = {"AERON_DIR": driver.dir, "AERON_TERM_BUFFER_LENGTH": 65536, **env}
        driver.process = processes.start([program, *arguments], env=env)
        stock.wait_for_driver(driver.process, driver.dir)
        driver.client = rig.peer(stock.BASELINE).connect(driver)
        return driver

    yield start
    if driver.client:
        driver.client.close()
        driver.process.stop(status=0)


def carry(driver, channel=None):
    """Passes a stream through the driver, and returns its image."""
    channel = channel or udp_channel()
    subscription = driver.client.subscribe(channel, 1)
    deliver(driver.client.publish(channel, 1), subscription, count=100)
    return subscription.image()


def test_settings_come_from_the_environment(aeronmd, processes):
    driver = aeronmd(AERON_MTU_LENGTH="4k", AERON_IPC_TERM_BUFFER_LENGTH="131072")

    assert carry(driver).mtu == 4096
    assert carry(driver, "aeron:ipc").term_length == 131072
    assert not (processes.directory / "aeron-archive").exists()


def test_settings_come_from_arguments(aeronmd):
    driver = aeronmd("-Daeron.mtu.length=2048", AERON_MTU_LENGTH="4k")

    assert carry(driver).mtu == 2048


def test_settings_come_from_properties_files(aeronmd, scratch):
    first, second = scratch / "first.properties", scratch / "second.properties"
    first.write_text("# A comment\naeron.mtu.length = 2k\naeron.ipc.mtu.length: \\\n  512\n")
    second.write_text("aeron.mtu.length=8K\naeron.ipc.term.buffer.length=64k\n")

    driver = aeronmd(first, second)

    assert carry(driver).mtu == 8192
    assert carry(driver, "aeron:ipc").mtu == 512


def test_unsupported_setting_is_warned_about_by_name(aeronmd):
    driver = aeronmd("-Daeron.name.resolver.supplier=csv_table")

    driver.process.wait_for_output(r"aeron\.name\.resolver\.supplier")
    carry(driver)


def test_standard_error_is_left_for_failures(aeronmd):
    driver = aeronmd(AERON_MTU_LENGTH="large", AERON_NO_SUCH_SETTING=1)

    assert carry(driver).mtu == 1408

    assert "AERON_MTU_LENGTH" in driver.process.stdout
    assert driver.process.stderr == ""


def test_a_properties_file_overrides_an_argument_as_in_stock(aeronmd, scratch):
    file = scratch / "driver.properties"
    file.write_text("aeron.mtu.length=8k\n")

    assert carry(aeronmd("-Daeron.mtu.length=2048", file)).mtu == 8192


@pytest.mark.parametrize("mode", ["DEDICATED", "SHARED_NETWORK", "SHARED"])
def test_threading_mode(aeronmd, mode):
    driver = aeronmd(AERON_THREADING_MODE=mode)

    carry(driver)

    assert driver.client.counters(id=26)[0].label.endswith(f": {mode}")


@pytest.mark.parametrize(
    "strategy",
    [
        *("backoff", "noop", "spin", "yield", "sleep-ns", "sleeping", "sleep-ms", "controllable"),
        "org.agrona.concurrent.BackoffIdleStrategy",
        "aeron_idle_strategy_yielding",
    ],
)
def test_idle_strategy(aeronmd, strategy):
    driver = aeronmd(AERON_THREADING_MODE="SHARED", AERON_SHARED_IDLE_STRATEGY=strategy)

    carry(driver)

    assert "warning" not in (driver.process.stdout + driver.process.stderr).lower()


@pytest.mark.parametrize(
    "settings",
    [
        {"LONGERON_LOSS_RATE": 0.1, "LONGERON_LOSS_SEED": 3},
        {
            "AERON_UDP_CHANNEL_INCOMING_INTERCEPTORS": "loss",
            "AERON_UDP_CHANNEL_TRANSPORT_BINDINGS_LOSS_ARGS": "rate=0.1|seed=3|recv-msg-mask=0x2",
        },
        {
            "AERON_RECEIVECHANNELENDPOINT_SUPPLIER": (
                "io.aeron.driver.ext.DebugReceiveChannelEndpointSupplier"
            ),
            "AERON_DEBUG_RECEIVE_DATA_LOSS_RATE": 0.1,
            "AERON_DEBUG_RECEIVE_DATA_LOSS_SEED": 3,
        },
    ],
    ids=["ours", "c_driver", "java_driver"],
)
def test_injected_loss_is_repaired(aeronmd, settings):
    driver = aeronmd(**settings)

    carry(driver)

    assert driver.client.system_counter(drivers.RETRANSMITS_SENT) > 3
