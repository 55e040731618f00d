"""What must hold for a scan. Each condition raises with the cause, or says what it found.

The readiness page shows them all, and a scan tests them again before it moves anything.
"""

from phasescope.controls.channel import MAJOR, Channel
from phasescope.controls.station import Station
from phasescope.core.errors import ControlsError
from phasescope.core.limits import check_setting
from phasescope.core.machine import Knob, Setting
from phasescope.core.virtual import IDENTITY, IDENTITY_PV

OPEN, CLOSED = 1, 0
_COULOMBS = {"C": 1.0, "nC": 1e-9, "pC": 1e-12, "fC": 1e-15}
_SPELLINGS = {
    "deg": ("degree", "degrees", "degs", "°"),
    "a": ("amp", "amps", "ampere"),
    "t": ("tesla",),
}


def read_setting(station: Station, channels: dict[str, Channel]) -> Setting:
    """The setpoints or the readbacks, in the knobs' units."""
    knobs = station.deployment.spec.knobs
    return {name: knobs[name].from_pv(float(each.read())) for name, each in channels.items()}


def read_working_point(station: Station) -> Setting:
    ranges = station.deployment.spec.working_point
    return {name: pv.read() * ranges[name].pv_scale for name, pv in station.working_point.items()}


def check_unit(channel: Channel, knob: Knob) -> None:
    unit, wanted = channel.unit, knob.pv_unit or knob.unit
    if unit and unit.lower() not in (wanted.lower(), *_SPELLINGS.get(wanted.lower(), ())):
        raise ControlsError(
            f"{channel.name} is in {unit}, but the machine file expects {wanted}. "
            "Give the knob a `pv_unit` and a `curve`."
        )


def coulombs_per_unit(station: Station) -> float:
    if (unit := station.charge.unit) not in _COULOMBS:
        raise ControlsError(
            f"{station.charge.name} is in {unit!r}. Set its EGU to one of {', '.join(_COULOMBS)}."
        )
    return _COULOMBS[unit]


def knobs_are_sound(station: Station) -> str:
    knobs = station.deployment.spec.knobs
    for name, knob in knobs.items():
        for channel in (station.setpoints[name], station.readbacks[name]):
            check_unit(channel, knob)
            if channel.reading()["severity"] == MAJOR:
                raise ControlsError(f"{channel.name} has a MAJOR alarm.")
    for name, value in read_working_point(station).items():
        if not (trained := station.deployment.spec.working_point[name]).holds(value):
            low, high = trained.range
            raise ControlsError(f"{name} is {value:g}, outside the bundle's {low:g} to {high:g}.")
    setting = read_setting(station, station.readbacks)
    return ", ".join(f"{name} = {each:.6g} {knobs[name].unit}" for name, each in setting.items())


def site_allows_writes(station: Station) -> None:
    deployment = station.deployment
    if deployment.why_passive:
        raise ControlsError(deployment.why_passive)
    if deployment.site.writes is None:
        try:
            answer = station.identity and station.identity.stored(as_string=True)
        except ControlsError:
            answer = None
        if answer != IDENTITY:
            raise ControlsError(
                f"The IOC is not the virtual accelerator, as {IDENTITY_PV} does not say so, and "
                "no site file allows writes."
            )


def may_write(station: Station) -> str:
    site_allows_writes(station)
    for channel in (*station.setpoints.values(), station.shutter):
        channel.check_writable()
    deployment = station.deployment
    check_setting(
        read_setting(station, station.setpoints),
        deployment.spec,
        "It could not be put back there after a scan.",
        {name: deployment.limits(name) for name in station.setpoints},
    )
    return "The knobs and the shutter can be written."


def permit_holds(station: Station, name: str) -> str:
    permit = station.deployment.permits[name]
    value = station.permits[name].read(as_string=isinstance(permit.equals, str))
    if not permit.holds(value):
        raise ControlsError(
            f"The permit {name!r} is not given: {permit.pv} is {value!r}, not {permit.wanted}."
        )
    return f"{permit.pv} is {value!r}."


def shutter_is_open(station: Station) -> str:
    if station.shutter.read() != OPEN:
        raise ControlsError(f"The laser shutter, {station.shutter.name}, is closed. Open it first.")
    return "Open."


def there_is_charge(station: Station) -> str:
    charge_C = station.charge.read() * coulombs_per_unit(station)
    found = f"{station.charge.name} reads {charge_C * 1e12:.3g} pC."
    if not charge_C >= station.deployment.least_charge_C:
        raise ControlsError(f"There is no charge: {found}")
    return found
