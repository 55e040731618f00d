"""One file through REST, the command line and Python."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import phasescope
from benchmarks.speed_parts import Row, timed, within
from benchmarks.speed_parts.running import COMMAND, FILES, demo


def command_s(*arguments: object, repeats: int = 5, **options: object) -> float:
    command = [*COMMAND, *map(str, arguments)]
    return timed(
        partial(subprocess.run, command, check=True, capture_output=True, **options), repeats
    )


def rows() -> Iterator[Row]:
    yield within("`phasescope --help`", command_s("--help"), 0.3)
    for machine, kind, target_s in (
        ("atf", "chicane scan", 0.15),
        ("ares", "solenoid table", 0.01),
    ):
        path = FILES[machine]
        arguments = ("reconstruct", path, "--machine", machine)
        yield within(
            f"`reconstruct --first-look`, {kind}", command_s(*arguments, "--first-look"), 1.5
        )
        yield within(f"`reconstruct`, {kind}", command_s(*arguments, repeats=1))
        look = partial(phasescope.reconstruct, path, machine, first_look=True)
        yield within(f"`phasescope.reconstruct(first_look=True)`, {kind}", timed(look))
        with tempfile.TemporaryDirectory() as folder, demo(machine, Path(folder)) as running:
            post = partial(running.http.post, "/api/v1/predict", files={"file": path.read_bytes()})
            taken_s = timed(lambda post=post: post().raise_for_status(), 21)
            yield within(f"`POST /api/v1/predict`, {kind}", taken_s, target_s)
            if machine == "ares":
                yield within("`phasescope doctor`", command_s("doctor", env=running.environment))
