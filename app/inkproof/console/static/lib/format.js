// Formats the API's numbers, times and codes for display.

/** @param {number | null} rate */
export const formatPercent = (rate) =>
  rate === null ? "not measured" : `${(rate * 100).toFixed(rate > 0 && rate < 0.01 ? 2 : 1)}%`;
/** @param {number} score */
export const formatScore = (score) => Number(score.toFixed(2)).toFixed(2).replace("-", "−");
/** Convert a snake_case code to sentence case. @param {string} code */
export const formatCode = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
/** @param {number} count @param {string} noun */
export const formatCount = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
/** Remove the prefix that distinguishes a person from an API key. @param {string | null | undefined} actor */
export const formatActor = (actor) => actor?.replace(/^person:/, "") ?? "";
export const getTimeZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
/** @param {string} timestamp */
export const formatTime = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Format `timestamp` as a time if it is today, else as a date. @param {string} timestamp */
export function formatShortTime(timestamp) {
  const date = new Date(timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

/** Format `timestamp` to the second, with the time zone. @param {string} timestamp */
export function formatExactTime(timestamp) {
  const text = new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  return text.includes(getTimeZone()) ? text : `${text} (${getTimeZone()})`;
}

/** @type {Record<string, string>} */
const CHANNEL_LABELS = {
  gray: "Scan or photo",
  bitonal: "Black and white",
  low_resolution: "Low resolution",
  pad: "Pad",
};
/** @param {string} channel */
export const formatChannel = (channel) => CHANNEL_LABELS[channel] ?? formatCode(channel);

/** @type {Record<string, string>} */
const REASON_LABELS = {
  below_threshold: "Unlike the samples",
  near_threshold: "Too close to call",
  copy_of_reference: "Copy of a sample",
  seen_before: "Seen on an earlier document",
  partial_signature: "Part is missing",
  several_attempts: "Several attempts",
  review_requested: "Review was asked for",
  weak_evidence: "Too little to go on",
  random_sample: "Random spot check",
  no_signature: "No signature found",
  unknown_user: "User is not enrolled",
  unknown_account: "No such account",
  too_many_rejections: "User is locked",
};
/** @param {string} code */
export const getReasonLabel = (code) => REASON_LABELS[code] ?? formatCode(code);

/**
 * Drop `below_threshold` when `near_threshold` is present, because their labels contradict each other.
 * @template {{code: string}} Reason
 * @param {Reason[]} reasons
 */
export function filterReasons(reasons) {
  const isNearThreshold = reasons.some(({ code }) => code === "near_threshold");
  return reasons.filter(({ code }) => !isNearThreshold || code !== "below_threshold");
}

/** @param {{code: string}[]} reasons */
export const getReasonLabels = (reasons) => filterReasons(reasons).map(({ code }) => getReasonLabel(code));

/** @type {Record<string, string>} */
const REASON_DESCRIPTIONS = {
  below_threshold: "The model finds too little in common with them.",
  near_threshold: "The signature is neither clearly like the samples nor clearly unlike them.",
  review_requested: "Checks of this kind are always shown to a person.",
  seen_before: "This very signature was accepted before. Unless that was the same document, it was copied from there.",
  copy_of_reference:
    "Nobody signs twice exactly alike, so this shows only that someone has the picture. Ask for a fresh signature.",
};
/** @param {Api.Reason} reason */
export const getReasonDescription = ({ code, message }) => REASON_DESCRIPTIONS[code] ?? message;

/**
 * Return the API's `since` and `until` for an inclusive range of local dates.
 * @param {string} firstDate
 * @param {string} lastDate
 */
export const getDateRange = (firstDate, lastDate) => ({
  since: firstDate && new Date(`${firstDate}T00:00`).toISOString(),
  until: lastDate && new Date(`${lastDate}T24:00`).toISOString(),
});
