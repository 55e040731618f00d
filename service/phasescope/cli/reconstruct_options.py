"""The arguments of `phasescope reconstruct`. Each of ReadHints' fields has an option here."""

from pathlib import Path
from typing import Annotated, Any

import typer

from phasescope.cli.quick_start import quick_start

_WRITING, _NAMING, _CAMERA, _QUADRUPOLE = (
    "Files out",
    "What the file does not say",
    "Frames",
    "Quadrupole scan",
)
Pairs = list[str] | None


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


def reconstruct(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table of sizes (CSV, TSV, xlsx); NPZ, HDF5, MAT or JSON; an archived scan; "
            "or a folder or zip of TIFF or PNG frames with a table of settings."
        ),
    ],
    machine: Annotated[
        str | None,
        typer.Option(
            help="A shipped machine (atf, ares), or a folder with a machine.toml. "
            "A quadrupole scan needs none."
        ),
    ] = None,
    first_look: Annotated[bool, typer.Option("--first-look", help="Skip the refinement.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the whole result as JSON.")] = False,
    at: Annotated[
        Pairs,
        typer.Option(metavar="KNOB=VALUE", help="Predict the beam along the line at this setting."),
    ] = None,
    deadline: Annotated[
        float, typer.Option(min=0, help="Seconds allowed for the refinement.")
    ] = 60,
    out: Annotated[
        list[Path] | None,
        _option(
            _WRITING,
            "Write particles (.pmd.h5, .astra), histograms (.h5, .npz), quantities (.csv, "
            ".json) or a figure (.png, .pdf). May be repeated.",
        ),
    ] = None,
    png: Annotated[Path | None, _option(_WRITING, "Write the figure as PNG.")] = None,
    z_m: Annotated[float, _option(_WRITING, "The particles' plane. The cathode is at 0.")] = 0.0,
    particles: Annotated[int | None, _option(_WRITING, "How many particles.")] = None,
    columns: Annotated[
        Pairs,
        _option(
            _NAMING,
            "A column or array, by name or number: sigma_x=Xrms.",
            "--column",
            metavar="ROLE=NAME",
        ),
    ] = None,
    units: Annotated[
        Pairs, _option(_NAMING, "Its unit: sigma_x=mm.", "--unit", metavar="ROLE=UNIT")
    ] = None,
    factors: Annotated[
        Pairs,
        _option(
            _NAMING,
            "T, or T/m, for each unit of a magnet's column: solenoid=0.00055.",
            "--factor",
            metavar="ROLE=NUMBER",
        ),
    ] = None,
    sheet: Annotated[str | None, _option(_NAMING, "The sheet, or the table in a folder.")] = None,
    decimal_mark: Annotated[
        str | None, _option(_NAMING, "How to read 1,234.", metavar="point|comma")
    ] = None,
    charge_C: Annotated[
        float | None, _option(_NAMING, "The charge of every row.", "--charge-c")
    ] = None,
    background_file: Annotated[str | None, _option(_CAMERA, "In a folder: the background.")] = None,
    pixel_size_m: Annotated[
        float | None, _option(_CAMERA, "A pixel's width on the screen.")
    ] = None,
    pixel_height_m: Annotated[float | None, _option(_CAMERA, "Its height, if another.")] = None,
    bits: Annotated[int | None, _option(_CAMERA, "The camera's bit depth.")] = None,
    transpose: Annotated[bool, _option(_CAMERA, "Rows run along x.", "--transpose")] = False,
    flip_x: Annotated[bool, _option(_CAMERA, "x falls as columns grow.", "--flip-x")] = False,
    flip_y: Annotated[bool, _option(_CAMERA, "y falls as rows grow.", "--flip-y")] = False,
    centre_x_m: Annotated[float | None, _option(_CAMERA, "The x of a frame's centre.")] = None,
    centre_y_m: Annotated[float | None, _option(_CAMERA, "The y of a frame's centre.")] = None,
    quadrupole_length_m: Annotated[
        float | None, _option(_QUADRUPOLE, "Its effective length.")
    ] = None,
    drift_m: Annotated[float | None, _option(_QUADRUPOLE, "From its exit to the screen.")] = None,
    energy_eV: Annotated[
        float | None, _option(_QUADRUPOLE, "The kinetic energy.", "--energy-ev")
    ] = None,
    positive_focuses: Annotated[
        str | None,
        _option(_QUADRUPOLE, "The plane that a positive gradient focuses.", metavar="x|y"),
    ] = None,
    resolution_m: Annotated[
        float | None, _option(_QUADRUPOLE, "The screen's rms resolution.")
    ] = None,
) -> None:
    """Reconstruct a scan file, with no server."""
    options = dict(locals())
    from phasescope.cli import REFUSED

    with quick_start():
        from phasescope.cli.reconstruct import Outputs, run_reconstruct

        outputs = Outputs.named(out or [], png, z_m, particles)
        if not run_reconstruct(
            file, machine, options, first_look, json, at or [], deadline, outputs
        ):
            raise typer.Exit(REFUSED)
