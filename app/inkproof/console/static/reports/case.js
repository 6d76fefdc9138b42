// Parts of a case that the case page and the review page share, and the table of cases.

import { Button } from "../components/forms.js";
import { AccountLink, RecordedUser } from "../components/ids.js";
import { Card, Link, Notice } from "../components/layout.js";
import { ListTable, useList } from "../components/tables.js";
import { Outline, Viewer } from "../components/viewer.js";
import { formatAmount } from "../lib/amounts.js";
import { useResource } from "../lib/api.js";
import { formatActor, formatTime, getReasonLabel, getReasonLabels } from "../lib/format.js";
import { html, useSignal } from "../lib/preact.js";
import { OutcomeBadge, VERDICT_PHRASES } from "./decision.js";
import { ACTION_LABELS, toList } from "./events.js";
import { getResultLocation } from "./evidence.js";

/**
 * Subscribe to the case that contains the item `id`.
 * @param {string | undefined} id
 * @returns {import("../lib/cache.js").Query<Api.Case>}
 */
export const useCase = (id) => useResource(id ? `outcomes/${encodeURIComponent(id)}/case` : null);

/** @param {Api.Case} record */
export const getSignatureItems = (record) => record.items.filter((item) => item.kind === "signature");

/** Whether `item` counts as a valid signature now. @param {Api.CaseItem} item */
export const isItemAccepted = ({ status, verdict, decision }) =>
  status === "automatic" ? decision === "accept" : status === "decided" && ["genuine", "cured"].includes(verdict ?? "");

/** Return the signers whose signature is accepted or vouched for. @param {Api.Case} record */
export function getAcceptedSigners(record) {
  const acceptedIds = getSignatureItems(record)
    .filter(isItemAccepted)
    .map((item) => item.current_user_id);
  return record.account_signers.filter((id) => acceptedIds.includes(id) || record.confirmed_signers.includes(id));
}

/** @param {Api.CaseItem} item @returns {Tone} */
export function getItemTone(item) {
  if (item.kind === "signature" && item.user_id === null) return "info";
  if (item.status === "waiting" || item.status === "unreviewed") return "warning";
  return isItemAccepted(item) ? "success" : "error";
}

/** The stored pages of a case, with its signatures outlined. @param {{record: Api.Case}} props */
export function CaseViewer({ record }) {
  const selectedIndex = useSignal(0);
  const manualRotation = useSignal(null);
  const pages = [
    ...Map.groupBy(
      record.items.filter((item) => item.has_page_picture),
      (item) => item.page ?? 1,
    ),
  ];
  if (!pages.length)
    return html`
      <${Notice} tone="info">
        No picture of the document is kept. Pictures are kept only for reviews, and for a limited time.
      <//>`;
  const [page, [pageItem]] = pages[Math.min(selectedIndex.value, pages.length - 1)];
  const signatures = getSignatureItems(record);
  const outlines = signatures.map(
    (item, index) =>
      item.region &&
      (item.page ?? 1) === page &&
      html`
        <${Outline} region=${item.region} tone=${getItemTone(item)} label=${index + 1} />`,
  );
  const signature = signatures.map(getResultLocation).find((location) => location?.page === page);
  const pageButtons = pages.map(
    ([number], index) => html`
      <${Button} variant="link" aria-pressed=${number === page} onClick=${() => (selectedIndex.value = index)}>
        Page ${number}
      <//>`,
  );
  return html`
    <${Card}>
      <${Viewer} source="outcomes/${pageItem.id}/page" alt="The document" signature=${signature}
        manualRotation=${manualRotation} tools=${pages.length > 1 && html`<div class="actions">${pageButtons}</div>`}>
        ${outlines}
      <//>
    <//>`;
}

/** @param {{step: Api.AuditEvent, showUser?: boolean}} props */
export function StepDescription({ step, showUser }) {
  const { action, actor, created_at: time, details } = step;
  const signers = toList(details.signers);
  return html`
    <strong>${ACTION_LABELS[action]}${details.verdict && ` (${details.verdict})`} by ${formatActor(actor)}, ${formatTime(time)}.</strong>
    ${showUser && step.user_id && html`${" "}Signature of <${RecordedUser} record=${step} />.`}
    ${signers.length > 0 && ` Vouched for ${signers.join(", ")}.`}
    ${details.note && ` “${details.note}”`}`;
}

/** @param {Api.FinalOutcome} outcome */
function renderCaseRow(outcome) {
  const { id, account_id: accountId, amount, verdict, error } = outcome;
  const reasons = error
    ? getReasonLabel(error)
    : getReasonLabels(outcome.reasons.map((code) => ({ code }))).join(" · ");
  const explanation =
    outcome.status === "decided" && verdict
      ? `${outcome.overruled ? "Overruled" : "Reviewed"}: ${VERDICT_PHRASES[verdict]} by ${formatActor(outcome.decided_by)}`
      : reasons;
  const cells = [
    formatTime(outcome.created_at),
    html`<${Link} to="case" params=${{ id }}>${outcome.reference ?? "No reference"}<//>`,
    accountId ? html`Account <${AccountLink} id=${accountId} />` : html`<${RecordedUser} record=${outcome} />`,
    amount && formatAmount(amount),
    html`<${OutcomeBadge} outcome=${outcome} /><p class="muted">${explanation}</p>`,
  ];
  return { key: id, cells };
}

/** @param {{filters: Params, emptyText: string, isSortable?: boolean}} props */
export function CaseTable({ filters, emptyText, isSortable }) {
  const query = useList("outcomes", { ...filters, count: true });
  const timeColumn = isSortable ? { title: "When", sortKey: "created_at", isDescending: true } : "When";
  return html`
    <${ListTable} query=${query} columns=${[timeColumn, "Reference", "For", "Amount", "Final outcome"]}
      renderRow=${renderCaseRow} emptyText=${emptyText} noun="case" defaultSortKey="created_at" />`;
}
