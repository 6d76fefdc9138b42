// The verdict form of the review page, and the correction of the last verdict.

import { Dialog, openDialog } from "../components/dialogs.js";
import { bindSignal, Button, Choice, Form, NoteField, useTask } from "../components/forms.js";
import { IdLabel } from "../components/ids.js";
import { Link, MissingRights, Notice } from "../components/layout.js";
import { ProblemError } from "../lib/errors.js";
import { formatCode } from "../lib/format.js";
import { html, useLayoutEffect, useRef, useSignal } from "../lib/preact.js";
import { hasRights } from "../lib/session.js";
import { getAcceptedSigners, useCase } from "../reports/case.js";
import { OutcomeBadge, useFinalOutcome } from "../reports/decision.js";
import { UserEvidenceCard } from "../reports/evidence.js";
import { useShortcuts } from "./shortcuts.js";
import { recordStep } from "./store.js";
import { SignerChoices } from "./verdict-dialogs.js";

/** @typedef {import("./store.js").ReviewStore} ReviewStore */

/** @type {Record<string, Verdict | "escalate">} */
const CHOICES_BY_KEY = { g: "genuine", f: "forged", m: "mismatch", e: "escalate" };

/** Render with the review's ID as `key`, so that no choice carries over. @param {{store: ReviewStore}} props */
export function VerdictForm({ store }) {
  const review = store.item.value?.review;
  const task = useTask();
  const fieldsetRef = useRef(/** @type {HTMLFieldSetElement | null} */ (null));
  const choice = useSignal(/** @type {Verdict | "escalate" | null} */ (null));
  const addSample = useSignal(false);
  const vouchedIds = useSignal(/** @type {string[]} */ ([]));
  const isDocument = review?.kind === "document";
  const record = useCase(isDocument ? review.id : undefined).data;
  const acceptedIds = record ? getAcceptedSigners(record) : [];
  const unconfirmedIds = record?.account_signers.filter((id) => !acceptedIds.includes(id)) ?? [];
  const isDisabled = !review || Boolean(store.blockedReason.value) || store.isLoading.value;
  const note = (review && store.notes.value[review.id]) ?? "";
  const choices = Object.entries(CHOICES_BY_KEY).filter(
    ([, name]) => name !== "escalate" || review?.state !== "escalated",
  );
  useLayoutEffect(() => void (choice.value = null), [review?.steps.length]);

  async function handleSubmit() {
    if (!review || store.isLoading.value) return;
    if (!choice.value) throw new ProblemError({ detail: "Choose a verdict, or escalate, first." });
    const verdict = choice.value === "escalate" ? undefined : choice.value;
    const isGenuine = verdict === "genuine";
    const signers = isGenuine && vouchedIds.value.length ? vouchedIds.value : undefined;
    await store.submitStep({ verdict, note, signers, add_sample: (isGenuine && addSample.value) || undefined });
  }

  /** @param {string} selector */
  function activateControl(selector) {
    const control = fieldsetRef.current?.querySelector(`${selector}:enabled`);
    if (!(control instanceof HTMLElement) || task.isBusy.value) return;
    control.click();
    control.focus({ preventScroll: true });
  }
  useShortcuts({
    ...Object.fromEntries(choices.map(([key, name]) => [key, () => activateControl(`[data-choice=${name}]`)])),
    a: () => activateControl("[name=add_sample]"),
    n: () => activateControl("[name=note]"),
    enter: () => isDisabled || fieldsetRef.current?.form?.requestSubmit(),
  });

  const isGenuine = choice.value === "genuine";
  const footer = html`<button class="primary" disabled=${isDisabled}>Record<kbd>Enter</kbd></button>`;
  return html`
    <${Form} task=${task} onSubmit=${handleSubmit} footer=${footer}>
      <fieldset class="verdict" ref=${fieldsetRef} disabled=${isDisabled}>
        <legend>Your verdict</legend>
        <div class="choices">
          ${choices.map(
            ([key, name]) => html`
              <${Choice} key=${name} type="radio" name="verdict" data-choice=${name} value=${choice.value === name}
                onChange=${() => (choice.value = name)}>${formatCode(name)}<kbd>${key.toUpperCase()}</kbd><//>`,
          )}
        </div>
        ${
          isGenuine &&
          unconfirmedIds.length > 0 &&
          html`
            <${SignerChoices} signers=${unconfirmedIds} selectedIds=${vouchedIds} />
            <p class="hint">The document is accepted only if its signers meet the account's rule.</p>`
        }
        ${
          hasRights("enroll") &&
          !isDocument &&
          html`
            <${Choice} name="add_sample" disabled=${!isGenuine} ...${bindSignal(addSample)}
              value=${isGenuine && addSample.value}>
              Keep it as a sample<kbd>A</kbd>
            <//>`
        }
        ${isGenuine && !isDocument && html`<${MissingRights} action="keep it as a sample" rights=${["enroll"]} />`}
        <${NoteField} value=${note}
          onChange=${(/** @type {string} */ text) => review && store.setNote(review.id, text)} />
      </fieldset>
    <//>`;
}

/** @param {{store: ReviewStore}} props */
export function LastStepNotice({ store }) {
  const lastStep = store.lastStep.value;
  const outcome = useFinalOutcome(lastStep?.review.document_id ?? null).data;
  const openCorrection = () =>
    lastStep?.step.details.verdict && openDialog(html`<${UndoDialog} store=${store} lastStep=${lastStep} />`);
  useShortcuts({ u: openCorrection });
  if (!lastStep) return null;
  const { review, step } = lastStep;
  const verb = step.action === "correct_verdict" ? "Corrected to" : "Recorded as";
  return html`
    <${Notice} tone="info">
      <strong>${step.action === "escalate" ? "Escalated" : `${verb} ${step.details.verdict}`}: </strong>
      <${Link} to="case" params=${{ id: review.id }}>
        <${IdLabel} id=${review.user_id ?? review.account_id ?? "Document"} />
        ${review.reference && `, ${review.reference}`}
      <//>
      ${step.action === "propose_verdict" ? ". Someone else must agree. " : ". "}
      ${outcome && html`<${OutcomeBadge} outcome=${outcome} />${" "}`}
      ${step.action !== "escalate" && html`<${Button} variant="link" onClick=${openCorrection}>Undo<//><kbd>U</kbd>`}
    <//>`;
}

/** @param {{store: ReviewStore, lastStep: NonNullable<ReviewStore["lastStep"]["value"]>}} props */
function UndoDialog({ store, lastStep }) {
  const { review, probe, step } = lastStep;
  const note = useSignal("");
  const verdict = step.details.verdict === "genuine" ? "forged" : "genuine";
  async function handleSubmit() {
    store.lastStep.value = {
      ...lastStep,
      step: await recordStep(review.id, "correction", { verdict, note: note.value }, step),
    };
  }
  return html`
    <${Dialog} title="Change the verdict to ${verdict}?" size="wide" submitLabel="Change to ${verdict}"
      onSubmit=${handleSubmit}>
      <p>
        You recorded the verdict “${step.details.verdict}”${review.reference && ` for ${review.reference}`}. Both
        verdicts stay in the audit trail.
        For any other verdict, open the case.
      </p>
      ${
        review.kind === "signature" &&
        html`<${UserEvidenceCard} userId=${review.user_id} timestamp=${review.created_at} probe=${probe} />`
      }
      <${NoteField} autofocus ...${bindSignal(note)} />
    <//>`;
}
