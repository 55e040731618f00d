"""Opens any scan file, telling its format by its first bytes."""

from pathlib import Path
from typing import IO

from phasescope.core.errors import ScanFileError
from phasescope.core.hints import ReadHints
from phasescope.core.machine import Machine
from phasescope.core.scan import Scan
from phasescope.storage.frame_files import read_npz
from phasescope.storage.scan_data import read_hdf5
from phasescope.storage.size_tables import read_table

MOST_FILE_BYTES = 2**31
"""Of a scan file, and of what it unpacks to."""


def read_scan(file: IO[bytes] | Path, machine: Machine, hints: ReadHints | None = None) -> Scan:
    """`file` is a seekable binary file, or the path of a file or of a folder of frames."""
    if isinstance(file, Path):
        with file.open("rb") as opened:
            return read_scan(opened, machine, hints)
    start = file.read(4)
    file.seek(0)
    if not start:
        raise ScanFileError("The file is empty.")
    if start == b"PK\x03\x04":
        return read_npz(file)
    if start == b"\x89HDF":
        return read_hdf5(file)
    return read_table(file, list(machine.spec.knobs))
