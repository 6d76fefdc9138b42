// The page that enrolls a user, adds samples, or replaces them.

import { confirmAction } from "../components/dialogs.js";
import { Button, Choice, Field, Form, IdField, Task } from "../components/forms.js";
import { IdLabel, UserLink } from "../components/ids.js";
import { Figure } from "../components/images.js";
import { Card, Heading, Link, LinkButton, MissingRights, Notice, PagePlaceholder } from "../components/layout.js";
import { SamplePicker, SampleStore, uploadSamples } from "../documents/sample-picker.js";
import { getResource, getUserPath, uploadFiles, useResource } from "../lib/api.js";
import { toPlainText } from "../lib/errors.js";
import { formatCount } from "../lib/format.js";
import { createRandomId, html, signal, useLayoutEffect, useRef } from "../lib/preact.js";
import { getRouteParam, useDraft } from "../lib/router.js";
import { hasRights } from "../lib/session.js";
import { DecisionCard, WarningList } from "../reports/decision.js";
import { getReferences, ReferenceGallery } from "../reports/evidence.js";
import { StabilityCard } from "../reports/stability.js";

const MODE_LABELS = { create: "New user", add: "Add samples" };

class EnrollStore {
  task = new Task();
  samples = new SampleStore(() => this.resetResult());
  /** @type {Signal<Api.Enrollment | null>} */
  result = signal(null);
  #idempotencyKey = createRandomId();

  /**
   * @param {string} userId
   * @param {Api.Enrollment["user_id"]} replacedUserId Empty unless samples are being replaced.
   */
  constructor(userId, replacedUserId) {
    this.replacedUserId = replacedUserId;
    this.fields = signal({ userId, mode: userId ? "add" : "create", isNewStyle: false });
  }

  isUnsaved = () => !this.samples.isEmpty();

  resetResult() {
    this.#idempotencyKey = createRandomId();
    this.result.value = this.task.error.value = null;
  }

  /** @param {Partial<EnrollStore["fields"]["value"]>} changes */
  updateFields(changes) {
    this.fields.value = { ...this.fields.value, ...changes };
    this.resetResult();
  }

  submitEnrollment = async () => {
    const { userId, mode, isNewStyle } = this.fields.value;
    const params = this.replacedUserId
      ? { user_id: this.replacedUserId, mode: "replace" }
      : { user_id: mode === "create" ? userId.trim() : userId, mode, new_style: isNewStyle };
    const idempotencyKey = this.#idempotencyKey;
    const snapshot = await this.samples.getSnapshot();
    if (this.replacedUserId && !(await confirmReplacement(this.replacedUserId, snapshot))) return;
    /** @type {Api.Enrollment} */
    const enrollment = await uploadSamples(snapshot, (images) =>
      uploadFiles("enroll", { images }, params, idempotencyKey),
    );
    this.samples.removeFiles(snapshot.files);
    // Files that were added during the request belong to this user. Otherwise the next files are another user's.
    const nextFields = this.isUnsaved() ? { userId: enrollment.user_id, mode: "add" } : { userId: "", mode: "create" };
    this.updateFields(this.fields.value.userId === userId ? { ...nextFields, isNewStyle: false } : {});
    this.result.value = enrollment;
  };
}

/** @param {string} userId @param {import("../documents/sample-picker.js").SampleSnapshot} snapshot */
async function confirmReplacement(userId, snapshot) {
  const references = getReferences(await getResource(getUserPath(userId)));
  /** @type {Api.Enrollment} */
  const preview = await uploadSamples(snapshot, (images) =>
    uploadFiles("enroll", { images }, { user_id: userId, mode: "replace", dry_run: true }),
  );
  const isDifferentWriter = preview.warnings.some(({ code }) => code === "different_hand");
  const body = html`
    <p>The old samples of <${IdLabel} id=${userId} /> are erased for good. Make sure that both are one person's.</p>
    <${WarningList} warnings=${preview.warnings} />
    <h3>To be erased: ${formatCount(references.length, "sample")}</h3>
    <${ReferenceGallery} references=${references} />
    <h3>New: ${formatCount(snapshot.items.length, "sample")}</h3>
    <div class="gallery small">
      ${snapshot.items.map(
        ({ file, sample }) => html`<${Figure} source=${sample.ink} title=${file.getSampleName(sample)} />`,
      )}
    </div>`;
  return confirmAction(
    { title: "Replace the samples?", size: "wide", submitLabel: isDifferentWriter ? "Replace anyway" : "Replace" },
    body,
  );
}

export function EnrollPage() {
  const store = useDraft(() => new EnrollStore(getRouteParam("user"), getRouteParam("replace")));
  const { replacedUserId } = store;
  const userQuery = useResource(replacedUserId && hasRights("read") ? getUserPath(replacedUserId) : null);
  if (!replacedUserId) {
    const subtitle = html`
      Five or more signatures, each written afresh, verify best.
      ${hasRights("read") && html`${" "}To replace samples, open the <${Link} to="users">user's page<//>.`}`;
    return html`<${Heading} title="Enroll a user" subtitle=${subtitle} /><${EnrollForm} store=${store} />`;
  }
  if (!hasRights("read"))
    return html`
      <${Heading} title="Replace samples" />
      <${MissingRights} action="replace samples, because you cannot see the old ones" rights=${["read"]} />`;
  if (!userQuery.data) return html`<${PagePlaceholder} title="Replace samples" query=${userQuery} />`;
  return html`
    <${Heading} title=${html`Replace the samples of <${IdLabel} id=${replacedUserId} />`}
      subtitle="The old ones stay until you confirm.">
      <${LinkButton} to="user" params=${{ id: replacedUserId }}>Back to the user<//>
    <//>
    <${EnrollForm} store=${store} />`;
}

/** @param {{store: EnrollStore}} props */
function EnrollForm({ store }) {
  const rootRef = useRef(/** @type {HTMLElement | null} */ (null));
  const { userId, mode, isNewStyle } = store.fields.value;
  const [enrollment, sampleCount] = [store.result.value, store.samples.sampleCount.value];
  /** @param {string} selector */
  const focusElement = (selector) =>
    /** @type {HTMLElement | null | undefined} */ (rootRef.current?.querySelector(selector))?.focus();
  useLayoutEffect(() => focusElement(".decision h2"), [enrollment]);

  function startAddingSamples() {
    store.updateFields({ userId: enrollment?.user_id, mode: "add" });
    focusElement("[name=user_id]");
  }
  const submitLabel = `${store.replacedUserId ? "Replace with" : "Enroll"} ${sampleCount ? formatCount(sampleCount, "sample") : "samples"}`;
  const userFields = html`
    <div class="fields">
      <${IdField} kind="user" autofocus value=${userId}
        onChange=${(/** @type {string} */ userId) => store.updateFields({ userId })} />
      <${Field} label="Action" name="mode" options=${MODE_LABELS} value=${mode}
        onChange=${(/** @type {string} */ mode) => store.updateFields({ mode, isNewStyle: false })} />
    </div>
    ${
      mode === "add" &&
      hasRights("read") &&
      html`
        <${Choice} value=${isNewStyle}
          onChange=${(/** @type {boolean} */ isNewStyle) => store.updateFields({ isNewStyle })}>
          These are a second style of the user's, such as a short form
        <//>`
    }`;
  const result =
    enrollment &&
    html`
      <${EnrollmentSummary} enrollment=${enrollment} hasUnsavedFiles=${store.isUnsaved()}>
        ${!store.replacedUserId && html`<${Button} onClick=${startAddingSamples}>Add samples<//>`}
      <//>
      <${StabilityCard} stability=${enrollment.stability} samples=${enrollment.samples} />`;
  return html`
    <div class="split wide-first" ref=${rootRef}>
      <${Card}>
        <${Form} task=${store.task} onSubmit=${store.submitEnrollment}
          footer=${html`<div class="submit"><button class="primary">${submitLabel}</button></div>`}>
          ${!store.replacedUserId && userFields}
          <${SamplePicker} store=${store.samples} prompt="Drop or paste signatures, or a signature card" />
        <//>
      <//>
      <div class="stack">${result || html`<p class="empty">How reliably this user will verify appears here.</p>`}</div>
    </div>`;
}

/** @param {{enrollment: Api.Enrollment, hasUnsavedFiles: boolean, children: Children}} props */
function EnrollmentSummary({ enrollment, hasUnsavedFiles, children }) {
  const { user_id: userId, samples, doubtful_samples: pendingSamples, warnings } = enrollment;
  const addedCount = samples.filter(({ position }) => position !== null).length;
  const emptyTitle = pendingSamples.length ? "Nothing was added yet" : "Nothing was added";
  const description = html`
    <${UserLink} id=${userId} /> has ${formatCount(samples.length, "sample")}
    ${addedCount > 0 && addedCount < samples.length && `, ${addedCount} of them new`}.`;
  const tools = html`
    ${
      hasRights("verify") && html`<${LinkButton} to="verify" params=${{ user: userId }}>Verify a signature<//>`
    }${children}`;
  const confirmationHint = hasRights("read")
    ? html`<${Link} to="user" params=${{ id: userId }}>Confirm or erase on the user's page<//>`
    : "Someone with the right “read” must confirm or erase them";
  return html`
    <${DecisionCard} tone=${addedCount ? "success" : "warning"} title=${addedCount ? "Enrolled" : emptyTitle}
      description=${description} tools=${tools}>
      ${hasUnsavedFiles && html`<${Notice} tone="info">What you added meanwhile is not saved yet.<//>`}
      ${warnings.map(
        ({ message, user_id: otherUserId, file }) => html`
          <${Notice} tone="warning">
            ${file && !message.includes(file) && `${file}: `}${toPlainText(message)}${" "}
            ${otherUserId && html`<${UserLink} id=${otherUserId} />`}
          <//>`,
      )}
      ${
        pendingSamples.length > 0 &&
        html`<p>Held back: ${formatCount(pendingSamples.length, "sample")}. ${confirmationHint}.</p>`
      }
    <//>`;
}
