// The state of one reviewer: the open review, its claim, unsent notes, and the last recorded step.

import { deleteResource, getResource, sendJson } from "../lib/api.js";
import { describeError, hasErrorCode, isNetworkError, isNotFoundError, ProblemError } from "../lib/errors.js";
import { batch, createRandomId, signal } from "../lib/preact.js";
import { getPrincipalName, hasRights } from "../lib/session.js";
import { sendVerdict } from "./verdict-dialogs.js";

/** @typedef {{review: Api.ReviewInFull, probe: ImageSource | null}} ReviewItem */
/** @typedef {{id: string, blockedReason: string | null}} ClaimResult */
/**
 * @typedef {{verdict?: Verdict, note: string, add_sample?: boolean, signers?: string[]}} StepBody
 *   Without `verdict`, an escalation.
 */

const STEP_ACTIONS = ["review", "propose_verdict", "correct_verdict", "escalate"];
// After these errors the step may have been committed, by this request or by an earlier attempt.
const POSSIBLY_COMMITTED_CODES = ["network_error", "unknown_review", "second_key_required", "forbidden"];
/** The API's `desk`: distinguishes tabs that share a principal. */
export const DESK_ID = createRandomId();
/** Serializes claims and releases, so that a poll cannot race a key press. */
let operationQueue = Promise.resolve();

export const canDecideReviews = () => hasRights("read", "verify");

/** Take or renew a claim. @param {string} id @returns {Promise<ClaimResult & {review?: Api.Review}>} */
async function claimReview(id) {
  try {
    const review = canDecideReviews() ? await sendJson("POST", `reviews/${id}/claim`, { desk: DESK_ID }) : undefined;
    return { id, blockedReason: null, review };
  } catch (error) {
    if (!hasErrorCode(error, "review_claimed", "forbidden", "unknown_review")) throw error;
    return { id, blockedReason: describeError(error).text };
  }
}

/**
 * Claim the oldest free review after the ID `after`.
 * @param {string} state
 * @param {string} [after]
 * @returns {Promise<string | undefined>}
 */
async function claimOldestReview(state, after) {
  if (!canDecideReviews()) return (await getResource("reviews", { state, after, limit: 1 })).items[0]?.id;
  return (await sendJson("POST", "reviews/claim", { desk: DESK_ID, state: state || undefined, after }))?.id;
}

/** A failure is ignored, because the claim expires. @param {string | undefined} id */
async function releaseClaim(id) {
  if (id && canDecideReviews()) await deleteResource(`reviews/${id}/claim`, { desk: DESK_ID }).catch(() => {});
}

/**
 * Load a review with its probe, so that no verdict is possible before the probe is visible.
 * @param {string} id
 * @returns {Promise<ReviewItem>}
 */
async function loadReview(id) {
  /** @type {Api.ReviewInFull} */
  const review = await getResource(`reviews/${id}`);
  const image = review.has_picture && (await getResource(`reviews/${id}/picture`));
  return { review, probe: image ? { key: `reviews/${id}/picture`, load: async () => image } : null };
}

/** @param {Api.Review} first @param {Api.Review} second */
const hasSameState = (first, second) =>
  first.state === second.state &&
  first.called_forged_by === second.called_forged_by &&
  first.escalated_by === second.escalated_by &&
  first.user_id === second.user_id &&
  first.reference === second.reference;

/**
 * Send a step of the review `id`. If the response is lost, read the audit log to find out whether it was committed.
 * @param {string} id
 * @param {"verdict" | "escalate" | "correction"} endpoint
 * @param {StepBody} body
 * @param {Api.AuditEvent | undefined} previousStep
 * @returns {Promise<Api.AuditEvent>}
 */
export async function recordStep(id, endpoint, body, previousStep) {
  try {
    return await sendVerdict(`reviews/${id}/${endpoint}`, { ...body, desk: DESK_ID });
  } catch (error) {
    const isServerError = error instanceof ProblemError && (error.status ?? 0) >= 500;
    if (!isServerError && !hasErrorCode(error, ...POSSIBLY_COMMITTED_CODES)) throw error;
    const step = await getLastStep(id);
    if (step?.actor === getPrincipalName() && step.id !== previousStep?.id && step.details.verdict === body.verdict)
      return step;
    if (isNetworkError(error))
      throw new ProblemError({ detail: "Not recorded: the service did not answer. Try again." });
    throw error;
  }
}

/** @param {string} id @returns {Promise<Api.AuditEvent | undefined>} */
async function getLastStep(id) {
  try {
    return (await getResource("audit", { verification: id, action: STEP_ACTIONS, limit: 1 })).items[0];
  } catch {
    throw new ProblemError({
      detail: "The connection is lost, so it is not known whether this was recorded. Try again: it cannot count twice.",
    });
  }
}

export class ReviewStore {
  filter = signal("");
  /** @type {Signal<ReviewItem | null>} */
  item = signal(null);
  /** Why this reviewer cannot decide `item`. @type {Signal<string | null>} */
  blockedReason = signal(null);
  isLoading = signal(true);
  /** @type {Signal<(ReviewItem & {step: Api.AuditEvent}) | null>} */
  lastStep = signal(null);
  /** Unsent notes by review ID. @type {Signal<Record<string, string>>} */
  notes = signal({});
  /** @type {Signal<unknown>} */
  error = signal(null);
  #isActive = false;
  /** @type {string | undefined} */
  #suspendedId;

  isUnsaved = () => Object.values(this.notes.value).some(Boolean);
  hasResult = () => Boolean(this.lastStep.value || this.#getItemId() || this.#suspendedId);
  #getItemId = () => this.item.value?.review.id;

  /** @param {string} id @param {string} note */
  setNote(id, note) {
    this.notes.value = { ...this.notes.value, [id]: note };
  }

  /**
   * Open `requestedId`, else the review that was open at `deactivate`, else the oldest.
   * @param {string} [requestedId]
   */
  activate(requestedId) {
    this.#isActive = true;
    if (requestedId) return this.openReview(requestedId);
    return this.#switchItem(async () => (await this.#reclaim(this.#suspendedId)) ?? this.#claimNext());
  }

  /** Release the claim and drop the loaded review, which would be stale on return. */
  deactivate() {
    this.#isActive = false;
    this.#suspendedId = this.#getItemId();
    this.item.value = null;
    this.isLoading.value = true;
    const release = releaseClaim(this.#suspendedId);
    this.#enqueue(() => release);
  }

  /** @param {string} id */
  openReview = (id) => this.#switchItem(() => claimReview(id));

  openNext = () =>
    this.#switchItem(async () => (await this.#claimNext(this.#getItemId())) ?? this.#reclaim(this.#getItemId()));

  openPrevious = () =>
    this.#switchItem(async () => {
      const id = await this.#findPreviousId();
      return id ? claimReview(id) : this.#reclaim(this.#getItemId());
    });

  /** The open review stays if it matches `filter`. @param {string} filter */
  setFilter = (filter) => {
    this.filter.value = filter;
    const state = this.item.value?.review.state;
    if (!state || (filter && filter !== state)) this.#switchItem(() => this.#claimNext());
  };

  /** Renew the claim, or open a review if none is open. Never replaces the open review with another. */
  refreshItem = () =>
    this.#enqueue(async () => {
      if (!this.#isActive) return;
      if (this.item.value) await this.#renewClaim();
      else await this.#loadItem(() => this.#claimNext());
    });

  /** @param {StepBody} body */
  async submitStep(body) {
    const item = this.item.value;
    if (!item) return;
    const { id, steps } = item.review;
    // The claim may have expired while the tab was idle, and a colleague may have recorded a step since.
    await this.#enqueue(() => this.#renewClaim());
    if (this.item.value !== item)
      throw new ProblemError({ detail: "Not recorded: this review has just changed. Read it again, then decide." });
    const step = await recordStep(id, body.verdict ? "verdict" : "escalate", body, steps.at(-1));
    this.setNote(id, "");
    this.lastStep.value = { ...item, step };
    if (this.#getItemId() !== id) return;
    this.item.value = null;
    this.#switchItem(() => this.#claimNext(id));
  }

  /** @param {() => Promise<unknown>} operation */
  #enqueue(operation) {
    return (operationQueue = operationQueue.then(operation).then(
      () => void (this.error.value = null),
      (error) => void (this.error.value = error),
    ));
  }

  /** @param {() => Promise<ClaimResult | null>} selectReview */
  #switchItem(selectReview) {
    this.isLoading.value = true;
    return this.#enqueue(() => {
      this.isLoading.value = true;
      return this.#loadItem(selectReview);
    });
  }

  /**
   * Load the review that `selectReview` claims, and release every other claim.
   * @param {() => Promise<ClaimResult | null>} selectReview
   */
  async #loadItem(selectReview) {
    const previousId = this.#getItemId();
    /** @type {ClaimResult | null} */
    let claim = null;
    try {
      claim = this.#isActive ? await selectReview() : null;
      const item = claim && (await loadReview(claim.id));
      batch(() => {
        this.item.value = this.#isActive ? item : null;
        this.blockedReason.value = claim?.blockedReason ?? null;
      });
    } finally {
      await Promise.all([previousId, claim?.id].map((id) => id !== this.#getItemId() && releaseClaim(id)));
      this.isLoading.value = !this.#isActive;
    }
  }

  /** Renew the claim on the open review, and reload the review if its state has changed. */
  async #renewClaim() {
    const item = this.item.value;
    if (!item) return;
    const { id, blockedReason, review } = await claimReview(item.review.id);
    if (this.item.value !== item) return releaseClaim(id);
    this.blockedReason.value = blockedReason;
    if (review && hasSameState(review, item.review)) return;
    try {
      /** @type {Page<Api.AuditEvent>} */
      const { items: steps } = await getResource("audit", { verification: id, action: STEP_ACTIONS, limit: 2 });
      if (!review && steps[0]?.id === item.review.steps.at(-1)?.id) return;
      const updatedItem = await loadReview(id);
      if (this.item.value === item) this.item.value = updatedItem;
    } catch (error) {
      if (!isNotFoundError(error)) throw error; // It has left the queue, which `blockedReason` says.
    }
  }

  /** Claim the next free review, wrapping around to the oldest. @param {string} [after] */
  async #claimNext(after) {
    const state = this.filter.value;
    const id = (await claimOldestReview(state, after)) ?? (after && (await claimOldestReview(state)));
    return id ? { id, blockedReason: null } : null;
  }

  /** Claim `id` again, or return null if it is blocked or has left the queue. @param {string | undefined} id */
  async #reclaim(id) {
    const claim = id && canDecideReviews() ? await claimReview(id) : null;
    return claim?.blockedReason ? null : claim;
  }

  async #findPreviousId() {
    const currentId = this.#getItemId();
    const isEarlier = (/** @type {string} */ id) => !currentId || id < currentId;
    /** @type {string | undefined} */
    let previousId;
    /** @type {Page<Api.Review> | undefined} */
    let page;
    do {
      page = /** @type {Page<Api.Review>} */ (
        await getResource("reviews", { state: this.filter.value, after: page?.next })
      );
      const candidates = page.items.filter(
        (review) => isEarlier(review.id) && !(review.claimed_by && canDecideReviews()),
      );
      previousId = candidates.at(-1)?.id ?? previousId;
    } while (page.next && page.items.every(({ id }) => isEarlier(id)));
    return previousId;
  }
}
