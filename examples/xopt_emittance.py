"""Xopt minimises the virtual accelerator's measured emittance by changing its laser spot.

pip install xopt
python examples/xopt_emittance.py [SCANS]      # With a demo running in this directory.
"""

import sys

from xopt import VOCS, Evaluator, Xopt
from xopt.generators.bayesian import ExpectedImprovementGenerator

from phasescope.client import Client

client = Client(operator="Xopt")
usual_mm = client.virtual().laser.fwhm_x_m * 1e3


def measure(inputs: dict[str, float]) -> dict[str, float | str]:
    client.set_virtual(fwhm_x_m=inputs["spot_mm"] / 1e3)
    status = client.scan()
    if status.state != "done" or not status.result.quantities:
        raise RuntimeError(status.error or " ".join(status.result.reasons))
    found = status.result.quantities["norm_emit_x_m"]
    return {"emit_um": found.value * 1e6, "verdict": status.result.verdict}


vocs = VOCS(
    variables={"spot_mm": [0.78 * usual_mm, 1.2 * usual_mm]}, objectives={"emit_um": "MINIMIZE"}
)
optimiser = Xopt(
    generator=ExpectedImprovementGenerator(vocs=vocs), evaluator=Evaluator(function=measure)
)
optimiser.evaluate_data({"spot_mm": [usual_mm, 1.15 * usual_mm]})
for _ in range(int(sys.argv[1]) - 2 if sys.argv[1:] else 4):
    optimiser.step()

scans = optimiser.data
best = scans.loc[scans["emit_um"].idxmin()]
client.set_virtual(fwhm_x_m=best["spot_mm"] / 1e3)
print(scans[["spot_mm", "emit_um", "verdict"]])
print(
    f"From {scans['emit_um'].iloc[0]:.4g} to {best['emit_um']:.4g} um, at {best['spot_mm']:.3g} mm"
)
