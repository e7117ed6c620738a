import pytest

from harness import longeron
from system.cli.support import IPC, Terminal

SECRET = "correct horse: battery"


def login(user):
    return {"LONGERON_LOGIN": f"{user}:{SECRET}"}


@pytest.fixture(scope="module")
def users(module_processes, module_scratch):
    path = module_scratch / "users"
    for role in "read", "record", "admin":
        command = longeron("add-user", role, "--role", role, "--credentials-file", path)
        module_processes.run(command, input=f"{SECRET}\r\n")
    return path


@pytest.fixture(scope="module")
def guarded(module_serve, users):
    server = module_serve("--credentials-file", users)
    server.run("pub", IPC, 1, "--record", input="private\n", env=login("record"))
    return server


def test_each_role_may_do_only_its_own_work(guarded, users):
    assert guarded.run("replay", 0, env=login("read")).stdout == "private\n"
    guarded.run("pub", IPC, 2, "--record", input="x\n", env=login("read"), status=1)
    guarded.run("pub", IPC, 2, "--record", input="x\n", env=login("record"))
    assert "admin" in guarded.run("purge", 1, env=login("record"), status=1).stderr
    guarded.run("purge", 1, env=login("admin"))
    everything = users.read_text() + guarded.process.stderr + guarded.run("stat", "--json").stdout
    assert "horse" not in everything


def test_missing_and_wrong_credentials(guarded):
    assert "--login-file" in guarded.run("list", status=1).stderr
    wrong = guarded.run("list", env={"LONGERON_LOGIN": "read:guess"}, status=1)
    assert "credentials" in wrong.stderr
    assert (
        "guess"
        not in wrong.stderr + guarded.run("list", "--login-file", "a:guess", status=1).stderr
    )


def test_a_reader_with_no_login_is_told_that_it_needs_one(guarded):
    refusal = guarded.run("sub", IPC, 1, "--from-start", status=1).stderr
    assert "needs a login, and none was given" in refusal


def test_removing_a_user_who_is_not_there(processes, users, scratch):
    def remove(path):
        command = longeron("remove-user", "bob", "--credentials-file", path)
        return processes.run(command, status=1).stderr

    assert "has no user bob; check the name" in remove(users)
    assert "name the one that the server is given" in remove(scratch / "missing")


def test_a_login_file_as_an_editor_saves_it(guarded, scratch):
    (scratch / "login").write_bytes(f"\ufeffread:{SECRET}\r\n".encode())
    guarded.run("list", "--login-file", scratch / "login")


def test_secrets_typed_on_a_terminal_are_not_shown(processes, guarded, users):
    def converse(command, *answers, status=0):
        with Terminal(processes, command, "stdin", "stderr") as terminal:
            for prompt, answer in zip(["Secret: ", "again: "], answers, strict=False):
                terminal.await_text(prompt)
                terminal.type(answer)
            terminal.process.wait(status)
            assert "typed" not in terminal.read()

    add = longeron("add-user", "ann", "--credentials-file", users)
    converse(add, "typed", "mistyped", status=1)
    converse(add, "typed", "typed")
    converse(guarded.command("list", "--user", "ann"), "typed")
    processes.run(longeron("remove-user", "ann", "--credentials-file", users))
    converse(guarded.command("list", "--user", "ann"), "typed", status=1)


def test_a_second_line_answers_a_challenge(serve):
    server = serve("--authenticator", "io.aeron.samples.archive.SampleAuthenticatorSupplier")
    server.run("list", env={"LONGERON_LOGIN": "admin:adminC\nadmin:CSadmin"})
    server.run("list", env={"LONGERON_LOGIN": "admin:adminC\nwrong"}, status=1)


def test_replicating_from_a_guarded_source(guarded, server):
    replicate = ["replicate", 0, "--source", guarded.control_endpoint]
    refusal = server.run(*replicate, status=1).stderr
    assert "at the source: the archive wants credentials; give --source-login-file" in refusal
    server.run(*replicate, env={"LONGERON_SOURCE_LOGIN": f"read:{SECRET}"})
    assert server.run("replay", 0).stdout == "private\n"


def test_each_deletion_is_logged_with_its_range_and_who_asked(serve, users):
    server = serve("--credentials-file", users, "--segment-length", "256k")
    server.run("pub", IPC, 1, "--record", input=("x" * 992 + "\n") * 600, env=login("record"))
    for line, *command in [
        ("truncation of recording 0, positions 599040 to 614400", "truncate", 0, 599040),
        ("purge of the oldest .* 0, positions 0 to 262144", "purge", 0, "--before", 300000),
        ("purge of recording 0, positions 262144 to 599040", "purge", 0),
    ]:
        asker = server.run(*command, env=login("admin"))
        who = rf'user "admin" from aeron:ipc \(process {asker.pid}\)'
        server.process.wait_for_output(f"{line}, asked by {who}.*: done")


def test_emptying_the_archive_at_start_is_logged(serve):
    server = serve(settings={"aeron.archive.dir.delete.on.start": "true"})
    assert f"deletion of all recordings in {server.archive_dir}" in server.process.stderr


def test_logins_and_refusals_are_logged_and_a_name_stays_text(guarded):
    guarded.run("truncate", 0, 0, env=login("read"), status=1)
    guarded.process.wait_for_output('login with the role read by user "read" from aeron:ipc')
    guarded.process.wait_for_output('refused Truncate.* by user "read" .* needs the role admin')
    guarded.run("list", env={"LONGERON_LOGIN": 'eve" \x1b[2J:guess'}, status=1)
    guarded.process.wait_for_output(r"""refused a login by user "eve' \\x1b\[2J" from""")
    assert "guess" not in guarded.process.stderr


def test_a_flood_of_refusals_is_counted_and_hides_no_login(serve):
    server = serve("--authenticator", "io.aeron.samples.archive.SampleAuthenticatorSupplier")
    for _ in range(6):
        for client in [server.spawn("list") for _ in range(10)]:
            client.wait(1)
    server.run("list", env={"LONGERON_LOGIN": "admin:admin"})
    server.stop()
    log = server.process.stderr
    assert log.count("refused a login") == 50
    assert "10 more refusals" in log
    assert "login with the role admin" in log
