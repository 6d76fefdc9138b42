// The current route, parsed from the URL fragment, and the drafts that pages keep across navigation.

import { buildUrl } from "./api.js";
import { signal, useMemo } from "./preact.js";

/** `visitId` changes on each navigation, which remounts the page. */
export const route = signal({ name: "", params: new URLSearchParams(), visitId: 0 });

/** @type {Map<string, {query: string, draft: Draft}>} */
export const drafts = new Map();

/** @param {string} name @param {Params} params */
export const buildHref = (name, params = {}) => buildUrl(`#/${name}`, params);

/** Navigate without adding a history entry. @param {string} name @param {Params} [params] */
export const redirectTo = (name, params) => location.replace(buildHref(name, params));

/** @param {string} name */
export const getRouteParam = (name) => route.value.params.get(name) ?? "";

/**
 * Merge `changes` into the URL without remounting the page, so that Back and reload restore them.
 * @param {Params} changes
 */
export function updateRouteParams(changes) {
  const { name, params } = route.value;
  const href = buildHref(name, { ...Object.fromEntries(params), ...changes });
  history.replaceState(history.state, "", href);
  route.value = { ...route.value, params: new URLSearchParams(href.split("?")[1]) };
}

/**
 * Return the draft stored under `key`, creating it if there is none.
 * @template {Draft} PageDraft
 * @param {() => PageDraft} createDraft
 * @param {string} key Defaults to the route's name: one draft per page.
 * @returns {PageDraft}
 */
export function useDraft(createDraft, key = route.peek().name) {
  return useMemo(() => {
    if (!drafts.has(key)) drafts.set(key, { query: String(route.peek().params), draft: createDraft() });
    return /** @type {PageDraft} */ (drafts.get(key)?.draft);
  }, [key]);
}

export const hasUnsavedDrafts = () => [...drafts.values()].some(({ draft }) => draft.isUnsaved());

/** Delete the drafts that hold neither input nor a result. */
export function pruneDrafts() {
  for (const [key, { draft }] of drafts) if (!draft.isUnsaved() && !draft.hasResult?.()) drafts.delete(key);
}
