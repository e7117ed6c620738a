"""Stock Aeron as a black box: fetches its jars, compiles against them and builds command lines.

Everything lands under build/stock and is made once, whichever test process asks first.
"""

import fcntl
import hashlib
import os
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from harness.process import Process
from harness.server import REPOSITORY
from harness.waiting import wait_for

BASELINE = "1.49.3"
PYAERON = "0.1.0"  # Built on Aeron 1.53.
CACHE = REPOSITORY / "build" / "stock"

MEDIA_DRIVER = "io.aeron.driver.MediaDriver"
ARCHIVE = "io.aeron.archive.Archive"
ARCHIVING_MEDIA_DRIVER = "io.aeron.archive.ArchivingMediaDriver"
ARCHIVE_TOOL = "io.aeron.archive.ArchiveTool"

# What Aeron needs in order to run at all.
OPENS = tuple(
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("jdk.internal.misc", "java.util.zip", "sun.nio.ch")
)
# Starts fast and idles cheaply, at the cost of peak speed: right for tests, wrong for benchmarks.
FRUGAL_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx256m")
FRUGAL_DRIVER = {
    "aeron.threading.mode": "SHARED",
    "aeron.shared.idle.strategy": "sleep-ms",
    "aeron.term.buffer.length": "64k",
    "aeron.ipc.term.buffer.length": "64k",
    "aeron.counters.buffer.length": "1m",
    "aeron.error.buffer.length": "4m",
}
FRUGAL_ARCHIVE = {
    "aeron.archive.threading.mode": "SHARED",
    "aeron.archive.idle.strategy": "sleep-ms",
}


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Returns the cache directory `name`, which `make` fills the first time it is asked for."""
    CACHE.mkdir(parents=True, exist_ok=True)
    directory = CACHE / name
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            # The rename keeps an interrupted run from leaving a half-made entry.
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                draft = Path(scratch) / name
                draft.mkdir()
                make(draft)
                draft.rename(directory)
    return directory


def _run_tool(command: Sequence[str | Path], package: str, cwd: Path | None = None) -> None:
    if shutil.which(command[0]) is None:
        raise RuntimeError(f"{command[0]} is not on PATH; install the package {package}")
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(file.name.encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()[:12]


def maven_jar(group: str, name: str, version: str) -> Path:
    """The path of that jar."""

    def fetch(directory: Path) -> None:
        goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy"
        artifact = f"-Dartifact={group}:{name}:{version}"
        command = ["mvn", "-q", "-B", goal, artifact, f"-DoutputDirectory={directory}"]
        # Maven's local repository is not safe for two runs at once.
        with open(CACHE / "maven.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _run_tool(command, "maven", cwd=directory)

    return cached(f"{name.removesuffix('-all')}-{version}", fetch) / f"{name}-{version}.jar"


def jar(version: str = BASELINE) -> Path:
    """The path of io.aeron:aeron-all of that version."""
    return maven_jar("io.aeron", "aeron-all", version)


def conda_program(package: str, version: str, program: str) -> Path:
    """The path of a program from conda-forge that needs none of its package's other files."""

    def install(directory: Path) -> None:
        prefix = directory / "prefix"
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels"]
        _run_tool([*command, "-c", "conda-forge", f"{package}={version}"], "micromamba")
        shutil.copy(prefix / "bin" / program, directory)
        shutil.rmtree(prefix)

    return cached(f"{package}-{version}", install) / program


def _is_python_3_12(name: str) -> bool:
    """Or a later one. It is run, since a version manager's shim may lead nowhere."""
    if shutil.which(name) is None:
        return False
    command = [name, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def python_with_c_client() -> Path:
    """A Python that has pyaeron, which holds stock's C client and C driver."""

    def install(directory: Path) -> None:
        python = next(filter(_is_python_3_12, ("python3", "python3.12", "python3.13")), None)
        if python is None:
            prefix = CACHE / "python"  # Made in place, since it cannot be moved.
            command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
            _run_tool([*command, "python=3.12"], "micromamba, or Python 3.12 or later")
            python = str(prefix / "bin" / "python")
        _run_tool([python, "-m", "venv", directory], "python3-venv")
        pip = [str(directory / "bin" / "python"), "-m", "pip", "install", "-q"]
        _run_tool([*pip, "--only-binary=:all:", f"pyaeron=={PYAERON}"], "python3-venv")

    return cached(f"pyaeron-{PYAERON}", install) / "bin" / "python"


def compile_java(*sources: Path) -> Path:
    """Compiles Java files, or directories of them, against the baseline. Returns the classes."""
    files = [f for s in sources for f in (sorted(s.rglob("*.java")) if s.is_dir() else [s])]

    def javac(directory: Path) -> None:
        options = [f"-J{option}" for option in FRUGAL_JVM] + ["-Xlint:all", "-Werror"]
        command = ["javac", *options, "-proc:none", "-cp", str(jar()), "-d", str(directory)]
        _run_tool([*command, *files], "default-jdk-headless")

    return cached(f"classes-{_digest(files)}", javac)


def java(
    main: str,
    *arguments: object,
    properties: Mapping[str, object] | None = None,
    classes: Iterable[Path] = (),
    version: str = BASELINE,
    jvm: Sequence[str] = FRUGAL_JVM,
) -> list[str]:
    """The command that runs a class of stock's, or one of `classes`, with system properties."""
    path = os.pathsep.join(map(str, [*classes, jar(version)]))
    defined = define(properties or {})
    return ["java", *OPENS, *jvm, *defined, "-cp", path, main, *map(str, arguments)]


def define(properties: Mapping[str, object]) -> list[str]:
    """Spells properties as -Dname=value arguments, which stock and Longeron both take."""
    return [
        f"-D{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in properties.items()
    ]


def media_driver(directory: Path, properties: Mapping[str, object] | None = None) -> list[str]:
    """The command that runs a frugal stock media driver in `directory`."""
    settings = {"aeron.dir": directory, **FRUGAL_DRIVER, **(properties or {})}
    return java(MEDIA_DRIVER, properties=settings)


def archive(
    directory: Path,
    archive_dir: Path,
    control_port: int,
    properties: Mapping[str, object] | None = None,
    main: str = ARCHIVING_MEDIA_DRIVER,
) -> list[str]:
    """The command that runs a frugal stock archive; with main=ARCHIVE, without its own driver."""
    settings = {
        "aeron.dir": directory,
        "aeron.archive.dir": archive_dir,
        "aeron.archive.control.channel": f"aeron:udp?endpoint=localhost:{control_port}",
        "aeron.archive.replication.channel": "aeron:udp?endpoint=localhost:0",
        **FRUGAL_DRIVER,
        **FRUGAL_ARCHIVE,
        **(properties or {}),
    }
    return java(main, properties=settings)


def wait_for_driver(process: Process, directory: Path) -> Process:
    """Waits until `process`, stock or ours, has published its own cnc.dat in `directory`."""
    header = struct.Struct("<i36xq")

    def is_ready() -> bool:
        assert process.running, f"the driver ended:\n{process}"
        try:
            with open(directory / "cnc.dat", "rb") as cnc:
                version, pid = header.unpack(cnc.read(header.size))
        except (FileNotFoundError, struct.error):
            return False
        return bool(version != 0 and pid == process.pid)

    wait_for(is_ready, f"a driver in {directory}")
    return process
