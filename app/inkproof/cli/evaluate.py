"""`inkproof evaluate`, which measures systems on a dataset."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.model import Bundle, Jobs, OptionalDatasetDirectories, Store, read_writers, report_input_errors

if TYPE_CHECKING:
    from inkproof.evaluation.summary import Summary

commands = typer.Typer()


class SystemName(StrEnum):
    INKPROOF = "inkproof"
    NO_SVM = "inkproof-no-svm"
    NO_MATCHING = "inkproof-no-matching"
    PAPER_DISPLACEMENT = "paper-displacement"
    PAPER_CNN = "paper-cnn"
    GEOMETRIC_HMM = "geometric-hmm"
    LBP_SVM = "lbp-svm"
    TEXTURE_LSSVM = "lbp-ldp-lssvm"


@commands.command()
def evaluate(
    corpora: OptionalDatasetDirectories = None,
    store: Store = False,
    system: Annotated[list[SystemName] | None, typer.Option(help="Repeat for several. [default: inkproof]")] = None,
    references: Annotated[
        int | None, typer.Option(min=1, max=30, help="[default: 5, or fewer if the writers have few signatures]")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, help="Random draws of references for each writer.")] = 10,
    first: Annotated[bool, typer.Option("--first", help="Enroll each writer's first signatures instead.")] = False,
    model: Bundle = None,
    paper_models: Annotated[Path, typer.Option(help="The directory that train-paper wrote.")] = Path("paper-models"),
    background: Annotated[
        Path | None, typer.Option(exists=True, help="Dataset of the baselines' negatives. [default: synthetic writers]")
    ] = None,
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="Write an HTML page with curves.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    jobs: Jobs = 0,
) -> None:
    """Measure error rates on a dataset, in percent."""
    from inkproof.evaluation.protocols import TrialPlan, get_default_reference_count, run_trials
    from inkproof.evaluation.summary import summarize_trials
    from inkproof.evaluation.systems import SystemConfig

    with report_input_errors("report"):
        if report:
            from inkproof.evaluation.report import write_report
        writers = read_writers(corpora, store)
        plan = TrialPlan(references or get_default_reference_count(writers), trials, first)
        typer.echo(f"Each writer is enrolled with {plan.reference_count} references.", err=True)
        configs = [
            SystemConfig(name.value, model, paper_models, background) for name in system or [SystemName.INKPROOF]
        ]
        results = {config.name: run_trials(config, writers, plan, jobs) for config in configs}
        summaries = {name: summarize_trials(system_trials) for name, system_trials in results.items()}
        if as_json:
            typer.echo(json.dumps({name: asdict(summary) for name, summary in summaries.items()}, indent=1))
        else:
            for name, summary in summaries.items():
                _print_summary(name, summary)
        for note in summaries[configs[0].name].limitations:
            typer.echo(note, err=as_json)
        if report:
            write_report(report, plan, results, summaries)


def _print_summary(system_name: str, summary: Summary) -> None:
    typer.echo(system_name)
    for label, row in (summary.rows | ({"forecast": summary.forecast} if summary.forecast else {})).items():
        typer.echo(f"  {label:12}" + "".join(f"  {column} {value:5.2f}" for column, value in row.items()))
