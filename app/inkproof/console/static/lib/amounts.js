// Parses, formats and compares amounts. An amount is a decimal string, never a float.

import { ProblemError } from "./errors.js";

const MAX_INTEGER_DIGITS = 20;
const MAX_FRACTION_DIGITS = 8;
const PLAIN_PATTERN = /^(?<integer>\d+)(?:[.,](?<fraction>\d+))?$/;
// Groups of 3 digits, or Indian groups of 2 before the last 3. The decimal separator differs from the group separator.
const GROUPED_PATTERN =
  /^(?<integer>[1-9]\d{0,2}(?<separator>[., '])(?:(?:\d{3}\k<separator>)*|(?:\d{2}\k<separator>)+)\d{3})(?:(?!\k<separator>)[.,](?<fraction>\d+))?$/;
const AMOUNT_FORMAT = new Intl.NumberFormat(undefined, {
  minimumFractionDigits: 2,
  maximumFractionDigits: MAX_FRACTION_DIGITS,
});

/**
 * Whether the only separator precedes exactly 3 digits, and so marks either thousands or decimals.
 * @param {string} text
 */
const isAmbiguous = (text) => /^\d*[1-9]\d*[.,]\d{3}$/.test(text);

/**
 * Return `input` as a decimal string such as "1250.00". Throw a ProblemError for `field` if it is invalid or ambiguous.
 * @param {string} input
 * @param {string} [field]
 */
export function parseAmount(input, field) {
  const text = input.trim().replace(/\s/g, " ").replaceAll("’", "'");
  if (isAmbiguous(text)) {
    const [integer, fraction] = text.split(/[.,]/);
    const detail = `“${text}” is ambiguous. Write ${integer}${fraction} for thousands, or ${integer}.${fraction}0 for decimals.`;
    throw new ProblemError({ field, detail });
  }
  const { integer = "", fraction = "" } = (PLAIN_PATTERN.exec(text) ?? GROUPED_PATTERN.exec(text))?.groups ?? {};
  const digits = integer.replace(/\D/g, "");
  if (!digits || digits.length > MAX_INTEGER_DIGITS || fraction.length > MAX_FRACTION_DIGITS)
    throw new ProblemError({ field, detail: "Write the amount in digits, such as 1250.00 or 1,250.00." });
  return fraction ? `${digits}.${fraction}` : digits;
}

/** Group `amount` in the browser's locale, with at least 2 decimals. @param {string} amount */
export const formatAmount = (amount) => AMOUNT_FORMAT.format(/** @type {`${number}`} */ (amount));

/** Return input text that `parseAmount` reads back as `amount`. @param {string} amount */
export const toAmountInput = (amount) => (isAmbiguous(amount) ? `${amount}0` : amount);

/** @param {string} amount */
function toScaledInteger(amount) {
  const [integer, fraction = ""] = amount.split(".");
  return BigInt(integer + fraction.padEnd(MAX_FRACTION_DIGITS, "0"));
}

/**
 * Compare two limits in ascending order. Null is unlimited.
 * @param {string | null} first
 * @param {string | null} second
 */
export function compareLimits(first, second) {
  if (first === null || second === null) return Number(first === null) - Number(second === null);
  return Math.sign(Number(toScaledInteger(first) - toScaledInteger(second)));
}
