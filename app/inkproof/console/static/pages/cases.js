// The list of cases, and the case page: one document with its signatures, rule, steps, final outcome and open actions.

import { openDialog } from "../components/dialogs.js";
import { Button, Field, TaskButton } from "../components/forms.js";
import { AccountLink, RecordedUser, UserList } from "../components/ids.js";
import { Figure } from "../components/images.js";
import {
  Badge,
  Card,
  Heading,
  Link,
  LinkButton,
  MissingRights,
  Notice,
  PagePlaceholder,
} from "../components/layout.js";
import { Properties, QueryError } from "../components/layout.js";
import { bindRouteParam } from "../components/tables.js";
import { formatAmount } from "../lib/amounts.js";
import { downloadResource } from "../lib/api.js";
import { formatActor, formatCode, formatScore, formatTime, getDateRange } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { getRouteParam } from "../lib/router.js";
import { hasRights } from "../lib/session.js";
import { CaseTable, CaseViewer, getAcceptedSigners, getItemTone, getSignatureItems } from "../reports/case.js";
import { StepDescription, useCase } from "../reports/case.js";
import {
  DecisionCard,
  hasMeaningfulScore,
  ReasonList,
  summarizeOutcome,
  VERDICT_PHRASES,
} from "../reports/decision.js";
import { WarningList } from "../reports/decision.js";
import { VERIFICATION_ACTIONS } from "../reports/events.js";
import { PrintButton, RecordCard, UserSamples } from "../reports/evidence.js";
import { RuleDescription } from "../reports/rules.js";
import { DESK_ID } from "../reviews/store.js";
import { ReferenceDialog, sendVerdict, VerdictDialog } from "../reviews/verdict-dialogs.js";

const DISPLAYED_SAMPLE_COUNT = 3;
/** Label and API filter by the value of the route parameter `outcome`. @type {Record<string, [string, Params]>} */
const OUTCOME_FILTERS = {
  "": ["Any", {}],
  accept: ["Accepted", { final_decision: "accept" }],
  reject: ["Rejected", { final_decision: "reject" }],
  waiting: ["Waiting for review", { status: "waiting" }],
  unreviewed: ["Never reviewed", { status: "unreviewed" }],
  forged: ["Judged forged", { verdict: "forged" }],
  mismatch: ["Mismatch (the cure list)", { verdict: "mismatch" }],
};
const OUTCOME_LABELS = Object.fromEntries(Object.entries(OUTCOME_FILTERS).map(([value, [label]]) => [value, label]));

export function CasesPage() {
  const filters = {
    search: getRouteParam("search").trim(),
    account_id: getRouteParam("account_id"),
    user_id: getRouteParam("user_id"),
    ...OUTCOME_FILTERS[getRouteParam("outcome")]?.[1],
    ...getDateRange(getRouteParam("from"), getRouteParam("to")),
  };
  return html`
    <${Heading} title="Cases" subtitle="Every document, with its final outcome.">
      <${TaskButton} onClick=${() => downloadResource("outcomes/export", filters, "cases.csv")}>Export as CSV<//>
    <//>
    <${Card}>
      <div class="fields" role="search">
        <${Field} label="Reference contains" type="search" autofocus ...${bindRouteParam("search")} />
        <${Field} label="Final outcome" options=${OUTCOME_LABELS} ...${bindRouteParam("outcome")} />
        <${Field} label="Account ID" class="id" ...${bindRouteParam("account_id")} />
        <${Field} label="User ID" class="id" ...${bindRouteParam("user_id")} />
        <${Field} label="From" type="date" ...${bindRouteParam("from")} />
        <${Field} label="To" type="date" ...${bindRouteParam("to")} />
      </div>
    <//>
    <${Card}><${CaseTable} isSortable filters=${{ ...filters, reverse: getRouteParam("reverse") }}
      emptyText="No case matches." /><//>`;
}

export function CasePage() {
  const query = useCase(getRouteParam("id") || "none");
  const record = query.data;
  if (!record) return html`<${PagePlaceholder} title="Case" query=${query} />`;
  const signatures = getSignatureItems(record);
  const documentItem = record.items.find((item) => item.kind === "document");
  const recordValues = { File: record.file };
  const printedResult = { ...record, operating_point: signatures[0]?.operating_point, model: signatures[0]?.model };
  return html`
    <${Heading} title=${record.reference ? `Case ${record.reference}` : "Case without a reference"}
      subtitle="Received ${formatTime(record.created_at)}">
      ${
        record.actions.includes("correct_reference") &&
        html`
          <${Button} onClick=${() => openDialog(html`<${ReferenceDialog} record=${record} />`)}>Correct reference<//>`
      }
      <${LinkButton} to="audit" params=${{ verification: record.id }}>Audit trail<//>
    <//>
    <${QueryError} query=${query} />
    <article class="stack report">
      <${OutcomeCard} record=${record} documentItem=${documentItem} />
      <div class="split wide-first">
        <div class="stack">
          <${CaseViewer} record=${record} />
          ${signatures.map(
            (item, index) =>
              html`<${SignatureCard} key=${item.id} record=${record} item=${item} number=${index + 1} />`,
          )}
        </div>
        <div class="stack">
          <${StepsCard} record=${record} />
          <${RecordCard} result=${printedResult} actor=${record.actor} values=${recordValues} />
        </div>
      </div>
    </article>`;
}

/** @param {{record: Api.Case, documentItem?: Api.CaseItem}} props */
function OutcomeCard({ record, documentItem }) {
  const { id, account_id: accountId, rule, superseded_by: successorId } = record;
  const canOverrule = record.actions.includes("overrule");
  const openOverruleDialog = () =>
    openDialog(html`
      <${VerdictDialog} title="Overrule the outcome" submitLabel="Overrule" requiresReason
        signers=${record.account_signers}
        initialSigners=${getAcceptedSigners(record)}
        onSubmit=${(/** @type {object} */ body) => sendVerdict(`outcomes/${id}/overrule`, { ...body, desk: DESK_ID })}>
        This decides the whole document and closes its open reviews. The earlier outcome stays in the audit trail.
      <//>`);
  const tools = html`
    ${documentItem && html`<${ItemActions} record=${record} item=${documentItem} />`}
    ${canOverrule && html`<${Button} onClick=${openOverruleDialog}>Overrule<//>`}
    <${PrintButton} />`;
  const values = {
    User: !accountId && record.user_id && html`<${RecordedUser} record=${record} />`,
    Account: accountId && html`<${AccountLink} id=${accountId} />`,
    Amount: record.amount && formatAmount(record.amount),
    Rule: rule && html`<${RuleDescription} rule=${rule} linkableIds=${record.account_signers} />`,
    "Vouched for": record.confirmed_signers.length > 0 && html`<${UserList} ids=${record.confirmed_signers} />`,
  };
  const missingRight = hasRights("verify") ? "admin" : "verify";
  return html`
    <${DecisionCard} ...${summarizeOutcome(record)} tools=${tools}>
      <${Properties} values=${values} />
      ${successorId && html`<p><${Link} to="case" params=${{ id: successorId }}>Open the later check<//></p>`}
      ${documentItem && record.status !== "decided" && html`<${ReasonList} reasons=${documentItem.reasons} />`}
      ${
        !canOverrule &&
        !successorId &&
        html`<${MissingRights} action="overrule this outcome" rights=${[missingRight]} />`
      }
    <//>`;
}

/** The open actions of a review item. @param {{record: Api.Case, item: Api.CaseItem}} props */
function ItemActions({ record, item }) {
  const openCorrectionDialog = () =>
    openDialog(html`
      <${VerdictDialog} title="Correct the verdict" submitLabel="Correct" excludedVerdict=${item.verdict}
        signers=${item.kind === "document" ? record.account_signers : []} initialSigners=${getAcceptedSigners(record)}
        onSubmit=${(/** @type {object} */ body) =>
          sendVerdict(`reviews/${item.id}/correction`, { ...body, desk: DESK_ID })}>
        Both verdicts stay in the audit trail.
      <//>`);
  return html`
    ${
      item.actions.includes("verdict") &&
      html`<${LinkButton} to="reviews" params=${{ id: item.id }}>Open the review<//>`
    }
    ${item.actions.includes("correction") && html`<${Button} onClick=${openCorrectionDialog}>Correct the verdict<//>`}`;
}

/** @param {Api.CaseItem} item */
function getItemLabel({ user_id: userId, status, verdict, decision }) {
  if (userId === null) return "Not counted";
  if (status === "unreviewed") return "Never reviewed";
  if (status === "decided" && verdict) return formatCode(VERDICT_PHRASES[verdict]);
  return decision === "accept" ? "Matches" : "No match";
}

/** @param {{record: Api.Case, item: Api.CaseItem, number: number}} props */
function SignatureCard({ record, item, number }) {
  const { id, current_user_id: userId, score, threshold, state } = item;
  const isCorrectable = item.correctable_until && !item.actions.includes("correction");
  const badge = state
    ? html`<${Badge} code=${state} />`
    : html`<span class="badge ${getItemTone(item)}">${getItemLabel(item)}</span>`;
  return html`
    <section class="card case-signature">
      <header class="toolbar">
        <h2>Signature ${number}${item.user_id && html`: <${RecordedUser} record=${item} />`} ${badge}</h2>
        <div class="actions"><${ItemActions} record=${record} item=${item} /></div>
      </header>
      ${item.claimed_by && html`<${Notice} tone="info">${formatActor(item.claimed_by)} is working on it.<//>`}
      ${
        (item.has_picture || userId) &&
        html`
          <div class=${item.has_picture ? "side-by-side" : "stack"}>
            ${item.has_picture && html`<${Figure} source="outcomes/${id}/picture" title="Signature in question" />`}
            ${userId && html`<${UserSamples} userId=${userId} maxCount=${DISPLAYED_SAMPLE_COUNT} />`}
          </div>`
      }
      ${
        score !== null &&
        threshold !== null &&
        hasMeaningfulScore(item) &&
        html`
          <p class="muted">
            The model's score was ${formatScore(score)}, at a threshold of ${formatScore(threshold)}.
          </p>`
      }
      <${ReasonList} reasons=${item.reasons} />
      <${WarningList} warnings=${item.warnings} />
      ${state === "escalated" && html`<${MissingRights} action="decide an escalated review" rights=${["admin"]} />`}
      ${
        isCorrectable &&
        html`<${MissingRights} action="correct another reviewer's verdict" rights=${["verify", "admin"]} />`
      }
    </section>`;
}

/** @param {{record: Api.Case}} props */
function StepsCard({ record }) {
  const steps = record.steps.filter(({ action }) => !VERIFICATION_ACTIONS.includes(action));
  const modelDecision = record.error ? "It could not be checked." : `The model ${record.decision}ed it.`;
  return html`
    <${Card} title="Steps">
      <ol class="steps">
        <li>
          <strong>Sent by ${formatActor(record.actor)}, ${formatTime(record.created_at)}.</strong> ${modelDecision}
        </li>
        ${steps.map(
          (step) =>
            html`<li key=${step.id}><${StepDescription} step=${step} showUser=${Boolean(record.account_id)} /></li>`,
        )}
      </ol>
    <//>`;
}
