"""The commands of docs/tier.md, run in order, with a directory in the place of its bucket."""

import re
import shlex

from harness import LONGERON, REPOSITORY, Server, wait_for

PAGE = (REPOSITORY / "docs/tier.md").read_text()
TICKS = "".join(f"{number}\n" for number in range(1, 1001))


def test_the_commands_work(processes, scratch, shm):
    (scratch / "bucket").mkdir()
    text = "".join(re.findall(r"^```sh\n(.*?)^```$", PAGE, re.M | re.S))
    text = text.replace("s3://ticks/london", f"file://{scratch}/bucket").replace("7d", "0")
    env = {"AERON_DIR": shm / "aeron", "PATH": f"{LONGERON.parent}:/usr/bin:/bin"}
    server, primary, replayed = None, None, []
    for line in text.replace("/var/lib", str(scratch)).splitlines():
        words = shlex.split(line, comments=True)
        if words[1] in ("restore", "thaw") and server and words[-1] != f"{scratch}/standby":
            server.stop()
        if words[1] != "serve":
            output = processes.run(["bash", "-o", "pipefail", "-c", line], env=env).stdout
            replayed += [output] if words[1] == "replay" else []
        elif "--standby-of" in words:
            words[words.index("--standby-of") + 1] = primary.control_endpoint
            standby = Server(processes, shm, *words[2:], settings={"aeron.archive.dir": None})
            standby.start().process.wait_for_output("has caught up")
            standby.stop()
        else:
            if server and server.process.running:
                server.stop()
            own = {"aeron.archive.dir": None}
            server = primary = Server(processes, shm, *words[2:], settings=own, dir=shm / "aeron")
            server.start()
        if "--record" in words:
            wait_for(lambda: not list(scratch.glob("longeron/*.rec*")), "the upload")

    assert replayed == [TICKS] * 3
    assert [path.name for path in scratch.glob("restored/*.rec*")] == ["0-0.rec"]
