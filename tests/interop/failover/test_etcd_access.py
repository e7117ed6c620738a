"""TLS and logins, against an etcd that wants both."""

import base64
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Server, free_port, wait_for
from harness.etcd import Authority, Etcd
from interop.failover.member import await_whole

SECRET = 'hush: "it\'s" é'


@dataclass
class Guarded:
    etcd: Etcd
    authority: Authority
    stranger: Authority
    directory: Path

    def flags(self, **changes):
        certificate, key = self.authority.issue("client")
        files = {"ca": self.authority.certificate, "cert": certificate, "key": key}
        files |= {"login-file": self.login(f"pair:{SECRET}")} | changes
        return [f"--etcd-{name}={path}" for name, path in files.items() if path]

    def login(self, line):
        path = self.directory / f"login-{free_port()}"
        path.write_text(f"{line}\r\n")
        path.chmod(0o600)
        return path


@pytest.fixture(scope="module")
def guarded(module_processes, module_shm):
    authority, stranger = (Authority(module_processes, module_shm) for _ in range(2))
    flags = [
        f"--auth-token=jwt,sign-method=HS256,priv-key={authority.key},ttl=2s",
        "--bcrypt-cost=4",
    ]
    etcd = Etcd(module_processes, module_shm, *flags, authority=authority).start()
    etcd.require_login("pair", SECRET, "/pairs")
    return Guarded(etcd, authority, stranger, module_shm)


def assert_no_secret(*members):
    for member in members:
        reports = [member.server.run(name, status=None) for name in ("stat", "errors")]
        said = member.log + "".join(report.stdout + report.stderr for report in reports)
        said += "".join(role.problem for role in member.roles)
        assert "hush" not in said and base64.b64encode(b"hush:").decode()[:6] not in said
        assert "Authorization" not in said and "PRIVATE KEY" not in said


def test_a_pair_fails_over_with_tls_and_a_token_that_expires(guarded, member, path):
    url = f"{guarded.etcd.url}/pairs{path}"
    flags = [*guarded.flags(), "--log-level=debug"]
    old, new = await_whole(*(member(name, url, *flags).start() for name in "ab"))
    old.publish("before")

    guarded.etcd.log_in()
    wait_for(guarded.etcd.has_token_expired, "a token that is newer than theirs to expire")
    old.publish("between")
    old.kill()
    new.await_lease()

    assert await_whole(old.start(), new) == (new, old)
    new.publish("after")
    assert old.messages() == ["before", "between", "after"]
    assert_no_secret(old, new)


def test_a_secret_is_mended_without_a_restart(guarded, member, path):
    login = guarded.login("pair:hush, wrong")
    flags = guarded.flags(**{"login-file": login})
    server = member("a", f"{guarded.etcd.url}/pairs{path}", *flags, "--log-level=debug").start()
    server.await_problem("check the user and secret in --etcd-login-file")
    server.server.process.wait_for_output("check the user and secret")

    login.write_text(f"pair:{SECRET}\n")
    server.await_lease()
    assert_no_secret(server)


def test_each_mistake_is_named(guarded, member, path):
    url = f"{guarded.etcd.url}/pairs{path}"
    strange = dict(zip(("cert", "key"), guarded.stranger.issue("client"), strict=True))
    named = dict(zip(("cert", "key"), guarded.authority.issue("named", "/CN=a"), strict=True))
    plain = dict.fromkeys(("ca", "cert", "key"))
    mistakes = [
        (url, {"ca": guarded.stranger.certificate}, "TLS with etcd.*certificate.*--etcd-ca"),
        (url, {"ca": None}, "TLS with etcd.*certificate.*--etcd-ca"),
        (url, {"cert": None, "key": None}, "TLS with etcd.*--etcd-cert"),
        (url, strange, "TLS with etcd.*--etcd-cert"),
        (url, {"key": strange["key"]}, "TLS with etcd.*key.*--etcd-key"),
        (url, named, "give an --etcd-cert that has no common name"),
        (url.replace("127.0.0.1", "localhost"), {}, "TLS with etcd.*localhost"),
        (url.replace("https", "http"), plain, "https://|scheme"),
        (url, {"login-file": None}, "give --etcd-login-file"),
        (f"{guarded.etcd.url}/others", {}, "let the user read and write the keys"),
        (f"https://127.0.0.1:{free_port()}", {}, "cannot reach etcd.*check that it runs"),
    ]
    servers = [member("a", url, *guarded.flags(**changes)) for url, changes, _ in mistakes]
    for server in servers:
        server.launch()
    for server, (_, _, words) in zip(servers, mistakes, strict=True):
        server.start().server.process.wait_for_output(f"warning: .*({words})")
        assert_no_secret(server)


def test_settings_that_cannot_work_stop_the_start(guarded, processes, shm):
    url = guarded.etcd.url
    mistakes = [
        ([f"--etcd={url.replace('//', '//pair:hush@')}"], "give --etcd-login-file"),
        (["--etcd=127.0.0.1:1"], "write http://HOST:PORT"),
        ([f"--etcd={url}", "--etcd-lease=1500ms"], "whole seconds"),
        ([f"--etcd={url}", f"--etcd-ca={shm}/none"], "check --etcd-ca"),
        ([f"--etcd={url}", f"--etcd-login-file={guarded.login('hush')}"], "user:secret"),
        ([f"--etcd={url.replace('https', 'http')}", *guarded.flags()], "use https://"),
        ([f"--etcd={url}", "--control-enabled=false"], "give --control-channel"),
    ]
    for flags, words in mistakes:
        refusal = processes.run(Server(processes, shm, *flags).serve_command(), status=None)
        assert refusal.returncode != 0 and words in refusal.stderr, refusal
        assert "hush" not in refusal.stderr
