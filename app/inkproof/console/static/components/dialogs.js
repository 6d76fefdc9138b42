// Modal dialogs, rendered as a stack above the page.

import { createContext, createRandomId, html, signal, useContext, useLayoutEffect, useRef } from "../lib/preact.js";
import { Button, Form } from "./forms.js";

/** @type {Signal<{id: string, content: Children, onClose: (isSubmitted: boolean) => void}[]>} */
const dialogs = signal([]);
const CloseContext = createContext((/** @type {boolean} */ _isSubmitted) => {});

/**
 * Show `content`, which renders a `Dialog`. Resolve to whether it was submitted.
 * @param {Children} content
 * @returns {Promise<boolean>}
 */
export function openDialog(content) {
  return new Promise((resolve) => {
    const id = createRandomId();
    /** @param {boolean} isSubmitted */
    function onClose(isSubmitted) {
      dialogs.value = dialogs.value.filter((dialog) => dialog.id !== id);
      resolve(isSubmitted);
    }
    dialogs.value = [...dialogs.value, { id, content, onClose }];
  });
}

export const hasOpenDialog = () => dialogs.value.length > 0;

export function closeAllDialogs() {
  for (const dialog of dialogs.value) dialog.onClose(false);
}

export const DialogStack = () =>
  dialogs.value.map(
    ({ id, content, onClose }) => html`<${CloseContext.Provider} key=${id} value=${onClose}>${content}<//>`,
  );

/**
 * @typedef {object} DialogProps
 * @property {string} title
 * @property {Children} children
 * @property {string} [submitLabel] Without it, the dialog is read-only.
 * @property {() => unknown} [onSubmit] The dialog stays open if it throws or returns false.
 * @property {() => Promise<boolean>} [canCancel]
 * @property {Children} [tools]
 * @property {boolean} [isDestructive] Puts the initial focus on Cancel.
 * @property {"narrow" | "wide" | "full"} [size]
 */

/** @param {DialogProps} props */
export function Dialog({ title, children, submitLabel, onSubmit, canCancel, tools, isDestructive, size = "narrow" }) {
  const onClose = useContext(CloseContext);
  const ref = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => ref.current?.showModal(), []);

  /** @param {boolean} isSubmitted */
  function closeDialog(isSubmitted) {
    ref.current?.close(); // Restores the focus, which removing the element would not.
    onClose(isSubmitted);
  }
  /** @param {Event} event */
  async function handleCancel(event) {
    if (event.target instanceof HTMLInputElement) return; // A file input's cancel event bubbles.
    event.preventDefault();
    if (!canCancel || (await canCancel())) closeDialog(false);
  }
  async function handleSubmit() {
    if ((await onSubmit?.()) !== false) closeDialog(true);
  }
  const footer = html`
    <footer class="actions">
      <div class="actions">${tools}</div>
      <${Button} autofocus=${isDestructive} onClick=${handleCancel}>${submitLabel ? "Cancel" : "Close"}<//>
      ${submitLabel && html`<button class=${isDestructive ? "danger" : "primary"}>${submitLabel}</button>`}
    </footer>`;
  return html`
    <dialog ref=${ref} class=${size} aria-label=${title} onCancel=${handleCancel} onClose=${() => onClose(false)}>
      <${Form} onSubmit=${handleSubmit} footer=${footer}><h2>${title}</h2>${children}<//>
    </dialog>`;
}

/**
 * Resolve to whether the action was confirmed.
 * @param {Omit<DialogProps, "children">} options
 * @param {Children} body
 */
export const confirmAction = (options, body) => openDialog(html`<${Dialog} isDestructive ...${options}>${body}<//>`);

/** @param {string} warning */
export const confirmDiscard = (warning) =>
  confirmAction({ title: "Discard unsaved work?", submitLabel: "Discard" }, html`<p>${warning}</p>`);
