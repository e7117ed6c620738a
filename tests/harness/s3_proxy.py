"""Stands in front of an S3 server, counts its requests, and fails those that it is told to.

Each fault takes `method`, `match` (a regular expression, searched for in the path and query) and
`times`. Without `times` it lasts until `heal`. A request meets the first fault that fits it.
"""

import contextlib
import http.client
import re
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any

from harness.ports import free_port
from harness.waiting import TIMEOUT


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # With names in lower case.
    body: bytes = b""  # Not kept.


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes = b""


@dataclass
class Fault:
    act: Callable[["_Handler", Request], object]
    method: str = ""
    match: str = ""
    times: int | None = None
    hits: int = 0

    def fits(self, request: Request) -> bool:
        is_for = self.method in ("", request.method) and re.search(self.match, request.target)
        return bool(is_for) and self.hits != self.times


def _flipped(body: bytes) -> bytes:
    middle = len(body) // 2
    return body and body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any  # The Proxy.

    def log_message(self, *_: object) -> None:
        pass

    def serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        act = self.server.admit(Request(self.command, self.path, headers))
        act(self, Request(self.command, self.path, dict(headers)))

    do_GET = do_HEAD = do_PUT = do_DELETE = serve

    def receive(self, request: Request, share: float = 1) -> Request:
        length = int(int(request.headers.get("content-length", 0)) * share)
        request.body = self.rfile.read(length)
        if len(request.body) < length:
            raise ConnectionError
        return request

    def forward(self, request: Request) -> Answer:
        request.headers.pop("expect", None)
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream, timeout=TIMEOUT)
        with contextlib.closing(upstream):
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # An early refusal.
                upstream.request(request.method, request.target, request.body, request.headers)
            response = upstream.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return Answer(response.status, headers, response.read())

    def reply(self, answer: Answer, share: float = 1) -> None:
        if self.command != "HEAD":
            answer.headers["content-length"] = str(len(answer.body))
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body[: int(len(answer.body) * share)])

    def relay(self, request: Request) -> None:
        self.reply(self.forward(self.receive(request)))

    def hang(self, healed: threading.Event) -> None:
        healed.wait()
        self.close_connection = True


class Proxy:
    """With `tls`, it serves HTTPS."""

    def __init__(self, upstream: int, tls: ssl.SSLContext | None = None):
        self.upstream, self.tls, self.port = upstream, tls, free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.requests: list[Request] = []
        self.connections = 0
        self._faults: list[Fault] = []
        self._healed = threading.Event()
        self._lock = threading.Lock()
        self._listener: socket.socket | None = None
        self._open: set[socket.socket] = set()

    def __enter__(self) -> "Proxy":
        self.heal()
        return self

    def __exit__(self, *_: object) -> None:
        self.go_down()
        self._healed.set()

    def count(self, method: str = "", match: str = "") -> int:
        """How many such requests are in `requests`, which a test may clear."""
        return sum(map(Fault(_Handler.relay, method, match).fits, list(self.requests)))

    def heal(self) -> None:
        """Ends every fault, drops the connections that hang, and listens again."""
        with self._lock:
            self._faults = []
            self._healed.set()
            self._healed = threading.Event()
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self._acceptor = threading.Thread(
                target=self._accept, args=[self._listener], daemon=True
            )
            self._acceptor.start()

    def go_down(self) -> None:
        """Drops every connection, and refuses new ones."""
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        for connection in self._open.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def hang(self, **which: Any) -> Fault:
        """Neither forwards nor answers."""
        healed = self._healed
        return self._add(lambda handler, _: handler.hang(healed), which)

    def stall(self, **which: Any) -> Fault:
        """Stops half way through the body of an upload, or else of the answer."""
        healed = self._healed

        def act(handler: _Handler, request: Request) -> None:
            if request.method == "PUT":
                handler.receive(request, share=0.5)
            else:
                handler.reply(handler.forward(request), share=0.5)
            handler.hang(healed)

        return self._add(act, which)

    def lose_answer(self, **which: Any) -> Fault:
        """Forwards the request, and then closes the connection."""

        def act(handler: _Handler, request: Request) -> None:
            handler.forward(handler.receive(request))
            handler.close_connection = True

        return self._add(act, which)

    def corrupt(self, **which: Any) -> Fault:
        """Flips a bit in the middle of the body of an upload, or else of the answer."""

        def flip(request: Request, forward: Callable[[Request], Answer]) -> Answer:
            request.body = _flipped(request.body)
            answer = forward(request)
            answer.body = answer.body if request.body else _flipped(answer.body)
            return answer

        return self.rewrite(flip, **which)

    def answer(
        self,
        status: int,
        code: str,
        message: str = "",
        headers: dict[str, str] | None = None,
        **which: Any,
    ) -> Fault:
        """Gives an S3 error in the server's place: answer(503, "SlowDown", method="PUT")."""
        body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
        return self.rewrite(lambda *_: Answer(status, dict(headers or {}), body), **which)

    def rewrite(
        self, edit: Callable[[Request, Callable[[Request], Answer]], Answer], **which: Any
    ) -> Fault:
        """Answers with edit(request, forward)."""

        def act(handler: _Handler, request: Request) -> None:
            handler.reply(edit(handler.receive(request), handler.forward))

        return self._add(act, which)

    def _add(self, act: Callable[[_Handler, Request], object], which: dict[str, Any]) -> Fault:
        fault = Fault(act, **which)
        with self._lock:
            self._faults.append(fault)
        return fault

    def admit(self, request: Request) -> Callable[[_Handler, Request], object]:
        with self._lock:
            self.requests.append(request)
            fault = next((f for f in self._faults if f.fits(request)), Fault(_Handler.relay))
            fault.hits += 1
            return fault.act

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                if self.tls:
                    connection = self.tls.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
                self.connections += 1
                self._open.add(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, http.client.HTTPException):
            _Handler(connection, ("", 0), self)  # type: ignore[arg-type]
        self._open.discard(connection)
