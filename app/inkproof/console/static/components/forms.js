// Buttons, fields and forms. A form runs one submission at a time and shows its error beside the invalid field.

import { formatAmount, parseAmount } from "../lib/amounts.js";
import { useResource } from "../lib/api.js";
import { describeError, ProblemError } from "../lib/errors.js";
import { formatCode } from "../lib/format.js";
import { createContext, html, signal, useContext, useId, useLayoutEffect, useMemo } from "../lib/preact.js";
import { useRef, useSignal } from "../lib/preact.js";
import { getModel, hasRights } from "../lib/session.js";
import { ErrorNotice } from "./layout.js";

const MAX_TEXT_LENGTH = 256;
const MAX_NOTE_LENGTH = 1000;
const SUGGESTION_COUNT = 8;

/** The busy flag and last error of an asynchronous operation. */
export class Task {
  isBusy = signal(false);
  /** @type {Signal<unknown>} */
  error = signal(null);

  /** Run `operation` unless the task is busy, and store its error. @param {() => unknown} operation */
  async run(operation) {
    if (this.isBusy.value) return;
    this.isBusy.value = true;
    this.error.value = null;
    try {
      await operation();
    } catch (error) {
      if (!(error instanceof ProblemError)) reportError(error);
      this.error.value = error;
    } finally {
      this.isBusy.value = false;
    }
  }
}

export const useTask = () => useMemo(() => new Task(), []);

/** `slotNames` holds the field names that have a mounted error slot. */
const FormContext = createContext({ task: new Task(), slotNames: new Set() });

/** @param {{variant?: string, children: Children} & Record<string, unknown>} props */
export const Button = ({ variant, children, ...attributes }) =>
  html`<button type="button" class=${variant} ...${attributes}>${children}</button>`;

/**
 * A button with its own busy state and error.
 * @param {{onClick: () => unknown, variant?: string, children: Children}} props
 */
export function TaskButton({ onClick, variant, children }) {
  const task = useTask();
  return html`
    <div class="task" aria-busy=${task.isBusy.value || null}>
      <${Button} variant=${variant} onClick=${() => task.run(onClick)}>${children}<//>
      <${ErrorNotice} error=${task.error.value} />
    </div>`;
}

/** @param {{onSubmit: () => unknown, task?: Task, footer?: Children, children: Children}} props */
export function Form({ onSubmit, task, footer, children }) {
  const context = useMemo(() => ({ task: task ?? new Task(), slotNames: new Set() }), [task]);
  const formRef = useRef(/** @type {HTMLFormElement | null} */ (null));
  const error = context.task.error.value;
  const field = error ? describeError(error).field : undefined;
  useLayoutEffect(() => {
    if (!error) return;
    const control = field && formRef.current?.elements.namedItem(field);
    if (control instanceof HTMLElement) control.focus();
    formRef.current?.querySelector(".error-slot:not(:empty)")?.scrollIntoView({ block: "nearest" });
  }, [error]);

  /** @param {SubmitEvent} event */
  function handleSubmit(event) {
    event.preventDefault();
    context.task.run(onSubmit);
  }
  return html`
    <${FormContext.Provider} value=${context}>
      <form class="stack" ref=${formRef} aria-busy=${context.task.isBusy.value || null} onSubmit=${handleSubmit}>
        ${children}
        <div class="error-slot">${!context.slotNames.has(field) && html`<${ErrorNotice} error=${error} />`}</div>
        ${footer}
      </form>
    <//>`;
}

/** Return the enclosing form's error if it concerns the field `name`. @param {string} name */
export function useFieldError(name) {
  const { task, slotNames } = useContext(FormContext);
  useLayoutEffect(() => {
    slotNames.add(name);
    return () => void slotNames.delete(name);
  }, [name, slotNames]);
  const error = task.error.value;
  return error && describeError(error).field === name ? error : null;
}

/** The error slot of a field that has no single control. @param {{name: string}} props */
export function FieldError({ name }) {
  const error = useFieldError(name);
  return html`<div class="error-slot"><${ErrorNotice} error=${error} /></div>`;
}

/**
 * @typedef {object} ControlProps
 * @property {string} value
 * @property {(value: string) => void} onChange
 * @property {Record<string, string>} [options] Labels by value. With them the control is a select.
 * @property {boolean} [autofocus]
 */

/** @param {ControlProps & Record<string, any>} props */
export function Control({ value, onChange, options, ...attributes }) {
  const ref = useRef(/** @type {HTMLInputElement | null} */ (null));
  useLayoutEffect(() => {
    if (attributes.autofocus) ref.current?.focus({ preventScroll: true });
  }, []);
  const handleChange = () => onChange(ref.current?.value ?? "");
  if (options)
    return html`
      <select ref=${ref} value=${value} onChange=${handleChange} ...${attributes}>
        ${Object.entries(options).map(([key, label]) => html`<option key=${key} value=${key}>${label}</option>`)}
      </select>`;
  return html`
    <input ref=${ref} type="text" maxlength=${MAX_TEXT_LENGTH} autocomplete="off" spellcheck=${false}
      ...${attributes} value=${value} onInput=${handleChange} />`;
}

/**
 * A labeled control with its error slot.
 * @param {ControlProps & {label: string, name: string, children?: Children}} props
 */
export function Field({ label, children, ...control }) {
  const id = useId();
  const error = useFieldError(control.name);
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      <${Control} id=${id} aria-describedby="${id}-error" aria-invalid=${error ? "true" : null} ...${control} />
      <div class="error-slot" id="${id}-error"><${ErrorNotice} error=${error} /></div>
      ${children}
    </div>`;
}

/**
 * Return the `value` and `onChange` props that bind a control to `target`.
 * @template Value
 * @param {Signal<Value>} target
 */
export const bindSignal = (target) => ({
  value: target.value,
  onChange: (/** @type {Value} */ value) => void (target.value = value),
});

/**
 * A checkbox or radio button.
 * @param {{value: boolean, onChange: (isChecked: boolean) => void, children: Children}} props
 */
export function Choice({ value, onChange, children, ...attributes }) {
  const handleChange = (/** @type {{currentTarget: HTMLInputElement}} */ event) =>
    onChange(event.currentTarget.checked);
  return html`
    <label class="choice">
      <input type="checkbox" checked=${value} onChange=${handleChange} ...${attributes} />${children}
    </label>`;
}

/**
 * A user or account ID, with suggestions if the principal may read.
 * @param {ControlProps & {kind: "user" | "account", children?: Children}} props
 */
export function IdField({ kind, children, ...field }) {
  const listId = useId();
  const name = `${kind}_id`;
  const hasTyped = useSignal(false);
  const path = hasTyped.value && field.value && hasRights("read") ? `${kind}s` : null;
  /** @type {Page<Record<string, string>> | undefined} */
  const suggestions = useResource(path, { search: field.value, limit: SUGGESTION_COUNT }, { isImmutable: true }).data;
  /** @param {string} value */
  function handleChange(value) {
    hasTyped.value = true;
    field.onChange(value);
  }
  return html`
    <${Field} label="${formatCode(kind)} ID" name=${name} class="id" required list=${listId} ...${field}
      onChange=${handleChange}>
      <datalist id=${listId}>${suggestions?.items.map((item) => html`<option value=${item[name]} />`)}</datalist>
      ${children}
    <//>`;
}

/** An amount, echoed in grouped form as soon as it parses. @param {ControlProps} props */
export function AmountField(props) {
  let echo = "";
  try {
    echo = `Read as ${formatAmount(parseAmount(props.value))}`;
  } catch {
    // The error is reported on submission, because partial input is often invalid.
  }
  return html`
    <${Field} inputmode="decimal" placeholder="1250.00" ...${props}>
      <p class="hint" aria-live="polite">${echo}</p>
    <//>`;
}

/** @param {ControlProps} props */
export const NoteField = (props) =>
  html`<${Field} label="Note (optional)" name="note" maxlength=${MAX_NOTE_LENGTH} spellcheck ...${props} />`;

/** Return the labels of the operating points that a request may select, by name. */
export function getOperatingPointOptions() {
  const { operating_points: points, operating_point: defaultName } = getModel();
  const names = Object.keys(points).filter((name) => points[name].threshold >= points[defaultName].threshold);
  return Object.fromEntries(names.map((name) => [name, formatCode(name)]));
}
