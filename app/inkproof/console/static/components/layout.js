// Layout and status components.

import { describeError } from "../lib/errors.js";
import { formatCode } from "../lib/format.js";
import { html, useSignal } from "../lib/preact.js";
import { buildHref } from "../lib/router.js";
import { hasRights } from "../lib/session.js";

/** @typedef {{to: string, params?: Params, children: Children}} LinkProps */

/** @param {LinkProps} props */
export const Link = ({ to, params, children }) => html`<a href=${buildHref(to, params)}>${children}</a>`;
/** @param {LinkProps} props */
export const LinkButton = ({ to, params, children }) =>
  html`<a class="button" href=${buildHref(to, params)}>${children}</a>`;

/** @param {{title?: Children, children: Children}} props */
export const Card = ({ title, children }) =>
  html`<section class="card">${title && html`<h2>${title}</h2>`}${children}</section>`;

/** @param {{tone: Tone, children: Children}} props */
export const Notice = ({ tone, children }) => html`<p class="notice ${tone}">${children}</p>`;

/** @param {{title: Children, subtitle?: Children, children?: Children}} props `children` are the page's actions. */
export const Heading = ({ title, subtitle, children }) => html`
  <header class="heading">
    <div><h1>${title}</h1><p class="muted">${subtitle}</p></div>
    <div class="actions">${children}</div>
  </header>`;

/** A description list that omits empty values. @param {{values: Record<string, Children>, class?: string}} props */
export function Properties({ values, class: className = "" }) {
  const items = Object.entries(values).map(
    ([name, value]) => value && html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`,
  );
  return html`<dl class="properties ${className}">${items}</dl>`;
}

/** A disclosure that mounts `children` when it is opened. @param {{children: Children}} props */
export function TechnicalDetails({ children }) {
  const isOpen = useSignal(false);
  return html`
    <details class="technical"
      onToggle=${(/** @type {ToggleEvent} */ event) => (isOpen.value = event.newState === "open")}>
      <summary>Technical details</summary>
      <div class="stack">${isOpen.value && children}</div>
    </details>`;
}

/** Names those of `rights` that the principal lacks for `action`. @param {{action: string, rights: Right[]}} props */
export function MissingRights({ action, rights }) {
  const missingRights = rights.filter((right) => !hasRights(right)).map((right) => `“${right}”`);
  if (!missingRights.length) return null;
  return html`
    <p class="notice info missing-rights">
      You may not ${action}. That takes the right ${missingRights.join(" and ")}: ask your administrator.
    </p>`;
}

/** @param {{error: unknown, onRetry?: () => unknown}} props */
export function ErrorNotice({ error, onRetry }) {
  if (!error) return null;
  return html`
    <p class="notice error" role="alert">${describeError(error).text}</p>
    ${onRetry && html`<button type="button" onClick=${onRetry}>Try again</button>`}`;
}

/** The error of a query, with a retry button. @param {{query: import("../lib/cache.js").Query<unknown>}} props */
export const QueryError = ({ query }) => html`<${ErrorNotice} error=${query.error} onRetry=${query.reload} />`;

/**
 * The page shown while its main query has no data.
 * @param {{title: string, query: import("../lib/cache.js").Query<unknown>}} props
 */
export const PagePlaceholder = ({ title, query }) =>
  query.error ? html`<${Heading} title=${title} /><${QueryError} query=${query} />` : null;

/** Tone and label by reliability, decision, verdict or state. @type {Record<string, [Tone, string?]>} */
const BADGE_STYLES = {
  high: ["success"],
  medium: ["warning"],
  low: ["error"],
  unknown: ["info", "Not yet known"],
  accept: ["success", "Accepted"],
  reject: ["error", "Rejected"],
  genuine: ["success"],
  cured: ["success"],
  forged: ["error"],
  mismatch: ["warning"],
  locked: ["error"],
  escalated: ["warning"],
  waiting: ["warning", "Waiting for review"],
  unreviewed: ["warning", "Never reviewed"],
  superseded: ["info", "Checked again"],
  needs_second_key: ["warning", "Needs a second opinion"],
};

/** @param {{code: string}} props */
export function Badge({ code }) {
  const [tone, label = formatCode(code)] = BADGE_STYLES[code] ?? ["info"];
  return html`<span class="badge ${tone}">${label}</span>`;
}

/** @param {Children[]} items */
export const joinWithCommas = (items) => items.map((item, index) => [index > 0 && ", ", item]);
