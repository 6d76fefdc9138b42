// Accepts files by drop, paste, file dialog, camera or signature pad.

import { hasOpenDialog, openDialog } from "../components/dialogs.js";
import { Button } from "../components/forms.js";
import { html, signal, useLayoutEffect, useRef } from "../lib/preact.js";
import { CameraDialog, PadDialog } from "./capture.js";

/** @type {WeakMap<Element, (files: File[]) => void>} */
const fileHandlers = new WeakMap();
/** @type {Signal<Element | undefined>} */
const dragTarget = signal(undefined);

/** Return the input that contains the event's target, else the first empty one, else the last. @param {Event} event */
function findFileInput({ target }) {
  if (hasOpenDialog()) return undefined;
  const inputs = [...document.querySelectorAll(".file-input")];
  const containingInput = inputs.find((input) => target instanceof Node && input.contains(target));
  return containingInput ?? inputs.find((input) => !input.matches(".filled")) ?? inputs.at(-1);
}

/** @param {Event} event @param {DataTransfer | null} transfer */
function handleTransfer(event, transfer) {
  dragTarget.value = undefined;
  if (!transfer?.files.length) return;
  event.preventDefault(); // The browser would navigate to the file.
  const input = findFileInput(event);
  if (input) fileHandlers.get(input)?.([...transfer.files]);
}

addEventListener("paste", (event) => handleTransfer(event, event.clipboardData));
addEventListener("drop", (event) => handleTransfer(event, event.dataTransfer));
addEventListener("dragleave", () => (dragTarget.value = undefined));
addEventListener("dragover", (event) => {
  event.preventDefault();
  dragTarget.value = findFileInput(event);
});

/**
 * A drop zone above `children`.
 * @param {{prompt: string, multiple?: boolean, isFilled: boolean, onFiles: (files: File[]) => void, children: Children}} props
 */
export function FileInput({ prompt, multiple = false, isFilled, onFiles, children }) {
  const rootRef = useRef(/** @type {HTMLElement | null} */ (null));
  const inputRef = useRef(/** @type {HTMLInputElement | null} */ (null));
  useLayoutEffect(() => void (rootRef.current && fileHandlers.set(rootRef.current, onFiles)));

  /** @param {{currentTarget: HTMLInputElement}} event */
  function handleChange({ currentTarget: input }) {
    if (input.files?.length) onFiles([...input.files]);
    input.value = "";
  }
  /** @param {boolean} useCamera */
  function openFileDialog(useCamera) {
    const input = /** @type {HTMLInputElement} */ (inputRef.current);
    input.toggleAttribute("capture", useCamera);
    input.accept = useCamera ? "image/*" : "";
    input.click();
  }
  const captureProps = { multiple, onFile: (/** @type {File} */ file) => onFiles([file]) };
  // Without HTTPS there is no `mediaDevices`, but a phone still offers its camera app.
  const openCamera = () =>
    navigator.mediaDevices ? openDialog(html`<${CameraDialog} ...${captureProps} />`) : openFileDialog(true);
  const isDragTarget = dragTarget.value === rootRef.current;
  return html`
    <div class="file-input stack ${isFilled ? "filled" : ""} ${isDragTarget ? "drag-over" : ""}" ref=${rootRef}>
      <div class="dropzone">
        <p><strong>${prompt}</strong><span class="muted">A scan, photo, fax or PDF</span></p>
        <div class="actions">
          <${Button} onClick=${() => openFileDialog(false)}>Browse<//>
          <${Button} onClick=${openCamera}>Camera<//>
          <${Button} onClick=${() => openDialog(html`<${PadDialog} ...${captureProps} />`)}>Pad<//>
        </div>
        <input type="file" ref=${inputRef} multiple=${multiple} hidden onChange=${handleChange} />
      </div>
      ${children}
    </div>`;
}
