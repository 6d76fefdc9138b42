// The model's operating points, and its DET curve on the normal deviate scale.

import { Field } from "../components/forms.js";
import { Badge, Card, Heading, PagePlaceholder, Properties, TechnicalDetails } from "../components/layout.js";
import { Table } from "../components/tables.js";
import { useResource } from "../lib/api.js";
import { formatChannel, formatCode, formatCount, formatPercent, formatScore } from "../lib/format.js";
import { clampValue } from "../lib/geometry.js";
import { html, useSignal } from "../lib/preact.js";

/** @typedef {Api.DetPoint & {name?: string}} CurvePoint */

const TICK_RATES = [0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6];
const [MIN_RATE, MAX_RATE] = [TICK_RATES[0], TICK_RATES[TICK_RATES.length - 1]];
const [PLOT_LEFT, PLOT_TOP, PLOT_SIZE, SVG_WIDTH, SVG_HEIGHT] = [68, 12, 380, 470, 446];

export function ModelPage() {
  /** @type {import("../lib/cache.js").Query<Api.Model>} */
  const query = useResource("model");
  const model = query.data;
  if (!model) return html`<${PagePlaceholder} title="Model" query=${query} />`;
  const population =
    formatCount(model.writers, "writer") + (model.sets ? ` from ${formatCount(model.sets, "data set")}` : "");
  const enrollment = model.references ? `, each enrolled with ${formatCount(model.references, "sample")}` : "";
  return html`
    <${Heading} title="Model" subtitle="Error rates were measured on ${population}${enrollment}." />
    <div class="split wide-first">
      <div class="stack"><${OperatingPointsCard} model=${model} /><${ChannelsCard} rates=${model.channels} /></div>
      <${CurveCard} key=${model.id} model=${model} />
    </div>`;
}

/** @param {number | null} rate @param {[number, number] | null} [interval] */
const renderRate = (rate, interval) =>
  html`${formatPercent(rate)}${interval && html`<p class="muted">${interval.map(formatPercent).join(" to ")}</p>`}`;

/** @param {{model: Api.Model}} props */
function OperatingPointsCard({ model }) {
  const points = Object.entries(model.operating_points);
  const rows = points.map(([name, point]) => ({
    key: name,
    cells: [
      html`<strong>${formatCode(name)}</strong> ${name === model.operating_point && html`<${Badge} code="default" />`}`,
      formatScore(point.threshold),
      renderRate(point.frr, point.frr_interval),
      renderRate(point.far_skilled, point.far_skilled_interval),
      renderRate(point.far_random),
    ],
  }));
  const columns = [
    "Operating point",
    "Threshold",
    "Genuine rejected",
    "Skilled forgeries accepted",
    "Other people accepted",
  ];
  return html`
    <${Card} title="Strictness">
      <${Table} columns=${columns} rows=${rows} />
      ${
        points.some(([, point]) => point.frr_interval) &&
        html`<p class="muted">The range under a rate is its 95% interval.</p>`
      }
      <p class="muted">A score within ${formatScore(model.review_margin)} of the threshold goes to review.</p>
      <p class="muted">
        A stricter point stops more forgers and turns away more genuine writers. Your own rates depend on your users,
        pens and scans.
      </p>
      <${TechnicalDetails}><${Properties} values=${{ "Model ID": model.id }} /><//>
    <//>`;
}

/** @param {{rates: Api.ChannelRates[]}} props */
function ChannelsCard({ rates }) {
  const rows = rates.map(({ reference, probe, references, frr, far_skilled: far }, index) => ({
    key: index,
    cells: [formatChannel(reference), formatChannel(probe), references, formatPercent(frr), formatPercent(far)],
  }));
  const columns = ["Samples from", "Document from", "Samples", "Genuine rejected", "Skilled forgeries accepted"];
  return (
    rows.length > 0 &&
    html`
      <section class="card channels">
        <h2>By capture channel, at “Balanced”</h2>
        <${Table} columns=${columns} rows=${rows} />
      </section>`
  );
}

/** @param {number} rate */
const formatPerThousand = (rate) => (rate < 0.0005 ? "fewer than 1" : `about ${Math.round(rate * 1000)}`);

/** @param {{model: Api.Model}} props */
function CurveCard({ model }) {
  const namedPoints = Object.entries(model.operating_points).map(([name, point]) => ({
    ...point,
    name,
    far: point.far_skilled ?? point.far_random,
  }));
  /** @type {CurvePoint[]} */
  const points = [...model.det, ...namedPoints].toSorted((first, second) => first.threshold - second.threshold);
  const selectedIndex = useSignal(
    Math.max(
      points.findIndex(({ name }) => name === model.operating_point),
      0,
    ),
  );
  const { name, threshold, frr, far } = points[selectedIndex.value];
  const selectPoint = (/** @type {string | number} */ index) => (selectedIndex.value = Number(index));
  return html`
    <${Card} title="What a threshold means">
      <div class="notice info" role="status">
        <p><strong>At threshold ${formatScore(threshold)}${name && ` (${formatCode(name).toLowerCase()})`}</strong></p>
        <p>Of 1,000 genuine signatures, <strong>${formatPerThousand(frr)}</strong> would be rejected.</p>
        <p>Of 1,000 forgeries, <strong>${formatPerThousand(far)}</strong> would be accepted.</p>
      </div>
      <${Field} label="Pick a point, here or on the curve" name="threshold" type="range" max=${points.length - 1}
        aria-valuetext="Threshold ${formatScore(threshold)}" value=${selectedIndex.value} onChange=${selectPoint} />
      <${DetCurve} points=${points} selectedIndex=${selectedIndex.value} onSelect=${selectPoint} />
    <//>`;
}

/**
 * Return the normal deviate of `rate`, within 0.0005 (Abramowitz and Stegun, 26.2.23).
 * @param {number} rate
 * @returns {number}
 */
function computeProbit(rate) {
  if (rate > 0.5) return -computeProbit(1 - rate);
  const t = Math.sqrt(-2 * Math.log(rate));
  return (2.515517 + 0.802853 * t + 0.010328 * t ** 2) / (1 + 1.432788 * t + 0.189269 * t ** 2 + 0.001308 * t ** 3) - t;
}

/** Map `rate`, clamped to the axis, to an offset in the plot. @param {number} rate */
const scaleRate = (rate) =>
  (PLOT_SIZE * (computeProbit(clampValue(rate, MIN_RATE, MAX_RATE)) - computeProbit(MIN_RATE))) /
  (computeProbit(MAX_RATE) - computeProbit(MIN_RATE));
/** @param {number} far */
const getX = (far) => PLOT_LEFT + scaleRate(far);
/** @param {number} frr */
const getY = (frr) => PLOT_TOP + PLOT_SIZE - scaleRate(frr);

/** @param {{points: CurvePoint[], selectedIndex: number, onSelect: (index: number) => void}} props */
function DetCurve({ points, selectedIndex, onSelect }) {
  /** @param {PointerEvent & {currentTarget: Element}} event */
  function selectNearestPoint({ buttons, clientX, clientY, currentTarget }) {
    if (!buttons) return;
    const { left, top, width } = currentTarget.getBoundingClientRect();
    const [x, y] = [clientX - left, clientY - top].map((offset) => (offset * SVG_WIDTH) / width);
    const distances = points.map(({ far, frr }) => Math.hypot(getX(far) - x, getY(frr) - y));
    onSelect(distances.indexOf(Math.min(...distances)));
  }
  const grid = TICK_RATES.map(
    (rate) => html`
      <path class="grid" d="M${getX(rate)} ${PLOT_TOP}v${PLOT_SIZE}M${PLOT_LEFT} ${getY(rate)}h${PLOT_SIZE}" />
      <text x=${getX(rate)} y=${PLOT_TOP + PLOT_SIZE + 20} text-anchor="middle">${rate * 100}%</text>
      <text x=${PLOT_LEFT - 8} y=${getY(rate) + 4} text-anchor="end">${rate * 100}%</text>`,
  );
  const markers = points.map(
    ({ name, far, frr }) =>
      name &&
      html`
        <circle cx=${getX(far)} cy=${getY(frr)} r="5" />
        <text class="label" x=${getX(far) + 12} y=${getY(frr) - 8}>${formatCode(name)}</text>`,
  );
  const visiblePoints = points.filter(({ far, frr }) =>
    [far, frr].every((rate) => rate >= MIN_RATE && rate <= MAX_RATE),
  );
  const selectedPoint = points[selectedIndex];
  return html`
    <svg class="det" viewBox="0 0 ${SVG_WIDTH} ${SVG_HEIGHT}" role="img" onPointerDown=${selectNearestPoint}
      onPointerMove=${selectNearestPoint} aria-label="Genuine signatures rejected against forgeries accepted">
      ${grid}
      <polyline points=${visiblePoints.map(({ far, frr }) => `${getX(far)},${getY(frr)}`).join(" ")} />
      ${markers}
      <circle class="selected" r="8" cx=${getX(selectedPoint.far)} cy=${getY(selectedPoint.frr)} />
      <text class="label" text-anchor="middle" x=${PLOT_LEFT + PLOT_SIZE / 2} y=${SVG_HEIGHT - 6}>
        Forgeries accepted
      </text>
      <text class="label" text-anchor="middle" transform="translate(14 ${PLOT_TOP + PLOT_SIZE / 2}) rotate(-90)">
        Genuine signatures rejected
      </text>
    </svg>`;
}
