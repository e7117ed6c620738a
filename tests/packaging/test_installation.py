"""Longeron as its users get it: from a clone, a .deb, a tarball or FetchContent."""

import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from harness import BUILD_DIR, REPOSITORY, udp_channel

CONSUMER = Path(__file__).with_name("consumer")
URL = REPOSITORY.as_uri()
BUILD_SECONDS = 600
# A user's shell is not inside our make, and does not share its jobs or variables.
OUTSIDE_MAKE = {"MAKEFLAGS": "", "CMAKE_FLAGS": ""}

needs_git = pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="this is not a clone")


@pytest.fixture
def run(processes):
    """Runs a command outside the checkout, and returns its output."""

    def to_its_end(*command, **env):
        return processes.run(command, env=OUTSIDE_MAKE | env, timeout=BUILD_SECONDS).stdout

    return to_its_end


@pytest.fixture
def installed(run, scratch):
    """The prefix of an installation of the build under test."""
    run("cmake", "--install", BUILD_DIR, "--prefix", scratch / "prefix")
    return scratch / "prefix"


def library_dir(prefix):
    [library] = prefix.rglob("liblongeron.so")
    return library.parent


class User:
    """Builds and runs programs against Longeron, the way the manual says to."""

    def __init__(self, run, scratch, shm, server):
        self.run, self.scratch, self.shm, self.server = run, scratch, shm, server

    def collects(self, program, **env):
        before = len(self.server.json("list"))
        self.run(program, udp_channel("ssc=true"), AERON_DIR=self.server.dir, **env)
        assert len(self.server.json("list")) == before + 1

    def reads(self, program, **env):
        """The collector's stream against itself has no spread, but it must be read to its end."""
        assert self.run(program, self.server.archive_dir, 1001, 1001, **env) == ""

    def embeds(self, program, **env):
        settings = ["only=driver", f"dir={self.shm / 'embedded'}"]
        assert self.run(program, *settings, **env) == "connected\n"

    def builds_with_pkg_config(self, prefix):
        libraries, program = library_dir(prefix), self.scratch / "program"

        def build(source, package):
            path = libraries / "pkgconfig"
            flags = self.run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=path)
            self.run("cc", source, "-o", program, *flags.split())
            return program

        collector = prefix / "share/doc/longeron/examples/collector.c"
        self.collects(build(collector, "longeron"), LD_LIBRARY_PATH=libraries)
        spread = collector.with_name("spread.c")
        self.reads(build(spread, "longeron-reader"), LD_LIBRARY_PATH=libraries)
        self.embeds(build(CONSUMER / "embed.c", "longeron-server"), LD_LIBRARY_PATH=libraries)

    def builds_with_cmake(self, *options):
        build = self.scratch / "consumer"
        collector = f"-DCOLLECTOR={REPOSITORY / 'examples/collector.c'}"
        self.run("cmake", "-S", CONSUMER, "-B", build, "-G", "Ninja", collector, *options)
        self.run("cmake", "--build", build)
        self.collects(build / "collector_client")
        self.collects(build / "collector_client_static")
        return build

    def does_everything_with(self, prefix):
        self.run(prefix / "bin/longeron", "demo", "--count", 20000)
        self.builds_with_pkg_config(prefix)
        build = self.builds_with_cmake(f"-DCMAKE_PREFIX_PATH={prefix}")
        self.reads(build / "spread_reader")
        self.reads(build / "spread_reader_static")
        self.embeds(build / "embed_server")
        self.embeds(build / "embed_server_static")


@pytest.fixture
def user(run, scratch, shm, server):
    return User(run, scratch, shm, server)


def pack(run, directory, generator, pattern):
    run("cpack", "--config", BUILD_DIR / "CPackConfig.cmake", "-G", generator, "-B", directory)
    [package] = directory.glob(pattern)
    return package


@needs_git
def test_fresh_clone_installs_into_a_prefix(run, scratch, user):
    clone = scratch / "clone"
    run("git", "clone", "--quiet", URL, clone)
    run("make", "-C", clone, "install", f"PREFIX={scratch / 'prefix'}")
    run("make", "-C", clone, "install", "PREFIX=/opt/x", f"DESTDIR={scratch / 'stage'}")
    shutil.rmtree(clone)

    user.does_everything_with(scratch / "prefix")
    assert os.listdir(scratch / "stage") == ["opt"]
    assert run(scratch / "stage/opt/x/bin/longeron", "--version").startswith("longeron ")


@needs_git
def test_fetch_content_builds_the_client_with_no_other_package(run, user):
    commit = run("git", "-C", REPOSITORY, "rev-parse", "HEAD").strip()
    no_packages = "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON"

    user.builds_with_cmake(f"-DLONGERON_URL={URL}", f"-DLONGERON_TAG={commit}", no_packages)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not a Debian system")
def test_deb(run, scratch, user):
    package, root = pack(run, scratch, "DEB", "longeron_*.deb"), scratch / "root"
    run("dpkg-deb", "--raw-extract", package, root)

    depends = run("dpkg-deb", "--field", package, "Depends")
    assert {"libc6", "libisal2"} <= set(re.findall(r"[\w.+-]+", depends))
    user.does_everything_with(root / "usr")
    assert (root / "DEBIAN/postinst").stat().st_mode & stat.S_IXOTH


def test_tarball_works_wherever_it_is_unpacked(run, scratch, user):
    package = pack(run, scratch, "TGZ", "longeron-*.tar.gz")
    run("tar", "-xf", package, "-C", scratch)

    user.does_everything_with(scratch / package.name.removesuffix(".tar.gz"))


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("liblongeron", {"reader", "schema", "server"}),
        ("liblongeron-reader", {"server"}),
        ("liblongeron-server", set()),
    ],
)
def test_library_exports_exactly_what_the_headers_declare(run, installed, name, lacks):
    headers = installed / "include/longeron"
    text = "".join(header.read_text() for header in headers.iterdir() if header.stem not in lacks)
    declared = set(re.findall(r"^LGN_API [^(;]*?(\w+)\(", text, re.MULTILINE))
    shared, static = (library_dir(installed) / f"{name}.{kind}" for kind in ("so", "a"))

    def symbols(*arguments):
        listing = run("nm", "--defined-only", "--portability", *arguments)
        return {line.split()[0] for line in listing.splitlines() if not line.endswith(":")}

    assert symbols("--dynamic", shared) == declared
    assert {s for s in symbols("--extern-only", static) if not s.startswith("lgn_")} == set()
    assert f"soname: [{name}.so.0]" in run("readelf", "--dynamic", shared)


def test_client_library_needs_only_libc(run, installed):
    listing = run("readelf", "--dynamic", library_dir(installed) / "liblongeron.so")

    needed = re.findall(r"Shared library: \[(.*)\]", listing)

    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


@pytest.mark.parametrize("compiler", ["cc -x c -std=c11", "c++ -x c++ -std=c++11"])
def test_each_header_compiles_alone(run, installed, compiler):
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    headers = list((installed / "include/longeron").iterdir())
    assert len(headers) >= 3

    for header in headers:
        run(*compiler.split(), *strict, f"-I{installed / 'include'}", header)


def test_manual_page_and_completion_are_installed(installed):
    assert ".TH LONGERON 1" in (installed / "share/man/man1/longeron.1").read_text()
    assert "complete " in (installed / "share/bash-completion/completions/longeron").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit_and_its_user(run, installed, scratch):
    # systemd looks for the program only in the system's own prefixes.
    unit = installed / "lib/systemd/system/longeron.service"
    unit.write_text(unit.read_text().replace("ExecStart=", f"ExecStart={installed}/bin/"))
    verdict = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True, check=False
    )
    assert verdict.returncode == 0
    assert "longeron" not in verdict.stderr

    (scratch / "etc").mkdir()
    users = installed / "lib/sysusers.d/longeron.conf"
    plan = subprocess.run(
        ["systemd-sysusers", "--dry-run", f"--root={scratch}", users],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Creating user 'longeron'" in plan.stderr
