"""S3 servers and Dask clusters on loopback."""

import json
import subprocess
import uuid
from contextlib import ExitStack, contextmanager

import boto3
import pytest
from botocore.config import Config
from distributed import Client

from support.web import free_port, program, serving


class Bucket:
    def __init__(self, endpoint):
        self.endpoint, self.name = endpoint, f"test-{uuid.uuid4().hex[:12]}"
        patient = Config(retries={"max_attempts": 12}, request_checksum_calculation="when_required")
        self.client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", config=patient)
        self.client.create_bucket(Bucket=self.name)
        self.url = f"s3://{self.name}"

    def upload(self, folder, pattern, **options):
        for path in folder.glob(pattern):
            key = path.relative_to(folder).as_posix()
            self.client.put_object(Bucket=self.name, Key=key, Body=path.read_bytes(), **options)

    def tags(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {entry["Key"]: entry["ETag"] for page in pages for entry in page.get("Contents", ())}


@contextmanager
def moto_server():
    port = free_port()
    with serving(["moto_server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def seaweedfs_server(folder):
    if not program("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    keys = [{"accessKey": "dummy", "secretKey": "dummy"}]
    identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    options = ports | {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
    options |= {"s3.port.iceberg": 0, "s3.config": folder / "s3.json", "master.volumeSizeLimitMB": 64}
    options |= {"volume.max": 100, "volume.preStopSeconds": 0}
    command = ["weed", "server", "-filer", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with serving(command, ports["s3.port"], cwd=folder):
        yield f"http://127.0.0.1:{ports['s3.port']}"


def with_empty_disk(folder, size="64m"):
    """The start of a command that sees a small, empty disk of its own in the place of the folder."""
    if not program("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this system gives no mount namespace")
    return ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"', folder]


class Cluster(ExitStack):
    """`dask scheduler`, and `dask worker` processes that come and go."""

    def __init__(self):
        super().__init__()
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.options = quiet
        self.scheduler = self.enter_context(serving(["dask", "scheduler", "--port", port, *quiet], port))
        self.client = self.enter_context(Client(self.address, set_as_default=False))

    def add_worker(self, *, hiding=None, threads=1):
        command = [
            program("dask"),
            "worker",
            self.address,
            "--no-nanny",
            "--nthreads",
            threads,
            *self.options,
        ]
        count = len(self.client.nthreads())
        process = self.enter_context(serving([*(with_empty_disk(hiding) if hiding else ()), *command]))
        self.client.wait_for_workers(count + 1, timeout=60)
        return process

    def tasks_run(self):
        counts = self.client.run_on_scheduler(
            lambda dask_scheduler: {
                name: prefix.state_counts["memory"] for name, prefix in dask_scheduler.task_prefixes.items()
            }
        )
        return {name.strip("_"): count for name, count in counts.items()}
