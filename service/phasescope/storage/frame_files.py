"""A scan of frames as named arrays: the layout of plain NPZ files and of the archive."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO

import numpy as np

from phasescope.core.errors import ScanFileError
from phasescope.core.scan import FrameScan
from phasescope.core.types import Array, Floats

MOST_BYTES = 2**30
"""Of a scan file, and of its arrays once unpacked."""
MOST_FRAMES = 8000
SMALLEST_SIDE = 16
KNOB_SUFFIXES = ("_T", "_deg", "_T_per_m")
SETPOINT = "setpoint_"
_REQUIRED = ("frames", "background", "charge_C", "pixel_size_m", "origin_m")


def check_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > MOST_BYTES:
        raise ScanFileError(
            f"The scan unpacks to {unpacked_bytes:,} bytes, past the limit of {MOST_BYTES:,}. "
            "Crop or bin the frames."
        )


def read_npz(file: IO[bytes]) -> FrameScan:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            check_size(sum(member.file_size for member in arrays.zip.infolist()))
            wanted = (*_REQUIRED, "background_index", "pixel_height_m", "bits")
            names = [name for name in arrays if name in wanted or name.endswith(KNOB_SUFFIXES)]
            return from_arrays({name: np.asarray(arrays[name]) for name in names})
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        MemoryError,
    ) as error:
        raise ScanFileError(f"The NPZ file is truncated or damaged: {error}") from error


def from_arrays(arrays: Mapping[str, Array]) -> FrameScan:
    if missing := [name for name in _REQUIRED if name not in arrays]:
        raise ScanFileError(
            f"The file has no {', '.join(missing)}. A scan needs {', '.join(_REQUIRED)}."
        )
    for name, values in arrays.items():
        if values.dtype.kind not in "uif":
            raise ScanFileError(f"{name} holds {values.dtype}, not numbers.")
    frames, backgrounds = arrays["frames"], arrays["background"]
    if (
        frames.ndim != 3
        or min(frames.shape[1:]) < SMALLEST_SIDE
        or not 0 < len(frames) <= MOST_FRAMES
    ):
        raise ScanFileError(
            f"frames has shape {frames.shape}. It must be (frames, height, width), with 1 to "
            f"{MOST_FRAMES} frames of at least {SMALLEST_SIDE} pixels a side."
        )
    backgrounds = backgrounds[None] if backgrounds.ndim == 2 else backgrounds
    if backgrounds.shape[1:] != frames.shape[1:]:
        raise ScanFileError(
            f"background has shape {arrays['background'].shape}, but each frame {frames.shape[1:]}."
        )

    def numbers(name: str, count: int = len(frames)) -> Floats:
        if arrays[name].size != count:
            raise ScanFileError(
                f"{name} has {arrays[name].size} values where {count} are needed, with "
                f"{len(frames)} frames. Is the scan truncated?"
            )
        return arrays[name].astype(float).ravel()

    if "background_index" in arrays:
        index = numbers("background_index")
    else:
        index = np.zeros(len(frames)) if len(backgrounds) == 1 else np.arange(float(len(frames)))
    if not np.isin(index, np.arange(len(backgrounds))).all():
        raise ScanFileError(
            f"{len(backgrounds)} backgrounds do not match the {len(frames)} frames."
        )
    (pixel_size_m,), (x_m, y_m) = numbers("pixel_size_m", 1), numbers("origin_m", 2)
    if not (1e-8 < pixel_size_m < 1e-2 and math.hypot(x_m, y_m) < 10):
        raise ScanFileError(
            f"pixel_size_m is {pixel_size_m:g} and origin_m is ({x_m:g}, {y_m:g}). "
            "Give both in metres."
        )
    columns = {name: numbers(name) for name in arrays if name.endswith(KNOB_SUFFIXES)}
    return FrameScan(
        knobs={name: each for name, each in columns.items() if not name.startswith(SETPOINT)},
        charge_C=numbers("charge_C"),
        frames=frames,
        backgrounds=backgrounds,
        background_index=index.astype(int),
        pixel_size_m=float(pixel_size_m),
        origin_m=(float(x_m), float(y_m)),
        pixel_height_m=float(numbers("pixel_height_m", 1)[0])
        if "pixel_height_m" in arrays
        else None,
        bits=int(numbers("bits", 1)[0]) if "bits" in arrays else None,
        setpoints={
            name.removeprefix(SETPOINT): each
            for name, each in columns.items()
            if name.startswith(SETPOINT)
        },
    )


def to_arrays(scan: FrameScan) -> dict[str, Array]:
    camera = {"pixel_height_m": scan.pixel_height_m, "bits": scan.bits}
    return {
        **{name: np.array(value) for name, value in camera.items() if value is not None},
        **scan.knobs,
        **{SETPOINT + name: values for name, values in scan.setpoints.items()},
        "charge_C": scan.charge_C,
        "frames": scan.frames,
        "background": scan.backgrounds,
        "background_index": scan.background_index,
        "pixel_size_m": np.array(scan.pixel_size_m),
        "origin_m": np.array(scan.origin_m),
    }
