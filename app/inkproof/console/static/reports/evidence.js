// The probe beside its references, and the record of a verification.

import { Button } from "../components/forms.js";
import { Figure, openViewerDialog } from "../components/images.js";
import { Card, MissingRights, Notice, Properties, QueryError, TechnicalDetails } from "../components/layout.js";
import { Outline, Viewer } from "../components/viewer.js";
import { getSamplePath, getUserPath, useResource } from "../lib/api.js";
import { isNotFoundError } from "../lib/errors.js";
import { formatActor, formatCode, formatExactTime } from "../lib/format.js";
import { isFullPage } from "../lib/geometry.js";
import { html } from "../lib/preact.js";
import { hasRights } from "../lib/session.js";

/** @typedef {{id: string, source: ImageSource}} Reference */
/** @typedef {{probe: ImageSource | null, page: ImageSource | null, location: SignatureLocation | null}} ProbeImages */

/**
 * The sample IDs that existed when each evidence object was first displayed.
 * @type {WeakMap<Api.Evidence, string[]>}
 */
const sampleIdsByEvidence = new WeakMap();

/**
 * Subscribe to the user who held `userId` at `timestamp`. A holder who was enrolled later is another person.
 * @param {string | null} userId
 * @param {string} [timestamp]
 */
export function useEnrolledUser(userId, timestamp) {
  /** @type {import("../lib/cache.js").Query<Api.User>} */
  const query = useResource(userId !== null && hasRights("read") ? getUserPath(userId) : null);
  const isNewHolder = Boolean(query.data && timestamp && Date.parse(query.data.created_at) > Date.parse(timestamp));
  return { query, user: isNewHolder ? undefined : query.data, isErased: isNewHolder || isNotFoundError(query.error) };
}

/** @param {Api.User} user @returns {Reference[]} */
export const getReferences = ({ user_id: userId, samples }) =>
  samples.map(({ id }) => ({ id, source: `${getSamplePath(userId, id)}/picture` }));

/**
 * The nearest reference comes first, and keeps its number.
 * @param {{references: Reference[], nearestId?: string}} props
 */
export function ReferenceGallery({ references, nearestId }) {
  const figures = references.map(
    ({ id, source }, index) =>
      html`<${Figure} key=${id} source=${source} title="Sample ${index + 1}">${id === nearestId && "most alike"}<//>`,
  );
  const index = references.findIndex(({ id }) => id === nearestId);
  return html`
    <div class="gallery small">${index < 0 ? figures : [figures[index], ...figures.toSpliced(index, 1)]}</div>`;
}

/** @param {{userId: string, maxCount?: number}} props */
export function UserSamples({ userId, maxCount }) {
  const { query, user, isErased } = useEnrolledUser(userId);
  if (isErased) return html`<p class="muted">This user has been erased.</p>`;
  return user
    ? html`<${ReferenceGallery} references=${getReferences(user).slice(0, maxCount)} />`
    : html`<${QueryError} query=${query} />`;
}

/**
 * A page with outlines, which opens in the viewer.
 * @param {{source: ImageSource, page: number, signature?: SignatureLocation, children: Children}} props
 */
export function PageFigure({ source, page, signature, children }) {
  const viewerProps = { source, signature, children, alt: "The document" };
  return html`
    <figure class="page-figure">
      <${Viewer} size="small" ...${viewerProps} />
      <figcaption>
        <strong>On the document</strong>page ${page}
        <div class="actions">
          <${Button} variant="link" onClick=${() => openViewerDialog(`Page ${page}`, viewerProps)}>Enlarge<//>
        </div>
      </figcaption>
    </figure>`;
}

/** @param {ProbeImages & {evidence?: Api.Evidence | null, children: Children}} props `children` are the references. */
export const EvidenceCard = ({ probe, page, location, evidence, children }) => html`
  <${Card}>
    <div class="side-by-side">
      <div class="probe">
        ${probe && html`<${Figure} source=${probe} title="Signature in question" />`}
        ${
          page &&
          location &&
          !isFullPage(location.region) &&
          html`
            <${PageFigure} source=${page} page=${location.page} signature=${location}>
              <${Outline} region=${location.region} />
            <//>`
        }
        ${evidence && html`<${Figure} source=${evidence.heat_map} title="Differences">Red departs from the samples<//>`}
      </div>
      <div class="references">${children}</div>
    </div>
    ${
      evidence &&
      html`
        <${TechnicalDetails}>
          <div class="gallery">
            <${Figure} source=${evidence.aligned} title="Aligned">
              The signature is laid over the sample most like it, which is blue.
            <//>
            <${Figure} source=${evidence.stable_regions} title="Stable regions">
              Green parts hardly vary between the samples, so a difference there says most.
            <//>
            <${Figure} source=${evidence.displacement} title="Displacement">
              Colour shows in which direction the network found each piece of stroke shifted.
            <//>
          </div>
        <//>`
    }
  <//>`;

/**
 * The evidence card for an enrolled user, without any image of an erased sample or user.
 * @param {ProbeImages & {userId: string, timestamp: string, evidence?: Api.Evidence | null}} props
 */
export function UserEvidenceCard({ userId, timestamp, evidence, ...images }) {
  const { query, user, isErased } = useEnrolledUser(userId, timestamp);
  if (!hasRights("read"))
    return html`<${EvidenceCard} ...${images}><${MissingRights} action="see the samples" rights=${["read"]} /><//>`;
  if (isErased)
    return html`<${Notice} tone="info">This user has been erased or given another ID, so no picture is shown.<//>`;
  if (!user) return html`<${QueryError} query=${query} />`;

  const sampleIds = user.samples.map(({ id }) => id);
  if (evidence && !sampleIdsByEvidence.has(evidence))
    sampleIdsByEvidence.set(evidence, [...sampleIds, evidence.nearest_sample_id]);
  // Evidence images are drawn from the samples, so they are hidden once any of those is erased.
  const isEvidenceCurrent = evidence && sampleIdsByEvidence.get(evidence)?.every((id) => sampleIds.includes(id));
  return html`
    <${EvidenceCard} ...${images} evidence=${isEvidenceCurrent ? evidence : null}>
      <${ReferenceGallery} references=${getReferences(user)} nearestId=${evidence?.nearest_sample_id} />
    <//>`;
}

/** @param {Pick<Api.Review, "page" | "region" | "rotation">} result @returns {SignatureLocation | null} */
export const getResultLocation = ({ page, region, rotation }) => region && { page: page ?? 1, region, rotation };

export const PrintButton = () => html`<${Button} onClick=${() => print()}>Print<//>`;

/**
 * The record for a case file. The IDs appear only in print.
 * @param {{result: Pick<Api.Review, "id" | "created_at" | "reference" | "operating_point" | "model">, actor?: string, values: Record<string, Children>}} props
 */
export function RecordCard({ result, actor, values }) {
  const commonValues = {
    Reference: result.reference ?? "None given",
    "Checked by": formatActor(actor),
    "Checked at": formatExactTime(result.created_at),
    Strictness: result.operating_point && formatCode(result.operating_point),
  };
  return html`
    <${Card} title="Record">
      <${Properties} values=${{ ...values, ...commonValues }} />
      <${Properties} class="print-only" values=${{ Model: result.model, "Check ID": result.id }} />
    <//>`;
}

/** @param {import("../documents/document.js").LocalDocument} document @param {(number | null)[]} pages */
export const getFileProperties = (document, pages) => ({
  File: document.file.name,
  Page: pages.length > 0 && `${[...new Set(pages)].join(", ")} of ${document.pageCount.value}`,
});
