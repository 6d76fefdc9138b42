"""Renders the monitoring report as one HTML file with inline SVG plots. ElementTree escapes all text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from xml.etree.ElementTree import Element, SubElement, tostring

from inkproof.answers import MonitoringGroup, MonitoringReport, Proportion

type _Value = Proportion | float | None

_ALL_CHANNELS = "all channels"
_COLORS = ("#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#8a6d00")  # distinct under color blindness
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 470, 10, 190  # of the plot area, in a view box of 480 x 215
_MAX_X_LABELS = 7
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0; break-inside: avoid } figcaption { font-weight: 600 } svg text { font-size: 12px; fill: #555 }
.legend span { margin-right: 1.2rem; white-space: nowrap } .table { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; width: 100% } td { white-space: pre }
th, td { padding: .3rem .5rem; border-bottom: 1px solid #ddd; text-align: right; vertical-align: top }
"""


@dataclass(frozen=True)
class _Metric:
    title: str
    get_value: Callable[[MonitoringGroup], _Value]


def _to_hours(seconds: float | None) -> float | None:
    return None if seconds is None else seconds / 3600


_METRICS = (
    _Metric("Documents", lambda group: group.document_count),
    _Metric("Documents with no score", lambda group: group.exception_count),
    _Metric("Mean score", lambda group: group.mean_score),
    _Metric("Accepted automatically", lambda group: group.auto_accepted),
    _Metric("Acceptances overturned", lambda group: group.overturned_accepts),
    _Metric("Rejections overturned", lambda group: group.overturned_rejects),
    _Metric("False acceptances in the random sample", lambda group: group.sampled_false_accepts),
    _Metric("Mean hours to a verdict", lambda group: _to_hours(group.mean_review_seconds)),
    _Metric("Reviews still waiting", lambda group: group.waiting_count),
    _Metric("Oldest waiting, in hours", lambda group: _to_hours(group.oldest_waiting_seconds)),
)


def render_monitoring_page(report: MonitoringReport) -> str:
    html = Element("html", lang="en")
    head, body = SubElement(html, "head"), SubElement(html, "body")
    _add_element(head, "meta", charset="utf-8")
    _add_element(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add_element(head, "title", "Inkproof monitoring")
    _add_element(head, "style", _STYLE)
    _add_element(body, "h1", "Inkproof monitoring")
    oldest_hours = _to_hours(report.queue.oldest_age_seconds)
    _add_element(
        body,
        "p",
        f"From {report.since} to {report.created_at:%Y-%m-%d %H:%M} UTC. Reviews waiting: {report.queue.depth:,}"
        + ("." if oldest_hours is None else f"; the oldest for {oldest_hours:.1f} hours."),
    )
    _add_element(
        body,
        "p",
        "Bars and brackets are 95% intervals. Overturn rates cover only what was sent to review, which is mostly the "
        "borderline cases. Only the random sample estimates the errors among automatic acceptances"
        + (
            "."
            if report.total.sampled_false_accepts.total
            else ", and none is decided: see INKPROOF_REVIEW_SAMPLE_RATE."
        ),
    )
    _add_table(body, "By channel", [report.total, *report.by_channel])
    _add_plots(body, report)
    _add_table(body, "By week", report.by_week)
    _add_table(body, "By week and channel", report.by_week_and_channel)
    return "<!doctype html>\n" + tostring(html, encoding="unicode", method="html")


def _add_element(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    """Append a child. Underscores in attribute names become hyphens, and a trailing one is dropped."""
    names_and_values = ((name.rstrip("_").replace("_", "-"), value) for name, value in attributes.items())
    child = SubElement(
        parent, tag, {name: f"{v:.1f}" if isinstance(v, float) else str(v) for name, v in names_and_values}
    )
    child.text = text
    return child


def _format_value(value: _Value) -> str:
    if not isinstance(value, Proportion):
        return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
    if value.interval is None:
        return "n/a"
    return f"{value.rate:.1%} of {value.total:,}\n[{value.interval[0]:.1%}, {value.interval[1]:.1%}]"


def _add_table(body: Element, title: str, groups: Sequence[MonitoringGroup]) -> None:
    _add_element(body, "h2", title)
    table = _add_element(_add_element(body, "div", class_="table", tabindex=0), "table")
    header = _add_element(table, "tr")
    for heading in ("Group", *(metric.title for metric in _METRICS)):
        _add_element(header, "th", heading, scope="col")
    for group in groups:
        row = _add_element(table, "tr")
        label = " ".join(str(part) for part in (group.week, group.channel) if part) or _ALL_CHANNELS
        _add_element(row, "th", label, scope="row")
        for metric in _METRICS:
            _add_element(row, "td", _format_value(metric.get_value(group)))


def _add_plots(body: Element, report: MonitoringReport) -> None:
    _add_element(body, "h2", "Plots")
    channels = [None, *(group.channel for group in report.by_channel)]
    legend = _add_element(body, "p", class_="legend")
    for channel, color in zip(channels, cycle(_COLORS)):
        _add_element(legend, "span", f"● {channel or _ALL_CHANNELS}", style=f"color: {color}")
    plots = _add_element(body, "div", class_="plots")
    groups = {(group.week, group.channel): group for group in (*report.by_week, *report.by_week_and_channel)}
    weeks = [group.week for group in report.by_week]
    for metric in _METRICS:
        series = [
            [metric.get_value(groups[week, channel]) if (week, channel) in groups else None for week in weeks]
            for channel in channels
        ]
        _add_line_plot(plots, f"{metric.title}, by week", [f"{week:%m-%d}" for week in weeks], series)
    edges = report.score_bin_edges
    bin_labels = [f"< {edges[0]:g}", *(f"{(low + high) / 2:g}" for low, high in pairwise(edges)), f"≥ {edges[-1]:g}"]
    histograms = [
        [Proportion(count=count, total=group.signature_count, rate=count / group.signature_count, interval=None)
         if group.signature_count else None for count in group.score_histogram]
        for group in (report.total, *report.by_channel)
    ]  # fmt: skip
    _add_line_plot(plots, "Score distribution, by channel", bin_labels, histograms)
    _add_heat_map(plots, report.by_week, bin_labels)


def _add_figure(parent: Element, title: str, x_labels: Sequence[str]) -> tuple[Element, list[float]]:
    """Append a figure with its x axis. Return the SVG element and the x coordinate of each label."""
    figure = _add_element(parent, "figure")
    _add_element(figure, "figcaption", title)
    svg = _add_element(figure, "svg", viewBox="0 0 480 215", role="img", aria_label=title)
    xs = [_LEFT + (index + 0.5) * (_RIGHT - _LEFT) / len(x_labels) for index in range(len(x_labels))]
    for index in range(len(xs) - 1, -1, -math.ceil(len(xs) / _MAX_X_LABELS)):
        _add_element(svg, "text", x_labels[index], x=xs[index], y=_BOTTOM + 18, text_anchor="middle")
    return svg, xs


def _compute_ticks(values: Sequence[float]) -> list[float]:
    """Return multiples of 1, 2 or 5 times a power of ten that cover `values` and 0 in at most six steps."""
    low, high = min(0, *values), max(0, *values)
    high = high if high > low else 1
    magnitude = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= (high - low) / 5)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]


def _add_line_plot(parent: Element, title: str, x_labels: Sequence[str], series: Sequence[Sequence[_Value]]) -> None:
    svg, xs = _add_figure(parent, title, x_labels)
    points = [[_to_point(value) for value in values] for values in series]
    extent = [y for line in points for point in line if point for y in point]
    if not extent:
        _add_element(svg, "text", "No data", x=(_LEFT + _RIGHT) / 2, y=(_TOP + _BOTTOM) / 2, text_anchor="middle")
        return
    ticks = _compute_ticks(extent)
    is_rate = any(isinstance(value, Proportion) for value in series[0])

    def scale_y(value: float) -> float:
        return _BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (_BOTTOM - _TOP)

    for tick in ticks:
        _add_element(svg, "line", x1=_LEFT, x2=_RIGHT, y1=scale_y(tick), y2=scale_y(tick), stroke="#e3e3e3")
        label = f"{100 * tick:g}%" if is_rate else f"{tick:,.10g}"
        _add_element(svg, "text", label, x=_LEFT - 6, y=scale_y(tick) + 4, text_anchor="end")
    spacing = min(3, (_RIGHT - _LEFT) / len(xs) / len(points))  # keeps the channels' interval bars apart
    for index, (line, color) in enumerate(zip(points, cycle(_COLORS))):
        group, previous = _add_element(svg, "g", stroke=color, fill=color), None
        for label_x, point in zip(xs, line, strict=True):
            if point is None:
                previous = None
                continue
            x, (y, y_low, y_high) = label_x + spacing * (index - (len(points) - 1) / 2), map(scale_y, point)
            _add_element(group, "line", x1=x, x2=x, y1=y_low, y2=y_high, opacity=0.5)
            _add_element(group, "circle", cx=x, cy=y, r=2)
            if previous:
                _add_element(group, "line", x1=previous[0], y1=previous[1], x2=x, y2=y, stroke_width=1.5)
            previous = x, y


def _to_point(value: _Value) -> tuple[float, float, float] | None:
    """Return the value and the ends of its interval, or None where nothing was measured."""
    if isinstance(value, Proportion):
        return None if value.rate is None else (value.rate, *(value.interval or (value.rate, value.rate)))
    return None if value is None else (value, value, value)


def _add_heat_map(parent: Element, weeks: Sequence[MonitoringGroup], bin_labels: Sequence[str]) -> None:
    title = "Score distribution, by week (darker is more)"
    svg, xs = _add_figure(parent, title, [f"{group.week:%m-%d}" for group in weeks])
    width, height = (_RIGHT - _LEFT) / len(xs), (_BOTTOM - _TOP) / len(bin_labels)
    for index, label in enumerate(bin_labels):
        y = _BOTTOM - (index + 1) * height
        _add_element(svg, "text", label, x=_LEFT - 6, y=y + height / 2 + 4, text_anchor="end")
        for x, group in zip(xs, weeks, strict=True):
            if count := group.score_histogram[index]:
                opacity = f"{0.05 + 0.95 * count / max(group.score_histogram):.2f}"
                cell = _add_element(svg, "rect", x=x - width / 2, y=y, width=width, height=height, opacity=opacity)
                _add_element(cell, "title", f"{count:,}")
