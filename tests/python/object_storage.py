"""SeaweedFS on loopback, as an S3 server."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

from harness.ports import free_port
from harness.waiting import wait_until

BUCKET = "lake"


class ObjectStorage:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count(1)
        self._process = None
        self._port = free_port()
        # With all of these set, no library looks for credentials on another host.
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._port}", "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "loader", "AWS_SECRET_ACCESS_KEY": "secret-of-the-tests",
            "AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}

    def start(self):
        identities = self._folder / "identities.json"
        identities.write_text(json.dumps({"identities": [{
            "name": "loader", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{"accessKey": self.variables["AWS_ACCESS_KEY_ID"],
                             "secretKey": self.variables["AWS_SECRET_ACCESS_KEY"]}]}]}))
        ports = [f"-{name}={free_port()}" for name in (
            "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port",
            "filer.port.grpc", "s3.port.grpc")]
        with open(self._folder / "log", "w") as log:
            self._process = subprocess.Popen(
                [Path(sys.base_prefix, "bin", "weed"), "server", "-ip=127.0.0.1",
                 "-ip.bind=127.0.0.1", f"-dir={self._folder}", "-master.telemetry=false",
                 "-master.volumeSizeLimitMB=256", "-master.raftHashicorp", "-volume.max=30",
                 "-volume.minFreeSpace=0", "-s3", f"-s3.port={self._port}", "-s3.port.iceberg=0",
                 f"-s3.config={identities}", *ports],
                cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(self._can_write, "SeaweedFS")
        return self

    def new_place(self):
        return f"s3://{BUCKET}/place-{next(self._numbers)}"

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _can_write(self):
        import boto3
        import botocore.config
        import botocore.exceptions

        assert self._process.poll() is None, (self._folder / "log").read_text()
        s3 = boto3.client(
            "s3", endpoint_url=self.variables["AWS_ENDPOINT_URL"], region_name="us-east-1",
            aws_access_key_id=self.variables["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.variables["AWS_SECRET_ACCESS_KEY"],
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}))
        try:
            if not s3.list_buckets()["Buckets"]:
                s3.create_bucket(Bucket=BUCKET)
            return s3.put_object(Bucket=BUCKET, Key="ready", Body=b"yes" * 1000)
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False
