// The pages that check a document against one writer: an enrolled user, or references that come with the request.

import { bindSignal, Control, IdField, TaskButton } from "../components/forms.js";
import { UserLink } from "../components/ids.js";
import { Badge, Heading, LinkButton, QueryError } from "../components/layout.js";
import { CheckForm, CheckStore } from "../documents/check-form.js";
import { SamplePicker, SampleStore, uploadSamples } from "../documents/sample-picker.js";
import { getResource, sendJson, uploadFiles, useResource } from "../lib/api.js";
import { html, useLayoutEffect, useSignal } from "../lib/preact.js";
import { getRouteParam, useDraft } from "../lib/router.js";
import { getPrincipalName, hasRights } from "../lib/session.js";
import { CaseLinks, RepeatNotice } from "../reports/decision.js";
import {
  DecisionCard,
  ReasonList,
  ScoreScale,
  summarizeDecision,
  useFinalOutcome,
  WarningList,
} from "../reports/decision.js";
import { EvidenceCard, getFileProperties, getResultLocation, PrintButton, RecordCard } from "../reports/evidence.js";
import { ReferenceGallery, useEnrolledUser, UserEvidenceCard } from "../reports/evidence.js";

/** @typedef {import("../documents/document.js").LocalDocument} LocalDocument */

const DEMO_USER_PATTERN = /^made-up-\d$/;
const DEMO_USER_COUNT = 3;

/** @param {Api.Verification | Api.Comparison} result @returns {SignatureLocation[]} */
function getJudgedLocations(result) {
  const location = getResultLocation(result);
  return location ? [location] : [];
}

/**
 * @param {LocalDocument} document
 * @param {SignatureLocation} location
 * @returns {import("../reports/evidence.js").ProbeImages}
 */
const getProbeImages = (document, location = { page: 1, region: [0, 0, 1, 1] }) => ({
  probe: document.getCropSource(location),
  page: document.getViewerProps(location.page, []).source,
  location,
});

/** @param {{result: Api.Verification | Api.Comparison, outcome?: Api.FinalOutcome, children?: Children}} props */
function SignatureDecisionCard({ result, outcome, children }) {
  const summary = summarizeDecision(result, outcome);
  const description = result.review
    ? "A person should look before acting on this."
    : `The signature ${result.decision === "accept" ? "matches" : "does not match"} the samples.`;
  // After a verdict the score would contradict the headline.
  const isSuperseded = Boolean(summary.description);
  return html`
    <${DecisionCard} description=${description} ...${summary} tools=${html`${children}<${PrintButton} />`}>
      ${
        !isSuperseded &&
        html`
          ${result.review && html`<${ReasonList} reasons=${result.reasons} />`}
          <${ScoreScale} result=${result} />`
      }
      <${WarningList} warnings=${result.warnings} />
    <//>`;
}

/** @param {import("../documents/check-form.js").CheckRequest} request */
async function verifySignature({ image, fields, idempotencyKey }) {
  /** @type {Api.Verification} */
  const response = await uploadFiles("verify", { image }, { ...fields, explain: hasRights("read") }, idempotencyKey);
  return { response, judged: getJudgedLocations(response) };
}

export function VerifyPage() {
  const store = useDraft(
    () => new CheckStore({ sendCheck: verifySignature, fields: { user_id: getRouteParam("user") } }),
  );
  /** @param {string} userId @param {File} file */
  function verifyDemoFile(userId, file) {
    store.setField("user_id", userId);
    store.openFiles([file]);
    return store.task.run(store.submitCheck);
  }
  return html`
    <${Heading} title="Verify a signature" subtitle="Check a document against one user's samples.">
      <${LinkButton} to="verify-account">Verify for an account<//>
    <//>
    ${hasRights("read", "enroll") && html`<${DemoBanner} onTry=${verifyDemoFile} />`}
    <${CheckForm} store=${store} submitLabel="Verify" report=${VerificationReport}
      multipleSignaturesHint="The one most like the samples is checked.">
      <${IdField} kind="user" autofocus ...${store.bindField("user_id")} />
    <//>`;
}

/**
 * @param {{store: CheckStore<Api.Verification>, response: Api.Verification, document: LocalDocument, judged: SignatureLocation[]}} props
 */
function VerificationReport({ store, response, document, judged }) {
  const { id, user_id: userId, created_at: timestamp } = response;
  const outcomeQuery = useFinalOutcome(id);
  const outcome = outcomeQuery.data;
  const { isErased } = useEnrolledUser(userId, timestamp);
  // The uploaded document is an image of the erased user's signature too.
  useLayoutEffect(() => void (isErased && store.clearForm()), [isErased]);
  const values = {
    User: html`<${UserLink} id=${userId} />`,
    "User's reliability": html`<${Badge} code=${response.reliability} />`,
    ...getFileProperties(document, [response.page ?? 1]),
  };
  const isWaiting = outcome ? outcome.status === "waiting" : response.review;
  return html`
    <${SignatureDecisionCard} result=${response} outcome=${outcome}><${CaseLinks} id=${id} isWaiting=${isWaiting} /><//>
    <${RepeatNotice} result=${response} />
    <${QueryError} query=${outcomeQuery} />
    <${UserEvidenceCard} userId=${userId} timestamp=${timestamp} evidence=${response.evidence}
      ...${getProbeImages(document, judged[0])} />
    <${RecordCard} result=${response} actor=${response.repeat_by === "document" ? "" : getPrincipalName()}
      values=${values} />`;
}

/**
 * Offers synthetic users while no other user is enrolled.
 * @param {{onTry: (userId: string, file: File) => unknown}} props
 */
function DemoBanner({ onTry }) {
  /** @type {Api.UserSummary[] | undefined} */
  const users = useResource("users", { limit: DEMO_USER_COUNT + 1 }).data?.items;
  const demoUsers = useSignal(/** @type {Api.DemoUser[]} */ ([]));
  const selectedId = useSignal("");
  const isOffered = users?.every((user) => DEMO_USER_PATTERN.test(user.user_id));
  if (!users || !isOffered) return null;

  const loadDemoUsers = async () => (demoUsers.value = await sendJson("POST", "demo"));
  const userIds = users.map((user) => user.user_id);
  const userId = selectedId.value || userIds[0];
  /** @param {"genuine" | "forged"} kind */
  async function tryNextImage(kind) {
    // When all demo users exist, the request only lists their images.
    if (!demoUsers.value.length) await loadDemoUsers();
    const paths = demoUsers.value.find((user) => user.user_id === userId)?.[kind] ?? [];
    paths.push(...paths.splice(0, 1));
    onTry(userId, new File([await getResource(`.${paths.at(-1)}`)], `${kind}.png`));
  }
  if (users.length < DEMO_USER_COUNT)
    return html`
      <div class="demo toolbar">
        <p><strong>New here?</strong> See an acceptance and a caught forgery.</p>
        <${TaskButton} variant="primary" onClick=${loadDemoUsers}>Add made-up users<//>
      </div>`;
  return html`
    <div class="demo toolbar">
      <p><strong>Demo.</strong> These writers and their forgers are made up.</p>
      <div class="actions">
        <${Control} aria-label="Made-up user" options=${Object.fromEntries(userIds.map((id) => [id, id]))}
          ...${bindSignal(selectedId)} value=${userId} />
        <${TaskButton} onClick=${() => tryNextImage("genuine")}>Try a genuine signature<//>
        <${TaskButton} onClick=${() => tryNextImage("forged")}>Try a forgery<//>
      </div>
    </div>`;
}

/** @typedef {Api.Comparison & {referenceImages: import("../reports/evidence.js").Reference[]}} ComparisonResponse */

/** @extends {CheckStore<ComparisonResponse>} */
class CompareStore extends CheckStore {
  references = new SampleStore(() => this.resetResult());

  constructor() {
    super({ sendCheck: (request) => this.#compareSignatures(request) });
  }

  /** @param {import("../documents/check-form.js").CheckRequest} request */
  async #compareSignatures({ image, fields }) {
    const snapshot = await this.references.getSnapshot();
    /** @type {Api.Comparison} */
    const comparison = await uploadSamples(snapshot, (references) =>
      uploadFiles("compare", { image, references }, { ...fields, explain: true }),
    );
    const referenceImages = comparison.references.map(({ position }, index) => {
      const { file, sample } = snapshot.items[position - 1];
      return { id: String(index), source: file.document.getCropSource(sample) };
    });
    return { response: { ...comparison, referenceImages }, judged: getJudgedLocations(comparison) };
  }

  isUnsaved() {
    return super.isUnsaved() || (!this.references.isEmpty() && !this.hasResult());
  }

  clearForm() {
    super.clearForm();
    this.references.files.value = [];
  }
}

export function ComparePage() {
  const store = useDraft(() => new CompareStore());
  const header = html`
    <h2>Known signatures</h2>
    <${SamplePicker} store=${store.references} prompt="Drop or paste known signatures" />
    <h2>Document in question</h2>`;
  return html`
    <${Heading} title="Compare signatures" subtitle="Nobody is enrolled, and no picture is kept." />
    <${CheckForm} store=${store} submitLabel="Compare" header=${header} report=${ComparisonReport}
      multipleSignaturesHint="The one most like the known ones is checked." />`;
}

/** @param {{response: ComparisonResponse, document: LocalDocument, judged: SignatureLocation[]}} props */
function ComparisonReport({ response, document, judged }) {
  const values = {
    "Compared with": [...new Set(response.references.map(({ file }) => file))].join(", "),
    ...getFileProperties(document, [response.page ?? 1]),
  };
  return html`
    <${SignatureDecisionCard} result=${response} />
    <${EvidenceCard} evidence=${response.evidence} ...${getProbeImages(document, judged[0])}>
      <${ReferenceGallery} references=${response.referenceImages} nearestId=${response.evidence?.nearest_sample_id} />
    <//>
    <${RecordCard} result=${response} actor=${getPrincipalName()} values=${values} />`;
}
