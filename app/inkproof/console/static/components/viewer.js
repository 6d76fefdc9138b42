// The document viewer: one page with overlays, and zoom, pan and rotation. Panning is native scrolling.

import { clampValue, estimateRotation, getRegionStyle } from "../lib/geometry.js";
import { createContext, html, useLayoutEffect, useRef, useSignal } from "../lib/preact.js";
import { Button, Control } from "./forms.js";
import { ImageError, useImage } from "./images.js";

const ZOOM_STEP = 1.5;
const MAX_ZOOM = ZOOM_STEP ** 6;
const WHEEL_PIXELS_PER_STEP = 100;
const MIN_DRAG_PIXELS = 4;

/** The clockwise rotation of the displayed page in degrees, for overlays that take pointer input. */
export const RotationContext = createContext(0);

/**
 * @typedef {object} ViewerProps
 * @property {ImageSource} source
 * @property {string} alt
 * @property {SignatureLocation} [signature] Determines the initial rotation.
 * @property {Signal<number | null>} [manualRotation] The Rotate button's setting, to share it between viewers.
 * @property {"small" | "medium" | "large"} [size] A small viewer has no controls.
 * @property {Children} [tools]
 * @property {Children} [children] Overlays, positioned in fractions of the unrotated page.
 */

/** @param {ViewerProps} props */
export function Viewer({ source, alt, signature, manualRotation, size = "medium", tools, children }) {
  const query = useImage(source);
  const localRotation = useSignal(/** @type {number | null} */ (null));
  const selectedRotation = manualRotation ?? localRotation;
  const { viewportRef, zoom, zoomBy, viewportHandlers } = useViewport();
  const image = query.data;
  const rotation = selectedRotation.value ?? (image && signature ? estimateRotation(signature, image) : 0);
  const isSideways = rotation % 180 !== 0;
  const rotatePage = () => (selectedRotation.value = (rotation + 90) % 360);

  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    /** @type {Record<string, () => unknown>} */
    const commands = {
      "+": () => zoomBy(ZOOM_STEP),
      "=": () => zoomBy(ZOOM_STEP),
      "-": () => zoomBy(1 / ZOOM_STEP),
      0: () => zoomBy(0),
      r: rotatePage,
    };
    if (!(event.key in commands) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    commands[event.key]();
  }

  const style = image && {
    "--aspect-ratio": isSideways ? image.height / image.width : image.width / image.height,
    "--rotation": `${rotation}deg`,
    "--zoom": zoom,
  };
  const interactiveProps = size !== "small" && {
    tabindex: 0,
    role: "group",
    "aria-label": "Viewer: plus and minus zoom, arrow keys pan, R rotates",
    onKeyDown: handleKeyDown,
    ...viewportHandlers,
  };
  const content =
    image &&
    html`
      <div class="viewport ${zoom > 1 ? "zoomed" : ""}" ref=${viewportRef} ...${interactiveProps}>
        <div class="page-bounds">
          <div class="page ${isSideways ? "sideways" : ""}">
            <img src=${image.url} alt=${alt} draggable=${false} />
            <${RotationContext.Provider} value=${rotation}>${children}<//>
          </div>
        </div>
      </div>`;
  return html`
    <div class="viewer ${size}" style=${style}>
      ${content ?? html`<div class="viewer-placeholder"><${ImageError} query=${query} /></div>`}
      ${
        size !== "small" &&
        html`
          <div class="toolbar viewer-controls">
            <div class="actions">
              <${Button} variant="link" aria-label="Zoom out" onClick=${() => zoomBy(1 / ZOOM_STEP)}>−<//>
              <${Button} variant="link" aria-label="Zoom in" onClick=${() => zoomBy(ZOOM_STEP)}>+<//>
              <${Button} variant="link" onClick=${() => zoomBy(0)}>Fit<//>
              <${Button} variant="link" onClick=${rotatePage}>Rotate<//>
            </div>
            ${tools}
          </div>`
      }
    </div>`;
}

/** Zoom state, and the handlers for Ctrl+wheel zoom and drag-to-pan. */
function useViewport() {
  const viewportRef = useRef(/** @type {HTMLElement | null} */ (null));
  const zoom = useSignal(1);
  /** The content fraction to hold at a viewport offset across the next zoom change. */
  const anchor = useRef({ fractions: [0.5, 0.5], offsets: [0, 0] });
  const drag = useRef(/** @type {Point | null} */ (null));

  /** @param {number} factor 0 fits the page. @param {Point} [clientPoint] Stays fixed. Defaults to the center. */
  function zoomBy(factor, clientPoint) {
    const viewport = viewportRef.current;
    if (!viewport) return;
    const { left, top, width, height } = viewport.getBoundingClientRect();
    const [x, y] = clientPoint ? [clientPoint[0] - left, clientPoint[1] - top] : [width / 2, height / 2];
    const { scrollLeft, scrollTop, scrollWidth, scrollHeight } = viewport;
    anchor.current = { fractions: [(scrollLeft + x) / scrollWidth, (scrollTop + y) / scrollHeight], offsets: [x, y] };
    zoom.value = clampValue(Number((zoom.value * factor).toFixed(3)), 1, MAX_ZOOM);
  }

  useLayoutEffect(() => {
    const viewport = viewportRef.current;
    const { fractions, offsets } = anchor.current;
    viewport?.scrollTo(
      fractions[0] * viewport.scrollWidth - offsets[0],
      fractions[1] * viewport.scrollHeight - offsets[1],
    );
  }, [zoom.value]);

  const viewportHandlers = {
    /** @param {WheelEvent} event A trackpad pinch also arrives as Ctrl+wheel. */
    onWheel(event) {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomBy(ZOOM_STEP ** (-event.deltaY / WHEEL_PIXELS_PER_STEP), [event.clientX, event.clientY]);
    },
    /** @param {PointerEvent} event */
    onPointerDown(event) {
      drag.current = zoom.value > 1 && event.pointerType === "mouse" ? [event.clientX, event.clientY] : null;
    },
    /** @param {PointerEvent} event */
    onPointerMove(event) {
      const viewport = viewportRef.current;
      if (!event.buttons) drag.current = null;
      if (!drag.current || !viewport) return;
      const [dx, dy] = [drag.current[0] - event.clientX, drag.current[1] - event.clientY];
      // Capturing only after MIN_DRAG_PIXELS leaves clicks to the overlays.
      if (!viewport.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < MIN_DRAG_PIXELS) return;
      viewport.setPointerCapture(event.pointerId);
      viewport.scrollBy(dx, dy);
      drag.current = [event.clientX, event.clientY];
    },
  };
  return { viewportRef, zoom: zoom.value, zoomBy, viewportHandlers };
}

/** @param {{region: Region, tone?: Tone, label?: Children}} props */
export const Outline = ({ region, tone = "info", label }) =>
  html`<div class="outline ${tone}" style=${getRegionStyle(region)}>${label && html`<span>${label}</span>`}</div>`;

/** @param {{region: Region, number: number, isPressed: boolean, isJudged?: boolean, onClick: () => void}} props */
export const OutlineButton = ({ region, number, isPressed, isJudged, onClick }) => html`
  <button type="button" class="outline ${isJudged ? "judged" : ""}" style=${getRegionStyle(region)}
    aria-label="Signature ${number}" aria-pressed=${isPressed} onClick=${onClick}>
    <span>${number}</span>
  </button>`;

/**
 * Page navigation. Typing a valid number changes the page immediately.
 * @param {{page: number, pageCount: number, onChange: (page: number) => void}} props
 */
export function Pager({ page, pageCount, onChange }) {
  /** The text being edited, or null to show `page`. */
  const editedText = useSignal(/** @type {string | null} */ (null));
  if (pageCount <= 1) return null;
  /** @param {number} target */
  const goToPage = (target) =>
    Number.isInteger(target) && target >= 1 && target <= pageCount && target !== page && onChange(target);
  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    editedText.value = null;
  }
  return html`
    <div class="actions pager">
      <${Button} variant="link" aria-label="Previous page" onClick=${() => goToPage(page - 1)}>‹<//>
      <label class="inline">
        Page
        <${Control} class="page-number" inputmode="numeric" value=${editedText.value ?? String(page)}
          onChange=${(/** @type {string} */ text) => goToPage(Number((editedText.value = text)))}
          onBlur=${() => (editedText.value = null)} onKeyDown=${handleKeyDown} />
        of ${pageCount}
      </label>
      <${Button} variant="link" aria-label="Next page" onClick=${() => goToPage(page + 1)}>›<//>
    </div>`;
}
