// The monitoring report: volume, scores, automatic acceptance, queue age, and how often reviewers overturn the model.

import { Control, TaskButton } from "../components/forms.js";
import { Card, Heading, Notice, Properties, QueryError } from "../components/layout.js";
import { bindRouteParam, Table } from "../components/tables.js";
import { downloadResource, useResource } from "../lib/api.js";
import { formatChannel, formatPercent, formatScore } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { getRouteParam } from "../lib/router.js";
import { getModel } from "../lib/session.js";

const DEFAULT_WEEK_COUNT = "12";
const PERIOD_LABELS = { 4: "4 weeks", 12: "12 weeks", 26: "26 weeks", 52: "52 weeks" };

/** Each unit with its length in seconds, descending. @type {[string, number][]} */
const DURATION_UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const GROUP_COLUMNS = [
  "Documents",
  "Not checked",
  "Mean score",
  "Accepted automatically",
  "Acceptances overturned",
  "Rejections overturned",
  "Oldest waiting",
];

/** @param {number | null} seconds */
function formatDuration(seconds) {
  if (seconds === null) return "none";
  const [unit, length] = DURATION_UNITS.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return Math.round(seconds / length).toLocaleString(undefined, { style: "unit", unit, unitDisplay: "long" });
}

/** @param {string} date An ISO date, shown unchanged in every time zone. */
const formatDate = (date) => new Date(`${date}T00:00`).toLocaleDateString(undefined, { dateStyle: "medium" });

/** @param {Api.Proportion} proportion */
const renderProportion = ({ count, total, rate, interval }) => html`
  ${formatPercent(rate)}
  ${interval && html`<p class="muted">${count} of ${total}; ${interval.map(formatPercent).join(" to ")}</p>`}`;

export function MonitoringPage() {
  const params = { weeks: getRouteParam("weeks") || DEFAULT_WEEK_COUNT };
  // The report scans every record of the period, so it is not polled.
  /** @type {import("../lib/cache.js").Query<Api.MonitoringReport>} */
  const query = useResource("monitoring", params, { isImmutable: true });
  return html`
    <${Heading} title="Monitoring" subtitle="Whether the model still fits your documents. Ranges are 95% intervals.">
      <${Control} aria-label="Period" options=${PERIOD_LABELS} ...${bindRouteParam("weeks")} value=${params.weeks} />
      <${TaskButton} onClick=${query.reload}>Refresh<//>
      <${TaskButton} onClick=${() => downloadResource("monitoring/report", params, "monitoring.html")}>
        Download report
      <//>
    <//>
    <${QueryError} query=${query} />
    ${query.data && html`<${MonitoringReport} report=${query.data} />`}`;
}

/** @param {{report: Api.MonitoringReport}} props */
function MonitoringReport({ report }) {
  const { total, queue } = report;
  const channel = getRouteParam("channel");
  const channelOptions = {
    "": "All channels",
    ...Object.fromEntries(report.by_channel.map((group) => [group.channel, formatChannel(group.channel ?? "unknown")])),
  };
  const weeks = channel ? report.by_week_and_channel.filter((group) => group.channel === channel) : report.by_week;
  const selectedGroup = report.by_channel.find((group) => group.channel === channel) ?? total;
  const values = {
    Documents: total.document_count.toLocaleString(),
    "Accepted automatically": renderProportion(total.auto_accepted),
    "Wrongly accepted, in spot checks": renderProportion(total.sampled_false_accepts),
    "Waiting now": queue.depth.toLocaleString(),
    "Oldest waiting": formatDuration(queue.oldest_age_seconds),
    "Mean time to a verdict": formatDuration(total.mean_review_seconds),
  };
  return html`
    <${Card} title="Since ${formatDate(report.since)}">
      <${Properties} class="statistics" values=${values} />
      ${
        !total.sampled_false_accepts.total &&
        html`
          <${Notice} tone="info">
            No accepted document has been spot-checked, so wrong acceptances are not measured. Your operator can send a
            random share of them to review.
          <//>`
      }
    <//>
    ${
      total.document_count > 0 &&
      html`
        <${Card} title="By capture channel">
          <${GroupTable} title="Channel" groups=${report.by_channel}
            getLabel=${(/** @type {Api.MonitoringGroup} */ group) => formatChannel(group.channel ?? "unknown")} />
        <//>
        <${Card}>
          <header class="toolbar">
            <h2>Scores and weeks</h2>
            <${Control} aria-label="Channel" options=${channelOptions} ...${bindRouteParam("channel")} />
          </header>
          <${ScoreHistogram} counts=${selectedGroup.score_histogram} edges=${report.score_bin_edges} />
          <${GroupTable} title="Week of" groups=${weeks.filter((group) => group.document_count > 0).toReversed()}
            getLabel=${(/** @type {Api.MonitoringGroup} */ group) => formatDate(group.week ?? "")} />
        <//>`
    }`;
}

/** @param {{title: string, groups: Api.MonitoringGroup[], getLabel: (group: Api.MonitoringGroup) => string}} props */
function GroupTable({ title, groups, getLabel }) {
  const rows = groups.map((group) => ({
    key: getLabel(group),
    cells: [
      getLabel(group),
      group.document_count.toLocaleString(),
      group.exception_count.toLocaleString(),
      group.mean_score === null ? "none" : formatScore(group.mean_score),
      ...[group.auto_accepted, group.overturned_accepts, group.overturned_rejects].map(renderProportion),
      formatDuration(group.oldest_waiting_seconds),
    ],
  }));
  return html`<${Table} columns=${[title, ...GROUP_COLUMNS]} rows=${rows} />`;
}

/** @param {{counts: number[], edges: number[]}} props `counts` has one more element than `edges`. */
function ScoreHistogram({ counts, edges }) {
  const { operating_points: points, operating_point: defaultName } = getModel();
  const { threshold } = points[defaultName];
  const maxCount = Math.max(...counts, 1);
  const bars = counts.map((count, index) => {
    const [lower, upper] = [edges[index - 1] ?? -Infinity, edges[index] ?? Infinity];
    const tone = upper <= threshold ? "error" : lower >= threshold ? "success" : "warning";
    const range =
      index === 0 ? `below ${upper}` : index === edges.length ? `from ${lower}` : `from ${lower} to ${upper}`;
    return html`
      <li class=${tone} aria-label="${count} ${range}" style=${{ "--height": count / maxCount }}>
        <span class="bar-count">
          ${count || ""}</span><span class="bar" /><span class="bar-edge">${edges[index - 1]}
        </span>
      </li>`;
  });
  return html`
    <figure>
      <ol class="histogram">${bars}</ol>
      <figcaption>Signatures by score. Green lies above the default threshold of ${formatScore(threshold)}, and red
      below.</figcaption>
    </figure>`;
}
