"""A demo to measure, started as a user starts it."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from phasescope.client import Client
from phasescope.demo.loopback import free_ports

COMMAND = (sys.executable, "-m", "phasescope")
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FILES = {"atf": EXAMPLES / "atf_comet.npz", "ares": EXAMPLES / "ares_0.csv"}


class Demo(NamedTuple):
    port: int
    http: httpx.Client
    client: Client
    environment: dict[str, str]
    ready_s: float


@contextmanager
def demo(machine: str, folder: Path, **environment: str) -> Iterator[Demo]:
    (port,) = free_ports(1)
    url, began = f"http://127.0.0.1:{port}", time.perf_counter()
    command = [*COMMAND, "demo", "--no-scan", "--machine", machine, "--port", str(port)]
    environment = os.environ | environment | {"PHASESCOPE_DATA_DIR": str(folder)}
    with (
        subprocess.Popen(
            [*command, "--data-dir", folder], env=environment, stdout=subprocess.DEVNULL
        ) as process,
        httpx.Client(base_url=url, trust_env=False, timeout=60, verify=False) as http,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if http.get("/health/ready").is_success:
                        break
                time.sleep(0.05)
            ready_s, client = (
                time.perf_counter() - began,
                Client(url, (folder / "token").read_text()),
            )
            while not client.doctor().ready:
                time.sleep(0.1)
            time.sleep(2)  # For the camera's rate to be known, and the server to have warmed up.
            lines = (folder / "epics.env").read_text().splitlines()
            epics = dict(shlex.split(line)[1].split("=", 1) for line in lines)
            yield Demo(port, http, client, environment | epics, ready_s)
        finally:
            process.terminate()
