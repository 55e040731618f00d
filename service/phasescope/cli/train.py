"""`phasescope train`."""

from importlib.util import find_spec
from pathlib import Path

from rich.progress import Progress, TimeElapsedColumn

from phasescope.core.errors import BundleError
from phasescope.core.machine_loading import load_machine
from phasescope.core.manifest import BundleFiles
from phasescope.training.recipes import find_recipe


def check_train_extra() -> None:
    if not all(map(find_spec, ("torch", "onnx", "onnxscript", "distributed"))):
        raise BundleError(
            "Training needs the `train` extra: run `pip install '.[train]'` in a clone."
        )


def progress_bars() -> Progress:
    return Progress(*Progress.get_default_columns(), TimeElapsedColumn())


def run_train(
    machine_name: str,
    recipe_name: str,
    work_dir: Path,
    beams: int | None,
    simulator: str,
    scheduler: str | None,
) -> None:
    machine = load_machine(machine_name)
    recipe = find_recipe(machine.spec.method, recipe_name)
    recipe = recipe.model_copy(update={"beams": beams or recipe.beams})
    check_train_extra()
    from phasescope.training.build import build
    from phasescope.training.simulation import Supply

    with progress_bars() as progress:
        build(machine, recipe_name, recipe, work_dir, progress, Supply(simulator, scheduler))
    print(BundleFiles.of(machine, recipe_name).card.read_text(encoding="utf-8"))
