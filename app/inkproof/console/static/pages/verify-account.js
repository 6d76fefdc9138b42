// The page that checks a document against an account's signing rules.

import { AmountField, IdField } from "../components/forms.js";
import { AccountLink, UserLink } from "../components/ids.js";
import { Figure } from "../components/images.js";
import { Card, Heading, Link, LinkButton, QueryError } from "../components/layout.js";
import { Outline } from "../components/viewer.js";
import { CheckForm, CheckStore } from "../documents/check-form.js";
import { formatAmount, parseAmount } from "../lib/amounts.js";
import { getAccountPath, uploadFiles } from "../lib/api.js";
import { formatScore, getReasonLabels } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { getRouteParam, useDraft } from "../lib/router.js";
import { getPrincipalName, hasRights } from "../lib/session.js";
import { DecisionCard, hasMeaningfulScore, ReasonList, summarizeDecision } from "../reports/decision.js";
import { CaseLinks, RepeatNotice, useFinalOutcome, WarningList } from "../reports/decision.js";
import { getFileProperties, PageFigure, PrintButton, RecordCard } from "../reports/evidence.js";
import { RuleDescription } from "../reports/rules.js";

/** @typedef {import("../documents/document.js").LocalDocument} LocalDocument */

/** @param {import("../documents/check-form.js").CheckRequest} request */
async function verifyDocument({ image, fields: { account_id: accountId, amount, ...fields }, idempotencyKey }) {
  const params = { ...fields, amount: parseAmount(amount, "amount") };
  /** @type {Api.AccountVerification} */
  const response = await uploadFiles(`${getAccountPath(accountId)}/verify`, { image }, params, idempotencyKey);
  return { response, judged: response.signatures };
}

export function VerifyAccountPage() {
  const store = useDraft(
    () =>
      new CheckStore({
        sendCheck: verifyDocument,
        fields: { account_id: getRouteParam("account") },
        useAllPages: true,
      }),
  );
  return html`
    <${Heading} title="Verify for an account" subtitle="Check that a document is signed as the account's rules ask.">
      <${LinkButton} to="verify">Verify for one user<//>
    <//>
    <${CheckForm} store=${store} submitLabel="Verify" report=${AccountReport}
      multipleSignaturesHint="Each is matched to a signer.">
      <${IdField} kind="account" autofocus ...${store.bindField("account_id")} />
      <${AmountField} label="Amount" required ...${store.bindField("amount")} />
    <//>`;
}

/** @param {Api.AccountSignature} signature @returns {import("../reports/decision.js").Summary} */
function useSignatureSummary(signature) {
  const outcome = useFinalOutcome(signature.verification_id).data;
  return signature.user_id === null ? { tone: "info", title: "Not counted" } : summarizeDecision(signature, outcome);
}

/** @param {{response: Api.AccountVerification, document: LocalDocument}} props */
function AccountReport({ response, document }) {
  const { rule, signatures } = response;
  const outcomeQuery = useFinalOutcome(response.id);
  const summary = summarizeDecision(response, outcomeQuery.data);
  // One signature may already be judged forged while another waits, so a waiting document is never called accepted.
  if (response.review && !summary.description && response.decision === "accept") summary.title = "Waiting for review";
  const amount = formatAmount(response.amount);
  const pages = [...new Set(signatures.map(({ page }) => page))];
  const description = html`
    ${summary.description}${" "}${rule && html`The amount ${amount} needs <${RuleDescription} rule=${rule} />`}`;
  const values = {
    Account: html`<${AccountLink} id=${response.account_id} />`,
    Amount: amount,
    ...getFileProperties(document, pages),
  };
  const pageFigures = pages.map((page) => {
    const { source, signature } = document.getViewerProps(page, signatures);
    return html`
      <${PageFigure} source=${source} page=${page} signature=${signature}>
        ${signatures.map(
          (other, index) => other.page === page && html`<${SignatureOutline} signature=${other} number=${index + 1} />`,
        )}
      <//>`;
  });
  return html`
    <${DecisionCard} ...${summary} description=${description}
      tools=${html`<${CaseLinks} id=${response.id} /><${PrintButton} />`}>
      ${!summary.description && html`<${ReasonList} reasons=${response.reasons} />`}
      <${WarningList} warnings=${response.warnings} />
    <//>
    <${RepeatNotice} result=${response} />
    <${QueryError} query=${outcomeQuery} />
    <${Card} title="Signatures">
      <div class="gallery">
        ${signatures.map(
          (signature, index) =>
            html`<${SignatureTile} signature=${signature} number=${index + 1} document=${document} />`,
        )}
      </div>
      <div class="two-columns">${pageFigures}</div>
    <//>
    <${RecordCard} result=${response} actor=${response.repeat_by === "document" ? "" : getPrincipalName()}
      values=${values} />`;
}

/** @param {{signature: Api.AccountSignature, number: number}} props */
function SignatureOutline({ signature, number }) {
  const { tone } = useSignatureSummary(signature);
  return html`<${Outline} region=${signature.region} tone=${tone} label=${number} />`;
}

/** @param {{signature: Api.AccountSignature, number: number, document: LocalDocument}} props */
function SignatureTile({ signature, number, document }) {
  const { user_id: userId, score, verification_id: id } = signature;
  const { tone, title, description } = useSignatureSummary(signature);
  const remarks = getReasonLabels(signature.reasons);
  if (userId !== null && score !== null && hasMeaningfulScore(signature))
    remarks.unshift(`Score ${formatScore(score)}`);
  return html`
    <div class="tile">
      <${Figure} source=${document.getCropSource(signature)} title="Signature ${number}">
        ${userId !== null && html`<${UserLink} id=${userId} />`}
      <//>
      <p><span class="badge ${tone}">${title}</span></p>
      <p class="muted">${description ?? remarks.join(". ")}</p>
      ${
        signature.review &&
        !description &&
        id &&
        hasRights("read") &&
        html`<${Link} to="reviews" params=${{ id }}>Open the review<//>`
      }
    </div>`;
}
