// The list of users, and the pairs of users who may be one person.

import { UserLink, UserList } from "../components/ids.js";
import { Badge, Card, Heading, Link, LinkButton, MissingRights, QueryError } from "../components/layout.js";
import { bindRouteParam, ListTable, SearchInput, useList } from "../components/tables.js";
import { Button, Choice, TaskButton } from "../components/forms.js";
import { deleteResource, sendJson, useResource } from "../lib/api.js";
import { formatPercent, formatScore, formatTime } from "../lib/format.js";
import { html, useSignal } from "../lib/preact.js";
import { getRouteParam } from "../lib/router.js";
import { hasRights } from "../lib/session.js";
import { UserSamples } from "../reports/evidence.js";

const USERS_PER_DUPLICATE_PAGE = 100;
const DISPLAYED_SAMPLE_COUNT = 3;

/** @param {Api.UserSummary} user */
const renderUserRow = (user) => ({
  key: user.user_id,
  cells: [
    html`<${UserLink} id=${user.user_id} /> ${user.locked_until && html`<${Badge} code="locked" />`}`,
    user.sample_count,
    html`<${Badge} code=${user.reliability} />`,
    user.reliability !== "unknown" && formatPercent(user.predicted_eer),
    formatTime(user.updated_at),
  ],
});

export function UsersPage() {
  const search = getRouteParam("search");
  const [locked, sort, reverse] = ["locked", "sort", "reverse"].map(getRouteParam);
  const query = useList("users", { search, locked, sort, reverse, count: true });
  const emptyText =
    search || locked
      ? "No user matches."
      : html`
        Nobody is enrolled yet. ${hasRights("enroll", "verify") && html`<${Link} to="verify">Try made-up users.<//>`}`;
  const columns = [
    { title: "User", sortKey: "user_id" },
    "Samples",
    "Reliability",
    { title: "Expected error", sortKey: "predicted_eer" },
    { title: "Changed", sortKey: "updated_at" },
  ];
  return html`
    <${Heading} title="Users" subtitle="Everyone whose signature is enrolled.">
      <${LinkButton} to="duplicates">Find duplicates<//>
      ${hasRights("enroll") && html`<${LinkButton} to="enroll">Enroll a user<//>`}
    <//>
    <${Card}>
      <div class="list-filters">
        <${SearchInput} label="Search by ID" /><${Choice} ...${bindRouteParam("locked")}>Only locked users<//>
      </div>
      <${ListTable} query=${query} columns=${columns} renderRow=${renderUserRow} emptyText=${emptyText} noun="user"
        defaultSortKey="user_id" />
    <//>
    <${MissingRights} action="enroll users" rights=${["enroll"]} />`;
}

export const DuplicatesPage = () => html`
  <${Heading} title="Possible duplicates" subtitle="Users who sign so much alike that they may be one person." />
  <${MissingRights} action="dismiss a pair" rights=${["admin"]} />
  <${DuplicateList} after=${null} isEmptySoFar />`;

/**
 * One page of pairs, followed by the next page on request, or at once if this one is empty.
 * @param {{after: string | null, isEmptySoFar: boolean}} props
 */
function DuplicateList({ after, isEmptySoFar }) {
  /** @type {import("../lib/cache.js").Query<Page<Api.DuplicatePair>>} */
  const query = useResource("duplicates", { limit: USERS_PER_DUPLICATE_PAGE, after }, { isImmutable: true });
  const isExpanded = useSignal(false);
  if (query.error) return html`<${QueryError} query=${query} />`;
  if (!query.data) return html`<p class="empty">Comparing the users…</p>`;
  const { items: pairs, next } = query.data;
  const isEmpty = isEmptySoFar && !pairs.length;
  let continuation = isEmpty && html`<p class="empty">No two users sign alike.</p>`;
  if (next && (isExpanded.value || !pairs.length))
    continuation = html`<${DuplicateList} after=${next} isEmptySoFar=${isEmpty} />`;
  else if (next) continuation = html`<div><${Button} onClick=${() => (isExpanded.value = true)}>Show more<//></div>`;
  return html`${pairs.map((pair) => html`<${DuplicateCard} pair=${pair} />`)}${continuation}`;
}

/** @param {{pair: Api.DuplicatePair}} props */
function DuplicateCard({ pair }) {
  const userIds = [pair.user_id, pair.other_user_id];
  const params = { user_id: pair.user_id, other_user_id: pair.other_user_id };
  const isDismissed = useSignal(false);
  async function toggleDismissal() {
    await (isDismissed.value
      ? deleteResource("duplicates/dismissals", params)
      : sendJson("POST", "duplicates/dismissals", params));
    isDismissed.value = !isDismissed.value;
  }
  const status = isDismissed.value
    ? html`Dismissed: <${UserList} ids=${userIds} /> are different people, and are no longer listed.`
    : `Score ${formatScore(pair.score)}`;
  return html`
    <section class="card duplicate">
      <div class="two-columns">
        ${
          !isDismissed.value &&
          userIds.map(
            (id) => html`
              <div class="stack tight">
                <h2><${UserLink} id=${id} /></h2>
                <${UserSamples} userId=${id} maxCount=${DISPLAYED_SAMPLE_COUNT} />
              </div>`,
          )
        }
      </div>
      <div class="toolbar">
        <p class="muted" role="status">${status}</p>
        ${
          hasRights("admin") &&
          html`
            <${TaskButton} onClick=${toggleDismissal}>${isDismissed.value ? "Undo" : "Dismiss: different people"}<//>`
        }
      </div>
    </section>`;
}
