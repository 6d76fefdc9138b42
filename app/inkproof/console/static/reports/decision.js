// A decision with its reasons and score, and the final outcome that supersedes it after a review.

import { Badge, Link, LinkButton, Notice } from "../components/layout.js";
import { useResource } from "../lib/api.js";
import { toPlainText } from "../lib/errors.js";
import {
  filterReasons,
  formatActor,
  formatScore,
  formatTime,
  getReasonDescription,
  getReasonLabel,
} from "../lib/format.js";
import { html } from "../lib/preact.js";
import { getModel, hasRights } from "../lib/session.js";

/** @typedef {Pick<Api.Verification, "decision" | "review" | "reasons">} Decision */
/** @typedef {{tone: Tone, title: string, description?: string}} Summary */

// A copy scores as high as its original, and a fragment as high as its ink, so these scores are hidden.
const MISLEADING_SCORE_REASONS = ["copy_of_reference", "seen_before", "partial_signature"];
/** @type {Record<Verdict, string>} */
export const VERDICT_PHRASES = {
  genuine: "judged genuine",
  forged: "judged forged",
  mismatch: "judged a mismatch",
  cured: "confirmed by the signer",
};

/** @param {{reasons: {code: string}[]}} result @param {string[]} codes */
export const hasReason = ({ reasons }, ...codes) => reasons.some(({ code }) => codes.includes(code));
/** @param {{score: number | null, reasons: {code: string}[]}} result */
export const hasMeaningfulScore = (result) => result.score !== null && !hasReason(result, ...MISLEADING_SCORE_REASONS);

/**
 * Subscribe to the final outcome of the verification `id`.
 * @param {string | null} id
 * @returns {import("../lib/cache.js").Query<Api.FinalOutcome>}
 */
export const useFinalOutcome = (id) => useResource(id && `outcomes/${id}`);

/** @param {Api.FinalOutcome} outcome @returns {Summary} */
export function summarizeOutcome({ status, verdict, final_decision: decision, decided_by: actor, decided_at: time }) {
  if (status === "waiting")
    return { tone: "warning", title: "Waiting for review", description: "Do not act on this yet." };
  if (status === "superseded") return { tone: "info", title: "Checked again", description: "The later check counts." };
  if (!decision)
    return { tone: "warning", title: "Never reviewed", description: "It left the queue without a verdict." };
  const [tone, title] = /** @type {[Tone, string]} */ (
    decision === "accept" ? ["success", "Accepted"] : ["error", "Rejected"]
  );
  if (!verdict || !time) return { tone, title, description: "Decided automatically." };
  const isRuleUnmet = decision === "reject" && ["genuine", "cured"].includes(verdict);
  const cause = isRuleUnmet ? "the rule is not met" : VERDICT_PHRASES[verdict];
  return { tone, title: `${title}: ${cause}`, description: `Decided by ${formatActor(actor)}, ${formatTime(time)}.` };
}

/**
 * Summarize `outcome` if it supersedes the model's decision, else that decision.
 * @param {Decision} result
 * @param {Api.FinalOutcome} [outcome]
 * @returns {Summary}
 */
export function summarizeDecision(result, outcome) {
  if (outcome && outcome.status !== (result.review ? "waiting" : "automatic")) return summarizeOutcome(outcome);
  if (hasReason(result, "copy_of_reference")) return { tone: "error", title: "Rejected: a copy" };
  if (hasReason(result, "seen_before")) return { tone: "warning", title: "Needs review: seen before" };
  const title = result.decision === "accept" ? "Accepted" : "Rejected";
  if (result.review) return { tone: "warning", title: `${title}, but needs review` };
  return { tone: result.decision === "accept" ? "success" : "error", title };
}

/** @param {{outcome: Api.FinalOutcome}} props */
export const OutcomeBadge = ({ outcome }) => html`<${Badge} code=${outcome.final_decision ?? outcome.status} />`;

/**
 * Links from a result to its case, and to its review while that waits.
 * @param {{id: string, isWaiting?: boolean}} props
 */
export const CaseLinks = ({ id, isWaiting }) =>
  hasRights("read") &&
  html`
    ${isWaiting && html`<${LinkButton} to="reviews" params=${{ id }}>Open the review<//>`}
    <${LinkButton} to="case" params=${{ id }}>Open the case<//>`;

/** @param {{result: Pick<Api.Verification, "repeat_by" | "created_at">}} props */
export const RepeatNotice = ({ result }) =>
  result.repeat_by === "document" &&
  html`
    <${Notice} tone="warning">
      <strong>This document was already checked, ${formatTime(result.created_at)}.</strong> This is that check. Do not
      act on it twice.
    <//>`;

/** @param {{reasons: Api.Reason[]}} props */
export function ReasonList({ reasons }) {
  const items = filterReasons(reasons).map(
    (reason) => html`
      <li>
        <strong>${getReasonLabel(reason.code)}.</strong> ${toPlainText(getReasonDescription(reason))}${" "}
        ${
          reason.verification_id &&
          hasRights("read") &&
          html`
            <${Link} to="case" params=${{ id: reason.verification_id }}>See the earlier check<//>`
        }
      </li>`,
  );
  return items.length > 0 && html`<ul class="reasons">${items}</ul>`;
}

/** @param {{warnings: Api.PictureWarning[]}} props */
export const WarningList = ({ warnings }) =>
  warnings.map(({ message }) => html`<${Notice} tone="warning">${toPlainText(message)}<//>`);

/** @param {{tone: Tone, title: Children, description: Children, tools?: Children, children?: Children}} props */
export const DecisionCard = ({ tone, title, description, tools, children }) => html`
  <section class="card decision ${tone}">
    <header class="toolbar">
      <div><h2 tabindex="-1">${title}</h2><p>${description}</p></div>
      <div class="actions">${tools}</div>
    </header>
    ${children}
  </section>`;

/**
 * The score on an axis centered on the threshold.
 * @param {{result: Pick<Api.Review, "score" | "threshold" | "reasons">}} props
 */
export function ScoreScale({ result }) {
  const { score, threshold } = result;
  if (score === null || threshold === null || !hasMeaningfulScore(result)) return null;
  const margin = getModel().review_margin;
  const halfRange = Math.max(4 * margin, 1.45 * Math.abs(score - threshold), 1); // Leaves room for the score's label.
  const toPercentage = (/** @type {number} */ distance) => `${(50 * distance) / halfRange}%`;
  const label = `Score ${formatScore(score)}, threshold ${formatScore(threshold)}, review band ±${formatScore(margin)}`;
  return html`
    <div class="scale" role="img" aria-label=${label}
      style=${{ "--score": toPercentage(score - threshold), "--margin": toPercentage(margin) }}>
      <div class="track">
        <span class="band" /><span class="threshold" /><span class="score"><b>Score ${formatScore(score)}</b></span>
      </div>
      <div class="legend">
        <span>Likely forged</span><span>Threshold ${formatScore(threshold)}</span><span>Likely genuine</span>
      </div>
    </div>`;
}
