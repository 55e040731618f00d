"""A Bluesky plan that measures the emittance at several laser spot sizes.

    pip install bluesky
    python examples/bluesky_plan.py      # With a demo running in this directory.

`Emittance` works on any machine. `VirtualSpot` stands in for a site's own motor or iris.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from bluesky import RunEngine
from bluesky.callbacks import LiveTable
from bluesky.plans import list_scan

from phasescope.client import Client


class Working:
    """Bluesky's status of work that goes on in a thread."""

    def __init__(self, future: Future) -> None:
        self._future = future
        self.exception = future.exception

    def add_callback(self, callback: Any) -> None:
        self._future.add_done_callback(lambda _: callback(self))

    @property
    def done(self) -> bool:
        return self._future.done()

    @property
    def success(self) -> bool:
        return self.done and self.exception() is None


class Device:
    parent = None

    def __init__(self, client: Client, name: str, keys: list[str]) -> None:
        self.client, self.name = client, name
        self.values = dict.fromkeys(keys, 0.0)
        self.thread = ThreadPoolExecutor(1)

    def describe(self) -> dict:
        kind = {"source": "phasescope", "dtype": "number", "shape": [], "precision": 4}
        return dict.fromkeys(self.values, kind)

    def read(self) -> dict:
        return {key: {"value": each, "timestamp": time.time()} for key, each in self.values.items()}


class Emittance(Device):
    """A detector whose trigger is a whole scan. A scan with no numbers stops the plan."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "emittance", ["emit_x_um", "emit_x_sigma_um"])
        self.scan_id: str | None = None

    def trigger(self) -> Working:
        self.scan_id = self.client.start().id
        return Working(self.thread.submit(self._collect, self.scan_id))

    def _collect(self, scan_id: str) -> None:
        status = self.client.wait(scan_id)
        self.scan_id = None
        if status.state != "done" or not status.result.quantities:
            raise RuntimeError(status.error or " ".join(status.result.reasons))
        found = status.result.quantities["norm_emit_x_m"]
        self.values = {"emit_x_um": found.value * 1e6, "emit_x_sigma_um": found.sigma * 1e6}

    def stage(self) -> list:
        return [self]

    def unstage(self) -> list:
        """Also called when the plan is aborted, so the knobs go back then too."""
        if self.scan_id:
            self.client.abort(self.scan_id)
        return [self]


class VirtualSpot(Device):
    def __init__(self, client: Client) -> None:
        super().__init__(client, "spot", ["spot_mm"])

    def set(self, spot_mm: float) -> Working:
        self.values = {"spot_mm": spot_mm}
        return Working(self.thread.submit(self.client.set_virtual, fwhm_x_m=spot_mm / 1e3))


if __name__ == "__main__":
    client = Client(operator="Bluesky")
    usual_m = client.virtual().laser.fwhm_x_m
    plan = list_scan([Emittance(client)], VirtualSpot(client), [850 * usual_m, 1150 * usual_m])
    try:
        RunEngine()(plan, LiveTable(["spot_mm", "emit_x_um", "emit_x_sigma_um"]))
    finally:
        client.set_virtual(fwhm_x_m=usual_m)
