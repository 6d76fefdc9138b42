// The review page: the open review, the verdict form and the queue.

import { Button, Control } from "../components/forms.js";
import { AccountLink, IdLabel, UserLink } from "../components/ids.js";
import { Badge, Card, ErrorNotice, MissingRights, Notice, Properties, QueryError } from "../components/layout.js";
import { useList } from "../components/tables.js";
import { formatAmount } from "../lib/amounts.js";
import { useResource } from "../lib/api.js";
import { usePolling } from "../lib/cache.js";
import { formatActor, formatShortTime, getReasonLabel } from "../lib/format.js";
import { html, useLayoutEffect, useRef } from "../lib/preact.js";
import { getRouteParam, updateRouteParams, useDraft } from "../lib/router.js";
import { CaseViewer, getAcceptedSigners, StepDescription, useCase } from "../reports/case.js";
import { CaseLinks, ReasonList, ScoreScale, WarningList } from "../reports/decision.js";

import { getResultLocation, PrintButton, RecordCard, UserEvidenceCard, UserSamples } from "../reports/evidence.js";
import { RuleDescription } from "../reports/rules.js";
import { ShortcutToggle, useShortcuts } from "../reviews/shortcuts.js";
import { canDecideReviews, ReviewStore } from "../reviews/store.js";
import { LastStepNotice, VerdictForm } from "../reviews/verdict.js";

const QUEUE_PAGE_SIZE = 50;
const SAMPLES_PER_SIGNER = 2;
const MAX_SIGNERS_WITH_SAMPLES = 6;
const FILTER_LABELS = { "": "All", waiting: "New", escalated: "Escalated", needs_second_key: "Needs a second opinion" };

export function ReviewsPage() {
  const store = useDraft(() => new ReviewStore());
  /** @type {import("../components/tables.js").ListQuery<Api.Review>} */
  const queue = useList("reviews", { state: store.filter.value, limit: QUEUE_PAGE_SIZE });
  const item = store.item.value;
  const reviewId = item?.review.id;
  usePolling(store.refreshItem);
  useShortcuts({ j: store.openNext, k: store.openPrevious });
  useLayoutEffect(() => void scrollTo(0, 0), [reviewId]);
  useLayoutEffect(() => {
    const controller = new AbortController();
    const options = { signal: controller.signal };
    store.activate(getRouteParam("id"));
    updateRouteParams({ id: null });
    addEventListener("pagehide", () => store.deactivate(), options);
    addEventListener("pageshow", (event) => event.persisted && store.activate(), options);
    return () => {
      controller.abort();
      store.deactivate();
    };
  }, []);

  let emptyText = "Nothing is waiting for review.";
  if (store.isLoading.value) emptyText = "Opening the next review…";
  else if (queue.data?.items.length) emptyText = "The rest is with other reviewers, or needs another key.";
  const blockedReason = item && store.blockedReason.value;
  return html`
    <h1 class="visually-hidden">Reviews</h1>
    <div class="review-layout">
      <div class="stack">
        <${ErrorNotice} error=${store.error.value} />
        ${blockedReason && html`<div role="alert"><${Notice} tone="warning">${blockedReason}<//></div>`}
        ${item ? html`<${ReviewReport} key=${reviewId} item=${item} />` : html`<p class="empty">${emptyText}</p>`}
      </div>
      <div class="sidebar">
        <${Card}>
          <${MissingRights} action="decide reviews" rights=${["verify"]} />
          ${
            canDecideReviews() &&
            html`
              <${VerdictForm} key=${reviewId ?? ""} store=${store} />
              <div class="last-step" role="status"><${LastStepNotice} store=${store} /></div>`
          }
        <//>
        <${QueueCard} store=${store} queue=${queue} />
      </div>
    </div>`;
}

/** @param {{item: import("../reviews/store.js").ReviewItem}} props */
function ReviewReport({ item: { review, probe } }) {
  const { id, user_id: userId } = review;
  const record = useCase(id).data;
  // A genuine signature does not get the document accepted if, for example, a required signer is missing.
  const documentItem = record?.items.find((item) => item.kind === "document" && item.id !== id);
  const documentReasons = documentItem?.decision === "reject" ? documentItem.reasons : [];
  const values = {
    User: userId && html`<${review.kind === "signature" ? UserLink : IdLabel} id=${userId} />`,
    Reference: review.reference,
    Account: review.account_id && html`<${AccountLink} id=${review.account_id} />`,
    Amount: review.amount && formatAmount(review.amount),
    Rule: record?.rule && html`<${RuleDescription} rule=${record.rule} linkableIds=${record.account_signers} />`,
    "The model":
      !record?.error &&
      html`<span class="badge info">${review.decision === "accept" ? "Would accept" : "Would reject"}</span>`,
    State: review.state !== "waiting" && html`<${Badge} code=${review.state} />`,
  };
  const steps = review.steps.map((step) => html`<${Notice} tone="info"><${StepDescription} step=${step} /><//>`);
  return html`
    <article class="stack report">
      <section class="card review-summary">
        <header class="toolbar">
          <${Properties} values=${values} /><div class="actions"><${CaseLinks} id=${id} /><${PrintButton} /></div>
        </header>
        <div class="two-columns"><${ReasonList} reasons=${review.reasons} /><${ScoreScale} result=${review} /></div>
        <${ReasonList} reasons=${documentReasons} />
        <${WarningList} warnings=${review.warnings} />
        ${steps}
      </section>
      ${review.kind === "document" && record && html`<${CaseViewer} record=${record} />`}
      ${review.kind === "document" && record && html`<${ExpectedSigners} record=${record} />`}
      ${
        review.kind === "signature" &&
        html`
          <${UserEvidenceCard} userId=${userId} timestamp=${review.created_at} evidence=${review.evidence}
            probe=${probe}
            page=${review.has_page_picture ? `reviews/${id}/page` : null} location=${getResultLocation(review)} />`
      }
      <${RecordCard} result=${review} actor=${record?.actor} values=${{ Page: review.page }} />
    </article>`;
}

/** The users who may have signed a document, with samples to compare. @param {{record: Api.Case}} props */
function ExpectedSigners({ record }) {
  const userIds = record.current_user_id ? [record.current_user_id] : record.account_signers;
  const acceptedIds = getAcceptedSigners(record);
  const signers = userIds.map(
    (id, index) => html`
      <div class="stack tight" key=${id}>
        <h3>
          <${UserLink} id=${id} /> ${acceptedIds.includes(id) && html`<span class="badge success">Has signed</span>`}
        </h3>
        ${index < MAX_SIGNERS_WITH_SAMPLES && html`<${UserSamples} userId=${id} maxCount=${SAMPLES_PER_SIGNER} />`}
      </div>`,
  );
  return signers.length > 0 && html`<${Card} title="Who may sign"><div class="two-columns">${signers}</div><//>`;
}

/** @param {{store: ReviewStore, queue: import("../components/tables.js").ListQuery<Api.Review>}} props */
function QueueCard({ store, queue }) {
  /** @type {Api.ReviewCounts | undefined} */
  const counts = useResource("reviews/counts").data;
  const listRef = useRef(/** @type {HTMLElement | null} */ (null));
  const currentId = store.item.value?.review.id;
  useLayoutEffect(() => {
    const list = listRef.current;
    const current = list?.querySelector("[aria-current]");
    if (list && current instanceof HTMLElement) list.scrollTop = current.offsetTop - list.clientHeight / 3;
  }, [currentId]);

  const entries = queue.data?.items.map((review) => {
    const { id, reasons, state, claimed_by: claimant } = review;
    const reason = reasons.find(({ code }) => code !== "below_threshold") ?? reasons[0];
    const subject = review.user_id ?? review.account_id;
    return html`
      <li key=${id}>
        <button type="button" aria-current=${id === currentId || null} onClick=${() => store.openReview(id)}>
          <span><strong>${subject ? html`<${IdLabel} id=${subject} />` : "Document"}</strong> ${review.reference}</span>
          <span class="muted">
            ${reason && `${getReasonLabel(reason.code)} · `}${formatShortTime(review.created_at)}
          </span>
          <span>
            ${state !== "waiting" && html`<${Badge} code=${state} />`}
            ${claimant && id !== currentId && html`<span class="badge info">With ${formatActor(claimant)}</span>`}
          </span>
        </button>
      </li>`;
  });
  return html`
    <section class="card queue-card">
      <header class="toolbar">
        <h2>${counts ? `${counts.waiting + counts.escalated + counts.needs_second_key} waiting` : "Queue"}</h2>
        <${Control} name="state" aria-label="Which reviews" options=${FILTER_LABELS} value=${store.filter.value}
          onChange=${store.setFilter} />
      </header>
      <${QueryError} query=${queue} />
      <ol class="queue" ref=${listRef}>
        ${entries}
        ${queue.data?.next && html`<li><${Button} variant="link" onClick=${queue.loadMore}>Show more<//></li>`}
      </ol>
      <div class="actions">
        <${Button} onClick=${store.openPrevious}>Previous<kbd>K</kbd><//>
        <${Button} onClick=${store.openNext}>Next<kbd>J</kbd><//>
      </div>
      <div class="shortcut-help">
        <${ShortcutToggle} />
        <p class="muted"><kbd>N</kbd> goes to the note, <kbd>Esc</kbd> leaves it.</p>
      </div>
    </section>`;
}
