"""An archived scan's data: one HDF5 file with its arrays, its machine and text attributes."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO

import h5py

from phasescope.core.errors import ScanFileError
from phasescope.core.files import atomically
from phasescope.core.machine import Machine
from phasescope.core.scan import FrameScan, Scan, SizeScan
from phasescope.core.types import Array
from phasescope.storage import frame_files
from phasescope.storage.size_tables import CHARGE, SIZES

FORMAT_VERSION = 1


def save_scan(path: Path, scan: Scan, machine: Machine, attributes: Mapping[str, str]) -> None:
    """Written whole or not at all. An attribute may be text of any length, such as JSON."""
    with atomically(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(
            attributes, phasescope_format_version=FORMAT_VERSION, machine_hash=machine.physics_hash
        )
        for name, values in _to_arrays(scan).items():
            file[f"scan/{name}"] = values
        file["machine/description"] = machine.spec.model_dump_json()
        for number, (name, table) in enumerate(machine.maps.items()):
            file.create_dataset(f"machine/map{number}", data=table).attrs["name"] = name


def load_scan(path: Path) -> Scan:
    with path.open("rb") as file:
        return read_hdf5(file)


def load_attributes(path: Path) -> dict[str, str]:
    """Without reading any frames."""
    with h5py.File(path, "r") as file:
        return {name: str(value) for name, value in file.attrs.items()}


def _to_arrays(scan: Scan) -> dict[str, Array]:
    if isinstance(scan, FrameScan):
        return frame_files.to_arrays(scan)
    assert isinstance(scan, SizeScan)
    charge = {} if scan.charge_C is None else {CHARGE: scan.charge_C}
    return {**scan.knobs, **charge, SIZES[0]: scan.sigma_x_m, SIZES[1]: scan.sigma_y_m}


def read_hdf5(source: IO[bytes]) -> Scan:
    try:
        with h5py.File(source, "r") as file:
            version = file.attrs.get("phasescope_format_version")
            if str(version) != str(FORMAT_VERSION):
                raise ScanFileError(
                    "The HDF5 file is not from phasescope's archive."
                    if version is None
                    else f"The file has archive format {version}. Upgrade phasescope to read it."
                )
            group = _member(file, "scan")
            datasets = {name: _member(group, name) for name in group}
            frame_files.check_size(sum(dataset.nbytes for dataset in datasets.values()))
            if any(dataset.external or dataset.is_virtual for dataset in datasets.values()):
                raise ScanFileError("The HDF5 file keeps its data in other files.")
            arrays = {name: dataset[...] for name, dataset in datasets.items()}
        if "frames" in arrays:
            return frame_files.from_arrays(arrays)
        columns = {
            name: each.astype(float).reshape(len(arrays[SIZES[0]])) for name, each in arrays.items()
        }
        sizes = [columns.pop(name) for name in SIZES]
        charge_C = columns.pop(CHARGE, None)
        return SizeScan(columns, charge_C, *sizes)
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise ScanFileError(f"The HDF5 file is truncated or damaged: {error}") from error


def _member(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset:
    """Never through a link, by which an upload could read the server's other files."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ScanFileError(f"The HDF5 file has no {name!r} of its own.")
    return group[name]
