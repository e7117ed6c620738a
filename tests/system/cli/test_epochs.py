"""Two servers that have both been the primary find each other, and agree which is the later."""

import shutil

from harness import free_port, wait_for
from harness.pair import await_caught_up, follow, start_standby


def role(server):
    found = server.json("role")
    return found["role"], found["epoch"]


def test_a_primary_that_handed_over_never_takes_the_epoch_that_it_gave_away(serve, server):
    # The old primary cannot reach the new one, and so never hears its epoch.
    standby = start_standby(serve, server, "--advertise", f"127.0.0.1:{free_port()}")
    standby.run("promote")
    given = role(standby)[1]
    standby.kill()

    server.run("promote", "--yes")
    assert role(server)[1] > given
    await_caught_up(standby.start())


def test_a_deposed_primary_does_not_mistake_a_blank_standby_for_its_own(serve, server):
    heir = start_standby(serve, server)
    server.kill()
    heir.run("promote", "--yes")
    spare = start_standby(serve, heir)
    spare.stop(), heir.stop()

    follow(spare, server.start()).start()
    spare.process.wait_for_output("another server has taken over")
    assert "has begun to copy it" not in server.process.stderr
    spare.stop()
    heir.start()
    wait_for(lambda: role(server) == ("standby", 2), "the old primary to step down")


def test_a_directory_that_has_been_moved_keeps_its_new_member_id(serve, server, scratch):
    def member_id(directory):
        return (directory / "longeron/membership").read_bytes()[40:48]

    server.stop()
    moved = shutil.copytree(server.archive_dir, scratch / "moved")
    ids = [member_id(moved)]
    for _ in range(2):
        serve(archive_dir=moved).stop()
        ids.append(member_id(moved))
    assert ids[0] != ids[1] == ids[2]
