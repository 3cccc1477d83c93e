"""A real S3 server on loopback: MinIO, which honours conditional writes."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path

INSTALLED_BY_CI = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "liftline-ci", "bin", "minio")


@dataclass
class S3Server:
    endpoint: str
    user: str
    secret: str

    @property
    def environment(self):
        """Variables under which boto3 finds this server, and nothing else."""
        return {
            "AWS_ACCESS_KEY_ID": self.user,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    @cached_property
    def client(self):
        import boto3

        keys = {"aws_access_key_id": self.user, "aws_secret_access_key": self.secret}
        return boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def new_bucket(self, name=None):
        self.client.create_bucket(Bucket=(name := name or f"bucket-{secrets.token_hex(4)}"))
        return name

    def read(self, address):
        bucket, key = address.removeprefix("s3://").split("/", 1)
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def contents(self, address):
        """Every version of every object in that address's bucket, as pairs of key and bytes."""
        bucket = address.split("/")[2]
        for page in self.client.get_paginator("list_object_versions").paginate(Bucket=bucket):
            for each in page.get("Versions", []):
                found = self.client.get_object(Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"])
                yield each["Key"], found["Body"].read()

    def latest(self, campaign_address, name="targets.csv"):
        """As a CRM's import gets it."""
        return self.read(f"{json.loads(self.read(f'{campaign_address}/latest.json'))['folder']}/{name}")


@contextmanager
def s3_server(folder, user="liftline-tests", secret="only-on-loopback"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": secret, "HOME": str(folder)}
    settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = [shutil.which("minio") or INSTALLED_BY_CI, "server", "--quiet", "--address", f"127.0.0.1:{port}"]
    Path(folder).mkdir(parents=True, exist_ok=True)
    with subprocess.Popen([*command, Path(folder, "data")], env=settings, stdout=subprocess.DEVNULL) as process:
        try:
            _wait_until_ready(process, port)
            yield S3Server(f"http://127.0.0.1:{port}", user, secret)
        finally:
            process.kill()


def _wait_until_ready(process, port):
    for _ in range(600):
        assert process.poll() is None, "MinIO ended"
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as probe:
            probe.request("GET", "/minio/health/cluster")
            if probe.getresponse().status == 200:
                return
        time.sleep(0.1)
    raise TimeoutError("MinIO did not start")
