// The dialog in which a page is chosen and a box is drawn or adjusted around a signature.

import { Dialog } from "../components/dialogs.js";
import { Pager, RotationContext, Viewer } from "../components/viewer.js";
import { ProblemError } from "../lib/errors.js";
import { clampValue, getRegionStyle, unrotateVector } from "../lib/geometry.js";
import { html, useContext, useRef, useSignal } from "../lib/preact.js";

/** @type {Record<string, Point>} */
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CORNERS = ["left top", "right top", "left bottom", "right bottom"];
/** @type {Region} */
const DEFAULT_REGION = [0.3, 0.4, 0.7, 0.6];
const KEY_STEP = 0.02;
const MIN_SIDE_LENGTH = 0.01;

/** @param {Point} first @param {Point} second @returns {Region | null} */
function createRegion([x0, y0], [x1, y1]) {
  if (Math.abs(x1 - x0) < MIN_SIDE_LENGTH || Math.abs(y1 - y0) < MIN_SIDE_LENGTH) return null;
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

/** @param {Region} region @param {Point} offset @returns {Region} */
function moveRegion([left, top, right, bottom], [x, y]) {
  const [dx, dy] = [clampValue(x, -left, 1 - right), clampValue(y, -top, 1 - bottom)];
  return [left + dx, top + dy, right + dx, bottom + dy];
}

/** @param {Region} region @param {Point} offset @returns {Region} */
const resizeRegion = ([left, top, right, bottom], [dx, dy]) => [
  left,
  top,
  clampValue(right + dx, left + KEY_STEP),
  clampValue(bottom + dy, top + KEY_STEP),
];

/** Covers the page, and edits `region` by pointer and keyboard. @param {{region: Signal<Region | null>}} props */
function SelectionLayer({ region }) {
  const rotation = useContext(RotationContext);
  const firstCorner = useSignal(/** @type {Point | null} */ (null));
  const dragAnchor = useRef(/** @type {Point | null} */ (null));
  /** @typedef {PointerEvent & {currentTarget: HTMLElement, target: HTMLElement}} LayerEvent */

  /** @param {LayerEvent} event @returns {Point} */
  function getPagePoint({ clientX, clientY, currentTarget }) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const [x, y] = unrotateVector([(clientX - left) / width - 0.5, (clientY - top) / height - 0.5], rotation);
    return [clampValue(x + 0.5), clampValue(y + 0.5)];
  }

  /** @param {LayerEvent} event */
  function handlePointerDown(event) {
    event.stopPropagation(); // The viewer would pan.
    const { target } = event;
    dragAnchor.current =
      region.value && target.matches(".handle")
        ? [region.value[target.matches(".left") ? 2 : 0], region.value[target.matches(".top") ? 3 : 1]]
        : (firstCorner.value ?? getPagePoint(event));
    event.currentTarget.setPointerCapture(event.pointerId);
  }

  /** Return whether the drag spans a region. @param {LayerEvent} event */
  function extendRegion(event) {
    const draggedRegion = dragAnchor.current && createRegion(dragAnchor.current, getPagePoint(event));
    if (draggedRegion) [region.value, firstCorner.value] = [draggedRegion, null];
    return Boolean(draggedRegion);
  }

  /** @param {KeyboardEvent & {currentTarget: HTMLElement}} event */
  function handleKeyDown(event) {
    if (event.key !== "Enter" && !(event.key in ARROW_DIRECTIONS)) return;
    event.preventDefault();
    if (event.key === "Enter") return event.currentTarget.closest("form")?.requestSubmit();
    const [x, y] = unrotateVector(ARROW_DIRECTIONS[event.key], rotation);
    // On a rotated page, Right and Down still enlarge the box.
    const growth = Math.sign(ARROW_DIRECTIONS[event.key][0] + ARROW_DIRECTIONS[event.key][1]) * KEY_STEP;
    region.value = event.shiftKey
      ? resizeRegion(region.value ?? DEFAULT_REGION, [Math.abs(x) * growth, Math.abs(y) * growth])
      : moveRegion(region.value ?? DEFAULT_REGION, [x * KEY_STEP, y * KEY_STEP]);
  }

  const corner = firstCorner.value;
  return html`
    <div class="selection-layer" tabindex="0" role="application" aria-label="Area" onKeyDown=${handleKeyDown}
      onPointerDown=${handlePointerDown} onPointerMove=${extendRegion}
      onPointerUp=${(/** @type {LayerEvent} */ event) =>
        extendRegion(event) || (firstCorner.value = dragAnchor.current)}
      onLostPointerCapture=${() => (dragAnchor.current = null)}>
      ${
        region.value &&
        html`
          <div class="selection" style=${getRegionStyle(region.value)}>
            ${CORNERS.map((name) => html`<span class="handle ${name}" />`)}
          </div>`
      }
      ${corner && html`<div class="anchor-point" style=${getRegionStyle([...corner, ...corner])} />`}
    </div>`;
}

/**
 * @param {object} props
 * @param {import("./document.js").LocalDocument} props.document
 * @param {SignatureLocation[]} props.signatures
 * @param {{page: number, region?: Region}} props.initial
 * @param {(location: SignatureLocation) => unknown} props.onSelect If it throws, the dialog stays open with the error.
 */
export function AreaDialog({ document, signatures, initial, onSelect }) {
  const page = useSignal(initial.page);
  const region = useSignal(initial.region ?? null);

  /** @param {number} newPage */
  const changePage = (newPage) => ([page.value, region.value] = [newPage, null]);
  async function handleSubmit() {
    if (!region.value) throw new ProblemError({ detail: "Draw a box around the signature first." });
    const roundedRegion = /** @type {Region} */ (region.value.map((edge) => Number(edge.toFixed(4))));
    await onSelect({ page: page.value, region: roundedRegion });
  }
  const pager = html`<${Pager} page=${page.value} pageCount=${document.pageCount.value ?? 1} onChange=${changePage} />`;
  return html`
    <${Dialog} title="Select the signature" size="wide" submitLabel="Use selection" onSubmit=${handleSubmit}>
      <p class="muted">
        Drag a box around the signature, or click two opposite corners. Arrow keys move the box, and with Shift resize
        it.
      </p>
      <${Viewer} size="large" tools=${pager} ...${document.getViewerProps(page.value, signatures)}>
        <${SelectionLayer} key=${page.value} region=${region} />
      <//>
    <//>`;
}
