// Tables, and paginated lists whose filters and order are stored in the URL.

import { buildUrl, getResource } from "../lib/api.js";
import { useQuery } from "../lib/cache.js";
import { formatCount } from "../lib/format.js";
import { html, useMemo, useRef } from "../lib/preact.js";
import { getRouteParam, updateRouteParams } from "../lib/router.js";
import { Control, TaskButton } from "./forms.js";
import { QueryError } from "./layout.js";

const DEFAULT_PAGE_SIZE = 25;
const SEARCH_DEBOUNCE_MS = 200;

/**
 * @typedef {{title: string, sortKey?: string, isDescending?: boolean}} Column
 *   `isDescending` is the order without `reverse`.
 */

/** A header that sets the route's `sort` and `reverse`. @param {{column: Column, defaultSortKey?: string}} props */
function ColumnHeader({ column: { title, sortKey, isDescending = false }, defaultSortKey }) {
  if (!sortKey) return html`<th scope="col">${title}</th>`;
  const isSorted = (getRouteParam("sort") || defaultSortKey) === sortKey;
  const isReversed = Boolean(getRouteParam("reverse"));
  const sortRows = () => updateRouteParams({ sort: sortKey, reverse: (isSorted && !isReversed) || null });
  return html`
    <th scope="col" aria-sort=${isSorted ? (isReversed !== isDescending ? "descending" : "ascending") : null}>
      <button type="button" class="link" onClick=${sortRows}>${title}</button>
    </th>`;
}

/**
 * On a narrow screen each row is a block, labeled from `data-column`.
 * @param {{columns: (string | Column)[], rows: {key: unknown, cells: Children[]}[], defaultSortKey?: string}} props
 */
export function Table({ columns, rows, defaultSortKey }) {
  const headers = columns.map((column) => (typeof column === "string" ? { title: column } : column));
  /** @param {Children} cell @param {number} index */
  const renderCell = (cell, index) => html`<td data-column=${headers[index].title}><div>${cell}</div></td>`;
  return html`
    <table>
      <thead><tr>${headers.map(
        (column) => html`<${ColumnHeader} column=${column} defaultSortKey=${defaultSortKey} />`,
      )}</tr></thead>
      <tbody>${rows.map(({ key, cells }) => html`<tr key=${key}>${cells.map(renderCell)}</tr>`)}</tbody>
    </table>`;
}

/**
 * @template Item
 * @typedef {import("../lib/cache.js").Query<Page<Item>> & {loadMore: () => Promise<void>}} ListQuery
 */

/**
 * Subscribe to a paginated resource. A reload fetches every page that is shown.
 * @template Item
 * @param {string} path
 * @param {Params} params
 * @param {(items: any[]) => Promise<Item[]>} [mapItems] Joins each page with other resources.
 * @returns {ListQuery<Item>}
 */
export function useList(path, params, mapItems) {
  const key = `list:${buildUrl(path, params)}`;
  const pagination = useMemo(() => ({ pageCount: 1 }), [key]);

  /** @param {() => boolean} isSubscribed */
  async function loadPages(isSubscribed) {
    /** @type {Page<Item>} */
    const list = { items: [], next: null };
    let loadedPageCount = 0;
    if (params.search) await new Promise((resolve) => setTimeout(resolve, SEARCH_DEBOUNCE_MS));
    do {
      if (!isSubscribed()) break;
      /** @type {Page<any>} */
      const page = await getResource(path, { limit: DEFAULT_PAGE_SIZE, ...params, after: list.next });
      list.items.push(...(mapItems ? await mapItems(page.items) : page.items));
      list.total ??= page.total;
      list.next = page.next;
      if (page.items.length) loadedPageCount++; // A page of a text search can be empty before the last.
    } while (list.next && loadedPageCount < pagination.pageCount);
    return list;
  }
  const query = useQuery(key, loadPages, { isCostly: Boolean(params.count) });
  // The previous rows stay while a changed filter loads, so the headers keep their focus.
  const displayedData = useRef(query.data);
  if (query.data || query.error) displayedData.current = query.data;

  function loadMore() {
    pagination.pageCount++;
    return query.reload();
  }
  return { ...query, data: displayedData.current, loadMore };
}

/**
 * @template Item
 * @param {object} props
 * @param {ListQuery<Item>} props.query
 * @param {(string | Column)[]} props.columns
 * @param {(item: Item) => {key: unknown, cells: Children[]}} props.renderRow
 * @param {Children} props.emptyText
 * @param {string} [props.noun] Names one item in the total.
 * @param {string} [props.defaultSortKey]
 */
export function ListTable({ query, columns, renderRow, emptyText, noun, defaultSortKey }) {
  const { items = [], next, total } = query.data ?? {};
  const totalCount = total ?? (next ? null : items.length);
  const summary = noun && totalCount && `${next ? `${items.length} of ` : ""}${formatCount(totalCount, noun)}`;
  return html`
    <${QueryError} query=${query} />
    ${query.data && !items.length && html`<p class="empty">${emptyText}</p>`}
    ${
      items.length > 0 &&
      html`
        ${summary && html`<p class="muted list-total" role="status">${summary}</p>`}
        <${Table} columns=${columns} rows=${items.map(renderRow)} defaultSortKey=${defaultSortKey} />`
    }
    ${next && html`<${TaskButton} onClick=${query.loadMore}>Show more<//>`}`;
}

/** Return the `value` and `onChange` props that bind a control to the route parameter `name`. @param {string} name */
export const bindRouteParam = (name) => ({
  name,
  value: getRouteParam(name),
  onChange: (/** @type {string | boolean} */ value) => updateRouteParams({ [name]: value || null }),
});

/** @param {{label: string}} props */
export const SearchInput = ({ label }) =>
  html`<${Control} type="search" placeholder=${label} aria-label=${label} autofocus ...${bindRouteParam("search")} />`;
