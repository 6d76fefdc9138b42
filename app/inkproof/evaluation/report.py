"""Writes an evaluation as one self-contained HTML page. Needs the `report` extra."""

import base64
import io
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtri

from inkproof.evaluation.metrics import FAILURE_SCORE, compute_error_curve
from inkproof.evaluation.protocols import PROBE_KINDS, Trial, TrialPlan
from inkproof.evaluation.summary import (
    PredictorName,
    Summary,
    average_predictor,
    compute_per_trial_eer,
    group_by_writer,
    pool_scores,
    select_with_forgeries,
)

_DET_TICKS = np.array([0.5, 1, 2, 5, 10, 20, 40, 60])
_MOVING_AVERAGE_WRITERS = 9


def write_report(path: Path, plan: TrialPlan, results: dict[str, list[Trial]], summaries: dict[str, Summary]) -> None:
    """Write the report. `results` and `summaries` are keyed by system name."""
    figures = {f"Scores of {name}": _plot_scores(trials) for name, trials in results.items()}
    results = {name: selected for name, trials in results.items() if (selected := select_with_forgeries(trials))}
    if results:
        figures = {"DET curves, skilled forgeries": _plot_det_curves(results)} | figures
    if stability_trials := next((trials for trials in results.values() if any(t.stability for t in trials)), None):
        for name, trials in results.items():
            figures[f"Error and stability by writer: {name}"] = _plot_stability(trials, stability_trials)
    environment = Environment(loader=PackageLoader("inkproof.evaluation", "."), autoescape=True)
    page = environment.get_template("report.html").render(
        plan=plan,
        summaries=summaries,
        columns=dict.fromkeys(column for summary in summaries.values() for column in summary.rows["mean"]),
        limitations=dict.fromkeys(note for summary in summaries.values() for note in summary.limitations),
        figures={title: _encode_figure(figure) for title, figure in figures.items()},
    )
    path.write_text(page, encoding="utf-8")


def _encode_figure(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", bbox_inches="tight")
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _plot_det_curves(results: dict[str, list[Trial]]) -> Figure:
    axes = (figure := Figure((6, 5))).subplots()
    for name, trials in results.items():
        _, frr, far = compute_error_curve(pool_scores(trials, "genuine"), pool_scores(trials, "skilled"))
        axes.plot(ndtri(far.clip(1e-4, 0.999)), ndtri(frr.clip(1e-4, 0.999)), label=name)
    ticks, labels = ndtri(_DET_TICKS / 100), [f"{tick:g}" for tick in _DET_TICKS]
    axes.set(
        xticks=ticks, yticks=ticks, xticklabels=labels, yticklabels=labels, xlim=ticks[[0, -1]], ylim=ticks[[0, -1]]
    )
    axes.set(xlabel="FAR, %", ylabel="FRR, %")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _plot_scores(trials: list[Trial]) -> Figure:
    axes = (figure := Figure((6, 3))).subplots()
    for kind in PROBE_KINDS:
        scores = pool_scores(trials, kind)
        if (scores != FAILURE_SCORE).any():
            axes.hist(scores[scores != FAILURE_SCORE], 60, density=True, alpha=0.55, label=kind)
    axes.set(xlabel="score", yticks=[])
    axes.legend()
    return figure


def _plot_stability(trials: list[Trial], stability_trials: list[Trial]) -> Figure:
    """Plot the writers by ascending EER, with a moving average of their stability, as the stability paper does."""
    eers = {writer: 100 * compute_per_trial_eer(group) for writer, group in group_by_writer(trials).items()}
    writers, stability_by_writer = sorted(eers, key=eers.__getitem__), group_by_writer(stability_trials)
    figure = Figure((6, 4.5))
    names: tuple[PredictorName, ...] = ("entropy", "energy")
    for axes, name in zip(figure.subplots(2, sharex=True), names, strict=True):
        axes.plot([eers[writer] for writer in writers], color="C0")
        axes.set_ylabel("EER, %", color="C0")
        values = [average_predictor(stability_by_writer[writer], name) for writer in writers]
        right_axes = axes.twinx()
        right_axes.plot(uniform_filter1d(values, _MOVING_AVERAGE_WRITERS), "C1")
        right_axes.set_ylabel(name, color="C1")
    axes.set_xlabel("writers, by ascending EER")
    return figure
