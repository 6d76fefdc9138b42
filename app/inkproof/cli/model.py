"""Commands that train, calibrate and convert model bundles."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from inkproof.evaluation.datasets import DatasetWriter

commands = typer.Typer()

_MAX_STORED_USERS = 2000  # their images are held in memory, and more would hardly change a rate

_DATASETS_ARGUMENT = typer.Argument(
    exists=True, file_okay=False, help="Directories of WRITER/genuine and WRITER/forged."
)
DatasetDirectories = Annotated[list[Path], _DATASETS_ARGUMENT]
OutputDirectory = Annotated[Path, typer.Option(file_okay=False, help="Directory to write.")]
Bundle = Annotated[
    Path | None,
    typer.Option(envvar="INKPROOF_MODEL", exists=True, file_okay=False, help="Bundle. [default: the shipped one]"),
]
Jobs = Annotated[int, typer.Option(min=0, help="Processes; 0 for one on each core.")]

OptionalDatasetDirectories = Annotated[list[Path] | None, _DATASETS_ARGUMENT]
Store = Annotated[bool, typer.Option("--store", help="Use this installation's samples and reviewed signatures.")]


@contextmanager
def report_input_errors(extra: str | None = None) -> Iterator[None]:
    """Exit with one line instead of a traceback if the input is invalid or the optional `extra` is missing."""
    from inkproof.evaluation.datasets import InvalidDatasetError
    from inkproof.inference.bundle import InvalidBundleError

    try:
        yield
    except (InvalidDatasetError, InvalidBundleError, OSError) as error:
        raise SystemExit(f"Error: {error}") from error
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise SystemExit(f'Error: {error.name} is missing. In a checkout, run: pip install ".[{extra}]"') from error


def read_writers(datasets: list[Path] | None, store: bool) -> list[DatasetWriter]:
    from inkproof.evaluation.datasets import DatasetWriter, InvalidDatasetError, StoredImage, read_dataset

    if not (datasets or store):
        raise typer.BadParameter("Name a directory of signatures, or add --store.")
    writers = read_dataset(*datasets or [])
    if store:
        from inkproof.cli.local import open_local_storage
        from inkproof.services.labeled_data import iter_labeled_users

        with open_local_storage() as storage:
            for user in islice(iter_labeled_users(storage), _MAX_STORED_USERS):
                genuine, forged = (tuple(map(StoredImage, images)) for images in (user.genuine, user.forged))
                writers.append(DatasetWriter("store", user.id, genuine, forged))
    if not writers:
        raise InvalidDatasetError("The store has no users yet.")
    return writers


def _check_output_directory(out: Path) -> None:
    if (out / "manifest.json").exists():
        raise typer.BadParameter(f"{out} already holds a bundle. Name a new directory.", param_hint="--out")


@commands.command()
def synth(
    out: Annotated[Path, typer.Argument(file_okay=False, help="Directory to write the dataset into.")],
    writers: Annotated[int, typer.Option(min=1)] = 100,
    genuine: Annotated[int, typer.Option(min=1, help="Signatures of each writer.")] = 12,
    forged: Annotated[int, typer.Option(min=0, help="Forgeries of each writer.")] = 8,
    first: Annotated[int, typer.Option(min=0, help="The first writer's number, which is also its seed.")] = 1000,
    trajectories: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Draw these recorded pen paths (.csv.gz) instead.")
    ] = None,
    cash_letter: Annotated[
        bool, typer.Option("--cash-letter", help="Write an example image cash letter, with its signers, instead.")
    ] = False,
    jobs: Jobs = 0,
) -> None:
    """Write a dataset of synthetic writers and their forgers."""
    from inkproof.synthetic.cash_letters import write_example
    from inkproof.synthetic.datasets import write_recorded_dataset, write_synthetic_dataset

    with report_input_errors():
        if cash_letter:
            write_example(out)
            return
        if trajectories is None:
            write_synthetic_dataset(out, range(first, first + writers), genuine, forged, jobs)
            return
        try:
            write_recorded_dataset(out, trajectories, jobs)
        except (KeyError, TypeError, ValueError) as error:
            columns = "writer, sample, genuine, x, y and pen_down"
            raise SystemExit(f"Error: {trajectories} needs numbers in the columns {columns}: {error}") from error


@commands.command()
def train(
    datasets: DatasetDirectories,
    out: OutputDirectory = Path("bundle"),
    pages: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True, file_okay=False, help="Directory of documents with a labels.json. Repeat for several."
        ),
    ] = None,
    fonts: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Directory of further fonts for generated pages.")
    ] = None,
    base_bundle: Annotated[
        Path | None, typer.Option("--from", exists=True, file_okay=False, help="Fine-tune this bundle.")
    ] = None,
    distillation_steps: Annotated[int | None, typer.Option(min=0, help="[default: 18000, or 0 with --from]")] = None,
    forgery_steps: Annotated[
        int | None, typer.Option(min=0, help="On synthetic writers and forgers. [default: 8000, or 0 with --from]")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=0, help="On the dataset's signatures. [default: 0, or 600 with --from]")
    ] = None,
    cleaner_steps: Annotated[
        int | None, typer.Option(min=0, help="[default: 27000; with --from, 2000 if there are --pages]")
    ] = None,
    detector_steps: Annotated[
        int | None, typer.Option(min=0, help="[default: 15000; with --from, 1000 if there are --pages]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    displacement: Annotated[bool, typer.Option(help="Fuse the displacement features in.")] = True,
    work: Annotated[Path, typer.Option(file_okay=False, help="Checkpoints and distillation samples.")] = Path(
        "training"
    ),
    jobs: Jobs = 0,
) -> None:
    """Train and calibrate a bundle. Run it again to resume."""
    _check_output_directory(out)
    with report_input_errors("train"):
        from inkproof.evaluation.datasets import read_dataset, read_labeled_pages
        from inkproof.training.pipeline import StepCounts, TrainingConfig, train_bundle

        defaults = StepCounts.get_defaults(is_fine_tuning=base_bundle is not None, has_pages=bool(pages))
        requested = {
            "distillation": distillation_steps,
            "forgeries": forgery_steps,
            "signatures": steps,
            "segmenter": cleaner_steps,
            "detector": detector_steps,
        }
        step_counts = replace(defaults, **{stage: count for stage, count in requested.items() if count is not None})
        font_paths = tuple(sorted(fonts.rglob("*.[ot]tf"))) if fonts else ()
        config = TrainingConfig(step_counts, seed, base_bundle, displacement, font_paths)
        notes = train_bundle(read_dataset(*datasets), read_labeled_pages(*pages or []), config, out, work, jobs)
    _print_notes(out, notes)


@commands.command()
def calibrate(
    datasets: OptionalDatasetDirectories = None,
    store: Store = False,
    out: OutputDirectory = Path("bundle"),
    model: Bundle = None,
    jobs: Jobs = 0,
) -> None:
    """Make a bundle whose scores and thresholds fit your own signatures."""
    from inkproof.evaluation.calibration import calibrate_bundle, select_calibration_writers
    from inkproof.evaluation.conversion import copy_networks
    from inkproof.inference.bundle import TrainingRecord, validate_bundle
    from inkproof.inference.calibration import Calibration
    from inkproof.resources import get_resource_directory

    _check_output_directory(out)
    source = model or get_resource_directory("models")
    with report_input_errors():
        validate_bundle(source)
        writers = select_calibration_writers(read_writers(datasets, store), TrainingRecord.read(source))
        copy_networks(source, out)
        notes = calibrate_bundle(out, writers, Calibration.read(source), jobs)
    _print_notes(out, notes)


@commands.command()
def convert_model(
    old: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A bundle of format 2 or 3.")],
    out: OutputDirectory = Path("bundle"),
) -> None:
    """Convert your own bundle of an earlier release."""
    from inkproof.evaluation.conversion import convert_bundle

    _check_output_directory(out)
    with report_input_errors():
        _print_notes(out, convert_bundle(old, out))


@commands.command()
def train_paper(
    datasets: DatasetDirectories,
    out: OutputDirectory = Path("paper-models"),
    dense: Annotated[tuple[int, int], typer.Option(help="Widths of the two dense layers.")] = (2048, 1024),
    epochs: Annotated[int, typer.Option(min=1)] = 40,
    jobs: Jobs = 0,
) -> None:
    """Train the displacement paper's networks, for `evaluate`."""
    with report_input_errors("train"):
        from inkproof.evaluation.datasets import read_dataset
        from inkproof.training.paper import train_paper_networks

        train_paper_networks(read_dataset(*datasets), out, dense, epochs, jobs)


def _print_notes(bundle: Path, notes: list[str]) -> None:
    typer.echo("\n".join([*notes, f"Serve it with INKPROOF_MODEL={bundle}"]))
