// One user: samples, stability, lockout, accounts and history.

import { confirmAction, Dialog, openDialog } from "../components/dialogs.js";
import { bindSignal, Button, Field, TaskButton } from "../components/forms.js";
import { AccountLink, IdLabel } from "../components/ids.js";
import { Figure } from "../components/images.js";
import { Card, Heading, joinWithCommas, LinkButton, MissingRights } from "../components/layout.js";
import { PagePlaceholder, QueryError } from "../components/layout.js";
import { deleteResource, getSamplePath, getUserPath, sendJson, useResource } from "../lib/api.js";
import { ProblemError } from "../lib/errors.js";
import { formatCount, formatTime } from "../lib/format.js";
import { html, useSignal } from "../lib/preact.js";
import { getRouteParam, redirectTo } from "../lib/router.js";
import { hasRights } from "../lib/session.js";
import { ACTIONS_WITHOUT_VIEWS, EventTable } from "../reports/events.js";
import { formatLimit, RuleDescription } from "../reports/rules.js";
import { StabilityCard } from "../reports/stability.js";

const MAX_ACCOUNT_COUNT = 500;
const SET_ASIDE_LABELS = { split: "Its signatures are now separate samples.", unreadable: "The model cannot use it." };

export function UserPage() {
  /** @type {import("../lib/cache.js").Query<Api.User>} */
  const query = useResource(getUserPath(getRouteParam("id")));
  const user = query.data;
  if (!user) return html`<${PagePlaceholder} title="User" query=${query} />`;
  const userId = user.user_id;
  const subtitle = `${formatCount(user.samples.length, "sample")}, enrolled ${formatTime(user.created_at)}`;
  return html`
    <${Heading} title=${html`<${IdLabel} id=${userId} />`} subtitle=${subtitle}>
      ${hasRights("verify") && html`<${LinkButton} to="verify" params=${{ user: userId }}>Verify a signature<//>`}
      ${
        hasRights("enroll") &&
        html`
          <${LinkButton} to="enroll" params=${{ user: userId }}>Add samples<//>
          <${LinkButton} to="enroll" params=${{ replace: userId }}>Replace samples<//>`
      }
      ${
        hasRights("admin") &&
        html`
          <${Button} onClick=${() => openDialog(html`<${RenameDialog} userId=${userId} />`)}>Correct ID<//>
          <${Button} variant="destructive" onClick=${() => openDialog(html`<${EraseDialog} userId=${userId} />`)}>
            Erase user
          <//>`
      }
    <//>
    <${QueryError} query=${query} />
    ${user.locked_until && html`<${LockoutNotice} userId=${userId} lockedUntil=${user.locked_until} />`}
    <div class="split wide-first">
      <div class="stack"><${SampleCards} user=${user} /></div>
      <div class="stack">
        <${UserStability} user=${user} />
        <${UserAccounts} userId=${userId} />
        <${MissingRights} action="verify signatures" rights=${["verify"]} />
        <${MissingRights} action="add, confirm, replace or erase samples" rights=${["enroll"]} />
        <${MissingRights} action="unlock or erase this user, or correct the ID" rights=${["admin"]} />
      </div>
    </div>
    <${Card}>
      <header class="toolbar">
        <h2>History</h2>
        <div class="actions">
          <${LinkButton} to="cases" params=${{ user_id: userId }}>Cases<//>
          <${LinkButton} to="audit" params=${{ user_id: userId }}>Audit trail<//>
        </div>
      </header>
      <${EventTable} filters=${{ user_id: userId, action: ACTIONS_WITHOUT_VIEWS }} emptyText="Nothing is recorded." />
    <//>`;
}

/**
 * Loads separately, so that a user with corrupt samples can still be replaced or erased.
 * @param {{user: Api.User}} props
 */
function UserStability({ user }) {
  const query = useResource(`${getUserPath(user.user_id)}/stability`);
  return query.data
    ? html`<${StabilityCard} stability=${query.data} samples=${user.samples} />`
    : html`<${QueryError} query=${query} />`;
}

/** @param {{userId: string}} props */
function UserAccounts({ userId }) {
  /** @type {Api.Account[]} */
  const accounts = useResource("accounts", { user_id: userId, limit: MAX_ACCOUNT_COUNT }).data?.items ?? [];
  const links = accounts.map((account) => html`<${AccountLink} id=${account.account_id} />`);
  return links.length > 0 && html`<${Card} title="Signs for"><p>${joinWithCommas(links)}</p><//>`;
}

/** @param {{userId: string, lockedUntil: string}} props */
const LockoutNotice = ({ userId, lockedUntil }) => html`
  <div class="notice error toolbar">
    <p>
      <strong>Locked until ${formatTime(lockedUntil)}.</strong> There were too many rejections within an hour, so no
      signature of this user is checked.
    </p>
    ${
      hasRights("admin") &&
      html`<${TaskButton} onClick=${() => deleteResource(`${getUserPath(userId)}/rejections`)}>Unlock<//>`
    }
  </div>`;

/** @param {{userId: string}} props */
function RenameDialog({ userId }) {
  const newId = useSignal(userId);
  async function handleSubmit() {
    /** @type {Api.User} */
    const user = await sendJson("PATCH", getUserPath(userId), { user_id: newId.value.trim() });
    redirectTo("user", { id: user.user_id });
  }
  return html`
    <${Dialog} title="Correct the ID" submitLabel="Save" onSubmit=${handleSubmit}>
      <p>The samples, the history and the accounts follow the new ID.</p>
      <${Field} label="New ID" name="user_id" class="id" required ...${bindSignal(newId)} />
    <//>`;
}

/** @param {{userId: string}} props */
function EraseDialog({ userId }) {
  /** @type {import("../lib/cache.js").Query<Api.ErasureImpact>} */
  const query = useResource(`${getUserPath(userId)}/erasure-impact`);
  const impact = query.data;
  const accounts = impact?.accounts.map(
    ({ account_id: accountId, unmeetable_rules: rules }) => html`
      <li>
        Account <${AccountLink} id=${accountId} /> loses this signer.
        ${rules.map(
          (rule) => html`
            <p><strong>This rule can no longer be
            met.</strong> ${rule.up_to ? formatLimit(rule.up_to, true) : "Without a limit"}: <${RuleDescription}
              rule=${rule} /></p>`,
        )}
      </li>`,
  );
  async function handleSubmit() {
    if (!impact) throw new ProblemError({ detail: "Nothing was erased: what it would affect is not known yet." });
    await deleteResource(getUserPath(userId));
    redirectTo("users");
  }
  return html`
    <${Dialog} title="Erase this user?" submitLabel="Erase" isDestructive onSubmit=${handleSubmit}>
      <p>
        All samples and pictures of <${IdLabel} id=${userId} /> are erased. The audit trail stays. This cannot be
        undone.
      </p>
      <${QueryError} query=${query} />
      ${!impact && !query.error && html`<p class="muted">Looking up what this affects…</p>`}
      ${
        impact &&
        impact.waiting_reviews > 0 &&
        html`<p>${formatCount(impact.waiting_reviews, "waiting review")} will end without a verdict.</p>`
      }
      ${accounts?.length === 0 && html`<p>This user signs for no account.</p>`}
      ${accounts && accounts.length > 0 && html`<div class="notice warning"><ul>${accounts}</ul></div>`}
    <//>`;
}

/**
 * @param {{path: string, name: string, eraseWarning?: string, children?: Children}} props
 *   Without `eraseWarning` it cannot be erased.
 */
function SampleFigure({ path, name, eraseWarning, children }) {
  const confirmErasure = () =>
    confirmAction(
      { title: `Erase ${name.toLowerCase()}?`, submitLabel: "Erase", onSubmit: () => deleteResource(path) },
      html`<p>${eraseWarning} This cannot be undone.</p>`,
    );
  return html`
    <${Figure} source="${path}/picture" title=${name}>
      ${
        hasRights("enroll") &&
        html`
          <div class="actions">
            ${children}
            ${
              eraseWarning &&
              html`<${Button} variant="link" aria-label="Erase ${name}" onClick=${confirmErasure}>Erase<//>`
            }
          </div>`
      }
    <//>`;
}

/** @param {{user: Api.User}} props */
function SampleCards({ user: { user_id: userId, samples, set_aside: setAsideSamples } }) {
  const pendingPath = `${getUserPath(userId)}/doubtful-samples`;
  /** @type {import("../lib/cache.js").Query<Api.Sample[]>} */
  const pendingQuery = useResource(pendingPath);
  const pendingFigures = (pendingQuery.data ?? []).map(({ id }, index) => {
    const [path, name] = [`${pendingPath}/${id}`, `Doubtful sample ${index + 1}`];
    const confirmSample = () =>
      confirmAction(
        {
          title: "Did this user sign it?",
          submitLabel: "Use as a sample",
          onSubmit: () => sendJson("POST", `${path}/confirm`),
        },
        html`
          <${SampleFigure} path=${path} name=${name} /><p>If someone else did, that person could then pass as this
          user.</p>`,
      );
    return html`
      <${SampleFigure} key=${id} path=${path} name=${name} eraseWarning="It was never used.">
        <${Button} variant="link" aria-label="Confirm ${name}" onClick=${confirmSample}>Confirm<//>
      <//>`;
  });
  const activeFigures = samples.map(
    ({ id }, index) => html`
      <${SampleFigure} key=${id} path=${getSamplePath(userId, id)} name="Sample ${index + 1}"
        eraseWarning=${samples.length > 1 && "The user is then judged by the others."} />`,
  );
  const setAsideFigures = setAsideSamples.map(
    ({ id, reason }, index) => html`
      <div class="tile" key=${id}>
        <${SampleFigure} path=${getSamplePath(userId, id)} name="Picture ${index + 1}"
          eraseWarning="It is not in use." />
        <p class="muted">${SET_ASIDE_LABELS[reason]}</p>
      </div>`,
  );
  return html`
    <${QueryError} query=${pendingQuery} />
    ${
      pendingFigures.length > 0 &&
      html`
        <${Card} title="Waiting to be confirmed">
          <p class="muted">
            These are unlike the other samples and may be someone else's. They are not used until a person confirms
            them.
          </p>
          <div class="gallery">${pendingFigures}</div>
        <//>`
    }
    <${Card} title="Samples"><div class="gallery">${activeFigures}</div><//>
    ${
      setAsideFigures.length > 0 && html`<${Card} title="Set aside"><div class="gallery">${setAsideFigures}</div><//>`
    }`;
}
