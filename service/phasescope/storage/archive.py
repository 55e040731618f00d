"""The lasting record: for each scan, its data as HDF5 and its final status as JSON."""

import re
from pathlib import Path

from phasescope.core.files import atomically
from phasescope.core.machine import Machine
from phasescope.core.scan import Scan
from phasescope.core.status import SCAN_ID_PATTERN, ScanStatus
from phasescope.storage.scan_data import load_scan, save_scan


class Archive:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "scans"

    def data_path(self, scan_id: str) -> Path:
        return self.folder / f"{scan_id}.h5"

    def save_data(self, status: ScanStatus, scan: Scan, machine: Machine) -> None:
        attributes = {
            "id": status.id,
            "source": status.source,
            "created_at": status.created_at.isoformat(),
        }
        save_scan(self.data_path(status.id), scan, machine, attributes)

    def load_data(self, scan_id: str) -> Scan:
        return load_scan(self.data_path(scan_id))

    def save_status(self, status: ScanStatus) -> None:
        with atomically(self.folder / f"{status.id}.json") as partial:
            partial.write_text(status.model_dump_json(), encoding="utf-8")

    def load_status(self, scan_id: str) -> ScanStatus | None:
        path = self.folder / f"{scan_id}.json"
        if not (re.fullmatch(SCAN_ID_PATTERN, scan_id) and path.is_file()):
            return None
        return ScanStatus.model_validate_json(path.read_bytes())
