"""Looks the machine over, again and again, without writing to it or fetching pixels."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from phasescope.controls.station import Station
from phasescope.core.deployment import Deployment
from phasescope.core.errors import ControlsError, PhasescopeError
from phasescope.core.health import Check, Inspection
from phasescope.core.waiting import wait_until
from phasescope.scanning import conditions

_CONNECT_S = 2.0


class Inspector:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._station: Station | None = None

    def inspect(self, scanning: Callable[[], bool]) -> Inspection:
        """A scan works the shutter, so the beam is judged only between scans."""
        checks = [_run("connections", self._connect)]
        if (station := self._station) is None:
            return Inspection(checks=checks, setting=None, frame_period_s=None)
        deployment = self._deployment
        passive = f"Passive: {deployment.why_passive}"
        tests: dict[str, Callable[[Station], str]] = {
            "knobs": conditions.knobs_are_sound,
            "writes": (lambda _: passive) if deployment.why_passive else conditions.may_write,
            **{name: partial(conditions.permit_holds, name=name) for name in deployment.permits},
            "camera": _camera_is_running,
        }
        beam = {"shutter": conditions.shutter_is_open, "beam": conditions.there_is_charge}
        was_scanning = scanning()
        checks += [_run(name, partial(test, station)) for name, test in (tests | beam).items()]
        if was_scanning or scanning():
            del checks[-len(beam) :]
        setting = None
        with suppress(ControlsError):
            setting = conditions.read_setting(station, station.setpoints)
        return Inspection(checks=checks, setting=setting, frame_period_s=station.camera.period_s())

    def _connect(self) -> str:
        try:
            if self._station is None:
                self._station = Station(self._deployment)
                self._station.connect(_CONNECT_S)
                self._station.camera.watch(pixels=False)
            self._station.check_connected()
        except ControlsError:
            self.close()
            raise
        return "Every PV is connected."

    def close(self) -> None:
        if self._station is not None:
            self._station.close()
            self._station = None


def _run(name: str, test: Callable[[], str]) -> Check:
    try:
        return Check(name=name, ok=True, detail=test())
    except PhasescopeError as error:
        return Check(name=name, ok=False, detail=str(error))


def _camera_is_running(station: Station) -> str:
    station.camera_settings()
    camera, geometry = station.camera, station.deployment.camera
    silence = f"{camera.name} has sent no new frame"
    wait_until(lambda: camera.period_s() is not None, _CONNECT_S, silence)
    period_s, silent_s = camera.period_s() or 0.0, camera.silent_for_s() or 0.0
    if silent_s > max(5 * period_s, _CONNECT_S):
        raise ControlsError(f"{silence} for {silent_s:.0f} s.")
    rows, columns = geometry.served_shape
    return f"{columns} × {rows} pixels of {geometry.bits} bits, at {1 / period_s:.1f} Hz."
