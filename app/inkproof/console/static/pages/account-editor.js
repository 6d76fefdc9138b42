// The page that creates an account, or edits its signers and rules.

import { confirmAction, Dialog, openDialog } from "../components/dialogs.js";
import { AmountField, Button, Choice, Field, FieldError, Form, getOperatingPointOptions } from "../components/forms.js";
import { IdField, Task } from "../components/forms.js";
import { IdLabel, UserList } from "../components/ids.js";
import { Card, Heading, Notice, PagePlaceholder } from "../components/layout.js";
import { compareLimits, parseAmount, toAmountInput } from "../lib/amounts.js";
import { getAccountPath, getResource, getUserPath, sendJson, useResource } from "../lib/api.js";
import { hasErrorCode, isNotFoundError, ProblemError } from "../lib/errors.js";
import { createRandomId, html, signal } from "../lib/preact.js";
import { drafts, getRouteParam, redirectTo, useDraft } from "../lib/router.js";
import { WarningList } from "../reports/decision.js";
import { DEFAULT_RULE, findWeakenings, RuleTable } from "../reports/rules.js";

/** The resolution that drops an erased signer's requirement. It cannot collide with a user ID, which has no NUL. */
const NO_REPLACEMENT = "\0";

/** @typedef {ReturnType<typeof createRuleDraft>} RuleDraft */

/** @param {Api.SigningRule} rule @param {string[]} erasedIds */
function createRuleDraft(rule, erasedIds = []) {
  return {
    key: createRandomId(),
    limit: toAmountInput(rule.up_to ?? ""),
    signatureCount: String(rule.signatures),
    required: rule.required.filter((id) => !erasedIds.includes(id)),
    /** Each erased required signer needs a replacement or NO_REPLACEMENT before the rule can be saved. */
    replacements: rule.required.filter((id) => erasedIds.includes(id)).map((erasedId) => ({ erasedId, newId: "" })),
    operatingPoint: rule.operating_point ?? "",
    review: rule.review,
  };
}

/** @param {RuleDraft} draft @param {string[]} signers @returns {Api.SigningRule} */
function parseRule({ key, limit, signatureCount, required, replacements, operatingPoint, review }, signers) {
  const unresolvedIndex = replacements.findIndex(({ newId }) => newId !== NO_REPLACEMENT && !signers.includes(newId));
  if (unresolvedIndex >= 0)
    throw new ProblemError({
      field: `replacement-${key}-${unresolvedIndex}`,
      detail: "Choose who must sign instead, or nobody.",
    });
  const requiredIds = signers.filter((id) => required.includes(id) || replacements.some(({ newId }) => newId === id));
  const [signatures, field] = [Number(signatureCount), `count-${key}`];
  if (signatures > signers.length)
    throw new ProblemError({ field, detail: "The account has fewer signers than that." });
  if (signatures < requiredIds.length)
    throw new ProblemError({ field, detail: "More signers than that are marked “must sign”." });
  const upTo = limit.trim() ? parseAmount(limit, `limit-${key}`) : null;
  return { up_to: upTo, signatures, required: requiredIds, operating_point: operatingPoint || null, review };
}

/** @param {Api.Account} [account] */
function createFields(account) {
  const erasedIds = account?.erased_signers ?? [];
  return {
    accountId: account?.account_id ?? "",
    newSignerId: "",
    signers: account?.signers.filter((id) => !erasedIds.includes(id)) ?? [],
    rules: (account?.rules ?? [DEFAULT_RULE]).map((rule) => createRuleDraft(rule, erasedIds)),
  };
}

class AccountDraft {
  task = new Task();
  #isModified = false;

  /** @param {Api.Account} [account] The version being edited. */
  constructor(account) {
    this.account = account;
    this.fields = signal(createFields(account));
  }

  /** Discard the edits, and edit `account` instead. @param {Api.Account} [account] */
  loadVersion(account) {
    this.account = account;
    this.#isModified = false;
    this.task.error.value = null;
    this.fields.value = createFields(account);
  }

  isUnsaved = () => this.#isModified;

  /** @param {Partial<AccountDraft["fields"]["value"]>} changes */
  updateFields(changes) {
    this.#isModified = true;
    this.fields.value = { ...this.fields.value, ...changes };
  }

  /** @param {string} key @param {Partial<RuleDraft>} changes */
  updateRule(key, changes) {
    this.updateFields({
      rules: this.fields.value.rules.map((rule) => (rule.key === key ? { ...rule, ...changes } : rule)),
    });
  }

  addTypedSigner = async () => {
    const { newSignerId } = this.fields.value;
    if (!newSignerId) return;
    /** @type {Api.User} */
    const user = await getResource(getUserPath(newSignerId));
    const fields = this.fields.value;
    const signers = [...new Set([...fields.signers, user.user_id])];
    this.updateFields({ signers, newSignerId: fields.newSignerId === newSignerId ? "" : fields.newSignerId });
  };

  /** Discard the draft, and go to the account `id` or to the list. @param {string} [id] */
  closeEditor(id) {
    this.#isModified = false;
    redirectTo(id ? "account" : "accounts", { id });
  }

  saveAccount = async () => {
    await this.addTypedSigner();
    const { accountId, signers, rules: ruleDrafts } = this.fields.value;
    if (!accountId.trim()) throw new ProblemError({ field: "account_id", detail: "Fill this in." });
    if (!signers.length) throw new ProblemError({ field: "user_id", detail: "Add at least one signer." });
    const rules = ruleDrafts
      .map((rule) => parseRule(rule, signers))
      .toSorted((first, second) => compareLimits(first.up_to, second.up_to));
    if (rules.some((rule, index) => index > 0 && compareLimits(rule.up_to, rules[index - 1].up_to) === 0))
      throw new ProblemError({ field: "rules", detail: "Two rules cover the same amounts. Give each its own limit." });
    if (this.account && !(await confirmWeakenings(this.account, { signers, rules }))) return;
    const path = getAccountPath(this.account?.account_id ?? accountId.trim());
    /** @type {Api.Account} */
    const savedAccount = await putAccount(path, { signers, rules }, this.account?.etag);
    this.#isModified = false;
    if (savedAccount.warnings.length)
      await openDialog(
        html`<${Dialog} title="Saved, with a warning"><${WarningList} warnings=${savedAccount.warnings} /><//>`,
      );
    this.closeEditor(savedAccount.account_id);
  };
}

/**
 * Replace the version `etag`, or without it create the account.
 * @param {string} path
 * @param {object} body
 * @param {string} [etag]
 */
async function putAccount(path, body, etag) {
  try {
    return await sendJson("PUT", path, body, etag ? { "If-Match": etag } : { "If-None-Match": "*" });
  } catch (error) {
    if (etag || !hasErrorCode(error, "account_changed")) throw error;
    throw new ProblemError({
      field: "account_id",
      detail: "An account has this ID already. Edit that one, or choose another ID.",
    });
  }
}

/**
 * Resolve to true if `after` weakens nothing, or if the weakenings are confirmed.
 * @param {Api.Account} before
 * @param {import("../reports/rules.js").Mandate} after
 */
async function confirmWeakenings(before, after) {
  const weakenings = findWeakenings(before, after);
  if (!weakenings.length) return true;
  /** @param {string} title @param {import("../reports/rules.js").Mandate} mandate */
  const renderMandate = (title, mandate) => html`
    <section class="stack tight" aria-label=${title}>
      <h3>${title}</h3>
      <p>Signers: <${UserList} ids=${mandate.signers} erasedIds=${mandate.erased_signers} /></p>
      <${RuleTable} mandate=${mandate} />
    </section>`;
  const body = html`
    <div class="notice warning"><ul>${weakenings.map((text) => html`<li>${text}</li>`)}</ul></div>
    <div class="two-columns">${renderMandate("Before", before)}${renderMandate("After", after)}</div>`;
  return confirmAction({ title: "Save weaker rules?", size: "wide", submitLabel: "Save weaker rules" }, body);
}

export function AccountEditorPage() {
  const id = getRouteParam("id");
  const query = useResource(id ? getAccountPath(id) : null);
  if (isNotFoundError(query.error)) drafts.delete(`edit-account/${id}`);
  if (id && !query.data) return html`<${PagePlaceholder} title="Edit account" query=${query} />`;
  return html`<${AccountEditor} account=${query.data} />`;
}

/** @param {{account?: Api.Account}} props */
function AccountEditor({ account }) {
  const draft = useDraft(() => new AccountDraft(account), `edit-account/${account?.account_id ?? ""}`);
  const { accountId, newSignerId, signers, rules } = draft.fields.value;
  const addSigner = () => draft.task.run(draft.addTypedSigner);
  /** @param {KeyboardEvent} event */
  function handleSignerKeyDown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    addSigner();
  }
  const chips = signers.map(
    (id) => html`
      <span class="chip" key=${id}>
        <${IdLabel} id=${id} />
        <${Button} variant="link" aria-label="Remove ${id}"
          onClick=${() => draft.updateFields({ signers: signers.filter((other) => other !== id) })}>Remove<//>
      </span>`,
  );
  const footer = html`
    <div class="submit">
      <${Button} onClick=${() => draft.closeEditor(account?.account_id)}>Cancel<//>
      <button class="primary">Save account</button>
    </div>`;
  return html`
    <${Heading} title=${account ? html`Edit <${IdLabel} id=${account.account_id} />` : "New account"} />
    <div class="narrow-column">
      <${Card}>
        <${Form} task=${draft.task} onSubmit=${draft.saveAccount} footer=${footer}>
          ${
            !account &&
            html`
              <${Field} label="Account ID" name="account_id" class="id" required autofocus value=${accountId}
                onChange=${(/** @type {string} */ accountId) => draft.updateFields({ accountId })} />`
          }
          ${
            account?.etag !== draft.account?.etag &&
            !draft.task.isBusy.value &&
            html`
              <div class="notice warning toolbar">
                <p>This account has changed since you started, so your edit cannot be saved.</p>
                <${Button} onClick=${() => draft.loadVersion(account)}>Start again from the new version<//>
              </div>`
          }
          <h2>Signers</h2>
          <div class="actions">${chips}</div>
          ${draft.account?.erased_signers.map(
            (id) =>
              html`<${Notice} tone="warning"><${IdLabel} id=${id} /> has been erased. Saving removes this signer.<//>`,
          )}
          <${IdField} kind="user" label="Signer's user ID" required=${false} value=${newSignerId}
            onKeyDown=${handleSignerKeyDown}
            onChange=${(/** @type {string} */ newSignerId) => draft.updateFields({ newSignerId })}>
            <div class="actions"><${Button} onClick=${addSigner}>Add signer<//></div>
          <//>
          <${FieldError} name="signers" />
          <div>
            <h2>Rules</h2>
            <p class="muted">A document must meet the rule with the lowest limit that covers its amount.</p>
          </div>
          ${rules.map(
            (rule, index) => html`<${RuleFields} key=${rule.key} draft=${draft} rule=${rule} number=${index + 1} />`,
          )}
          <div class="actions">
            <${Button} onClick=${() => draft.updateFields({ rules: [...rules, createRuleDraft(DEFAULT_RULE)] })}>
              Add a rule
            <//>
          </div>
          <${FieldError} name="rules" />
        <//>
      <//>
    </div>`;
}

/** @param {{draft: AccountDraft, rule: RuleDraft, number: number}} props */
function RuleFields({ draft, rule, number }) {
  const { signers, rules } = draft.fields.value;
  const { key, required, replacements, operatingPoint } = rule;
  /** @param {keyof RuleDraft} name */
  const bindField = (name) => ({
    value: rule[name],
    onChange: (/** @type {unknown} */ value) => draft.updateRule(key, { [name]: value }),
  });
  const operatingPoints = {
    "": "As usual",
    ...(operatingPoint && { [operatingPoint]: operatingPoint }),
    ...getOperatingPointOptions(),
  };

  const replacementOptions = {
    "": "Choose…",
    ...Object.fromEntries(signers.map((id) => [id, id])),
    [NO_REPLACEMENT]: "Nobody: drop this requirement",
  };
  const replacementFields = replacements.map(({ erasedId, newId }, index) => {
    const handleChange = (/** @type {string} */ newId) =>
      draft.updateRule(key, { replacements: replacements.with(index, { erasedId, newId }) });
    return html`
      <${Field} label="${erasedId} had to sign, and has been erased. Who must sign instead?"
        name="replacement-${key}-${index}"
        options=${replacementOptions} value=${newId} onChange=${handleChange} />`;
  });
  const requiredChoices = signers.map((id) => {
    const handleChange = (/** @type {boolean} */ isChecked) =>
      draft.updateRule(key, { required: isChecked ? [...required, id] : required.filter((other) => other !== id) });
    return html`
      <${Choice} key=${id} value=${required.includes(id)} onChange=${handleChange}>
        <span><${IdLabel} id=${id} /> must sign</span>
      <//>`;
  });
  const removeRule = () => draft.updateFields({ rules: rules.filter((other) => other !== rule) });
  return html`
    <fieldset>
      <legend>Rule ${number}</legend>
      <div class="stack tight">
        <div class="fields">
          <${AmountField} label="Up to" name="limit-${key}" placeholder="Any amount" ...${bindField("limit")} />
          <${Field} label="Signers needed" name="count-${key}" type="number" min="1" required
            ...${bindField("signatureCount")} />
          <${Field} label="Strictness" name="strictness-${key}" options=${operatingPoints}
            ...${bindField("operatingPoint")} />
        </div>
        ${replacementFields}
        <div class="actions">${requiredChoices}</div>
        <div class="toolbar">
          <${Choice} ...${bindField("review")}>A person always looks<//>
          ${rules.length > 1 && html`<${Button} variant="link" onClick=${removeRule}>Remove rule<//>`}
        </div>
      </div>
    </fieldset>`;
}
