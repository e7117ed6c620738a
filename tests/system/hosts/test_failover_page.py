"""Runs the commands of docs/failover.md, in order, on two hosts."""

import json
import re
from pathlib import Path

from harness import BUILD_DIR, REPOSITORY, wait_for
from harness.hosts import Network

PAGE = (REPOSITORY / "docs/failover.md").read_text()


class Machine:
    """A host with a working directory and a driver's directory of its own."""

    def __init__(self, processes, host, directory, memory):
        self.processes, self.host, self.directory = processes, host, directory
        directory.mkdir()
        self.env = {
            "PATH": f"{BUILD_DIR}:/usr/bin:/bin",
            "AERON_DIR": memory,
            "AERON_TERM_BUFFER_LENGTH": "256k",
            "AERON_IPC_TERM_BUFFER_LENGTH": "256k",
            "AERON_ARCHIVE_SEGMENT_FILE_LENGTH": "1m",
        }

    def run(self, line, status=0):
        command = [*self.host.prefix, "bash", "-o", "pipefail", "-c", line]
        options = {"env": self.env, "cwd": self.directory}
        if not line.startswith("longeron serve"):
            return self.processes.run(command, status, **options).stdout
        self.server = self.processes.start(command, **options)
        self.server.wait_for_output("has caught up" if "--standby-of" in line else "is ready")
        return ""

    def report(self, command, status=0):
        return json.loads(self.run(f"longeron {command} --json", status))

    def numbers(self):
        return [int(line) for line in self.run("longeron replay --stream 1001").split()]


def test_set_up_failover_fail_back_backup_and_restore(processes, scratch, shm):
    blocks_left = PAGE.count("```sh")

    def follow(heading):
        """Returns the lines that the section's commands print."""
        nonlocal blocks_left
        section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        output = ""
        for name, lines in re.findall(r"```sh\n# On (\w):\n(.*?)```", section, re.DOTALL):
            blocks_left -= 1
            output += "".join(machines[name].run(line) for line in lines.splitlines())
        return output.splitlines()

    with Network() as network:
        machines = {
            name: Machine(processes, network.add_host(), scratch / name, Path(shm, name))
            for name in "AB"
        }
        a, b = machines.values()

        follow("Set up")
        assert b.numbers() == list(range(1, 1001))

        b.server.stop(status=0)
        a.run("echo only on A | longeron pub aeron:ipc 1003 --record --await durable")
        a.server.kill()
        b.server = processes.start(b.server.command, env=b.env, cwd=b.directory)
        b.server.wait_for_output("is ready")
        assert "1000" in follow("Fail over")
        assert [s["stream_id"] for s in b.report("record --list")] == [1002]
        assert ("not-copied", None) in [(g["cause"], g["stream_id"]) for g in b.report("gaps", 1)]

        follow("Fail back")
        assert "set aside" in a.server.stderr
        wait_for(lambda: b.report("role")["connected"], "B to follow")
        assert [machine.report("role")["role"] for machine in (a, b)] == ["primary", "standby"]
        assert a.numbers() == b.numbers() == list(range(1, 3001))

        follow("Back up")
        a.server.stop(status=0)
        b.server.stop(status=0)
        assert follow("Restore") == ["3000"]
        assert b.numbers() == list(range(1, 3001))
        b.server.stop(status=0)
    assert blocks_left == 0
