// Dialogs that capture an image: the camera, and the signature pad.

import { confirmDiscard, Dialog } from "../components/dialogs.js";
import { Button, TaskButton } from "../components/forms.js";
import { ErrorNotice } from "../components/layout.js";
import { ProblemError } from "../lib/errors.js";
import { formatCount } from "../lib/format.js";
import { html, useLayoutEffect, useRef, useSignal } from "../lib/preact.js";

/** @typedef {{onFile: (file: File) => void, multiple: boolean}} CaptureProps */

const JPEG_QUALITY = 0.92;
const PEN_WIDTH = 2.5;
const EXPORT_SCALE = 2;
const EXPORT_MARGIN = 30;
const fileCounts = { photo: 0, pad: 0 };

/** @param {number} width @param {number} height */
const createCanvas = (width, height) => Object.assign(document.createElement("canvas"), { width, height });

/** @param {HTMLCanvasElement} canvas @param {"photo" | "pad"} kind @param {"jpeg" | "png"} format */
async function encodeCanvas(canvas, kind, format) {
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, `image/${format}`, JPEG_QUALITY));
  return new File([blob], `${kind}-${++fileCounts[kind]}.${format}`);
}

/** @param {{count: number, noun: string}} props */
const AddedCount = ({ count, noun }) =>
  html`<span class="muted" role="status">${count > 0 && `${formatCount(count, noun)} added`}</span>`;

/** @param {CaptureProps} props */
export function CameraDialog({ onFile, multiple }) {
  const videoRef = useRef(/** @type {HTMLVideoElement | null} */ (null));
  const addedCount = useSignal(0);
  const error = useSignal(/** @type {unknown} */ (null));

  useLayoutEffect(() => {
    const request = navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 1920 } });
    request.then(
      (stream) => videoRef.current && (videoRef.current.srcObject = stream),
      ({ name }) => {
        const cause = name === "NotAllowedError" ? "The browser may not use the camera" : "No camera could be opened";
        const detail = `${cause}. Check the browser's settings for this site, or choose a file.`;
        error.value = new ProblemError({ detail });
      },
    );
    const stopStream = (/** @type {MediaStream} */ stream) => stream.getTracks().forEach((track) => track.stop());
    return () => void request.then(stopStream, () => {});
  }, []);

  async function takePhoto() {
    const video = videoRef.current;
    if (!video?.videoWidth) throw new ProblemError({ detail: "The camera shows no picture yet." });
    const canvas = createCanvas(video.videoWidth, video.videoHeight);
    canvas.getContext("2d")?.drawImage(video, 0, 0);
    onFile(await encodeCanvas(canvas, "photo", "jpeg"));
    addedCount.value++;
  }

  const tools = html`
    <${TaskButton} variant="primary" onClick=${takePhoto}>Take photo<//>
    <${AddedCount} count=${addedCount.value} noun="photo" />`;
  const controls = multiple ? { tools } : { submitLabel: "Take photo", onSubmit: takePhoto };
  return html`
    <${Dialog} title="Photograph the document" size="wide" ...${controls}>
      <${ErrorNotice} error=${error.value} />
      ${
        !error.value &&
        html`
          <video ref=${videoRef} autoplay muted playsinline aria-label="Camera" />
          <p class="muted">Fill the frame with the document, in even light.</p>`
      }
    <//>`;
}

/**
 * Draw `strokes` as quadratic curves through the midpoints of consecutive points, which smooths fast strokes.
 * @param {HTMLCanvasElement} canvas
 * @param {Point[][]} strokes In CSS pixels of the pad.
 * @param {number} scale
 */
function drawStrokes(canvas, strokes, scale, [left, top] = [0, 0]) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  Object.assign(context, { lineWidth: PEN_WIDTH, lineCap: "round", lineJoin: "round" });
  Object.assign(context, { strokeStyle: "#141a3c", fillStyle: "white" });
  context.resetTransform();
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
  context.beginPath();
  for (const points of strokes) {
    context.moveTo(points[0][0] - 0.01, points[0][1]); // Gives a single point a nonzero length.
    points.forEach(([x, y], index) => {
      const [nextX, nextY] = points[index + 1] ?? [x, y];
      context.quadraticCurveTo(x, y, (x + nextX) / 2, (y + nextY) / 2);
    });
  }
  context.stroke();
}

/** Encode the bounding box of `strokes`, plus EXPORT_MARGIN, as a PNG. @param {Point[][]} strokes */
function exportStrokes(strokes) {
  const coordinates = [0, 1].map((axis) => strokes.flat().map((point) => point[axis]));
  const [left, top] = coordinates.map((values) => Math.min(...values) - EXPORT_MARGIN);
  const [right, bottom] = coordinates.map((values) => Math.max(...values) + EXPORT_MARGIN);
  const canvas = createCanvas((right - left) * EXPORT_SCALE, (bottom - top) * EXPORT_SCALE);
  drawStrokes(canvas, strokes, EXPORT_SCALE, [left, top]);
  return encodeCanvas(canvas, "pad", "png");
}

/** @param {CaptureProps} props */
export function PadDialog({ onFile, multiple }) {
  const canvasRef = useRef(/** @type {HTMLCanvasElement | null} */ (null));
  const strokes = useRef(/** @type {Point[][]} */ ([])).current;
  const activePointerId = useRef(/** @type {number | null} */ (null));
  const addedCount = useSignal(0);
  const redrawPad = () => canvasRef.current && drawStrokes(canvasRef.current, strokes, devicePixelRatio);

  useLayoutEffect(() => {
    const canvas = /** @type {HTMLCanvasElement} */ (canvasRef.current);
    const observer = new ResizeObserver(() => {
      canvas.width = canvas.clientWidth * devicePixelRatio;
      canvas.height = canvas.clientHeight * devicePixelRatio;
      redrawPad();
    });
    observer.observe(canvas);
    return () => observer.disconnect();
  }, []);

  /** @param {PointerEvent} event */
  function extendStroke(event) {
    if (event.pointerId !== activePointerId.current || !canvasRef.current) return;
    const { left, top } = canvasRef.current.getBoundingClientRect();
    const coalescedEvents = event.getCoalescedEvents?.() ?? [];
    for (const { clientX, clientY } of coalescedEvents.length ? coalescedEvents : [event])
      strokes.at(-1)?.push([clientX - left, clientY - top]);
    redrawPad();
  }
  /** @param {PointerEvent} event */
  function startStroke(event) {
    if (activePointerId.current !== null) return; // Palm rejection.
    activePointerId.current = event.pointerId;
    canvasRef.current?.setPointerCapture(event.pointerId);
    strokes.push([]);
    extendStroke(event);
  }
  /** @param {PointerEvent} event */
  const endStroke = (event) => event.pointerId === activePointerId.current && (activePointerId.current = null);

  /** Empty the pad, and return its strokes. */
  function removeStrokes() {
    const removedStrokes = strokes.splice(0);
    redrawPad();
    return removedStrokes;
  }

  /** The pad is emptied before encoding starts, so strokes drawn meanwhile belong to the next signature. */
  async function addSignature() {
    if (!strokes.length) throw new ProblemError({ detail: "The pad is empty. Sign on it first." });
    onFile(await exportStrokes(removeStrokes()));
    addedCount.value++;
  }
  async function handleSubmit() {
    if (strokes.length || !addedCount.value) await addSignature();
    return !strokes.length;
  }

  const canCancel = async () => !strokes.length || confirmDiscard("The signature on the pad has not been added.");
  const tools = html`
    <${Button} onClick=${removeStrokes}>Clear<//>
    ${multiple && html`<${TaskButton} onClick=${addSignature}>Add another<//>`}
    <${AddedCount} count=${addedCount.value} noun="signature" />`;
  return html`
    <${Dialog} title="Sign on the pad" size="full" submitLabel="Done" tools=${tools} onSubmit=${handleSubmit}
      canCancel=${canCancel}>
      <p class="muted portrait-only">Turn the phone sideways for more room.</p>
      <div class="pad">
        <canvas ref=${canvasRef} role="img" aria-label="Signature pad" onPointerDown=${startStroke}
          onPointerMove=${extendStroke} onLostPointerCapture=${endStroke} />
      </div>
    <//>`;
}
