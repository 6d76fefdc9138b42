// Dialogs that change a recorded outcome, and the verdict fields that they share with the review page.

import { confirmAction, Dialog } from "../components/dialogs.js";
import { bindSignal, Choice, Field, FieldError, NoteField } from "../components/forms.js";
import { IdLabel } from "../components/ids.js";
import { sendJson } from "../lib/api.js";
import { hasErrorCode, ProblemError } from "../lib/errors.js";
import { html, useSignal } from "../lib/preact.js";

/** @type {Record<Verdict, string>} */
const VERDICT_DESCRIPTIONS = {
  genuine: "Genuine: accept it",
  forged: "Forged: reject it",
  mismatch: "Mismatch: reject it, and accuse nobody",
  cured: "Cured: accept it, because the signer has confirmed it",
};

/** @param {string | null | undefined} verdict */
export const isAcceptingVerdict = (verdict) => verdict === "genuine" || verdict === "cured";

/**
 * POST a verdict. If it would accept a signature that another document was accepted on, confirm and send it again.
 * @param {string} path
 * @param {object} body
 */
export async function sendVerdict(path, body) {
  try {
    return await sendJson("POST", path, body);
  } catch (error) {
    if (!hasErrorCode(error, "already_accepted")) throw error;
    const isConfirmed = await confirmAction(
      { title: "Accept this signature a second time?", submitLabel: "Accept it again" },
      html`
        <p>Another document was already accepted on this very signature. If this is the same cheque, it would be paid
        twice.</p>`,
    );
    if (!isConfirmed) throw new ProblemError({ detail: "Nothing was recorded." });
    return sendJson("POST", path, { ...body, accept_copy: true });
  }
}

/** The signers whom the reviewer vouches for. @param {{signers: string[], selectedIds: Signal<string[]>}} props */
export function SignerChoices({ signers, selectedIds }) {
  const choices = signers.map((id) => {
    /** @param {boolean} isChecked */
    const handleChange = (isChecked) =>
      (selectedIds.value = isChecked ? [...selectedIds.value, id] : selectedIds.value.filter((other) => other !== id));
    return html`
      <${Choice} key=${id} value=${selectedIds.value.includes(id)} onChange=${handleChange}>
        <${IdLabel} id=${id} />
      <//>`;
  });
  return html`<fieldset class="signer-choices"><legend>Who has signed it?</legend>${choices}</fieldset>`;
}

/**
 * @param {object} props
 * @param {string} props.title
 * @param {string} props.submitLabel
 * @param {Verdict | null} [props.excludedVerdict]
 * @param {string[]} props.signers The signers that an accepting verdict can vouch for.
 * @param {string[]} props.initialSigners
 * @param {boolean} [props.requiresReason]
 * @param {(body: import("./store.js").StepBody) => Promise<unknown>} props.onSubmit
 * @param {Children} props.children
 */
export function VerdictDialog({
  title,
  submitLabel,
  excludedVerdict,
  signers,
  initialSigners,
  requiresReason,
  onSubmit,
  children,
}) {
  const verdict = useSignal(/** @type {Verdict | null} */ (null));
  const note = useSignal("");
  const selectedIds = useSignal(initialSigners);
  const hasSignerChoices = signers.length > 0 && isAcceptingVerdict(verdict.value);

  async function handleSubmit() {
    if (!verdict.value) throw new ProblemError({ field: "verdict", detail: "Choose a verdict first." });
    if (requiresReason && !note.value.trim()) throw new ProblemError({ field: "note", detail: "Give the reason." });
    if (hasSignerChoices && !selectedIds.value.length)
      throw new ProblemError({ field: "verdict", detail: "Tick who has signed it." });
    await onSubmit({
      verdict: verdict.value,
      note: note.value,
      signers: hasSignerChoices ? selectedIds.value : undefined,
    });
  }
  const choices = /** @type {Verdict[]} */ (Object.keys(VERDICT_DESCRIPTIONS)).map(
    (name) =>
      name !== excludedVerdict &&
      html`
        <${Choice} type="radio" name="verdict" value=${verdict.value === name} onChange=${() => (verdict.value = name)}>
          ${VERDICT_DESCRIPTIONS[name]}
        <//>`,
  );
  return html`
    <${Dialog} title=${title} submitLabel=${submitLabel} onSubmit=${handleSubmit}>
      <p>${children}</p>
      <fieldset><legend>New verdict</legend>${choices}</fieldset>
      ${hasSignerChoices && html`<${SignerChoices} signers=${signers} selectedIds=${selectedIds} />`}
      <${FieldError} name="verdict" />
      <${NoteField} ...${requiresReason && { label: "Reason" }} ...${bindSignal(note)} />
    <//>`;
}

/** @param {{record: Api.Case}} props */
export function ReferenceDialog({ record }) {
  const reference = useSignal(record.reference ?? "");
  const handleSubmit = () => sendJson("PATCH", `outcomes/${record.id}`, { reference: reference.value.trim() || null });
  return html`
    <${Dialog} title="Correct the reference" submitLabel="Save" onSubmit=${handleSubmit}>
      <p>The document is not checked again, and its outcome stays.</p>
      <${Field} label="Reference" name="reference" ...${bindSignal(reference)} />
    <//>`;
}
