"""`inkproof monitor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.remote import options
from inkproof.cli.remote.connection import open_client
from inkproof.cli.remote.output import print_lines, print_result

if TYPE_CHECKING:
    from inkproof.answers import MonitoringGroup, Proportion

commands = typer.Typer()

_ROW_FORMAT = "{:<16}{:>10}{:>7}  {:<22}{:<22}{:<22}{}"


@commands.command("monitor")
def show_monitoring_report(
    weeks: Annotated[int, typer.Option(min=1, max=104, help="How many weeks, the current one included.")] = 12,
    html_path: Annotated[
        Path | None, typer.Option("--html", dir_okay=False, help="Also write the report with plots to this file.")
    ] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Report volumes, scores and overturned decisions, by week and capture channel."""
    from inkproof.filesystem import write_atomically

    with open_client(url, key) as client:
        report = client.monitoring(weeks)
        if html_path:
            with write_atomically(html_path) as temp_path:
                temp_path.write_text(client.monitoring_page(weeks), encoding="utf-8")
            print_lines(f"Wrote {html_path}.", err=True)
    age_seconds = report.queue.oldest_age_seconds
    print_result(
        report,
        as_json,
        _ROW_FORMAT.format(
            "",
            "Documents",
            "Score",
            "Auto-accepted",
            "Accepts overturned",
            "Rejects overturned",
            "Sampled false accepts",
        ),
        *(
            _format_group(group)
            for group in (*report.by_week, *report.by_channel, report.total)
            if group.document_count
        ),
        "Rates are percentages with 95% intervals; n/a was not measured. Score is the mean.",
        f"Reviews waiting: {report.queue.depth}"
        + ("." if age_seconds is None else f"; the oldest for {age_seconds / 3600:.1f} hours."),
    )


def _format_group(group: MonitoringGroup) -> str:
    proportions = group.auto_accepted, group.overturned_accepts, group.overturned_rejects, group.sampled_false_accepts
    return _ROW_FORMAT.format(
        str(group.week or group.channel or "total"),
        group.document_count,
        "n/a" if group.mean_score is None else f"{group.mean_score:.1f}",
        *map(_format_proportion, proportions),
    )


def _format_proportion(proportion: Proportion) -> str:
    if proportion.rate is None or proportion.interval is None:
        return "n/a"
    return f"{100 * proportion.rate:.1f} [{100 * proportion.interval[0]:.1f}, {100 * proportion.interval[1]:.1f}]"
