"""The s3:// store, against a real server and through a proxy that makes it fail."""

import json
import random
import re
import select
import signal
import ssl
import subprocess
import time
from datetime import datetime
from email.utils import formatdate
from errno import (
    EACCES,
    EBADMSG,
    ECANCELED,
    EEXIST,
    EHOSTUNREACH,
    EIO,
    ENOENT,
    ENOMEDIUM,
    ENOTSUP,
    EPERM,
    ETIMEDOUT,
)

import pytest

from harness import BUILD_DIR, TIMEOUT, is_ready, wait_for
from harness.etcd import Authority
from harness.s3 import KEY_ID, REGION, S3, SECRET
from harness.s3_proxy import Answer, Proxy

DATA = random.Random(1).randbytes(3 * 2**20 + 17)
SMALL = DATA[:5000]
DAY = 86400
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
BASIC = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:ListBucket"]
LOCKING = [*BASIC, "s3:DeleteObjectVersion", "s3:PutObjectRetention"]


class Store:
    def __init__(self, process, file):
        self.process, self.file, self.said = process, file, ""

    def begin(self, *words):
        self.process.write(" ".join(str(word) if word != "" else "-" for word in words) + "\n")

    def result(self):
        assert is_ready(self.process.popen.stdout, select.POLLIN, TIMEOUT)
        result, _, self.said = self.process.popen.stdout.readline().decode().partition(" ")
        assert SECRET not in self.said
        return int(result)

    def call(self, *words):
        self.begin(*words)
        return self.result()

    def put(self, key, data=SMALL, until=0):
        self.file.write_bytes(data)
        return self.call("put", key, self.file, int(until * 1000))

    def get(self, key, length=2**22, offset=0):
        count = self.call("get", key, self.file, length, offset)
        return count if count < 0 else self.file.read_bytes()

    def list(self, prefix="", after="", limit=100):
        count = self.call("list", prefix, after, limit)
        return count if count < 0 else [entry.split("=")[0] for entry in self.said.split()]


@pytest.fixture(scope="module")
def s3(module_processes, module_shm):
    return S3(module_processes, module_shm).start()


@pytest.fixture
def bucket(s3):
    return s3.bucket()


@pytest.fixture
def proxy(s3):
    with s3.proxy() as proxy:
        yield proxy


@pytest.fixture
def connect(s3, proxy, processes, scratch):
    opened = []

    def connect(url, *flags, timeout=TIMEOUT, **variables):
        files = {"AWS_SHARED_CREDENTIALS_FILE": "credentials", "AWS_CONFIG_FILE": "config"}
        env = s3.environment(proxy) | {name: scratch / file for name, file in files.items()}
        command = [BUILD_DIR / "tests/objects_peer", url, int(timeout * 1000), *flags]
        opened.append(processes.start(command, env=env | variables, stdout=subprocess.PIPE))
        return Store(opened[-1], scratch / "bytes")

    yield connect
    for process in opened:
        process.close_input()
        process.wait()
        process.popen.stdout.close()


@pytest.fixture
def store(connect, bucket):
    return connect(f"{bucket.url}/p")


def test_an_object_is_written_once_and_read_by_range(connect, bucket, s3):
    prefix = "tick data/é+&=%41"
    store = connect(f"{bucket.url}/{prefix}/", AWS_ENDPOINT_URL_S3=f"{s3.url}/")

    assert store.call("prepare") == 0
    assert [store.put("a/b.c", DATA), store.put("a/b.c", DATA), store.put("nil", b"")] == [0, 0, 0]
    assert store.put("a/b.c", DATA[:-1] + b"x") == store.put("a/b.c", SMALL) == -EEXIST

    assert bucket.keys() == [f"{prefix}/a/b.c", f"{prefix}/nil"]
    assert store.list() == ["a/b.c", "nil"]
    assert bucket.read(f"{prefix}/a/b.c") == store.get("a/b.c") == DATA
    assert store.get("a/b.c", 2**20, 7) == DATA[7 : 7 + 2**20]
    assert store.get("a/b.c", 100, len(DATA) - 3) == DATA[-3:]
    assert store.get("a/b.c", 100, len(DATA)) == store.get("a/b.c", 0) == store.get("nil") == b""
    assert [store.call("remove", "a/b.c"), store.call("remove", "a/b.c")] == [0, 0]
    assert store.get("a/b.c") == -ENOENT


def test_each_call_is_one_request_and_threads_share_connections(store, proxy):
    assert store.put("a", DATA) == 0
    assert store.get("a", 10) == DATA[:10]
    assert (proxy.count(), proxy.connections) == (2, 1)

    assert [store.call("scan", "a", 3) for _ in range(3)] == [len(DATA)] * 3
    assert proxy.connections <= 3


def test_a_listing_is_in_order_and_goes_on_past_foreign_keys(store, bucket, proxy):
    keys = ["a-1", "a.1", "a/1", "a/2/3", "a0", "b"]
    for key in *keys, "a/ x", "a/ y", "a/\x01", "a/" + "z" * 200, "a/folder/":
        bucket.write(f"p/{key}", b"" if key.endswith("/") else b"123")
    bucket.write("p2/a", b"")

    assert store.list() == keys
    assert store.said.split()[0] == "a-1=3"
    assert [store.list("", after, 1) for after in ["", *keys]] == [*([key] for key in keys), []]
    assert proxy.count(match="continuation-token") > 0
    assert store.list("a/", "a") == ["a/1", "a/2/3"]
    assert store.list("a/", "a0") == store.list("c") == []


def test_a_missing_bucket_is_never_an_empty_one(connect, proxy):
    store = connect("s3://absent/p")

    results = [store.get("a"), store.put("a"), store.list(), store.call("remove", "a")]
    assert [*results, store.call("prepare")] == [-EHOSTUNREACH] * 5
    assert "no such bucket" in store.said

    proxy.rewrite(lambda *_: Answer(404, {}, b"<html>Not found</html>"))
    assert store.get("a") == -EHOSTUNREACH


def test_an_upload_whose_answer_is_lost_is_known_by_its_checksums(store, bucket, proxy):
    proxy.lose_answer(times=1)
    assert store.put("a") == 0
    assert [request.method for request in proxy.requests] == ["PUT", "PUT", "HEAD"]

    bucket.write("p/copied", SMALL)  # By a tool that keeps no checksum.
    assert [store.put("copied"), store.put("copied", SMALL[::-1])] == [0, -EEXIST]


def test_an_upload_that_is_damaged_or_cannot_be_read_is_not_stored(connect, bucket, proxy, scratch):
    store = connect(bucket.url, timeout=2)
    proxy.corrupt(method="PUT", times=1)
    assert store.put("a") == 0
    proxy.corrupt(method="PUT")
    assert store.put("b") == -EIO
    assert store.call("put", "c", scratch, 0) == -EBADMSG

    assert bucket.keys() == ["a"]
    assert bucket.read("a") == SMALL


def test_a_store_that_checks_no_checksum_is_read_back(store, bucket, proxy):
    damage = b""

    def take_anything(request, forward):
        if request.target.endswith("~condition"):
            return forward(request)
        bucket.write(request.target.split("/", 2)[2], request.body + damage)
        return Answer(200, {"x-amz-checksum-crc32c": request.headers["x-amz-checksum-crc32c"]})

    proxy.rewrite(take_anything, method="PUT")
    assert [store.call("prepare"), store.put("a")] == [0, 0]
    damage = b"!"
    assert store.put("b") == -EIO

    assert bucket.keys() == ["p/a"]


def test_a_store_without_conditional_writes_is_refused(store, bucket, proxy):
    def replace(request, forward):
        bucket.delete("p/~condition")
        return forward(request)

    proxy.rewrite(replace, method="PUT")

    assert store.call("prepare") == -ENOTSUP
    assert bucket.keys() == []


def test_passing_errors_are_tried_again(connect, bucket, proxy):
    store = connect(bucket.url, timeout=2)
    errors = [(500, "InternalError"), (503, "SlowDown"), (200, "InternalError")]
    calls = [
        (lambda: store.put("a"), 0, (409, "ConditionalRequestConflict")),
        (lambda: store.get("a"), SMALL, (400, "RequestTimeout")),
        (store.list, ["a"], (429, "TooManyRequests")),
    ]
    for call, expected, last in calls:
        faults = [proxy.answer(*error, times=1) for error in [*errors, last]]
        assert call() == expected
        assert [fault.hits for fault in faults] == [1] * 4

    fault = proxy.answer(503, "SlowDown")
    assert store.get("a") == -EIO
    assert "503 SlowDown" in store.said and fault.hits == 5


def test_an_answer_that_is_not_the_range_is_not_taken_for_it(connect, bucket, proxy):
    def halve(request, forward):
        answer = forward(request)
        answer.body, answer.headers["content-range"] = answer.body[:50], "bytes 0-49/5000"
        return answer

    bucket.write("a", SMALL)
    store = connect(bucket.url, timeout=1)
    for edit in halve, lambda *_: Answer(200, {}, b"Please log in"):
        proxy.heal()
        proxy.rewrite(edit)
        assert store.get("a", 100) == -EIO
    assert store.list() == store.put("b") == -EIO


def test_nothing_waits_for_ever(connect, bucket, proxy):
    bucket.write("a", DATA)
    store = connect(bucket.url, timeout=0.1)
    for fault in proxy.hang, proxy.stall:
        for call in lambda: store.get("a"), lambda: store.put("b", DATA):
            proxy.heal()
            made = fault()
            assert call() == -ETIMEDOUT
            assert made.hits <= 2
    proxy.go_down()
    assert store.get("a") in (-EHOSTUNREACH, -ETIMEDOUT)


def test_an_interrupt_ends_this_call_and_the_next(store, proxy):
    fault = proxy.hang()
    store.begin("remove", "a")
    wait_for(lambda: fault.hits)
    store.process.signal(signal.SIGUSR1)

    assert [store.result(), store.put("a"), store.list()] == [-ECANCELED] * 3
    assert fault.hits == 1


def test_a_wrong_region_and_a_wrong_clock_are_put_right(connect, bucket, proxy):
    store = connect(bucket.url, AWS_REGION="us-west-9")
    assert store.put("a") == 0
    assert f"/{REGION}/" in proxy.requests[-1].headers["authorization"]

    ahead = time.time() + 600  # Which the real server still takes.
    date = {"date": formatdate(ahead, usegmt=True)}
    proxy.answer(403, "RequestTimeTooSkewed", headers=date, times=1)
    assert store.get("a") == SMALL
    signed = datetime.fromisoformat(proxy.requests[-1].headers["x-amz-date"])
    assert signed.timestamp() > ahead - 2

    proxy.answer(403, "RequestTimeTooSkewed")
    assert store.get("a") == -EACCES and "clock" in store.said


def test_refusals_name_their_remedy_and_no_secret(store, proxy):
    proxy.answer(403, "InvalidObjectState", times=1)
    assert store.get("a") == -ENOMEDIUM and "restore" in store.said

    proxy.answer(400, "ExpiredToken", f"{KEY_ID} and {SECRET}", times=2)
    assert store.call("remove", "a") == -EACCES and "ExpiredToken" in store.said
    assert KEY_ID not in store.said

    proxy.answer(403, "AccessDenied", "two&#10;lines")
    assert store.list() == -EACCES and "s3:ListBucket" in store.said


def test_removal_leaves_no_version_and_no_marker(store, bucket):
    bucket.write("p/old", SMALL)
    bucket.keep_versions()
    assert store.call("prepare") == store.put("new") == 0
    for key in "p/twice", "p/twice", "p/hidden":
        bucket.write(key, SMALL)
    bucket.delete("p/hidden")

    for key in "old", "new", "twice", "hidden", "never":
        assert store.call("remove", key) == 0

    assert bucket.versions() == []


def lock_of(bucket, key):
    headers = bucket.headers(key)
    until = headers["x-amz-object-lock-retain-until-date"]
    days = until and round((datetime.fromisoformat(until).timestamp() - time.time()) / DAY)
    return headers["x-amz-object-lock-mode"], days


@pytest.mark.parametrize(
    ("kind", "actions", "short", "long"),
    [
        ({}, ["s3:*"], (None, None), (None, None)),
        ({}, BASIC, (None, None), (None, None)),
        ({"versioned": True}, LOCKING, (None, None), (None, None)),
        ({"locked": True}, ["s3:*"], ("GOVERNANCE", 1), ("GOVERNANCE", 9)),
        ({"locked": True}, LOCKING, ("GOVERNANCE", 1), ("GOVERNANCE", 9)),
        ({"default_mode": "COMPLIANCE"}, ["s3:*"], ("COMPLIANCE", 5), ("COMPLIANCE", 9)),
        (
            {"default_mode": "COMPLIANCE"},
            [*LOCKING, "s3:GetObjectRetention"],
            ("COMPLIANCE", 5),
            ("COMPLIANCE", 9),
        ),
    ],
)
def test_a_lock_is_never_less_than_the_buckets_default(s3, connect, kind, actions, short, long):
    bucket = s3.bucket(**kind, days=5)
    store = connect(bucket.url, **s3.session(*actions))

    assert store.call("prepare") == 0, store.said
    for key, days in ("past", -1), ("short", 1), ("long", 9):
        assert store.put(key, until=time.time() + days * DAY) == 0, store.said

    assert (lock_of(bucket, "short"), lock_of(bucket, "long")) == (short, long)
    assert store.list() == ["long", "past", "short"]
    assert store.call("remove", "long") == (-EPERM if long[0] else 0), store.said
    assert bucket.versions("long") == (["long"] if long[0] else [])


def test_a_default_lock_that_cannot_be_seen_is_not_overridden(s3, connect):
    store = connect(s3.bucket(default_mode="COMPLIANCE").url, **s3.session(*LOCKING))

    assert store.call("prepare") == store.put("a") == 0
    assert store.put("b", until=time.time() + DAY) == -EACCES
    assert "s3:GetBucketObjectLockConfiguration" in store.said


def test_the_files_are_read_again_when_they_change(connect, bucket, proxy, scratch):
    def save(secret):
        text = f"[desk]\r\naws_access_key_id={KEY_ID}\r\naws_secret_access_key = {secret}\r\n"
        (scratch / "credentials").write_text(text, "utf-8-sig")

    store = connect(bucket.url, AWS_PROFILE="desk", **NO_KEYS)
    assert store.list() == -EACCES and "AWS_PROFILE" in store.said
    save("stale")
    assert store.list() == -EACCES and "the profile desk" in store.said
    save(SECRET)
    assert store.list() == []
    (scratch / "credentials").write_text("")  # As a tool that rewrites it leaves it for a moment.
    assert store.list() == []

    def expire(*_):
        save(SECRET)
        return Answer(400, {}, b"<Error><Code>ExpiredToken</Code></Error>")

    save("about to expire")
    proxy.rewrite(expire, times=1)
    assert store.put("a") == 0


@pytest.mark.parametrize("kind", ["instance", "container"])
def test_a_metadata_address_is_asked_only_if_allowed(s3, connect, bucket, proxy, scratch, kind):
    given = []

    def serve(request, _):
        if request.method == "PUT":
            return Answer(200, {}, b"pass")
        assert "pass" in map(request.headers.get, ["x-aws-ec2-metadata-token", "authorization"])
        if request.target.endswith("/security-credentials/"):
            return Answer(200, {}, b"role")
        given.append(s3.session(*BASIC))
        fields = dict(
            zip(["AccessKeyId", "SecretAccessKey", "Token"], given[-1].values(), strict=True)
        )
        year = 2001 if len(given) == 1 else 2201
        return Answer(
            200, {}, json.dumps(fields | {"Expiration": f"{year}-01-01T00:00:00Z"}).encode()
        )

    with s3.proxy() as metadata:
        metadata.rewrite(serve)
        (scratch / "token").write_text("pass\n")
        variables = NO_KEYS | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{metadata.url}/"}
        if kind == "container":
            variables["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{metadata.url}/task?id=1"
            variables["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = scratch / "token"
        assert connect(bucket.url, **variables).list() == -EACCES
        assert metadata.connections == 0

        store = connect(bucket.url, "metadata", **variables)
        assert [store.list() for _ in range(3)] == [[]] * 3
        assert len(given) == 2  # The first were about to expire.
        proxy.answer(400, "ExpiredToken", times=1)
        assert store.put("a") == 0
        assert proxy.requests[-1].headers["x-amz-security-token"] == given[2]["AWS_SESSION_TOKEN"]
        assert (metadata.count(match="^/task") > 0) == (kind == "container")


def test_tls_trusts_the_bundle_that_is_named(s3, connect, bucket, processes, scratch):
    authority = Authority(processes, scratch)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("s3"))
    with Proxy(s3.port, tls) as secure:
        wary = connect(bucket.url, AWS_ENDPOINT_URL=secure.url)
        assert wary.list() == -EHOSTUNREACH and re.search("TLS .*AWS_CA_BUNDLE", wary.said)

        store = connect(
            bucket.url, AWS_ENDPOINT_URL=secure.url, AWS_CA_BUNDLE=authority.certificate
        )
        assert store.put("a", DATA) == 0
        assert store.get("a") == DATA
