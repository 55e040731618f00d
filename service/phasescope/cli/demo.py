"""`phasescope demo`."""

import shlex
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from phasescope.cli.report import print_result
from phasescope.cli.serve import read_settings
from phasescope.core.errors import ScanAbortedError
from phasescope.core.machine_loading import load_machine
from phasescope.core.stopping import stop_on_signals
from phasescope.demo.stack import Stack


def run_demo(machine_name: str, port: int, data_dir: Path, scan: bool) -> None:
    machine = load_machine(machine_name)
    changes = {"machine": str(machine.folder), "port": port, "data_dir": data_dir}
    settings = read_settings().model_copy(update=changes)
    console = Console(soft_wrap=True, markup=False, highlight=False)
    console.print(f"Starting a simulated {machine.name}. The first start compiles the tracker.")
    from phasescope.inference.reconstruction import Reconstructor

    # Here, so that three processes do not each compile it at the same time.
    Reconstructor(machine).warm_up()
    with suppress(ScanAbortedError), Stack(settings, stop_on_signals()) as stack:
        console.print(f"Ready at {stack.url}")
        if scan:
            _scan(stack, console)
        token, epics = (shlex.quote(str(data_dir / name)) for name in ("token", "epics.env"))
        console.print(
            "\nStill serving; Ctrl-C stops it. Start a scan with either of:\n"
            f'  curl -X POST -H "Authorization: Bearer $(cat {token})" {stack.url}/api/v1/scans\n'
            f"  source {epics} && caput {settings.pv_prefix}Start 1"
        )
        stack.wait_until(lambda: False)


def _scan(stack: Stack, console: Console) -> None:
    reply = stack.http.post("/api/v1/scans", json={})
    if not reply.is_success:
        console.print(reply.json()["detail"])
        return
    scan_id = reply.json()["id"]
    with Progress(console=console, transient=True) as progress:
        task = progress.add_task("queued")

        def finished() -> bool:
            status = stack.status(scan_id)
            progress.update(
                task,
                description=status.state,
                completed=status.points_done,
                total=status.points_total,
            )
            return status.state.final

        stack.wait_until(finished)
    status = stack.status(scan_id)
    console.print(f"Scan {scan_id} is {status.state}. {status.error or ''}")
    if "analysis" in (seconds := status.durations_s):
        console.print(
            "Taken in {acquisition:.1f} s. After the last frame, the first look came in "
            "{first_look:.2f} s and the final result in {analysis:.1f} s.".format(**seconds)
        )
    if status.result:
        print_result(status.result, console)
        if status.result.histograms:
            console.print(f"The 15 histograms: {stack.url}/api/v1/scans/{scan_id}/histograms.png")
