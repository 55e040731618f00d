"""What a user may say about a scan file, where the file itself does not say it."""

from typing import Literal

from pydantic import Field

from phasescope.core.types import Model


class ReadHints(Model):
    """Everything is optional. A hint takes the place of what the file says."""

    columns: dict[str, str] = Field(
        default={},
        description="Which column or array holds what, by its name or its number from 1, such as "
        "sigma_x=Xrms. The roles are the machine's knobs (solenoid, gun_phase), sigma_x, sigma_y, "
        "error_x, error_y, charge, quadrupole, file, frames and background.",
    )
    units: dict[str, str] = Field(
        default={}, description="The unit of each column, such as sigma_x=mm or solenoid=A."
    )
    factors: dict[str, float] = Field(
        default={},
        description="The current-to-field factor of a magnet's column: T (T/m for a quadrupole) "
        "for each unit of the column, such as solenoid=0.00055.",
    )
    sheet: str | None = Field(
        default=None, description="The sheet of a workbook, where several hold a scan."
    )
    pixel_size_m: float | None = Field(
        default=None, gt=1e-8, lt=1e-2, description="The width of a pixel on the screen, in m."
    )
    pixel_height_m: float | None = Field(
        default=None, gt=1e-8, lt=1e-2, description="Its height in m, if pixels are not square."
    )
    bits: int | None = Field(
        default=None, ge=8, le=16, description="The camera's bit depth, if not the machine's."
    )
    quadrupole_length_m: float | None = Field(
        default=None, gt=0, le=10, description="Quadrupole scan: the effective length, in m."
    )
    drift_m: float | None = Field(
        default=None,
        gt=0,
        le=1000,
        description="Quadrupole scan: from the magnet's exit to the screen, in m.",
    )
    energy_eV: float | None = Field(
        default=None,
        ge=1e4,
        le=1e12,
        description="Quadrupole scan: the beam's kinetic energy, in eV.",
    )
    positive_focuses: Literal["x", "y"] | None = Field(
        default=None, description="Quadrupole scan: the plane that a positive gradient focuses."
    )
    resolution_m: float | None = Field(
        default=None,
        ge=0,
        lt=1e-2,
        description="Quadrupole scan: the screen's rms resolution in m, taken out of the sizes.",
    )
