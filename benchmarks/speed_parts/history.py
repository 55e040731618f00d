"""Listing, opening and exporting, in an archive of 10,000 chicane scans."""

import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from benchmarks.speed_parts import Row, timed, within
from benchmarks.speed_parts.interfaces import command_s
from benchmarks.speed_parts.running import FILES, demo
from phasescope.exports import FORMATS

SCANS = 10_000


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, demo("atf", Path(folder)) as running:
        client = running.client
        real = client.wait(client.upload(FILES["atf"]).id)
        # The copies lack the histograms, which no listing reads, to spare 8 GB of disk.
        result = real.result.model_copy(update={"histograms": {}, "source": None, "envelope": None})
        for number in range(1, SCANS):
            at = real.created_at - timedelta(hours=number)
            changes = {
                "id": f"{at:%Y%m%dT%H%M%SZ}-{number:08x}",
                "created_at": at,
                "source": "rest",
            }
            copy = real.model_copy(
                update=changes | {"result": result, "operator": f"shift {number % 7}"}
            )
            Path(folder, "scans", f"{copy.id}.json").write_text(copy.model_dump_json())
        began = time.perf_counter()
        if client.history().total != SCANS:
            raise RuntimeError("The history lacks some scans.")
        yield within(f"Indexing {SCANS:,} scans, once", time.perf_counter() - began)

        def get_s(path: str, repeats: int = 9) -> float:
            return timed(lambda: running.http.get(f"/api/v1/{path}").raise_for_status(), repeats)

        def just_after_a_scan() -> None:
            Path(folder, "scans").touch()
            client.history()

        yield within("Listing, just after the archive has changed", timed(just_after_a_scan), 0.1)
        time.sleep(1.5)
        yield within(
            "Listing, with a search, far down", get_s("scans?search=shift+good&offset=9000"), 0.1
        )
        yield within("A trend of 2,000 scans", get_s("trend"), 0.1)
        yield within("Opening a scan", get_s(f"scans/{real.id}/view"), 0.2)
        exports_s = {name: get_s(f"scans/{real.id}/export/{name}", 3) for name in FORMATS}
        slowest = max(exports_s, key=exports_s.__getitem__)
        yield within(f"Exporting: the slowest format, {slowest}", exports_s[slowest], 1)
        yield within("The logbook's report", get_s(f"scans/{real.id}/report", 3), 1)
        yield within("`phasescope list`", command_s("list", env=running.environment))
