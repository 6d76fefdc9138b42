// A user's predicted error rate, with advice on the samples.

import { bindSignal, Field } from "../components/forms.js";
import { Figure } from "../components/images.js";
import { Badge, Card, Notice, Properties, QueryError, TechnicalDetails } from "../components/layout.js";
import { buildUrl, getResource, getUserPath } from "../lib/api.js";
import { useQuery } from "../lib/cache.js";
import { toPlainText } from "../lib/errors.js";
import { formatPercent } from "../lib/format.js";
import { html, useSignal } from "../lib/preact.js";
import { hasRights } from "../lib/session.js";

const SEGMENTATION_LABELS = {
  otsu: "Otsu",
  ...Object.fromEntries([5, 10, 20, 30, 40, 50].map((level) => [`t${level}`, `Top ${level}%`])),
};

/** @param {{stability: Api.Stability, samples: {id: string, file?: string | null}[]}} props */
export function StabilityCard({ stability, samples }) {
  const interval = stability.predicted_eer_interval.map(formatPercent).join(" to ");
  const advice = stability.advice.map(({ code, message, sample_id: sampleId }) => {
    const index = samples.findIndex(({ id }) => id === sampleId);
    const prefix = index < 0 ? "" : `Sample ${index + 1}${samples[index].file ? ` (${samples[index].file})` : ""}: `;
    const text =
      code === "too_few_samples"
        ? "So few samples give more errors. Add some, to make five or more."
        : prefix + toPlainText(message);
    return html`<${Notice} tone="warning">${text}<//>`;
  });
  const values = {
    Reliability: html`<${Badge} code=${stability.reliability} />`,
    "Expected error rate":
      stability.reliability === "unknown" ? interval : `${formatPercent(stability.predicted_eer)} (${interval})`,
  };
  return html`
    <${Card} title="Stability">
      <${Properties} values=${values} />
      ${advice.length ? advice : html`<p class="muted">These samples need nothing more.</p>`}
      ${
        hasRights("read") &&
        stability.entropy !== null &&
        html`
          <${TechnicalDetails}>
            <${StabilityMeasures} stability=${stability} sampleIds=${samples.map(({ id }) => id)} />
          <//>`
      }
    <//>`;
}

/** @param {{stability: Api.Stability, sampleIds: string[]}} props */
function StabilityMeasures({ stability, sampleIds }) {
  const segmentation = useSignal(stability.segmentation);
  const [path, params] = [`${getUserPath(stability.user_id)}/stability`, { segmentation: segmentation.value }];
  // Both are costly to compute, and change only with the samples.
  const key = `${buildUrl(path, params)}#${sampleIds}`;
  /** @type {import("../lib/cache.js").Query<Api.Stability>} */
  const query = useQuery(key, () => getResource(path, params), { isImmutable: true });
  const mapSource = { key, load: () => getResource(`${path}/map`, params) };
  return html`
    <${QueryError} query=${query} />
    <${Figure} source=${mapSource} title="Stability map">Green parts hardly vary between the samples.<//>
    ${
      query.data &&
      html`
        <p>
          <strong>Entropy ${query.data.entropy?.toFixed(1)}.</strong> How thinly the parts that are steady in every
          sample are spread over the signature.
        </p>
        <p>
          <strong>Energy ${query.data.energy?.toPrecision(3)}.</strong> How well the steady parts of the samples
          coincide: a steady writer's is higher.
        </p>`
    }
    <${Field} label="Segmentation" name="segmentation" options=${SEGMENTATION_LABELS} ...${bindSignal(segmentation)}>
      <p class="muted">How much of each sample counts as its steady part. It changes no decision.</p>
    <//>`;
}
