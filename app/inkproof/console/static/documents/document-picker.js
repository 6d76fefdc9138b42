// The single document of a verification, comparison or search. The displayed page and selection are what is sent.

import { openDialog } from "../components/dialogs.js";
import { Button, Choice, useFieldError } from "../components/forms.js";
import { ErrorNotice, Notice } from "../components/layout.js";
import { Outline, OutlineButton, Pager, Viewer } from "../components/viewer.js";
import { isNetworkError, ProblemError, toPlainText } from "../lib/errors.js";
import { formatCount } from "../lib/format.js";
import { getLocation, isOverlapping, isSameLocation } from "../lib/geometry.js";
import { computed, html, signal } from "../lib/preact.js";
import { AreaDialog } from "./area-dialog.js";
import { LocalDocument } from "./document.js";
import { FileInput } from "./file-input.js";

/** @typedef {SignatureLocation & {warnings?: Api.PictureWarning[]}} Detection */

/**
 * @typedef {object} PickerState
 * @property {LocalDocument | null} document
 * @property {number | null} page Null until the file has been decoded.
 * @property {Detection[] | null} detections Null while detection runs.
 * @property {SignatureLocation | null} selection The only area to send. It is always on `page`.
 * @property {boolean} useAllPages
 * @property {unknown} error
 */

export class DocumentStore {
  #loading = Promise.resolve();

  /** @param {boolean} useAllPages The default for each new document. */
  constructor(useAllPages) {
    /** @type {PickerState} */
    this.initialState = { document: null, page: null, detections: null, selection: null, useAllPages, error: null };
    this.state = signal(this.initialState);
    /** Changes whenever a different upload would be sent. */
    this.uploadKey = computed(() => JSON.stringify([this.state.value.document?.id, this.#getScope()]));
  }

  /** @param {Partial<PickerState>} changes */
  updateState(changes) {
    this.state.value = { ...this.state.value, ...changes };
  }

  clearDocument() {
    this.state.value = this.initialState;
  }

  /** @param {File[]} files */
  openFiles([file, ...ignoredFiles]) {
    const detail = `One document at a time: only ${file.name} was taken.`;
    const error = ignoredFiles.length ? new ProblemError({ detail }) : null;
    this.state.value = { ...this.initialState, document: new LocalDocument(file), error };
    this.#loading = this.#loadDocument();
  }

  retryLoading() {
    this.updateState({ detections: null, error: null });
    this.#loading = this.#loadDocument();
  }

  async #loadDocument() {
    const document = /** @type {LocalDocument} */ (this.state.value.document);
    const isCurrent = () => document === this.state.value.document;
    const preview = document
      .loadPage(1)
      .then(() => isCurrent() && this.updateState({ page: this.state.value.page ?? 1 }));
    const [previewResult, detectionResult] = await Promise.allSettled([preview, document.detectSignatures()]);
    if (!isCurrent()) return;
    if (previewResult.status === "rejected") return this.updateState({ detections: [], error: previewResult.reason });
    if (detectionResult.status === "rejected")
      return this.updateState({ detections: [], error: detectionResult.reason });
    const { page, selection } = this.state.value;
    const detections = detectionResult.value;
    this.updateState({ detections, page: page === 1 && !selection ? detections[0].page : page });
  }

  /** @returns {Partial<SignatureLocation>} */
  #getScope() {
    const { document, page, selection, useAllPages } = this.state.value;
    return selection ?? (useAllPages && document?.pageCount.value !== 1 ? {} : { page: page ?? 1 });
  }

  /** Return the upload once detection has finished, since detection may change the page. */
  async getUpload() {
    if (isNetworkError(this.state.value.error)) this.retryLoading();
    while (this.state.value.document && !this.state.value.detections) await this.#loading;
    const { document, error } = this.state.value;
    if (!document) throw new ProblemError({ field: "image", detail: "Add the document first." });
    if (isNetworkError(error))
      throw new ProblemError({
        field: "image",
        detail: "The document could not be opened. Check the connection, then try again.",
      });
    return { document, image: { file: document.file, ...this.#getScope() } };
  }
}

/**
 * @param {object} props
 * @param {DocumentStore} props.store
 * @param {(files: File[]) => void} props.onFiles
 * @param {SignatureLocation[]} props.judged The signatures of the current result.
 * @param {string} props.multipleSignaturesHint
 */
export function DocumentPicker({ store, onFiles, judged, multipleSignaturesHint }) {
  const { document, page, detections, selection, useAllPages, error } = store.state.value;
  const submitError = useFieldError("image");
  // The service also judges low-confidence detections, which /inspect does not list.
  const isUndetected = (/** @type {SignatureLocation} */ location) =>
    !selection && !detections?.some((detection) => isOverlapping(detection, location));
  const signatures = [...(detections ?? []), ...judged.filter(isUndetected)];
  const pageCount = document?.pageCount.value ?? 1;

  /** @param {number} newPage */
  const changePage = (newPage) => store.updateState({ page: newPage, selection: null });
  /** @param {SignatureLocation} location */
  const selectArea = (location) => store.updateState({ page: location.page, selection: location, error: null });
  function openAreaDialog() {
    const initial = selection ?? signatures.find((signature) => signature.page === page) ?? { page };
    openDialog(
      html`<${AreaDialog} document=${document} signatures=${signatures} initial=${initial} onSelect=${selectArea} />`,
    );
  }

  const outlines = signatures.map((signature, index) => {
    const isSelected = Boolean(selection && isSameLocation(selection, signature));
    return (
      signature.page === page &&
      html`
        <${OutlineButton} region=${signature.region} number=${index + 1} isPressed=${isSelected}
          isJudged=${judged.some((location) => isOverlapping(location, signature))}
          onClick=${() => store.updateState({ selection: isSelected ? null : getLocation(signature) })} />`
    );
  });
  const isCustomArea = selection && !signatures.some((signature) => isSameLocation(selection, signature));
  const pager = html`<${Pager} page=${page} pageCount=${pageCount} onChange=${changePage} />`;
  const loadError = judged.length ? null : error;
  return html`
    <${FileInput} prompt="Drop or paste a document" isFilled=${Boolean(document)} onFiles=${onFiles}>
      ${
        document &&
        html`
          <div class="file-name">
            <strong>${document.file.name}</strong>
            <div class="actions">
              ${page && html`<${Button} variant="link" onClick=${openAreaDialog}>Select area<//>`}
              <${Button} variant="link" onClick=${() => store.clearDocument()}>Remove<//>
            </div>
          </div>`
      }
      ${
        document &&
        page &&
        html`
          <${Viewer} key=${document.id} tools=${pager} ...${document.getViewerProps(page, [...judged, ...signatures])}>
            ${outlines}${isCustomArea && html`<${Outline} region=${selection.region} />`}
          <//>`
      }
      ${
        pageCount > 1 &&
        html`
          <${Choice} value=${useAllPages && !selection}
            onChange=${(/** @type {boolean} */ isChecked) =>
              store.updateState({ useAllPages: isChecked, selection: null })}>
            Check all pages
          <//>`
      }
      <div class="stack tight" role="status">
        <${DetectionStatus} store=${store} signatures=${signatures} judged=${judged} hint=${multipleSignaturesHint}
          onPageChange=${changePage} />
      </div>
      <div class="error-slot">
        <${ErrorNotice} error=${submitError ?? loadError}
          onRetry=${isNetworkError(error) && (() => store.retryLoading())} />
      </div>
    <//>`;
}

/**
 * States which signatures will be, or were, checked.
 * @param {{store: DocumentStore, signatures: Detection[], judged: SignatureLocation[], hint: string, onPageChange: (page: number) => void}} props
 */
function DetectionStatus({ store, signatures, judged, hint, onPageChange }) {
  const { document, page, detections, selection, useAllPages } = store.state.value;
  if (!document) return null;
  if (!detections) return html`<p class="muted">Looking for signatures…</p>`;
  const signaturesInScope = signatures.filter((signature) =>
    selection ? isSameLocation(selection, signature) : useAllPages || signature.page === page,
  );
  const warnings = (signaturesInScope.length === 1 ? (signaturesInScope[0].warnings ?? []) : []).map(
    ({ message }) => html`<${Notice} tone="warning">${toPlainText(message)}<//>`,
  );
  if (selection)
    return html`
      <p class="muted">
        Only the selected signature is checked.${" "}
        <${Button} variant="link" onClick=${() => store.updateState({ selection: null })}>Clear selection<//>
      </p>
      ${warnings}`;
  if (!signatures.length) return null;

  const pageCount = document.pageCount.value;
  const scope = pageCount === 1 ? "" : useAllPages ? ` on ${pageCount} pages` : " on this page";
  const judgedIndex =
    judged.length === 1 ? signatures.findIndex((signature) => isOverlapping(signature, judged[0])) : -1;
  const explanation = judgedIndex >= 0 ? `Signature ${judgedIndex + 1} was checked.` : hint;
  const otherPages = [...new Set(signatures.map((signature) => signature.page))].filter((number) => number !== page);
  return html`
    <p class="muted">
      ${formatCount(signaturesInScope.length, "signature")} found${scope}.
      ${signaturesInScope.length > 1 && ` ${explanation} Pick one to check it alone.`}
    </p>
    ${
      otherPages.length > 0 &&
      html`
        <div class="actions">
          <span class="muted">Signed pages:</span>
          ${otherPages.map(
            (number) => html`<${Button} variant="link" onClick=${() => onPageChange(number)}>Page ${number}<//>`,
          )}
        </div>`
    }
    ${warnings}`;
}
