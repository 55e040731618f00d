"""The command line. Each command imports its own code when it runs, so that `--help` is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from phasescope.cli.reconstruct_options import reconstruct
from phasescope.core.errors import PhasescopeError

REFUSED = 3
"""The exit status when a scan was read but gives no numbers."""

app = typer.Typer(
    help="Phase space and emittance of an electron photoinjector, from a scan of its knobs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_MACHINE_HELP = "A shipped machine (atf, ares), or a folder with a machine.toml."


class Process(StrEnum):
    SERVER = "server"
    WORKER = "worker"
    WATCHER = "watcher"
    IOC = "ioc"
    VIRTUAL = "virtual"


@app.command()
def demo(
    machine: Annotated[str, typer.Option(help=_MACHINE_HELP)] = "atf",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Of the REST server.")] = 8000,
    data_dir: Annotated[Path, typer.Option(help="For the archive and logs.")] = Path(
        "phasescope-data"
    ),
    scan: Annotated[bool, typer.Option(help="Take one scan at the start.")] = True,
) -> None:
    """Start a virtual accelerator and the whole service on loopback, scan, and keep serving."""
    from phasescope.cli.demo import run_demo

    run_demo(machine, port, data_dir, scan)


app.command()(reconstruct)


@app.command()
def train(
    machine: Annotated[str, typer.Argument(help=_MACHINE_HELP)],
    recipe: Annotated[
        str, typer.Option(help="shipped, paper or, for a solenoid scan, paper-ideal.")
    ] = "shipped",
    work_dir: Annotated[Path, typer.Option(help="For simulated data and checkpoints.")] = Path(
        "build/training"
    ),
) -> None:
    """Rebuild a machine's bundle from its seed. Run it again to resume."""
    from phasescope.cli.train import run_train

    run_train(machine, recipe, work_dir)


@app.command()
def serve(process: Process) -> None:
    """Run one process of the service, set up by the PHASESCOPE_* environment variables."""
    from phasescope.cli.serve import run_process

    run_process(process)


def main() -> None:
    try:
        app()
    except (PhasescopeError, OSError) as error:
        print(f"phasescope: {error}", file=sys.stderr)
        sys.exit(1)
