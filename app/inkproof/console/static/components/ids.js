// Renders user and account IDs so that confusable ones can be distinguished.

import { html } from "../lib/preact.js";
import { hasRights } from "../lib/session.js";
import { joinWithCommas, Link } from "./layout.js";

// Leading, trailing and repeated spaces, other whitespace, and default-ignorable code points.
const INVISIBLE_PATTERN = /(^ +| +$| {2,}|[^\S ]|\p{Default_Ignorable_Code_Point})/u;
const CONFUSABLE_SCRIPTS = { Cyrillic: /(\p{Script=Cyrillic}+)/u, Greek: /(\p{Script=Greek}+)/u };

/** @param {string} text */
const escapeInvisible = (text) =>
  text.startsWith(" ")
    ? "␣".repeat(text.length)
    : `U+${text.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** @param {{id: string}} props */
export function IdLabel({ id }) {
  const segments = id
    .split(INVISIBLE_PATTERN)
    .map((segment, index) => (index % 2 ? html`<mark>${escapeInvisible(segment)}</mark>` : segment));
  const annotations = Object.entries(CONFUSABLE_SCRIPTS).flatMap(([script, pattern]) => {
    const letters = id.match(pattern)?.[0];
    if (!letters) return [];
    return /[a-z]/i.test(id) ? `${script} ${letters}` : script;
  });
  if (id !== id.normalize("NFKC")) annotations.push("variant letters");
  return html`
    <span>
      <bdi class="id">${segments}</bdi>
      ${annotations.map((annotation) => [" ", html`<small class="annotation">${annotation}</small>`])}
    </span>`;
}

/** @param {{to: string, id: string}} props */
function IdLink({ to, id }) {
  const label = html`<${IdLabel} id=${id} />`;
  return hasRights("read") ? html`<${Link} to=${to} params=${{ id }}>${label}<//>` : label;
}

/** @param {{id: string}} props */
export const UserLink = ({ id }) => html`<${IdLink} to="user" id=${id} />`;
/** @param {{id: string}} props */
export const AccountLink = ({ id }) => html`<${IdLink} to="account" id=${id} />`;
/** An erased user's ID is never a link: the ID may have a new holder. @param {{id: string}} props */
const ErasedUser = ({ id }) => html`<${IdLabel} id=${id} /> <small class="annotation">erased</small>`;

/**
 * The user of a stored record, linked by their present ID. There is no link if they were erased or never enrolled.
 * @param {{record: {user_id: string | null, current_user_id: string | null}}} props
 */
export function RecordedUser({ record: { user_id: recordedId, current_user_id: currentId } }) {
  if (currentId !== null) return html`<${UserLink} id=${currentId} />`;
  return recordedId && html`<${IdLabel} id=${recordedId} /> <small class="annotation">erased or unknown</small>`;
}

/**
 * @param {{ids: string[], erasedIds?: string[], linkableIds?: string[]}} props
 *   IDs outside `linkableIds` are plain text.
 */
export function UserList({ ids, erasedIds = [], linkableIds = ids }) {
  /** @param {string} id */
  const getComponent = (id) => (erasedIds.includes(id) ? ErasedUser : linkableIds.includes(id) ? UserLink : IdLabel);
  return joinWithCommas(ids.map((id) => html`<${getComponent(id)} id=${id} />`));
}
