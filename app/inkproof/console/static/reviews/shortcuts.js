// Single-key shortcuts. They can be disabled (WCAG 2.1.4), because speech input would trigger them.

import { hasOpenDialog } from "../components/dialogs.js";
import { Choice } from "../components/forms.js";
import { html, signal, useLayoutEffect } from "../lib/preact.js";

const STORAGE_NAME = "inkproof-shortcuts-off";
const isEnabled = signal(!localStorage.getItem(STORAGE_NAME));

export function ShortcutToggle() {
  /** @param {boolean} isChecked */
  function handleChange(isChecked) {
    isEnabled.value = isChecked;
    localStorage.setItem(STORAGE_NAME, isChecked ? "" : "yes");
  }
  return html`<${Choice} value=${isEnabled.value} onChange=${handleChange}>Keyboard shortcuts<//>`;
}

/** @param {Record<string, () => unknown>} commands By lowercase `KeyboardEvent.key`. */
export function useShortcuts(commands) {
  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    const { target, key = "" } = event;
    if (!(target instanceof HTMLElement) || hasOpenDialog()) return;
    if (key === "Escape" && target.matches("input[type=text], select"))
      return target.closest("main")?.focus({ preventScroll: true });
    if (target.matches("input[type=text]") || (key === "Enter" && target.matches("a, button, summary, select"))) return;
    const command = commands[key.toLowerCase()];
    if (!command || event.ctrlKey || event.metaKey || event.altKey || !isEnabled.value) return;
    event.preventDefault(); // Also suppresses a focused select's type-ahead.
    if (!event.repeat) command();
  }
  useLayoutEffect(() => {
    addEventListener("keydown", handleKeyDown);
    return () => removeEventListener("keydown", handleKeyDown);
  });
}
