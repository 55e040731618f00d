"""The first look at a solenoid scan: the network and the envelope fit, plane by plane."""

import math
from functools import cached_property

import numpy as np

from phasescope.analysis import envelope
from phasescope.analysis.points import unblurred, unresolved
from phasescope.analysis.waist import (
    OUTPUTS,
    find_waist,
    paper_inputs,
    shipped_inputs,
    smooth_sizes,
)
from phasescope.core.errors import UnusableDataError
from phasescope.core.machine import Machine
from phasescope.core.result import Quantity, SizeCurve
from phasescope.core.scan import SizeScan
from phasescope.core.types import ELECTRON_MASS_EV, Floats
from phasescope.inference import checks
from phasescope.inference.answer import Answer, from_network
from phasescope.inference.bundle import Bundle
from phasescope.tracking.beam import Beam
from phasescope.tracking.lattice import SPACING_M
from phasescope.tracking.tracker import Tracker

OUT_OF_ROUND = 0.05
PER_PLANE = {
    "norm_emit_m": "norm_emit_{}_m",
    "sigma_m": "sigma_{}_m",
    "divergence_rad": "divergence_{}_rad",
}
_SHARED = ("laser_diameter_m", "emission_time_rms_s", "charge_C", "bunch_length_m")
_SLICE_ROWS = 16
_RAGGED, _HOPELESSLY_RAGGED = 0.06, 0.2
_WAIST_SLACK = 0.02
_HOPELESS_WAIST_SLACK = 0.1


def out_of_round(scan: SizeScan) -> float:
    """The smooth part of the difference between the planes, as an rms share of the size."""
    (fields,) = scan.knobs.values()
    wanted = np.quantile(fields, np.linspace(0.05, 0.95, 10))
    width = float(np.ptp(fields)) / 12
    x_m, y_m = (
        smooth_sizes(fields, each, wanted, width) for each in (scan.sigma_x_m, scan.sigma_y_m)
    )
    return float(np.sqrt(np.mean(np.log(x_m / y_m) ** 2)))


class SolenoidOptics:
    """The machine as the envelope fit sees it: linear, at one energy, without space charge."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._tracker = Tracker(machine, machine.spec.numerics.but(space_charge=False))
        (self._name,) = machine.spec.knobs

    @cached_property
    def gamma(self) -> float:
        at_rest = np.zeros(1)
        return self._tracker.at_reference(Beam(*[at_rest] * 6 + [np.ones(1)])).gamma

    @property
    def momentum_ev(self) -> float:
        return math.sqrt(self.gamma**2 - 1) * ELECTRON_MASS_EV

    def optics(self, fields: Floats) -> envelope.Optics:
        lattice, spec = self._tracker.lattice, self._machine.spec
        first = round(min(lattice.start_m(self._name), spec.reference_z_m) / SPACING_M)
        slices = int((spec.beamline.screen_z_m / SPACING_M - first) // _SLICE_ROWS)
        off_T, on_T = (lattice.solenoid_field_T({self._name: value}) for value in (0.0, 1.0))
        middles = first + _SLICE_ROWS * np.arange(slices) + _SLICE_ROWS // 2
        lengths_m = np.full(slices, _SLICE_ROWS * SPACING_M)
        lengths_m[-1] += spec.beamline.screen_z_m - first * SPACING_M - lengths_m.sum()
        fields_T = off_T[middles] + np.outer(fields, (on_T - off_T)[middles])
        reference_m = spec.reference_z_m - first * SPACING_M
        return envelope.solenoid_optics(fields_T, lengths_m, reference_m, self.momentum_ev)

    def fit(self, scan: SizeScan) -> tuple[dict[str, Quantity], list[str]]:
        """Each plane's emittance and Twiss parameters, or a note on why there are none."""
        matrices = self.optics(scan.knobs[self._name]).matrices()
        quantities, notes = {}, []
        for plane, sizes_m in (("x", scan.sigma_x_m), ("y", scan.sigma_y_m)):
            unblurred_m = unblurred(sizes_m, self._machine.spec.camera.blur_rms_m)
            try:
                fit = envelope.fit_envelope(matrices, unblurred_m, self.momentum_ev)
            except UnusableDataError as error:
                notes.append(f"In {plane}: {error}")
            else:
                found = {
                    "norm_emit_{}_m": fit.norm_emit_m,
                    "beta_{}_m": fit.beta_m,
                    "alpha_{}": fit.alpha,
                }
                for name, (value, sigma) in found.items():
                    quantities[f"envelope_{name.format(plane)}"] = Quantity(
                        value=value, sigma=sigma
                    )
        return quantities, notes

    def applicability(
        self, found: dict[str, Quantity], strongest: float
    ) -> tuple[dict[str, Quantity], str]:
        """The laminarity and the feasibility for a beam in x, and what they say of the fit."""
        names = ("charge_C", "bunch_length_m", "sigma_x_m", "norm_emit_x_m", "divergence_x_rad")
        charge_C, length_m, sigma_m, norm_emit_m, divergence = (found[name].value for name in names)
        errors = np.array([found[name].sigma / found[name].value for name in names])
        geom_emit_m = norm_emit_m * ELECTRON_MASS_EV / self.momentum_ev
        slope = math.sqrt(max(divergence**2 - (geom_emit_m / sigma_m) ** 2, 1e-6 * divergence**2))
        laminarity = envelope.laminarity(charge_C, length_m, sigma_m, norm_emit_m, self.gamma)
        feasibility = envelope.feasibility(geom_emit_m, sigma_m, slope)
        focal_length_m = -1 / self.optics(np.array([strongest])).matrices()[0, 1, 0]
        nearest_m, farthest_m = envelope.usable_drifts_m(
            geom_emit_m, sigma_m, slope, focal_length_m
        )
        drift_m = self._machine.spec.beamline.screen_z_m - self._machine.spec.reference_z_m
        faults = {
            f"space charge dominates (laminarity {laminarity:.3g})": laminarity > 1,
            f"the emittance barely shows in the sizes (feasibility {feasibility:.2g}, below "
            f"{envelope.LEAST_FEASIBILITY})": feasibility < envelope.LEAST_FEASIBILITY,
            "the solenoid cannot make a waist on the screen": not nearest_m
            <= drift_m
            <= farthest_m,
        }
        met = [fault for fault, present in faults.items() if present]
        quantities = {
            "laminarity": Quantity(
                value=laminarity, sigma=laminarity * math.hypot(*errors * [1, 1, 2, 2, 0])
            ),
            "fit_feasibility": Quantity(
                value=feasibility, sigma=feasibility * math.hypot(*errors * [0, 0, 2, 2, 2])
            ),
        }
        return (
            quantities,
            f"The envelope fit {'does not apply: ' + '; '.join(met) if met else 'applies'}.",
        )


def solenoid_look(
    scan: SizeScan, machine: Machine, bundle: Bundle, optics: SolenoidOptics
) -> Answer:
    ((name, knob),) = machine.spec.knobs.items()
    fields = scan.knobs[name]
    checks.check_solenoid_grid(fields)
    charge_C = None
    if scan.charge_C is not None:
        checks.check_charge(scan.charge_C, machine.spec)
        charge_C = float(scan.charge_C.mean())
    manifest = bundle.manifest
    quantities, doubts, shared = {}, [], []
    for plane, sizes_m in (("x", scan.sigma_x_m), ("y", scan.sigma_y_m)):
        doubts += _check_curve(fields, sizes_m, plane, bundle)
        doubts += unresolved(sizes_m, machine.spec.camera.blur_rms_m, plane)
        inputs = (
            paper_inputs(fields, unblurred(sizes_m, machine.spec.camera.blur_rms_m))
            if bundle.as_paper
            else shipped_inputs(fields, sizes_m, charge_C, knob)
        )
        labels = dict(
            zip(OUTPUTS, bundle.network.run({"scan": inputs})["labels"].tolist(), strict=True)
        )
        if not all(0 < value < math.inf for value in labels.values()):
            raise UnusableDataError(
                f"The sizes in {plane} are unlike any that {machine.name} gives."
            )
        for label, pattern in PER_PLANE.items():
            quantities[pattern.format(plane)] = from_network(labels[label], manifest.scores[label])
        shared.append([labels[label] for label in _SHARED])
        doubts += checks.outside_ranges(
            {each: labels[each] for each in PER_PLANE}, manifest.trained_ranges
        )
    for label, value in zip(_SHARED, np.mean(shared, axis=0).tolist(), strict=True):
        quantities[label] = from_network(value, manifest.scores[label])
    watched = {"laser_diameter_m": quantities["laser_diameter_m"].value}
    watched["charge_C"] = charge_C or quantities["charge_C"].value
    doubts += checks.outside_ranges(watched, manifest.trained_ranges)
    if (difference := out_of_round(scan)) > OUT_OF_ROUND:
        doubts.append(
            f"The beam is not round: its sizes in x and y differ by {difference:.0%}. "
            "Each plane is treated as a round beam of its own, which is approximate."
        )
    fits, notes = optics.fit(scan)
    criteria, verdict = optics.applicability(quantities, float(np.abs(fields).max()))
    measured_m = {"x": scan.sigma_x_m.tolist(), "y": scan.sigma_y_m.tolist()}
    sizes = SizeCurve(knob=name, values=fields.tolist(), measured_m=measured_m)
    return Answer(
        quantities | fits | criteria, list(dict.fromkeys(doubts)), [*notes, verdict], sizes=sizes
    )


def _check_curve(fields: Floats, sizes_m: Floats, plane: str, bundle: Bundle) -> list[str]:
    curve_m = smooth_sizes(fields, sizes_m, fields, float(np.ptp(fields)) / 20)
    scatter = float(np.sqrt(np.mean(np.log(sizes_m / curve_m) ** 2)))
    ragged = f"The sizes in {plane} scatter by {scatter:.0%} about a curve. Are rows mixed up?"
    if scatter > _HOPELESSLY_RAGGED:
        raise UnusableDataError(ragged)
    waist = {"waist": find_waist(fields, sizes_m)}
    ranges = bundle.manifest.trained_ranges
    if hopeless := checks.outside_ranges(waist, ranges, _HOPELESS_WAIST_SLACK):
        raise UnusableDataError(f"The {hopeless[0]} Is the scan from another machine?")
    return [ragged] * (scatter > _RAGGED) + checks.outside_ranges(waist, ranges, _WAIST_SLACK)
