"""Finds the beam in one frame and measures it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from phasescope.core.errors import UnusableDataError
from phasescope.core.types import Array, Floats

_OUTLIER_RMS = 6.0
_SPIKE_RATIO = 8.0
"""A pixel this many times brighter than all its neighbours is sharper than any optics."""
_DETECTION_RMS = 12.0
_WINDOW_RMS = 3.0
_FAINTEST_ISLAND = 0.01
_FINEST_BIN = 2
_COARSEST_BIN = 32
_ROUNDING_NOISE = 0.3


@dataclass(frozen=True)
class Patch:
    """Part of a frame: `image` is (len(y_m), len(x_m)), in shares of the spot's light."""

    image: Floats
    x_m: Floats
    y_m: Floats


@dataclass(frozen=True)
class Spot:
    """The beam in one frame."""

    window: Patch  # Zero outside the beam's outline.
    surroundings: Patch  # Wider and unmasked, so it holds a halo too faint for the outline.
    centre_x_m: float
    centre_y_m: float
    sigma_x_m: float
    sigma_y_m: float
    correlation: float
    noise: float  # Rms of a dark pixel, in shares of the spot's light.
    counts: float
    saturated_share: float  # Of the light.
    edge_height: float  # Of the projections at the sensor's edge, over their peaks.


def find_spot(
    frame: Array,
    background: Array,
    pixel_size_m: float | tuple[float, float],
    origin_m: tuple[float, float],
    full_scale: int,
) -> Spot:
    """Moments within a window that follows the beam's outline.

    Negative noise is kept inside the window, because clipping it would inflate the rms.
    `pixel_size_m` is the side of a square pixel, or a pixel's width and height.
    """
    signal = np.subtract(frame, background, dtype=np.float32)
    sample = signal[::3, ::3]
    pedestal = float(np.median(sample))
    noise = _noise(sample, pedestal)
    signal -= pedestal
    _remove_spikes(signal, noise)
    rows, columns, inside, residue = _window(signal, noise)

    image = np.where(inside, signal[rows, columns] - residue, 0.0).astype(np.float64)
    # An outline drawn in square cells is far too wide across a thin streak, and takes in noise.
    across, down = (_lit(image.sum(axis), noise * np.sqrt(inside.sum(axis))) for axis in (0, 1))
    image *= np.outer(down, across)
    counts = image.sum()
    width_m, height_m = np.broadcast_to(pixel_size_m, 2)
    all_x_m = origin_m[0] + width_m * np.arange(frame.shape[1])
    all_y_m = origin_m[1] + height_m * np.arange(frame.shape[0])
    x_m, y_m = all_x_m[columns], all_y_m[rows]
    image /= max(counts, noise)
    along_x, along_y = image.sum(axis=0), image.sum(axis=1)
    centre_x_m, centre_y_m = along_x @ x_m, along_y @ y_m
    variance_x, variance_y = along_x @ (x_m - centre_x_m) ** 2, along_y @ (y_m - centre_y_m) ** 2
    if not (counts > noise and variance_x > 0 and variance_y > 0):
        raise UnusableDataError("the beam is too faint to measure")
    covariance = (y_m - centre_y_m) @ image @ (x_m - centre_x_m)
    saturated = (frame[rows, columns] >= full_scale) & (background[rows, columns] < full_scale / 2)
    wide_rows, wide_columns = _widened(rows), _widened(columns)
    wide = (signal[wide_rows, wide_columns] - residue) / float(counts)
    return Spot(
        window=Patch(image, x_m, y_m),
        surroundings=Patch(wide, all_x_m[wide_columns], all_y_m[wide_rows]),
        centre_x_m=float(centre_x_m),
        centre_y_m=float(centre_y_m),
        sigma_x_m=math.sqrt(variance_x),
        sigma_y_m=math.sqrt(variance_y),
        correlation=float(covariance / math.sqrt(variance_x * variance_y)),
        noise=noise / counts,
        counts=float(counts),
        saturated_share=float(image[saturated].sum()),
        edge_height=max(
            _edge_height(along_x, columns, frame.shape[1]),
            _edge_height(along_y, rows, frame.shape[0]),
        ),
    )


def _noise(sample: Floats, pedestal: float) -> float:
    """From the darker half of the pixels, which the beam does not reach; hot pixels are capped."""
    depths = pedestal - sample[sample < pedestal]
    if not len(depths):
        return _ROUNDING_NOISE
    capped = np.minimum(depths, _OUTLIER_RMS * np.median(depths))
    darker_half = len(depths) + int(np.count_nonzero(sample == pedestal)) / 2
    return max(math.sqrt(float(capped @ capped) / darker_half), _ROUNDING_NOISE)


def _remove_spikes(signal: Floats, noise: float) -> None:
    rows, columns = np.nonzero(np.abs(signal) > _OUTLIER_RMS * noise)
    height, width = signal.shape
    # Reflected at the edges, so that a pixel is never its own neighbour.
    neighbours = np.array(
        [
            signal[np.abs(rows - 1), columns],
            signal[height - 1 - np.abs(height - 2 - rows), columns],
            signal[rows, np.abs(columns - 1)],
            signal[rows, width - 1 - np.abs(width - 2 - columns)],
        ]
    )
    values = signal[rows, columns]
    spikes = (values < 0) | (values > _SPIKE_RATIO * (neighbours.max(axis=0) - 3 * noise))
    signal[rows[spikes], columns[spikes]] = np.median(neighbours[:, spikes], axis=0)


def _halve(image: Floats) -> Floats:
    if image.shape[0] % 2 or image.shape[1] % 2:
        image = np.pad(image, [(0, size % 2) for size in image.shape])
    rows = image[0::2] + image[1::2]
    return rows[:, 0::2] + rows[:, 1::2]


def _floor(image: Floats, white_noise: float) -> tuple[float, float]:
    """The level and the rms of the dark cells."""
    stride = max(len(image) // 64, 1)
    lower, level = np.quantile(image[::stride, ::stride], [0.16, 0.5])
    return float(level), max(float(level - lower), white_noise)


def _window(signal: Floats, noise: float) -> tuple[slice, slice, Array, float]:
    """The beam's rows, columns and outline within them, and the mean level outside it."""
    pyramid = {_FINEST_BIN: _halve(signal)}
    while (size := max(pyramid)) < 2 * _COARSEST_BIN:
        pyramid[2 * size] = _halve(pyramid[size])
    # Real backgrounds are skewed and streaked, so each scale's level and noise are measured anew.
    floors = {size: _floor(image, size * noise) for size, image in pyramid.items()}
    contrast = {
        size: (float(pyramid[size].max()) - level) / rms for size, (level, rms) in floors.items()
    }
    best = max(contrast, key=contrast.__getitem__)
    if contrast[best] < _DETECTION_RMS:
        raise UnusableDataError("no beam stands out from the noise")

    size = max(best // 2, _FINEST_BIN)
    level, _ = floors[size]
    binned = pyramid[size] - level
    smoothed = ndimage.uniform_filter(binned, 3, mode="constant")
    bright = smoothed > _WINDOW_RMS * _floor(smoothed, size * noise / 3)[1]
    islands, _ = ndimage.label(bright)
    light = np.bincount(islands.ravel(), binned.ravel())
    light[0] = 0.0
    keep = light >= min(light.max(), max(_FAINTEST_ISLAND * light.max(), 30 * size * noise))
    keep[0] = False
    outline = ndimage.maximum_filter(keep[islands], 3)
    if not outline.any():
        raise UnusableDataError("no beam stands out from the noise")
    residue = float(pyramid[size][~outline].mean()) / size**2 if not outline.all() else 0.0

    (cells,) = ndimage.find_objects(outline.astype(np.uint8))
    rows, columns = (
        slice(span.start * size, min(span.stop * size, limit))
        for span, limit in zip(cells, signal.shape, strict=True)
    )
    inside = outline[cells].repeat(size, axis=0).repeat(size, axis=1)
    return rows, columns, inside[: rows.stop - rows.start, : columns.stop - columns.start], residue


def _lit(projection: Floats, noise: Floats) -> Array:
    """From the first to the last place where the projection shows light, with a margin."""
    width = max(int(np.count_nonzero(projection > projection.max() / 2)) // 2, 2)
    smoothed = ndimage.uniform_filter1d(projection, width, mode="constant")
    bright = np.flatnonzero(smoothed > _WINDOW_RMS * noise.max() / math.sqrt(width))
    places = np.arange(len(projection))
    return (
        (places >= bright[0] - width) & (places <= bright[-1] + width)
        if len(bright)
        else places >= 0
    )


def _widened(span: slice) -> slice:
    margin = (span.stop - span.start) // 3 + 8
    return slice(max(span.start - margin, 0), span.stop + margin)


def _edge_height(projection: Floats, span: slice, size: int) -> float:
    start = projection[:2].mean() if span.start == 0 else 0.0
    end = projection[-2:].mean() if span.stop == size else 0.0
    return float(max(start, end) / projection.max())
