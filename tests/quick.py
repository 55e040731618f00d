"""A solenoid machine with a small, fast camera, on which a whole scan takes a second or two."""

from contextlib import contextmanager

from live import caput, rewired, running, sweep

CAMERA = "width = 480, height = 400, pixel_size_m = [7e-6, 7e-6], binning = [2, 2]"
SOLENOID = "VIRTUAL:Solenoid:Setpoint"
STARTING = {SOLENOID: 0.143}
SHORT = sweep(0.1305, 0.1507, 11)
SITE = """
[scanning]
beam_wait_s = 5
pause_limit_s = 100

[presets.default]
sweeps.solenoid_T = { start = 0.1305, stop = 0.1507, points = 11 }
"""


def hurry(stack):
    caput(stack, "VIRTUAL:Camera:cam1:AcquirePeriod", 0.02)
    # So that scans can be compared closely.
    caput(stack, "VIRTUAL:ReadNoise", 0.5)
    caput(stack, "VIRTUAL:DarkCurrent", 0.03)


@contextmanager
def quick_service(ares, folder, site=SITE, camera=CAMERA, **settings):
    machine = rewired(ares, folder / "machine", camera)
    (folder / "site.toml").write_text(site)
    with running(machine, folder, site=folder / "site.toml", **settings) as stack:
        hurry(stack)
        yield stack
