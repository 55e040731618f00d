"""A solenoid machine with a small, fast camera, on which a whole scan takes a second or two."""

from contextlib import contextmanager

from benchmarks.quick_machine import QUIET, SHORT_SITE, SMALL_CAMERA, rewired
from live import caput, running

SOLENOID = "VIRTUAL:Solenoid:Setpoint"
STARTING = {SOLENOID: 0.143}
SITE = f"{SHORT_SITE}[scanning]\nbeam_wait_s = 5\n"


def hurry(stack):
    for pv, value in QUIET.items():
        caput(stack, pv, value)


@contextmanager
def quick_service(ares, folder, site=SITE, camera=SMALL_CAMERA, **settings):
    machine = rewired(ares, folder / "machine", camera)
    (folder / "site.toml").write_text(site)
    with running(machine, folder, site=folder / "site.toml", **settings) as stack:
        hurry(stack)
        yield stack
