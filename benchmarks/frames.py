"""Times the analysis of one simulated 2448 × 2048 frame: `python -m benchmarks.frames`."""

import time
from statistics import median

import numpy as np

from phasescope.analysis.spot import find_spot
from phasescope.core.machine import Camera
from phasescope.tracking.camera import Sensor

SIZES = (2, 30, 150, 300)


def main() -> None:
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[:2048, :2448]
    print("| Bits | " + " | ".join(f"σ = {size} pixels" for size in SIZES) + " |")
    for bits in (8, 12, 16):
        camera = Camera(
            width=2448, height=2048, pixel_size_m=1, centre_m=(0, 0), bits=bits, blur_rms_m=0
        )
        noise = max(camera.full_scale / 1400, 0.6)
        sensor = Sensor(
            camera, 0.7 * camera.full_scale, 10 * noise, noise, 16_000 / camera.full_scale
        )
        cells = []
        for size in SIZES:
            bell = np.exp(-((columns - 1300) ** 2 + (rows - 1000) ** 2) / (2 * size**2))
            frame, background = sensor.expose(bell, rng), sensor.expose(None, rng)
            times_s = []
            for _ in range(9):
                started = time.process_time()
                spot = find_spot(frame, background, 1.0, (0.0, 0.0), camera.full_scale)
                times_s.append(time.process_time() - started)
            cells.append(f"{median(times_s) * 1e3:.0f} ms, {spot.sigma_x_m / size - 1:+z.1%}")
        print(f"| {bits} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
