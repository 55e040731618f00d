"""`phasescope reconstruct`."""

from pathlib import Path

from rich.console import Console

from phasescope.cli.report import print_envelope, print_result
from phasescope.core.errors import ScanFileError, ScanRefusedError
from phasescope.core.machine_loading import load_machine
from phasescope.inference.reconstruction import Reconstructor
from phasescope.inference.source import predict_envelope, read_setting
from phasescope.storage.scan_files import read_scan


def run_reconstruct(
    path: Path,
    machine_name: str,
    first_look: bool,
    as_json: bool,
    png: Path | None,
    at: list[str],
    deadline_s: float,
) -> bool:
    """Whether the scan gave numbers."""
    machine = load_machine(machine_name)
    if png is not None and machine.spec.histograms is None:
        raise ScanFileError(
            f"{machine.name} takes solenoid scans, which have no histograms to draw."
        )
    setting = read_setting((each.partition("=")[::2] for each in at), machine.spec)
    if setting and first_look:
        raise ScanRefusedError("--at needs the refined beam, so leave out --first-look.")
    with path.open("rb") as file:
        scan = read_scan(file, machine)
    reconstructor = Reconstructor(machine, deadline_s=deadline_s)
    with Console(stderr=True).status("Reconstructing; the first run also compiles the tracker"):
        result = reconstructor.first_look(scan) if first_look else reconstructor.refined(scan)
    if setting and result.source:
        envelope = predict_envelope(result.source, machine, setting)
        result = result.model_copy(update={"envelope": envelope})
    if as_json:
        print(result.model_dump_json())
    else:
        print_result(result, Console())
        if setting and result.envelope:
            print_envelope(result.envelope, Console())
    if png is not None and result.histograms:
        from phasescope.plots.figures import figure_bytes

        png.write_bytes(figure_bytes(result))
    return result.verdict != "refused"
