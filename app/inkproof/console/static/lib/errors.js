// Maps errors and service messages to plain text for the screen, and to the form field that caused them.

import { formatTime } from "./format.js";

/** An RFC 9457 problem from the service, or a validation error of the console. */
export class ProblemError extends Error {
  /** @param {Partial<Api.Problem> & {field?: string}} problem `field` is the name of the invalid form field. */
  constructor({ detail, code = "", status, signatures = [], verification_id: verificationId, field }) {
    super(detail);
    this.code = code;
    this.status = status;
    this.signatures = signatures;
    this.verificationId = verificationId;
    this.field = field;
  }
}

/** @param {unknown} error @param {string[]} codes @returns {error is ProblemError} */
export const hasErrorCode = (error, ...codes) => error instanceof ProblemError && codes.includes(error.code);
/** @param {unknown} error @returns {boolean} */
export const isNetworkError = (error) => hasErrorCode(error, "network_error");
/** @param {unknown} error */
export const isNotFoundError = (error) => error instanceof ProblemError && error.status === 404;

const SELECT_PAGE_HINT = "Turn to the signed page, and use “Select area”.";

/**
 * Presentation by error code. `hint` is appended to the service's text, and `text` replaces it.
 * @type {Record<string, {field?: string, hint?: string, text?: string}>}
 */
const ERROR_PRESENTATIONS = {
  network_error: { hint: "Check the connection, then try again." },
  no_signature: { field: "image", hint: "If it is signed, use “Select area” to mark the signature." },
  blank: { field: "image", hint: "Check the page, or scan it again." },
  too_many_pages: { field: "image", hint: SELECT_PAGE_HINT },
  too_many_signatures: { field: "image", hint: SELECT_PAGE_HINT },
  page_required: { field: "image", hint: SELECT_PAGE_HINT },
  different_writer: {
    field: "references",
    text: "The marked signatures look like someone else's, and as samples they would let that person in. Remove them.",
  },
  too_many_samples: { field: "references" },
  unknown_user: { field: "user_id" },
  ambiguous_user: { field: "user_id" },
  too_many_rejections: { field: "user_id" },
  user_exists: { field: "user_id", hint: "Choose another ID, or add samples to that user." },
  unknown_account: { field: "account_id", text: "No account has this ID. Check it, or ask an administrator." },
  unknown_verification: { text: "There is no such case, or you may not see it." },
  unknown_signer: { field: "signers" },
  invalid_rules: { field: "rules" },
  review_claimed: { text: "Someone else is working on this review. Take another, or try again in a few minutes." },
  account_changed: { text: "Nothing was changed: someone else has just changed this account." },
  rule_not_met: {
    field: "verdict",
    text: "The signers who are ticked do not meet the account's rule, so it cannot be accepted.",
  },
  key_expired: { text: "This key has expired. Ask your administrator for a new one." },
  session_expired: { text: "Your session has ended. Sign in again." },
  no_rights: { text: "You are in no group that may use Inkproof. Ask your administrator." },
  access_denied: { text: "Your organisation's sign-in service refused the sign-in." },
  provider_unavailable: { text: "Your organisation's sign-in service did not answer. Try again later." },
};
const IMAGE_ERROR_STATUSES = [413, 415, 422];
const API_TERM_PATTERN = /`[^`]+`|\bmode=|\bnew_style\b|\b(GET|POST|PUT|DELETE) \//;
const FIELD_PREFIX_PATTERN = /^([a-z_]+)[\w.[\]]*: /;
const HEX_ID_PATTERN = / '?\b(?=\d*[a-f])[0-9a-f]{24,}\b'?/g;
const UTC_TIME_PATTERN = /(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(?: UTC|Z|\+00:00)/g;

/** Replacements for pydantic's messages. @type {[RegExp, string][]} */
const VALIDATION_MESSAGES = [
  [/^(Field required|\w+ should have at least).*/, "Fill this in."],
  [/^String should have at most (\d+).*/, "Use at most $1 characters."],
  [/^List should have at most (\d+).*/, "At most $1 are allowed."],
  [/^Input should be less than or equal to (\d+).*/, "Enter $1 or less."],
  [/^Input should be greater than or equal to (\d+).*/, "Enter $1 or more."],
  [/^(Input|String|Decimal input|Value) should.*/, "This is not valid. Check it."],
];

/**
 * Convert a UTC time to local time. A time without a date is taken as the nearest one.
 * @param {string} _
 * @param {string | undefined} date
 * @param {string} time
 */
function localizeTime(_, date, time) {
  if (date) return formatTime(`${date}T${time}Z`);
  const today = new Date().toISOString().slice(0, 10);
  return new Date(`${today}T${time}Z`).toLocaleTimeString(undefined, { timeStyle: "short" });
}

/** Remove API terms and record IDs from a service message, and localize its times. @param {string} message */
export function toPlainText(message) {
  const sentences = message.split(/(?<=\.) /).filter((sentence) => !API_TERM_PATTERN.test(sentence));
  const text = sentences.length ? sentences.join(" ") : message.replaceAll("`", "");
  return text
    .replace(/the enrolled sample [0-9a-f]+/g, "an enrolled sample")
    .replace(HEX_ID_PATTERN, "")
    .replace(UTC_TIME_PATTERN, localizeTime);
}

/** @param {unknown} error @returns {{text: string, field?: string}} */
export function describeError(error) {
  if (!(error instanceof ProblemError)) return { text: `The console failed: ${error}. Reload the page.` };
  if (error.status === 401 && !ERROR_PRESENTATIONS[error.code])
    return { text: "This key is not valid, or has been revoked. Sign in with another." };
  if (error.code === "invalid_field") {
    const message = error.message.replace(FIELD_PREFIX_PATTERN, "");
    const replacement = VALIDATION_MESSAGES.find(([pattern]) => pattern.test(message));
    const text = replacement ? message.replace(...replacement) : toPlainText(message);
    return { text, field: error.message.match(FIELD_PREFIX_PATTERN)?.[1] };
  }
  const { field, hint = "", text } = ERROR_PRESENTATIONS[error.code] ?? {};
  const defaultField = IMAGE_ERROR_STATUSES.includes(error.status ?? 0) ? "image" : undefined;
  const detail = error.status ? toPlainText(error.message) : error.message;
  return { text: text ?? `${detail} ${hint}`.trim(), field: error.field ?? field ?? defaultField };
}
