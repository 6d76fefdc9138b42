// Renders an account's signing rules, and finds the changes that weaken them.

import { UserList } from "../components/ids.js";
import { Table } from "../components/tables.js";
import { compareLimits, formatAmount } from "../lib/amounts.js";
import { formatCode, formatCount } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { getModel } from "../lib/session.js";

/** @typedef {{signers: string[], rules: Api.SigningRule[], erased_signers?: string[]}} Mandate */

/** @type {Api.SigningRule} */
export const DEFAULT_RULE = { up_to: null, signatures: 1, required: [], operating_point: null, review: false };

/** @param {string | null} limit @param {boolean} isFirst */
export function formatLimit(limit, isFirst) {
  if (limit !== null) return `Up to ${formatAmount(limit)}`;
  return isFirst ? "Any amount" : "Any larger amount";
}

/** @param {{rule: Api.SigningRule, erasedIds?: string[], linkableIds?: string[]}} props */
export const RuleDescription = ({
  rule: { signatures, required, operating_point: point, review },
  erasedIds,
  linkableIds,
}) => [
  formatCount(signatures, "signer"),
  required.length > 0 &&
    html`, including <${UserList} ids=${required} erasedIds=${erasedIds} linkableIds=${linkableIds} />`,
  point && `. Strictness: ${formatCode(point).toLowerCase()}`,
  review && ". A person always looks",
  ".",
];

/** @param {{mandate: Mandate}} props */
export function RuleTable({ mandate: { rules, erased_signers: erasedIds } }) {
  const rows = rules.map((rule, index) => ({
    key: index,
    cells: [formatLimit(rule.up_to, index === 0), html`<${RuleDescription} rule=${rule} erasedIds=${erasedIds} />`],
  }));
  return html`
    <${Table} columns=${["Amount", "Needs"]} rows=${rows} />
    ${rules.at(-1)?.up_to && html`<p class="muted">Any larger amount is rejected.</p>`}`;
}

/** Return the rule's threshold. An unknown operating point counts as the strictest. @param {Api.SigningRule} rule */
function getThreshold({ operating_point: name }) {
  const { operating_points: points, operating_point: defaultName } = getModel();
  return Math.max(points[name ?? defaultName]?.threshold ?? Infinity, points[defaultName].threshold);
}

/** @param {Api.SigningRule | undefined} oldRule @param {Api.SigningRule} newRule @param {string[]} erasedIds */
function compareRules(oldRule, newRule, erasedIds) {
  if (!oldRule) return ["can be accepted, where it was always rejected"];
  const droppedSigners = oldRule.required.filter((id) => erasedIds.includes(id) || !newRule.required.includes(id));
  return [
    newRule.signatures < oldRule.signatures &&
      `needs ${formatCount(newRule.signatures, "signer")} instead of ${oldRule.signatures}`,
    ...droppedSigners.map((id) => `no longer needs ${erasedIds.includes(id) ? "the erased signer " : ""}${id}`),
    oldRule.review && !newRule.review && "is no longer always shown to a person",
    getThreshold(newRule) < getThreshold(oldRule) && "is checked less strictly",
  ].filter((change) => change !== false);
}

/**
 * Describe each way in which `after` accepts a document that `before` does not. Rules are compared on every interval
 * between the limits of both, so a raised limit or a removed rule is found too.
 * @param {Mandate} before
 * @param {Mandate} after Its rules are in ascending order of limit.
 */
export function findWeakenings(before, after) {
  const erasedIds = before.erased_signers ?? [];
  const limits = [...before.rules, ...after.rules]
    .map((rule) => rule.up_to)
    .toSorted(compareLimits)
    .filter((limit, index, all) => index === 0 || compareLimits(limit, all[index - 1]) !== 0);
  const ruleChanges = limits.flatMap((limit, index) => {
    const [oldRule, newRule] = [before, after].map(({ rules }) =>
      rules.find((rule) => compareLimits(limit, rule.up_to) <= 0),
    );
    const lowerBound = index > 0 ? ` over ${formatAmount(limits[index - 1] ?? "0")}` : "";
    const upperBound = limit === null ? "" : ` up to ${formatAmount(limit)}`;
    const subject = lowerBound || upperBound ? `An amount${lowerBound}${upperBound}` : "Any amount";
    return newRule ? compareRules(oldRule, newRule, erasedIds).map((change) => `${subject} ${change}.`) : [];
  });
  const newSigners = after.signers.filter((id) => erasedIds.includes(id) || !before.signers.includes(id));
  return [...ruleChanges, ...newSigners.map((id) => `${id} may now sign.`)];
}
