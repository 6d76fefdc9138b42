// Collects one person's reference signatures from any number of files. Each signature on a file is a sample.

import { openDialog } from "../components/dialogs.js";
import { Button, FieldError } from "../components/forms.js";
import { Figure } from "../components/images.js";
import { ErrorNotice, Notice } from "../components/layout.js";
import { OutlineButton, Pager, Viewer } from "../components/viewer.js";
import { hasErrorCode, isNetworkError, ProblemError, toPlainText } from "../lib/errors.js";
import { formatCount } from "../lib/format.js";
import { getLocation, isFullPage, isOverlapping } from "../lib/geometry.js";
import { computed, html, signal } from "../lib/preact.js";
import { AreaDialog } from "./area-dialog.js";
import { LocalDocument } from "./document.js";
import { FileInput } from "./file-input.js";

/** @typedef {Api.InspectedSignature & {customArea?: SignatureLocation}} Sample `customArea` is a manually drawn box. */
/** @typedef {{file: SampleFile, sample: Sample, upload: Upload}} SampleUpload */

/** Half of the service's request limit. Above it, samples are sent as crops instead of as one file copy each. */
const MAX_TOTAL_UPLOAD_BYTES = 50 * 2 ** 20;

class SampleFile {
  isLoaded = signal(false);
  isUploading = signal(false);
  page = signal(1);
  /** @type {Signal<Sample[]>} */
  detections = signal([]);
  /** The detections that are selected as samples. @type {Signal<Sample[]>} */
  samples = signal([]);
  /** The samples that the service attributed to another writer. @type {Signal<Sample[]>} */
  impostors = signal([]);
  /** @type {Signal<unknown>} */
  error = signal(null);

  /** @param {File} file */
  constructor(file) {
    this.document = new LocalDocument(file);
    this.loading = this.loadSignatures();
  }

  async loadSignatures() {
    [this.isLoaded.value, this.error.value] = [false, null];
    try {
      const [, detections] = await Promise.all([this.document.loadPage(1), this.document.detectSignatures()]);
      this.detections.value = this.samples.value = detections;
      this.page.value = detections[0].page;
    } catch (error) {
      this.error.value = error;
    }
    this.isLoaded.value = true;
  }

  /** @param {Sample} sample */
  getSampleName(sample) {
    const detections = this.detections.value;
    return detections.length > 1 ? `Signature ${detections.indexOf(sample) + 1}` : this.document.file.name;
  }

  /** @param {Sample} sample */
  toggleSample(sample) {
    const samples = this.samples.value;
    this.samples.value = this.detections.value.filter((other) => samples.includes(other) !== (other === sample));
  }

  /** Add the signatures inside `area`. @param {SignatureLocation} area @param {Sample} [replacedSample] */
  async addArea(area, replacedSample) {
    const signatures = await this.document.detectSignatures(area);
    const newSamples = signatures.map((signature) => ({
      ...signature,
      customArea: signatures.length === 1 ? area : getLocation(signature),
    }));
    const isRetained = (/** @type {Sample} */ sample) =>
      sample !== replacedSample && !newSamples.some((newSample) => isOverlapping(newSample, sample));
    for (const list of [this.detections, this.samples]) list.value = [...list.value.filter(isRetained), ...newSamples];
    [this.page.value, this.error.value] = [area.page, null];
  }

  /**
   * Return one upload per sample, each limited to its region. Given the whole file, the service would also enroll
   * low-confidence detections that were never displayed.
   * @returns {SampleUpload[]}
   */
  getUploads() {
    const { file, pageCount } = this.document;
    if (!this.detections.value.length)
      throw new ProblemError({
        field: "references",
        detail: `${file.name} gave no sample. Mark the signature on it, or remove it.`,
      });
    return this.samples.value.map((sample) => {
      const isCroppedImage = this.detections.value.length === 1 && pageCount.value === 1 && isFullPage(sample.region);
      const location = sample.customArea ?? (isCroppedImage ? {} : getLocation(sample));
      return { file: this, sample, upload: { file, ...location } };
    });
  }
}

export class SampleStore {
  /** @type {Signal<SampleFile[]>} */
  files = signal([]);
  sampleCount = computed(() => this.files.value.flatMap((file) => file.samples.value).length);

  /** @param {() => void} onChange Called after each edit by the user. */
  constructor(onChange) {
    this.onChange = onChange;
  }

  isEmpty = () => !this.files.value.length;

  /** @param {File[]} files */
  addFiles = (files) => {
    this.files.value = [...this.files.value, ...files.map((file) => new SampleFile(file))];
    this.onChange();
  };

  /** @param {SampleFile[]} removedFiles */
  removeFiles(removedFiles) {
    this.files.value = this.files.value.filter((file) => !removedFiles.includes(file));
  }

  /** Return a snapshot of the current samples, which excludes files that are added later. */
  async getSnapshot() {
    const files = this.files.value;
    await Promise.all(files.map((file) => file.loading));
    const items = files.flatMap((file) => file.getUploads());
    if (!items.length) throw new ProblemError({ field: "references", detail: "Add at least one signature first." });
    if (items.reduce((total, { upload }) => total + upload.file.size, 0) > MAX_TOTAL_UPLOAD_BYTES)
      for (const item of items.filter(({ upload }) => upload.region)) {
        const crop = await item.file.document.getCropSource(item.sample).load();
        item.upload = { file: new File([crop], item.upload.file.name) };
      }
    return { files, items };
  }
}

/** @typedef {Awaited<ReturnType<SampleStore["getSnapshot"]>>} SampleSnapshot */

/**
 * Disable the snapshot's files during `sendRequest`, and mark the samples that it rejects as another writer's.
 * @template Result
 * @param {SampleSnapshot} snapshot
 * @param {(uploads: Upload[]) => Promise<Result>} sendRequest
 */
export async function uploadSamples({ files, items }, sendRequest) {
  for (const file of files) [file.isUploading.value, file.impostors.value] = [true, []];
  try {
    return await sendRequest(items.map(({ upload }) => upload));
  } catch (error) {
    if (hasErrorCode(error, "different_writer")) {
      const impostors = error.signatures.flatMap(({ different_writer: isImpostor, position }) =>
        isImpostor ? items[position - 1].sample : [],
      );
      for (const file of files) file.impostors.value = impostors;
    }
    throw error;
  } finally {
    for (const file of files) file.isUploading.value = false;
  }
}

/** @param {{store: SampleStore, prompt: string}} props */
export const SamplePicker = ({ store, prompt }) => html`
  <${FileInput} prompt=${prompt} multiple isFilled=${!store.isEmpty()} onFiles=${store.addFiles}>
    <div class="gallery">
      ${store.files.value.map(
        (file) => html`
          <div class="sample-file" key=${file.document.id} inert=${file.isUploading.value}>
            <${SampleFileView} store=${store} file=${file} />
          </div>`,
      )}
    </div>
    <${FieldError} name="references" />
  <//>`;

/** @param {{store: SampleStore, file: SampleFile}} props */
function SampleFileView({ store, file }) {
  const { document } = file;
  const { name } = document.file;
  const [detections, samples, page] = [file.detections.value, file.samples.value, file.page.value];
  const pageCount = document.pageCount.value;

  function removeFile() {
    store.removeFiles([file]);
    store.onChange();
  }
  /** @param {Sample} sample */
  function toggleSample(sample) {
    if (detections.length === 1) return removeFile();
    file.toggleSample(sample);
    store.onChange();
  }
  /** @param {Sample} [replacedSample] */
  function openAreaDialog(replacedSample) {
    const onSelect = (/** @type {SignatureLocation} */ area) => file.addArea(area, replacedSample).then(store.onChange);
    const initial = replacedSample ?? { page };
    openDialog(
      html`<${AreaDialog} document=${document} signatures=${detections} initial=${initial} onSelect=${onSelect} />`,
    );
  }

  const removeButton = html`<${Button} variant="link" aria-label="Remove ${name}" onClick=${removeFile}>Remove<//>`;
  if (!detections.length) {
    const onRetry = isNetworkError(file.error.value) && (() => (file.loading = file.loadSignatures()));
    return html`
      <figure class="tile">
        ${!file.isLoaded.value && html`<div class="thumbnail"><p>Looking for signatures…</p></div>`}
        <${ErrorNotice} error=${file.error.value} onRetry=${onRetry} />
        <figcaption>
          <strong>${name}</strong>
          <div class="actions">
            ${
              file.isLoaded.value &&
              pageCount &&
              html`<${Button} variant="link" onClick=${() => openAreaDialog()}>Select area<//>`
            }
            ${removeButton}
          </div>
        </figcaption>
      </figure>`;
  }

  const tiles = samples.map((sample) => {
    const sampleName = file.getSampleName(sample);
    const isImpostor = file.impostors.value.includes(sample);
    return html`
      <div class="tile ${isImpostor ? "impostor" : ""}" key=${sample}>
        <${Figure} source=${sample.ink} title=${sampleName}>
          <div class="actions">
            <${Button} variant="link" aria-label="Adjust ${sampleName}" onClick=${() => openAreaDialog(sample)}>
              Adjust
            <//>
            <${Button} variant="link" aria-label="Remove ${sampleName}" onClick=${() => toggleSample(sample)}>Remove<//>
          </div>
        <//>
        ${isImpostor && html`<${Notice} tone="error">Looks like someone else's.<//>`}
        ${sample.warnings.map(({ message }) => html`<${Notice} tone="warning">${toPlainText(message)}<//>`)}
      </div>`;
  });
  if (detections.length === 1 && pageCount === 1) return tiles;

  const outlines = detections.map(
    (sample, index) =>
      sample.page === page &&
      html`
        <${OutlineButton} region=${sample.region} number=${index + 1} isPressed=${samples.includes(sample)}
          onClick=${() => toggleSample(sample)} />`,
  );
  const changePage = (/** @type {number} */ newPage) => (file.page.value = newPage);
  const pager = html`<${Pager} page=${page} pageCount=${pageCount} onChange=${changePage} />`;
  return html`
    <div class="multi-sample">
      <div class="file-name">
        <span><strong>${name}</strong> ${formatCount(detections.length, "signature")}</span>
        <div class="actions">
          <${Button} variant="link" onClick=${() => openAreaDialog()}>Add an area<//>${removeButton}
        </div>
      </div>
      <${Viewer} tools=${pager} ...${document.getViewerProps(page, detections)}>${outlines}<//>
      <div class="gallery small">${tiles}</div>
    </div>`;
}
