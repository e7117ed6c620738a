"""A real S3 server (MinIO) on loopback, and its buckets. harness/s3_proxy.py makes it fail.

s3 = S3(processes, directory).start()
bucket = s3.bucket()
with s3.proxy() as proxy:
    processes.start([..., f"{bucket.url}/prefix"], env=s3.environment(proxy))
"""

import base64
import hashlib
import hmac
import http.client
import itertools
import json
import os
import tempfile
import time
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from harness.ports import free_port
from harness.process import Processes
from harness.s3_proxy import Proxy
from harness.stock import conda_program
from harness.waiting import TIMEOUT, wait_for

MINIO = "2025.01.20.14.49.07"
KEY_ID, SECRET, REGION = "LONGERONTESTKEY", "hush/Hush+hush0123456789", "eu-test-1"


def minio() -> Path:
    return conda_program("minio-server", MINIO, "minio")


def isolated_environment(directory: Path) -> dict[str, object]:
    """Has no credentials, and leads only to a closed port: never to ~/.aws, or to AWS."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    return {name: "" for name in os.environ if name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": nowhere,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": nowhere,
        "AWS_SHARED_CREDENTIALS_FILE": directory / "credentials",
        "AWS_CONFIG_FILE": directory / "config",
    }


def _authorization(method: str, target: str, headers: dict[str, str], service: str) -> str:
    path, _, query = target.partition("?")
    names, now = sorted(headers), headers["x-amz-date"]
    lines = [method, path, query, *(f"{name}:{headers[name]}" for name in names), ""]
    canonical = "\n".join([*lines, ";".join(names), headers["x-amz-content-sha256"]])
    scope = [now[:8], REGION, service, "aws4_request"]
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for text in *scope, f"AWS4-HMAC-SHA256\n{now}\n{'/'.join(scope)}\n{digest}":
        key = hmac.digest(key, text.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )


class S3:
    def __init__(self, processes: Processes, directory: Path):
        self.processes = processes
        self.directory = Path(tempfile.mkdtemp(dir=directory))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._numbers = itertools.count()

    def start(self) -> "S3":
        """Again after `kill`, too."""
        settings = {name: "" for name in os.environ if name.startswith("MINIO_")} | {
            "HOME": self.directory,
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_SITE_REGION": REGION,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # It then sets no memory aside, and takes any disk.
        }
        command = [minio(), "server", "--quiet", f"--address=127.0.0.1:{self.port}"]
        command += [f"--certs-dir={self.directory / 'certs'}", self.directory / "data"]
        self.process = self.processes.start(command, env=settings)
        wait_for(self._serves, "MinIO to start")
        return self

    def _serves(self) -> bool:
        assert self.process.running, str(self.process)
        try:
            return self.request("GET", "/", status=None)[0].status == 200
        except ConnectionError:
            return False

    def kill(self) -> None:
        self.process.kill()

    def proxy(self) -> Proxy:
        """For a `with` block."""
        return Proxy(self.port)

    def environment(self, proxy: Proxy | None = None) -> dict[str, object]:
        """The variables that lead a process here, and nowhere else."""
        return isolated_environment(self.directory) | {
            "AWS_ENDPOINT_URL": (proxy or self).url,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def request(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        body: bytes = b"",
        headers: dict[str, str] | None = None,
        status: tuple[int, ...] | None = (200, 204),
        service: str = "s3",
    ) -> tuple[http.client.HTTPResponse, bytes]:
        """As the administrator. It checks the status, unless that is None."""
        pairs = urlencode(sorted((query or {}).items()), quote_via=quote)
        target = quote(path) + (f"?{pairs}" if pairs else "")
        signed = (headers or {}) | {
            "host": f"127.0.0.1:{self.port}",
            "content-md5": base64.b64encode(hashlib.md5(body).digest()).decode(),
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        signed["authorization"] = _authorization(method, target, signed, service)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        try:
            connection.request(method, target, body, signed)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        assert status is None or response.status in status, (response.status, answer)
        return response, answer

    def bucket(
        self, versioned: bool = False, locked: bool = False, default_mode: str = "", days: int = 1
    ) -> "Bucket":
        """A new one. With a `default_mode`, it locks every object for `days`."""
        bucket = Bucket(self, f"bucket-{next(self._numbers)}")
        lock = {"x-amz-bucket-object-lock-enabled": "true"} if locked or default_mode else {}
        self.request("PUT", f"/{bucket.name}", headers=lock)
        if versioned:
            bucket.keep_versions()
        if default_mode:
            rule = f"<DefaultRetention><Mode>{default_mode}</Mode><Days>{days}</Days>"
            body = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>"
            body += f"<Rule>{rule}</DefaultRetention></Rule></ObjectLockConfiguration>"
            self.request("PUT", f"/{bucket.name}", {"object-lock": ""}, body.encode())
        return bucket

    def session(self, *actions: str) -> dict[str, str]:
        """Variables for temporary credentials that allow only those, such as "s3:GetObject"."""
        statement = {"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": policy})
        kind = {"content-type": "application/x-www-form-urlencoded"}
        _, answer = self.request("POST", "/", body=form.encode(), headers=kind, service="sts")
        tree = ElementTree.fromstring(answer)
        return {
            "AWS_ACCESS_KEY_ID": tree.findtext(".//{*}AccessKeyId", ""),
            "AWS_SECRET_ACCESS_KEY": tree.findtext(".//{*}SecretAccessKey", ""),
            "AWS_SESSION_TOKEN": tree.findtext(".//{*}SessionToken", ""),
        }


class Bucket:
    """Its requests go straight to the server, past any proxy."""

    def __init__(self, s3: S3, name: str):
        self.s3, self.name, self.url = s3, name, f"s3://{name}"

    def keep_versions(self) -> None:
        body = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
        self.s3.request("PUT", f"/{self.name}", {"versioning": ""}, body)

    def _listing(self, query: dict[str, str]) -> ElementTree.Element:
        return ElementTree.fromstring(self.s3.request("GET", f"/{self.name}", query)[1])

    def sizes(self, prefix: str = "") -> dict[str, int]:
        found: dict[str, int] = {}
        query = {"list-type": "2", "prefix": prefix}
        while True:
            page = self._listing(query)
            for entry in page.iterfind("{*}Contents"):
                found[entry.findtext("{*}Key", "")] = int(entry.findtext("{*}Size", ""))
            if page.findtext("{*}IsTruncated") != "true":
                return found
            query["continuation-token"] = page.findtext("{*}NextContinuationToken", "")

    def keys(self, prefix: str = "") -> list[str]:
        return list(self.sizes(prefix))

    def versions(self, prefix: str = "") -> list[str]:
        """The key of each version and each delete marker, of which there may be 1,000."""
        page = self._listing({"versions": "", "prefix": prefix})
        assert page.findtext("{*}IsTruncated") == "false"
        return [key.text or "" for key in page.iterfind("*/{*}Key")]

    def read(self, key: str) -> bytes:
        return self.s3.request("GET", f"/{self.name}/{key}")[1]

    def headers(self, key: str) -> http.client.HTTPMessage:
        """Such as x-amz-object-lock-mode and x-amz-object-lock-retain-until-date."""
        return self.s3.request("HEAD", f"/{self.name}/{key}")[0].headers

    def write(self, key: str, data: bytes) -> None:
        self.s3.request("PUT", f"/{self.name}/{key}", body=data)

    def delete(self, key: str) -> None:
        """With versions, this only adds a delete marker."""
        self.s3.request("DELETE", f"/{self.name}/{key}")
