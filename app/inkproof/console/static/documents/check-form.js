// The form that Verify, Compare and Search share. A result is discarded as soon as any input changes.

import { Button, Field, Form, getOperatingPointOptions, Task } from "../components/forms.js";
import { Card, Link } from "../components/layout.js";
import { ProblemError } from "../lib/errors.js";
import { createRandomId, html, signal, useLayoutEffect, useRef } from "../lib/preact.js";
import { getModel, hasRights } from "../lib/session.js";
import { DocumentPicker, DocumentStore } from "./document-picker.js";

/** These describe one document, so a new document clears them once they have been submitted. */
const PER_DOCUMENT_FIELDS = ["reference", "amount"];

/** @typedef {import("./document.js").LocalDocument} LocalDocument */
/** @typedef {{image: Upload, fields: Record<string, string>, idempotencyKey: string}} CheckRequest */

/** @template Response */
export class CheckStore {
  task = new Task();
  /** @type {Signal<{response: Response, document: LocalDocument, judged: SignatureLocation[]} | null>} */
  result = signal(null);
  /** Constant until an input changes, so that a retry is not a second verification. */
  #idempotencyKey = createRandomId();
  /** @type {Record<string, string>} */
  #submittedFields = {};

  /**
   * @param {object} options
   * @param {(request: CheckRequest) => Promise<{response: Response, judged: SignatureLocation[]}>} options.sendCheck
   * @param {Record<string, string>} [options.fields] Initial values.
   * @param {boolean} [options.useAllPages]
   */
  constructor({ sendCheck, fields, useAllPages = false }) {
    this.sendCheck = sendCheck;
    /** @type {Signal<Record<string, string>>} */
    this.fields = signal({ operating_point: getModel().operating_point, ...fields });
    this.picker = new DocumentStore(useAllPages);
    this.picker.uploadKey.subscribe(() => this.resetResult());
  }

  isUnsaved() {
    return Boolean(this.picker.state.value.document) && !this.result.value;
  }

  hasResult() {
    return Boolean(this.result.value);
  }

  resetResult() {
    this.renewIdempotencyKey();
    this.result.value = this.task.error.value = null;
  }

  renewIdempotencyKey() {
    this.#idempotencyKey = createRandomId();
  }

  /** @param {string} name @param {string} value */
  setField(name, value) {
    this.fields.value = { ...this.fields.value, [name]: value };
    this.resetResult();
  }

  /** Return the props that bind a control to the field `name`. @param {string} name */
  bindField(name) {
    return {
      name,
      value: this.fields.value[name] ?? "",
      onChange: (/** @type {string} */ value) => this.setField(name, value),
    };
  }

  /** @param {File[]} files */
  openFiles = (files) => {
    for (const name of PER_DOCUMENT_FIELDS)
      if (this.#submittedFields[name] === this.fields.value[name]) this.setField(name, "");
    this.#submittedFields = {};
    this.picker.openFiles(files);
  };

  clearForm() {
    this.fields.value = { operating_point: this.fields.value.operating_point };
    this.picker.clearDocument();
  }

  submitCheck = async () => {
    this.result.value = null;
    const { document, image } = await this.picker.getUpload();
    const idempotencyKey = this.#idempotencyKey;
    this.#submittedFields = this.fields.value;
    const fields = { ...this.fields.value, reference: this.fields.value.reference?.trim() ?? "" };
    const { response, judged } = await this.sendCheck({ image, fields, idempotencyKey }).catch((error) => {
      this.#submittedFields = {};
      // The service has answered, so the next attempt is a new request.
      if (error instanceof ProblemError && error.verificationId) this.renewIdempotencyKey();
      throw error;
    });
    if (idempotencyKey !== this.#idempotencyKey) return;
    if (judged.length && !judged.some(({ page }) => page === this.picker.state.value.page))
      this.picker.updateState({ page: judged[0].page });
    this.result.value = { response, document, judged };
  };
}

/**
 * @param {object} props
 * @param {CheckStore<any>} props.store
 * @param {string} props.submitLabel
 * @param {string} props.multipleSignaturesHint
 * @param {Function} props.report The component that renders a result.
 * @param {Children} [props.header] Precedes the fields.
 * @param {Children} [props.children] Fields that precede the external reference.
 */
export function CheckForm({ store, submitLabel, multipleSignaturesHint, report, header, children }) {
  const rootRef = useRef(/** @type {HTMLElement | null} */ (null));
  const result = store.result.value;
  const initialResult = useRef(result).current;
  useLayoutEffect(() => {
    // The samples may have changed since the page was left, so the same input is a new request.
    if (result && result === initialResult) return store.renewIdempotencyKey();
    const heading = /** @type {HTMLElement | null | undefined} */ (rootRef.current?.querySelector(".report h2"));
    heading?.focus({ preventScroll: true });
    heading?.closest(".card")?.scrollIntoView({ block: "nearest" });
  }, [result]);

  function startNextCheck() {
    store.clearForm();
    /** @type {HTMLElement | null | undefined} */ (rootRef.current?.querySelector("input[type=text], button"))?.focus();
  }
  const error = store.task.error.value;
  const exceptionId = error instanceof ProblemError && error.verificationId;
  const placeholder = exceptionId
    ? html`
      The document could not be checked, and is recorded as a
      case. ${hasRights("read") && html`<${Link} to="case" params=${{ id: exceptionId }}>Open the case<//>`}`
    : "The result and its evidence appear here.";
  const footer = html`
    <div class="submit">
      <${Field} label="Strictness" options=${getOperatingPointOptions()} ...${store.bindField("operating_point")} />
      ${result && html`<${Button} onClick=${startNextCheck}>Next<//>`}
      <button class="primary">${submitLabel}</button>
    </div>`;
  return html`
    <div class="split" ref=${rootRef}>
      <${Card}>
        <${Form} task=${store.task} onSubmit=${store.submitCheck} footer=${footer}>
          ${header}
          <div class="fields">
            ${children}<${Field} label="Reference" placeholder="Optional" ...${store.bindField("reference")} />
          </div>
          <${DocumentPicker} store=${store.picker} onFiles=${store.openFiles} judged=${result?.judged ?? []}
            multipleSignaturesHint=${multipleSignaturesHint} />
        <//>
      <//>
      ${
        result
          ? html`<article class="stack report"><${report} store=${store} ...${result} /></article>`
          : html`<p class="empty">${placeholder}</p>`
      }
    </div>`;
}
