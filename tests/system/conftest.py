import subprocess

import pytest


@pytest.fixture
def small_mount(processes, scratch):
    """A 64 MiB file system at `scratch`, and the command prefix under which it is seen."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "none", str(scratch)]
    if subprocess.run([*unshare, *mount], capture_output=True, check=False).returncode != 0:
        pytest.skip("no private mount can be made here")
    holder = processes.start(
        [*unshare, "sh", "-c", '"$@" && echo mounted && exec cat', "-", *mount]
    )
    holder.wait_for_output("mounted")
    return ["nsenter", "--target", holder.pid, "--user", "--mount", "--preserve-credentials"]
