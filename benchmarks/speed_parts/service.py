"""Live scans of the virtual accelerator, which shares the cores, and the service's start."""

import asyncio
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed_parts import Row, within
from benchmarks.speed_parts.running import FILES, Demo, demo

SCANS, CLIENTS, LOAD_S = 3, 50, 3.0


def scan_times(running: Demo) -> dict[str, float]:
    """`camonitor` watches the PV, and each of its lines is timed as it arrives."""
    command = ["camonitor", "-t", "n", "PHASESCOPE:Stage"]
    seen: dict[str, float] = {}

    def read() -> None:
        for line in monitor.stdout:
            seen[line.split()[1]] = time.time()

    with subprocess.Popen(
        command, env=running.environment, stdout=subprocess.PIPE, text=True
    ) as monitor:
        threading.Thread(target=read, daemon=True).start()
        time.sleep(0.5)
        plan = running.client.dry_run()
        status = running.client.scan()
        time.sleep(0.3)
        monitor.terminate()
    last = status.last_frame_at.timestamp()
    return {
        "first look": seen["first_look"] - last,
        "refined": seen["refined"] - last,
        "done": status.finished_at.timestamp() - last,
        "acquisition": status.durations_s["acquisition"],
        "least": plan.expected_s - plan.way_back_s,
    }


async def latencies_s(port: int, path: str, period_s: float) -> list[float]:
    """Over bare sockets, so that the clients take little of the two cores."""
    found, ends = [], time.perf_counter() + LOAD_S

    async def client(number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
        await asyncio.sleep(period_s * number / CLIENTS)
        while (began := time.perf_counter()) < ends:
            writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(head)
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            found.append(time.perf_counter() - began)
            await asyncio.sleep(max(period_s - found[-1], 0))
        writer.close()

    await asyncio.gather(*map(client, range(CLIENTS)))
    return found


def under_load(running: Demo) -> Iterator[Row]:
    client = running.client
    for what, path, period_s in (
        ("`/health/ready`", "/health/ready", 0.0),
        ("Scan status", "/api/v1/scans/{}?result=false", 0.0),
        ("Scan status with its histograms", "/api/v1/scans/{}", 0.2),
    ):
        # Two, so that a refinement is running throughout.
        scan_id, last_id = (client.upload(FILES["atf"]).id for _ in range(2))
        while not client.status(scan_id, result=False).first_look_at:
            time.sleep(0.02)
        found = asyncio.run(latencies_s(running.port, path.format(scan_id), period_s))
        client.wait(last_id)
        pace = f"each {period_s:g} s" if period_s else "without pause"
        what = f"{what} during a refinement: p99 for {CLIENTS} clients, {pace}"
        yield within(
            what, float(np.quantile(found, 0.99)), 0.05, f"{len(found) / LOAD_S:,.0f} a second"
        )


def rows() -> Iterator[Row]:
    for machine, kind, refined_s in (("atf", "Chicane", 10), ("ares", "Solenoid", 1)):
        with tempfile.TemporaryDirectory() as folder:
            kernels = {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
            with demo(machine, Path(folder), **kernels) as first:
                yield within(f"`{machine}` demo ready: first start, compiling", first.ready_s, 60)
            with demo(machine, Path(folder), **kernels) as running:
                yield within(
                    f"`{machine}` demo ready: restart of all six processes", running.ready_s, 5
                )
                scans = [scan_times(running) for _ in range(SCANS)]
                usual = {name: median(each[name] for each in scans) for name in scans[0]}
                yield within(
                    f"{kind} scan, last frame to first look on the PVs", usual["first look"], 0.15
                )
                yield within(
                    f"{kind} scan, last frame to refined result on the PVs",
                    usual["refined"],
                    refined_s,
                )
                yield within(
                    f"{kind} scan, last frame to `done`: archived, knobs back", usual["done"]
                )
                extra = usual["acquisition"] / usual["least"] - 1
                beside = f"{usual['least']:.1f} s of ramps, dwells and frames"
                yield (
                    f"{kind} scan's own overhead",
                    f"{extra:.1%}",
                    beside,
                    "10%",
                    "yes" if extra < 0.1 else "NO",
                )
                if machine == "atf":
                    yield from under_load(running)
