// A local file as the service decodes it: its pages and the signatures on them.

import { buildFormData, sendRequest } from "../lib/api.js";
import { clampValue, estimateRotation } from "../lib/geometry.js";
import { createRandomId, signal } from "../lib/preact.js";

const CROP_MARGIN_FRACTION = 0.08;

export class LocalDocument {
  id = createRandomId();
  /** Null until a page has loaded. @type {Signal<number | null>} */
  pageCount = signal(null);
  /** Degrees set with the viewer's Rotate button. @type {Signal<number | null>} */
  manualRotation = signal(null);
  /** @type {Map<number, Promise<Blob>>} */
  #pageImages = new Map();

  /** @param {File} file */
  constructor(file) {
    this.file = file;
  }

  /** @param {string} path @param {Partial<SignatureLocation>} [location] */
  #postFile(path, location) {
    return sendRequest("POST", path, { body: buildFormData({ image: { file: this.file, ...location } }) });
  }

  /** Return the image of `page`, and set `pageCount`. Failures are not memoized. @param {number} page */
  loadPage(page) {
    let image = this.#pageImages.get(page);
    if (!image) {
      image = this.#postFile("preview", { page }).then(({ body, headers }) => {
        this.pageCount.value = Number(headers.get("X-Pages"));
        return body;
      });
      image.catch(() => this.#pageImages.delete(page));
      this.#pageImages.set(page, image);
    }
    return image;
  }

  /** @param {SignatureLocation} [location] @returns {Promise<Api.InspectedSignature[]>} */
  async detectSignatures(location) {
    return (await this.#postFile("inspect", location)).body.signatures;
  }

  /** Return the props that show `page` in a `Viewer`. @param {number} page @param {SignatureLocation[]} signatures */
  getViewerProps(page, signatures) {
    return {
      source: { key: `${this.id}/${page}`, load: () => this.loadPage(page) },
      alt: `Page ${page} of ${this.file.name}`,
      signature: signatures.find((signature) => signature.page === page),
      manualRotation: this.manualRotation,
    };
  }

  /** Return one signature, upright and with a margin. @param {SignatureLocation} location */
  getCropSource(location) {
    return { key: `${this.id}/${location.page}/${location.region}`, load: () => this.#loadCrop(location) };
  }

  /** @param {SignatureLocation} location */
  async #loadCrop(location) {
    const [left, top, right, bottom] = location.region;
    const [dx, dy] = [(right - left) * CROP_MARGIN_FRACTION, (bottom - top) * CROP_MARGIN_FRACTION];
    const region = /** @type {Region} */ (
      [left - dx, top - dy, right + dx, bottom + dy].map((edge) => clampValue(edge))
    );
    const { body: crop } = await this.#postFile("preview", { page: location.page, region });
    const bitmap = await createImageBitmap(crop);
    const pageSize = { width: bitmap.width / (region[2] - region[0]), height: bitmap.height / (region[3] - region[1]) };
    const rotation = estimateRotation(location, pageSize);
    return rotation ? rotateBitmap(bitmap, rotation) : crop;
  }
}

/** @param {ImageBitmap} bitmap @param {number} rotation 90, 180 or 270 degrees clockwise. */
function rotateBitmap(bitmap, rotation) {
  const [width, height] = rotation % 180 ? [bitmap.height, bitmap.width] : [bitmap.width, bitmap.height];
  const canvas = new OffscreenCanvas(width, height);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.translate(canvas.width / 2, canvas.height / 2);
  context.rotate((rotation * Math.PI) / 180);
  context.drawImage(bitmap, -bitmap.width / 2, -bitmap.height / 2);
  return canvas.convertToBlob();
}
