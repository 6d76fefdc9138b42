// Loads images through the cache, and shows them as figures.

import { getResource } from "../lib/api.js";
import { useQuery } from "../lib/cache.js";
import { isNotFoundError, ProblemError } from "../lib/errors.js";
import { html } from "../lib/preact.js";
import { Dialog, openDialog } from "./dialogs.js";
import { QueryError } from "./layout.js";
import { Viewer } from "./viewer.js";

/** @typedef {{url: string, width: number, height: number}} LoadedImage */

/** Revokes an image's object URL once no component or cache entry refers to the image. */
const objectUrlRegistry = new FinalizationRegistry(URL.revokeObjectURL);

/** @param {ImageSource} source @returns {Promise<LoadedImage>} */
async function loadImage(source) {
  const isDataUrl = typeof source === "string" && source.startsWith("data:");
  const url = isDataUrl
    ? source
    : URL.createObjectURL(await (typeof source === "string" ? getResource(source) : source.load()));
  const element = Object.assign(new Image(), { src: url });
  await new Promise((resolve, reject) => {
    element.onload = resolve;
    element.onerror = () => reject(new ProblemError({ detail: "The picture cannot be shown." }));
  });
  const image = { url, width: element.naturalWidth, height: element.naturalHeight };
  if (!isDataUrl) objectUrlRegistry.register(image, url);
  return image;
}

/**
 * Images are immutable, and each read is audited. The queries that list them decide which are shown.
 * @param {ImageSource} source
 */
export const useImage = (source) =>
  useQuery(`image:${typeof source === "string" ? source : source.key}`, () => loadImage(source), { isImmutable: true });

/** @param {{query: import("../lib/cache.js").Query<LoadedImage>}} props */
export const ImageError = ({ query }) =>
  isNotFoundError(query.error) ? html`<p>The picture is no longer kept.</p>` : html`<${QueryError} query=${query} />`;

/** @param {string} title @param {Record<string, unknown>} viewerProps */
export const openViewerDialog = (title, viewerProps) =>
  openDialog(html`<${Dialog} title=${title} size="wide"><${Viewer} size="large" ...${viewerProps} /><//>`);

/**
 * A thumbnail that opens in the viewer.
 * @param {{source: ImageSource, title: string, children?: Children}} props `children` extend the caption.
 */
export function Figure({ source, title, children }) {
  const query = useImage(source);
  const openViewer = () => openViewerDialog(title, { source, alt: title });
  return html`
    <figure>
      <div class="thumbnail">
        ${
          query.data &&
          html`
            <button type="button" class="zoom" title="Enlarge" onClick=${openViewer}>
              <img src=${query.data.url} alt=${title} draggable=${false} />
            </button>`
        }
        <${ImageError} query=${query} />
      </div>
      <figcaption><strong>${title}</strong>${children}</figcaption>
    </figure>`;
}
