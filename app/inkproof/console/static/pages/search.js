// The page that finds enrolled users by signature.

import { UserLink } from "../components/ids.js";
import { Figure } from "../components/images.js";
import { Card, Heading } from "../components/layout.js";
import { CheckForm, CheckStore } from "../documents/check-form.js";
import { uploadFiles } from "../lib/api.js";
import { formatCount, formatScore, getReasonLabels } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { useDraft } from "../lib/router.js";
import { DecisionCard, hasMeaningfulScore, hasReason, WarningList } from "../reports/decision.js";
import { getReferences, useEnrolledUser } from "../reports/evidence.js";

/** @typedef {import("../documents/document.js").LocalDocument} LocalDocument */

const DISPLAYED_SAMPLE_COUNT = 2;
const MATCH_BADGES = {
  match: ["success", "Matches"],
  uncertain: ["warning", "Too close to call"],
  none: ["error", "No match"],
};

/** A copy is rejected, but still identifies its writer. @param {Api.SearchMatch} match */
function classifyMatch(match) {
  if (hasReason(match, "copy_of_reference")) return "match";
  if (hasReason(match, "near_threshold")) return "uncertain";
  return match.decision === "accept" ? "match" : "none";
}

/** @param {import("../documents/check-form.js").CheckRequest} request */
async function searchUsers({ image, fields }) {
  /** @type {Api.Search} */
  const response = await uploadFiles("search", { image }, fields);
  return { response, judged: [] };
}

export function SearchPage() {
  const store = useDraft(() => new CheckStore({ sendCheck: searchUsers, useAllPages: true }));
  return html`
    <${Heading} title="Search by signature" subtitle="Find out which enrolled user signed a document." />
    <${CheckForm} store=${store} submitLabel="Search" report=${SearchReport}
      multipleSignaturesHint="All are looked up." />`;
}

/** @param {{response: Api.Search, document: LocalDocument}} props */
function SearchReport({ response: { matches, warnings }, document }) {
  const classes = matches.map(classifyMatch);
  const matchCount = classes.filter((name) => name === "match").length;
  const emptyTitle = classes.includes("uncertain") ? "No clear match" : "Nobody matches";
  const description = matches.length
    ? "These users sign most like it. A search is a lead: verify before acting on it."
    : "Nobody is enrolled yet.";
  return html`
    <${DecisionCard} tone=${matchCount ? "info" : "warning"} description=${description}
      title=${matchCount ? `${formatCount(matchCount, "user")} found` : emptyTitle}>
      <${WarningList} warnings=${warnings} />
    <//>
    ${matches.map((match) => html`<${MatchCard} match=${match} document=${document} />`)}`;
}

/** @param {{match: Api.SearchMatch, document: LocalDocument}} props */
function MatchCard({ match, document }) {
  const { user, isErased } = useEnrolledUser(match.user_id);
  if (isErased) return null;
  const [tone, label] = MATCH_BADGES[classifyMatch(match)];
  const remarks = getReasonLabels(match.reasons).filter((remark) => remark !== label);
  if (hasMeaningfulScore(match)) remarks.unshift(`Score ${formatScore(match.score)}`);
  const references = user ? getReferences(user).slice(0, DISPLAYED_SAMPLE_COUNT) : [];
  return html`
    <${Card}>
      <header class="toolbar">
        <h3><${UserLink} id=${match.user_id} /></h3>
        <p class="muted">${remarks.join(". ")} <span class="badge ${tone}">${label}</span></p>
      </header>
      <div class="gallery thirds">
        <${Figure} source=${document.getCropSource(match)} title="On the document">page ${match.page}<//>
        ${references.map(
          ({ id, source }, index) => html`<${Figure} key=${id} source=${source} title="Sample ${index + 1}" />`,
        )}
      </div>
    <//>`;
}
