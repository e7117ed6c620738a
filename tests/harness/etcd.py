"""A real etcd, of one member or several, and certificates for it."""

import base64
import json
import ssl
import tempfile
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.ports import free_port
from harness.process import Process, Processes
from harness.waiting import TIMEOUT, wait_for


class Authority:
    """A certificate authority, with files under `directory`."""

    def __init__(self, processes: Processes, directory: Path):
        self.processes = processes
        self.directory = Path(tempfile.mkdtemp(dir=directory))
        self.certificate, self.key = self._make("ca", "/O=authority")

    def _make(self, name: str, subject: str, *options: object) -> tuple[Path, Path]:
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
        self.processes.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
            + ["-nodes", "-subj", subject, "-keyout", key, "-out", certificate, *options]
        )
        return certificate, key

    def issue(self, name: str, subject: str = "/O=member") -> tuple[Path, Path]:
        """A certificate and its key, for a client or for a server on 127.0.0.1."""
        signing = ["-CA", self.certificate, "-CAkey", self.key]
        extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=CA:false"]
        return self._make(name, subject, *signing, *(f"-addext={e}" for e in extensions))


class Etcd:
    """Its shortest lease is 1 s. With an `authority`, it wants TLS and clients' certificates.

    With a `prefix` it runs on another host, where `call` cannot reach it.
    """

    def __init__(
        self,
        processes: Processes,
        directory: Path,
        *flags: object,
        size: int = 1,
        address: str = "127.0.0.1",
        prefix: Sequence[object] = (),
        authority: Authority | None = None,
    ):
        self.processes, self.prefix = processes, prefix
        self.directory = Path(tempfile.mkdtemp(dir=directory))
        scheme = "https" if authority else "http"
        self.urls = [f"{scheme}://{address}:{free_port()}" for _ in range(size)]
        self.peers = [f"http://{address}:{free_port()}" for _ in range(size)]
        self.members: dict[int, Process] = {}
        self.flags = [*flags, "--heartbeat-interval=50", "--election-timeout=500"]
        self.token = ""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if authority:
            certificate, key = authority.issue("etcd")
            self.flags += [f"--cert-file={certificate}", f"--key-file={key}"]
            self.flags += [f"--trusted-ca-file={authority.certificate}", "--client-cert-auth"]
            tls.load_verify_locations(authority.certificate)
            tls.load_cert_chain(certificate, key)
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    @property
    def url(self) -> str:
        """For --etcd."""
        return ",".join(self.urls)

    def start(self) -> "Etcd":
        """Starts the members that do not run, and waits until they serve."""
        cluster = ",".join(f"m{i}={peer}" for i, peer in enumerate(self.peers))
        for i, (url, peer) in enumerate(zip(self.urls, self.peers, strict=True)):
            if i not in self.members or not self.members[i].running:
                self.members[i] = self.processes.start(
                    [*self.prefix, "etcd", f"--name=m{i}", f"--data-dir={self.directory / str(i)}"]
                    + [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
                    + [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
                    + [f"--initial-cluster={cluster}", *self.flags]
                )
        for member in self.members.values():
            member.wait_for_output(r"serving (insecure )?client (requests|traffic)")
        return self

    def kill(self) -> None:
        for member in self.members.values():
            member.kill()

    def call(self, method: str, member: int = 0, **request: object) -> Any:
        headers = {"Authorization": self.token} if self.token else {}
        url = f"{self.urls[member]}/v3/{method}"
        post = urllib.request.Request(url, json.dumps(request).encode(), headers)

        def answer() -> Any:
            try:
                with self._opener.open(post, timeout=TIMEOUT) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                assert error.code == 503, error.read()  # It has no leader just now.
                return None

        return wait_for(answer, f"an answer to {method}")

    def get(self, key: str, member: int = 0) -> Any:
        """A key's value as JSON, or None."""
        pairs = self.call("kv/range", member, key=encoded(key)).get("kvs")
        return json.loads(base64.b64decode(pairs[0]["value"])) if pairs else None

    def leader(self) -> int:
        statuses = [self.call("maintenance/status", i) for i in self.members]
        return [s["header"]["member_id"] for s in statuses].index(statuses[0]["leader"])

    def require_login(self, user: str, secret: str, prefix: str) -> None:
        """The user may read and write the keys under `prefix`. `call` becomes root's."""
        keys = {"key": encoded(f"{prefix}/"), "range_end": encoded(f"{prefix}0")}
        self.call("auth/role/add", name="pair")
        self.call("auth/role/grant", name="pair", perm={"permType": "READWRITE", **keys})
        for name, password, role in ("root", "root", "root"), (user, secret, "pair"):
            self.call("auth/user/add", name=name, password=password)
            self.call("auth/user/grant", user=name, role=role)
        self.call("auth/enable")
        self.log_in()

    def log_in(self) -> None:
        self.token = ""
        self.token = self.call("auth/authenticate", name="root", password="root")["token"]

    def has_token_expired(self) -> bool:
        try:
            self.call("kv/range", key=encoded("/"))
        except AssertionError as refusal:
            assert "invalid auth token" in str(refusal)
            return True
        return False


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
