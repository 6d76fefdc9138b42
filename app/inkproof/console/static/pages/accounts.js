// The list of accounts, and one account's rules, signers and history.

import { confirmAction } from "../components/dialogs.js";
import { Button } from "../components/forms.js";
import { AccountLink, IdLabel, UserLink, UserList } from "../components/ids.js";
import { Card, Heading, LinkButton, MissingRights, Notice, PagePlaceholder, QueryError } from "../components/layout.js";
import { ListTable, SearchInput, useList } from "../components/tables.js";
import { deleteResource, getAccountPath, useResource } from "../lib/api.js";
import { formatActor, formatTime } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { getRouteParam, redirectTo } from "../lib/router.js";
import { hasRights } from "../lib/session.js";
import { CaseTable } from "../reports/case.js";
import { toList } from "../reports/events.js";
import { DEFAULT_RULE, findWeakenings, formatLimit, RuleDescription, RuleTable } from "../reports/rules.js";

const HISTORY_PAGE_SIZE = 10;

/** @param {Api.Account} account */
const renderAccountRow = (account) => ({
  key: account.account_id,
  cells: [
    html`<${AccountLink} id=${account.account_id} />`,
    html`<${UserList} ids=${account.signers} erasedIds=${account.erased_signers} />`,
    account.rules.length,
    formatTime(account.updated_at),
  ],
});

export function AccountsPage() {
  const search = getRouteParam("search");
  const query = useList("accounts", {
    search,
    sort: getRouteParam("sort"),
    reverse: getRouteParam("reverse"),
    count: true,
  });
  const columns = [
    { title: "Account", sortKey: "account_id" },
    "Signers",
    "Rules",
    { title: "Changed", sortKey: "updated_at" },
  ];
  return html`
    <${Heading} title="Accounts" subtitle="Who may sign, and how many must.">
      ${hasRights("verify") && html`<${LinkButton} to="verify-account">Verify for an account<//>`}
      ${hasRights("admin") && html`<${LinkButton} to="edit-account">New account<//>`}
    <//>
    <${Card}>
      <${SearchInput} label="Search by ID" />
      <${ListTable} query=${query} columns=${columns} renderRow=${renderAccountRow} noun="account"
        defaultSortKey="account_id"
        emptyText=${search ? "No ID contains that." : "There are no accounts yet."} />
    <//>
    <${MissingRights} action="add accounts" rights=${["admin"]} />`;
}

export function AccountPage() {
  /** @type {import("../lib/cache.js").Query<Api.Account>} */
  const query = useResource(getAccountPath(getRouteParam("id")));
  const account = query.data;
  if (!account) return html`<${PagePlaceholder} title="Account" query=${query} />`;
  const { account_id: id, signers, erased_signers: erasedSigners, etag } = account;

  async function deleteAccount() {
    await deleteResource(getAccountPath(id), {}, { "If-Match": etag });
    redirectTo("accounts");
  }
  const confirmDeletion = () =>
    confirmAction(
      { title: "Delete this account?", submitLabel: "Delete", onSubmit: deleteAccount },
      html`<p>The rules of <${IdLabel} id=${id} /> are deleted. Its signers stay enrolled.</p>`,
    );
  return html`
    <${Heading} title=${html`<${IdLabel} id=${id} />`} subtitle="Changed ${formatTime(account.updated_at)}">
      ${hasRights("verify") && html`<${LinkButton} to="verify-account" params=${{ account: id }}>Verify a document<//>`}
      ${
        hasRights("admin") &&
        html`
          <${LinkButton} to="edit-account" params=${{ id }}>Edit<//>
          <${Button} variant="destructive" onClick=${confirmDeletion}>Delete account<//>`
      }
    <//>
    <${QueryError} query=${query} />
    <div class="split wide-first">
      <section class="card rules">
        <h2>Rules</h2>
        <${RuleTable} mandate=${account} />
        <${MissingRights} action="verify documents" rights=${["verify"]} />
        <${MissingRights} action="change accounts" rights=${["admin"]} />
      </section>
      <${Card} title="Signers">
        <ul>${signers
          .filter((signer) => !erasedSigners.includes(signer))
          .map((signer) => html`<li><${UserLink} id=${signer} /></li>`)}</ul>
        ${erasedSigners.map(
          (signer) =>
            html`<${Notice} tone="warning"><${IdLabel} id=${signer} /> has been erased, and can no longer sign.<//>`,
        )}
      <//>
    </div>
    <section class="card documents">
      <header class="toolbar">
        <h2>Documents</h2><${LinkButton} to="cases" params=${{ account_id: id }}>Filter or export<//>
      </header>
      <${CaseTable} filters=${{ account_id: id, limit: HISTORY_PAGE_SIZE }}
        emptyText="No document has been checked for this account." />
    </section>
    <section class="card rule-changes"><h2>Rule changes</h2><${RuleHistory} accountId=${id} /></section>`;
}

/**
 * Return the signers and rules that a `save_account` event recorded.
 * @param {Api.AuditEvent} event
 * @returns {import("../reports/rules.js").Mandate}
 */
const parseMandate = ({ details }) => ({
  signers: toList(details.signers),
  rules: toList(details.rules).map((json) => ({ ...DEFAULT_RULE, ...JSON.parse(json) })),
});

/** Past IDs are not linked, because they may have new holders. @param {{accountId: string}} props */
function RuleHistory({ accountId }) {
  /** @type {import("../components/tables.js").ListQuery<Api.AuditEvent>} */
  const query = useList("audit", { account_id: accountId, action: ["save_account", "delete_account"] });
  const events = query.data?.items ?? [];

  /** @param {Api.AuditEvent} event */
  function renderRow(event) {
    const mandate = parseMandate(event);
    const previousEvent = events[events.indexOf(event) + 1];
    const weakenings =
      previousEvent?.action === "save_account" ? findWeakenings(parseMandate(previousEvent), mandate) : [];
    const rules = mandate.rules.map(
      (rule, index) =>
        html`<p>${formatLimit(rule.up_to, index === 0)}: <${RuleDescription} rule=${rule} linkableIds=${[]} /></p>`,
    );
    const cells = [
      formatTime(event.created_at),
      formatActor(event.actor),
      html`<${UserList} ids=${mandate.signers} linkableIds=${[]} />`,
      event.action === "delete_account"
        ? "The account was deleted."
        : html`
          ${rules}${
            weakenings.length > 0 &&
            html`<${Notice} tone="warning"><strong>Weaker.</strong> ${weakenings.join(" ")}<//>`
          }`,
    ];
    return { key: event.id, cells };
  }
  return html`
    <${ListTable} query=${query} columns=${["When", "By", "Signers", "Rules"]} renderRow=${renderRow}
      emptyText="No change is recorded." />`;
}
