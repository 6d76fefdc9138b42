// Audit events as table rows, each with the present outcome of its verification.

import { AccountLink, IdLabel, RecordedUser } from "../components/ids.js";
import { Badge, Link } from "../components/layout.js";
import { ListTable, useList } from "../components/tables.js";
import { formatAmount } from "../lib/amounts.js";
import { sendRequest } from "../lib/api.js";
import {
  formatActor,
  formatCode,
  formatCount,
  formatScore,
  formatTime,
  getReasonLabel,
  getReasonLabels,
} from "../lib/format.js";
import { html } from "../lib/preact.js";

import { hasMeaningfulScore, OutcomeBadge, VERDICT_PHRASES } from "./decision.js";

/** @typedef {Api.AuditEvent & {outcome?: Api.FinalOutcome}} EventWithOutcome */

/** @type {Record<Api.AuditEvent["action"], string>} */
export const ACTION_LABELS = {
  verify: "Signature checked",
  verify_account: "Checked for an account",
  record_exception: "Could not be checked",
  compare: "Signatures compared",
  search: "Searched by signature",
  review: "Verdict",
  propose_verdict: "Verdict proposed",
  correct_verdict: "Verdict corrected",
  overrule: "Overruled",
  escalate: "Escalated",
  expire_review: "Review expired",
  correct_reference: "Reference corrected",
  enroll: "Samples enrolled",
  confirm_sample: "Sample confirmed",
  delete_sample: "Sample erased",
  rename: "ID corrected",
  unlock: "Unlocked",
  relock: "Locked again",
  erase: "User erased",
  save_account: "Account saved",
  delete_account: "Account deleted",
  list_duplicates: "Duplicates listed",
  dismiss_duplicate: "Duplicate dismissed",
  restore_duplicate: "Duplicate restored",
  view_picture: "Picture viewed",
  refuse: "Call refused",
  export_audit: "Audit trail exported",
  sign_in: "Signed in",
  sign_out: "Signed out",
  create_key: "Key created",
  revoke_key: "Key revoked",
  restore: "Backup restored",
};
export const ACTIONS_WITHOUT_VIEWS = Object.keys(ACTION_LABELS).filter((action) => action !== "view_picture");
export const VERIFICATION_ACTIONS = ["verify", "verify_account", "record_exception"];
/** @type {Record<string, string>} */
const MODE_LABELS = { create: "for a new user", add: "added", replace: "in place of the old ones" };

/** @param {Api.AuditEvent["details"][string] | undefined} value */
export const toList = (value) => (Array.isArray(value) ? value : []);
/** @param {Api.AuditEvent} event */
const getReasons = ({ details }) => toList(details.reasons).map((code) => ({ code }));

/** @param {string[]} ids @returns {Promise<Map<string, Api.FinalOutcome>>} */
async function lookUpOutcomes(ids) {
  if (!ids.length) return new Map();
  /** @type {{body: Api.FinalOutcome[]}} */
  const { body: outcomes } = await sendRequest("POST", "outcomes/lookup", { body: JSON.stringify({ ids }) });
  return new Map(outcomes.map((outcome) => [outcome.id, outcome]));
}

/** @param {Api.AuditEvent[]} events @returns {Promise<EventWithOutcome[]>} */
async function attachOutcomes(events) {
  const ids = events.filter(({ action }) => VERIFICATION_ACTIONS.includes(action)).map(({ id }) => id);
  const outcomes = await lookUpOutcomes(ids);
  // A signature on an account's document shows the outcome of that document.
  const documentIds = [...outcomes.values()].map((outcome) => outcome.document_id).filter((id) => !outcomes.has(id));
  for (const [id, outcome] of await lookUpOutcomes([...new Set(documentIds)])) outcomes.set(id, outcome);
  return events.map((event) => ({ ...event, outcome: outcomes.get(outcomes.get(event.id)?.document_id ?? "") }));
}

/** @param {{event: Api.AuditEvent}} props */
function EventDetails({ event }) {
  const { action, details } = event;
  const lines = [
    getReasonLabels(getReasons(event)).join(" · "),
    action === "enroll" &&
      `${formatCount(toList(details.samples).length, "sample")} ${MODE_LABELS[String(details.mode)]}`,
    details.different_hand && "Unlike the samples that they replaced",
    details.account_id &&
      html`
        Account <${AccountLink}
        id=${details.account_id} />${details.amount && `, amount ${formatAmount(String(details.amount))}`}`,
    details.former_id && html`Was <${IdLabel} id=${details.former_id} />`,
    details.code && getReasonLabel(String(details.code)),
    details.name && `Key ${details.name}`,
    details.note && `“${details.note}”`,
  ];
  return lines.map((line) => line && html`<p class="muted">${line}</p>`);
}

/** @param {{event: EventWithOutcome}} props */
function EventResult({ event }) {
  const { decision, score, details, outcome } = event;
  if (details.verdict) return html`<span class="badge info">${formatCode(String(details.verdict))}</span>`;
  const scoreText =
    score !== null && hasMeaningfulScore({ score, reasons: getReasons(event) }) && ` ${formatScore(score)}`;
  if (!outcome) return decision && html`<${Badge} code=${decision} />${scoreText}`;
  return html`
    <${OutcomeBadge} outcome=${outcome} />${outcome.status === "automatic" && scoreText}
    ${
      outcome.status === "decided" &&
      outcome.verdict &&
      html`
        <p class="muted">Later ${VERDICT_PHRASES[outcome.verdict]} by ${formatActor(outcome.decided_by)}</p>`
    }
    ${
      outcome.status !== "automatic" &&
      !outcome.error &&
      html`
        <p class="muted">The model ${decision ?? outcome.decision}ed it${scoreText && `, score${scoreText}`}</p>`
    }`;
}

/** @param {{filters: Params, showUser?: boolean, emptyText: string}} props */
export function EventTable({ filters, showUser, emptyText }) {
  const query = useList("audit", { ...filters, count: true }, attachOutcomes);

  /** @param {EventWithOutcome} event */
  function renderRow(event) {
    const { id, action, details } = event;
    const verificationId = VERIFICATION_ACTIONS.includes(action) ? id : details.verification;
    const label = ACTION_LABELS[action];
    const title = verificationId ? html`<${Link} to="case" params=${{ id: verificationId }}>${label}<//>` : label;
    const cells = [
      formatTime(event.created_at),
      html`${title}<${EventDetails} event=${event} />`,
      ...(showUser ? [html`<${RecordedUser} record=${event} />`] : []),
      event.reference,
      html`<${EventResult} event=${event} />`,
      formatActor(event.actor),
    ];
    return { key: id, cells };
  }
  const columns = ["When", "Event", ...(showUser ? ["User"] : []), "Reference", "Result", "By"];
  return html`
    <${ListTable} query=${query} columns=${columns} renderRow=${renderRow} emptyText=${emptyText} noun="event" />`;
}
